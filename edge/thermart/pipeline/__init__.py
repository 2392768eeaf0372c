"""Frames in, `ResultData` out: the same code for the station and for files."""
