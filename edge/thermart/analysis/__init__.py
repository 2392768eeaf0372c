"""Functions from arrays to arrays. This package uses no file, device or socket."""
