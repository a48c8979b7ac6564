"""Real text for checks: it routes to fewer experts than random tokens do."""

from functools import cache
from pathlib import Path


@cache
def sample_text() -> str:
    """llamaplan's own source, which is code and English and always at hand."""
    package = Path(__file__).parent.parent
    return "\n".join(path.read_text("utf-8") for path in sorted(package.glob("*/*.py")))
