"""Readers of containers of named arrays: NumPy, MATLAB and HDF5."""
