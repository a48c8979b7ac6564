"""A home folder for every test, and real engines for those that need one.

conda-forge's llama.cpp and the software Vulkan driver are installed once, under .cache.
LLAMAPLAN_TEST_ENGINE points at such a bin folder instead. LLAMAPLAN_TEST_RECENT and
LLAMAPLAN_TEST_IK point at builds from source, with RPC; their tests are skipped otherwise.
"""

import asyncio
import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from llamaplan.cli.app import run
from llamaplan.model import synthetic_model, write_stand_in

PREFIX = Path(__file__).parent.parent / ".cache" / "test-engine"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _session_home(tmp_path_factory):
    """For fixtures that outlive a test."""
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("session")
        patch.setenv("LLAMAPLAN_HOME", str(folder / "home"))
        patch.setenv("LLAMAPLAN_LOCK", str(folder / "lock"))
        yield


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("LLAMAPLAN_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


async def _install_engine():
    from rattler import VirtualPackage, install, solve

    specs = ["llama.cpp ==9222 cpu*", "mesa-lavapipe"]
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=PREFIX, show_progress=False)
    (PREFIX / "complete").touch()


@pytest.fixture(scope="session")
def engine_folder():
    if "LLAMAPLAN_TEST_ENGINE" in os.environ:
        return Path(os.environ["LLAMAPLAN_TEST_ENGINE"])
    if not (PREFIX / "complete").exists():
        try:
            asyncio.run(_install_engine())
        except Exception as error:
            if os.environ.get("CI"):
                raise
            pytest.skip(f"conda-forge's llama.cpp cannot be installed here: {error}")
    return PREFIX / "bin"


def _built_from_source(variable):
    if variable not in os.environ:
        pytest.skip(f"{variable} does not name a folder of binaries")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def recent_folder():
    return _built_from_source("LLAMAPLAN_TEST_RECENT")


@pytest.fixture(scope="session")
def ik_folder():
    return _built_from_source("LLAMAPLAN_TEST_IK")


@pytest.fixture(params=["engine_folder", "recent_folder", "ik_folder"])
def any_engine(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def tiny_gguf(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "tiny, é moe.gguf"
    return write_stand_in(synthetic_model(), path, filled=True)


@pytest.fixture
def llamaplan(capsys):
    """Runs the command line here, with --json: the exit status and the object."""

    def call(*arguments):
        words = [str(word) for word in arguments]
        cut = words.index("--") if "--" in words else len(words)
        status = run([*words[:cut], "--json", *words[cut:]])
        return status, json.loads(capsys.readouterr().out)

    return call
