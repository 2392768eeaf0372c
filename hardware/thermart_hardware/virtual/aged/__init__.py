"""Old and restored objects: panels, lined canvases and walls, with repairs and a surround."""
