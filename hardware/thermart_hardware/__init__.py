"""Cameras and lamp boards, real and virtual."""
