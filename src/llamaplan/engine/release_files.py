"""llama.cpp's releases on GitHub: their list, and a file that is fetched, checked and unpacked."""

import hashlib
import os
import re
import tarfile
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import httpx
from pydantic import BaseModel, TypeAdapter, ValidationError

from llamaplan.basics.progress import Progress, Update
from llamaplan.basics.sizes import MIB
from llamaplan.domain import EngineError, InputError

_URL_VARIABLE = "LLAMAPLAN_RELEASES_URL"
_USUAL_URL = "https://api.github.com/repos/ggml-org/llama.cpp/releases"
_WAIT_S = 60
_BY_HAND = "Run this again later, or unpack a release yourself and give --engine its folder."


class ReleaseFile(BaseModel):
    name: str
    size: int
    browser_download_url: str
    digest: str | None = None


class Release(BaseModel):
    tag_name: str
    assets: list[ReleaseFile]


def read_releases(build: int | None) -> list[Release]:
    """Newest first. GitHub's "latest" would pass over those that are marked as pre-releases."""
    base = os.environ.get(_URL_VARIABLE, _USUAL_URL).rstrip("/")
    with _fetching(f"{base}/tags/b{build}" if build else f"{base}?per_page=10", build) as response:
        text = response.read()
    try:
        found = TypeAdapter(list[Release]).validate_json(b"[%b]" % text if build else text)
    except ValidationError:
        raise EngineError(f"{base} does not answer with a list of releases. {_BY_HAND}") from None
    numbered = [release for release in found if re.fullmatch(r"b\d{1,9}", release.tag_name)]
    return sorted(numbered, key=lambda release: -int(release.tag_name[1:]))


def download(file: ReleaseFile, path: Path, progress: Progress) -> None:
    if not (file.digest or "").startswith("sha256:"):
        raise EngineError(
            f"No digest is published for {file.name} to check it by. Give a newer --build."
        )
    digest, started = hashlib.sha256(), time.monotonic()
    text = f"Downloading {file.name}, {file.size / MIB:,.0f} MiB"
    progress(Update(text, 0))
    with _fetching(file.browser_download_url) as response, path.open("wb") as saved:
        for chunk in response.iter_bytes(MIB):
            saved.write(chunk)
            digest.update(chunk)
            if saved.tell() > file.size:
                break
            done = saved.tell() / file.size
            progress(Update(text, done, (time.monotonic() - started) * (1 - done) / done))
    if f"sha256:{digest.hexdigest()}" != file.digest:
        raise EngineError(
            f"{file.name} does not have its published digest, so nothing was installed. {_BY_HAND}"
        )


def unpack(archive: Path, folder: Path) -> None:
    """Its files land in `folder` itself, whether or not it wraps them in a folder."""
    inside = archive.with_name(f"{archive.name}.unpacked")
    try:
        if archive.suffix == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                for member in zipped.infolist():
                    mode = member.external_attr >> 16 & 0o755  # zipfile itself drops it
                    Path(zipped.extract(member, inside)).chmod(mode | 0o700)
        else:
            with tarfile.open(archive) as tar:
                tar.extraction_filter = lambda member, _: member  # `_checked` has seen to it
                tar.extractall(inside, _checked(tar))
    except (zipfile.BadZipFile, tarfile.TarError, EOFError) as error:
        raise EngineError(f"{archive.name} cannot be unpacked ({error}). {_BY_HAND}") from None
    inside.mkdir(exist_ok=True)
    while len(entries := list(inside.iterdir())) == 1 and entries[0].is_dir():
        inside = entries[0]
    for entry in entries:
        entry.replace(folder / entry.name)


def _checked(tar: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    """A release holds files, folders, and links from one name of a library to another."""
    for member in tar:
        path = PurePosixPath(member.name)
        is_plain_link = member.issym() and re.fullmatch(r"\w[\w.+-]*", member.linkname)
        is_plain = member.isfile() or member.isdir() or is_plain_link
        if path.is_absolute() or ".." in path.parts or not is_plain:
            raise tarfile.TarError(f"{member.name!r} leads out of its folder")
        member.mode &= 0o755
        yield member


@contextmanager
def _fetching(url: str, build: int | None = None) -> Iterator[httpx.Response]:
    try:
        with httpx.stream("GET", url, follow_redirects=True, timeout=_WAIT_S) as response:
            if build and response.status_code == httpx.codes.NOT_FOUND:
                raise InputError(f"llama.cpp has no release b{build}. Give another --build.")
            if response.is_error:
                is_limited = response.status_code in (403, 429)
                hint = ", as GitHub does after 60 requests in an hour" if is_limited else ""
                raise EngineError(f"{url} answered HTTP {response.status_code}{hint}. {_BY_HAND}")
            yield response
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise EngineError(
            f"Cannot fetch {url}: {error or type(error).__name__}. {_BY_HAND}"
        ) from None
