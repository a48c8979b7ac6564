"""One of llama.cpp's own releases, installed whole or not at all."""

import shutil
from pathlib import Path

from filelock import FileLock

from llamaplan.basics.progress import Progress, Update
from llamaplan.domain import EngineError, InputError
from llamaplan.engine.locate import COMPLETE, binaries_in, releases_folder
from llamaplan.engine.probe import probe_build
from llamaplan.engine.release_choice import ReleaseBackend, Target, choose_files
from llamaplan.engine.release_files import ReleaseFile, download, read_releases, unpack


def install_release(
    target: Target, backend: ReleaseBackend | None, build: int | None, progress: Progress
) -> Path:
    """The folder of its binaries, which becomes the default. Earlier installs stay."""
    files = _choose(target, backend, build, progress)
    name = files[0].name.removesuffix(".zip").removesuffix(".tar.gz")
    folder, staging = releases_folder() / name, releases_folder() / "staging"
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.parent.with_suffix(".lock")):
            if not (folder / COMPLETE).exists():
                try:
                    _fetch(files, folder, staging, progress)
                except BaseException:
                    shutil.rmtree(folder, ignore_errors=True)
                    raise
                finally:
                    shutil.rmtree(staging, ignore_errors=True)
            (folder / COMPLETE).touch()
    except OSError as error:
        raise EngineError(
            f"Cannot install into {folder.parent}: {error.strerror}. Free some space, or set "
            "LLAMAPLAN_HOME to a folder on another disk."
        ) from error
    return binaries_in(folder) or folder


def _choose(
    target: Target, backend: ReleaseBackend | None, build: int | None, progress: Progress
) -> list[ReleaseFile]:
    """The newest release may still be uploading, so an earlier one comes before a worse backend."""
    releases, wanted = read_releases(build), (backend,) if backend else target.backends
    for candidate in wanted:
        for release in releases:
            by_name = {file.name: file for file in release.assets}
            if names := choose_files(list(by_name), target, candidate):
                if candidate != wanted[0]:
                    text = f"No {wanted[0]} release suits this machine: taking the {candidate} one."
                    progress(Update(text, lasting=True))
                return [by_name[name] for name in names]
    raise InputError(
        f"llama.cpp {f'b{build} ' if build else ''}has no {' or '.join(wanted)} release that suits "
        f"this machine ({target.system}, {target.architecture}). Give another --backend or "
        "--build; or build it, and give --engine its folder."
    )


def _fetch(files: list[ReleaseFile], folder: Path, staging: Path, progress: Progress) -> None:
    for fresh in (folder, staging):  # an install that was cut off may have left them
        shutil.rmtree(fresh, ignore_errors=True)
        fresh.mkdir()
    for file in files:
        download(file, staging / file.name, progress)
    progress(Update("Unpacking"))
    for file in files:
        unpack(staging / file.name, folder)
    binaries = binaries_in(folder)
    if binaries is None:
        raise EngineError(f"{files[0].name} holds no llama-server. Give an earlier --build.")
    try:
        probe_build(binaries)
    except EngineError as error:
        raise EngineError(
            f"{files[0].name} does not run here, so it was removed. It may need newer system "
            f"libraries, or a toolkit that another --backend does without. {error}"
        ) from error
