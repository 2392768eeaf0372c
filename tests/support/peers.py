"""Checks for the external programs and files that tests run against."""

import os

import pytest


def require_dependency(is_available, description):
    """Skip a test whose dependency is missing, except in CI, where that is a failure."""
    if not is_available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {description}")
