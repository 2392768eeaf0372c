"""Detectors of input version 1: the shipped step detector, and users' files from Thermart 0.2."""
