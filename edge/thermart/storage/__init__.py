"""The files of an inspection directory, and the heat log."""
