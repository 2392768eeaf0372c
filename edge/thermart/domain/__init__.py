"""Data types and their valid ranges; no I/O."""
