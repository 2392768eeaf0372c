"""Utilities with no knowledge of thermography."""
