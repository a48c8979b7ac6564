"""The build behind a series: runs of unlike builds are never merged."""

from llamaplan.dialects.versions import described_build
from llamaplan.domain import Build
from llamaplan.importing.found import StatedBuild
from llamaplan.importing.names import NO_COMMIT


def choose_build(stated: StatedBuild, given: Build | None, installed: Build | None) -> Build:
    """The given one unless the text contradicts it; the installed one only if the text names it."""
    if given and has_version(given) and _agrees(stated, given) is not False:
        return given
    if installed and stated.family in (None, installed.family) and _agrees(stated, installed):
        return installed
    return described_build(stated.family, stated.number, stated.commit, stated.date)


def has_version(build: Build) -> bool:
    return bool(build.number or build.commit or build.date or build.folder)


def _agrees(stated: StatedBuild, build: Build) -> bool | None:
    """None when they have nothing to compare."""
    are_alike = stated.commit.startswith(NO_COMMIT) == build.commit.startswith(NO_COMMIT)
    if stated.commit and build.commit and are_alike:  # abbreviated to any length
        return stated.commit.startswith(build.commit) or build.commit.startswith(stated.commit)
    return stated.number == build.number if stated.number and build.number else None
