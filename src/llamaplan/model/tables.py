"""The package's data files."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

DATA_FOLDER = Path(__file__).parent / "data"


@cache
def read_table(name: str) -> dict[str, Any]:
    return tomllib.loads((DATA_FOLDER / name).read_text(encoding="utf-8"))
