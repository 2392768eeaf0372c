"""The virtual camera and lamp controller."""
