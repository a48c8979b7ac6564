"""Tests that cannot run on Windows, by what they need."""

import sys

import pytest

needs_links = pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege here")
needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs sh, signals or a pty")
