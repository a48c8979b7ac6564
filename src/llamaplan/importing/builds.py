"""The build behind a series: runs of unlike builds are never merged."""

from llamaplan.dialects.versions import described_build
from llamaplan.domain import Build
from llamaplan.importing.found import StatedBuild


def choose_build(stated: StatedBuild, given: Build | None, installed: Build | None) -> Build:
    """The given one unless the text contradicts it; the installed one only if the text names it."""
    version = stated.number, stated.commit
    if given and given.has_version and given.is_version(*version) is not False:
        return given
    if installed and stated.family in (None, installed.family) and installed.is_version(*version):
        return installed
    return described_build(stated.family, stated.number, stated.commit, stated.date)
