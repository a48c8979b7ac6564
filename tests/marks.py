"""Tests that do not run everywhere, by what they need."""

import os
import sys

import pytest

needs_links = pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege here")
needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs sh, signals or a pty")
slow = pytest.mark.skipif(not os.environ.get("CI"), reason="slow: set CI=1")
