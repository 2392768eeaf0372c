"""Finding detachments in the frames of one view."""
