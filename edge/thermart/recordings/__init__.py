"""Sequences on disk: the station's recordings, third-party formats, and exports."""
