"""The outputs that are derived from a result and its edits."""
