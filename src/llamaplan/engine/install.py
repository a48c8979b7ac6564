"""conda-forge's llama.cpp, for users who have no engine."""

import asyncio
import shutil
import sys
from pathlib import Path

from llamaplan.basics.progress import Progress, Update
from llamaplan.domain import EngineError
from llamaplan.engine.locate import binaries_in, installed_prefix

# The build that llamaplan is tested with comes first; any later one will do in its place.
_SPECS = ("llama.cpp ==9222", "llama.cpp >9222")


def install_engine(progress: Progress) -> Path:
    """The folder of its binaries. An install that was cut off is started again."""
    from filelock import FileLock

    prefix = installed_prefix()
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(prefix.with_suffix(".lock")):
            if not (prefix / "complete").exists():
                text = f"No llama.cpp was found: installing conda-forge's build in {prefix}"
                progress(Update(text, lasting=True))
                shutil.rmtree(prefix, ignore_errors=True)
                asyncio.run(_install(prefix))
                (prefix / "complete").touch()
    except Exception as error:  # rattler's errors share no base class
        cause = " ".join(str(error).split())[:300]
        raise EngineError(
            f"Installing llama.cpp from conda-forge failed: {cause}. Check the network and the "
            "disk and run this again, or give --engine the folder of your own build."
        ) from error
    return binaries_in(prefix) or prefix


async def _install(prefix: Path) -> None:
    from rattler import VirtualPackage, install, solve
    from rattler.exceptions import SolverError

    # With a CUDA driver among the virtual packages, the solver prefers the CUDA variant.
    system = VirtualPackage.detect()
    try:
        records = await solve(["conda-forge"], [_SPECS[0]], virtual_packages=system)
    except SolverError:
        records = await solve(["conda-forge"], [_SPECS[1]], virtual_packages=system)
    await install(records, target_prefix=prefix, show_progress=sys.stderr.isatty())
