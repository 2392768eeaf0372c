"""Readers of camera vendors' formats."""
