"""Checks of a rig, for `thermart doctor`."""
