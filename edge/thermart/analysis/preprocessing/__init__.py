"""Causal correction of frames: bad pixels, offset steps, shake and outliers."""
