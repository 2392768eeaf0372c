"""Polygons, colour maps and image codecs."""
