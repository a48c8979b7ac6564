"""Real text for checks: it routes to fewer experts than random tokens do."""

import gzip
from functools import cache
from pathlib import Path


@cache
def sample_text() -> str:
    """100,000 characters of code and English: the start of llamaplan's source in release d1a3ff8.

    It never changes, so that runs of different releases can be compared.
    """
    return gzip.decompress(
        (Path(__file__).parent / "data/sample-text.txt.gz").read_bytes()
    ).decode()
