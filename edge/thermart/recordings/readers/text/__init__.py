"""Readers of frames that are stored as text tables."""
