"""conda-forge's llama.cpp, for users who have no engine."""

import asyncio
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from llamaplan.basics.progress import Progress, Update
from llamaplan.domain import EngineError
from llamaplan.engine.locate import COMPLETE, binaries_in, conda_prefix
from llamaplan.machine.detection.nvml import NvidiaCard, cuda_range, read_nvidia_cards

if TYPE_CHECKING:
    from rattler import RepoDataRecord


def install_from_conda(progress: Progress) -> Path:
    """The folder of its binaries. An install that was cut off is started again."""
    from filelock import FileLock

    prefix = conda_prefix()
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(prefix.with_suffix(".lock")):
            if not (prefix / COMPLETE).exists():
                text = f"No llama.cpp was found: installing conda-forge's build in {prefix}"
                progress(Update(text, lasting=True))
                shutil.rmtree(prefix, ignore_errors=True)
                asyncio.run(_install(prefix))
                (prefix / COMPLETE).touch()
    except Exception as error:  # rattler's errors share no base class
        cause = " ".join(str(error).split())[:300]
        raise EngineError(
            f"Installing llama.cpp from conda-forge failed: {cause}. Check the network and the "
            "disk and run this again, or give --engine the folder of your own build."
        ) from error
    return binaries_in(prefix) or prefix


async def _install(prefix: Path) -> None:
    from rattler import install

    records = await newest_packages(["conda-forge"], read_nvidia_cards())
    await install(records, target_prefix=prefix, show_progress=sys.stderr.isatty())


async def newest_packages(
    channels: Sequence[str], cards: Sequence[NvidiaCard]
) -> list["RepoDataRecord"]:
    from rattler import VirtualPackage, VirtualPackageOverrides, solve

    # With a CUDA driver among the virtual packages, the solver prefers the newest CUDA variant.
    lowest, below = cuda_range(cards)
    return await solve(
        channels,
        ["llama.cpp >=9222"],
        constraints=[f"cuda-version >={lowest[0]}.{lowest[1]},<{below[0]}.{below[1]}"],
        virtual_packages=VirtualPackage.detect(VirtualPackageOverrides.from_env()),
    )
