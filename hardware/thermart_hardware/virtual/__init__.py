"""The virtual rig: a simulated painting, its camera and its lamp controller."""
