import os
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("LLAMAPLAN_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def engine_folder():
    if "LLAMAPLAN_TEST_ENGINE" not in os.environ:
        pytest.skip("no engine")
    return Path(os.environ["LLAMAPLAN_TEST_ENGINE"])
