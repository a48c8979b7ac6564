"""Requests to Hugging Face, each ending in its answer, a retry or a clear message."""

import json
import os
import time
from collections.abc import Callable
from types import TracebackType
from typing import NamedTuple, Self, TypeVar
from urllib.parse import quote

import httpx
from huggingface_hub import get_token

from llamaplan.basics.sizes import MIB
from llamaplan.basics.text import printable
from llamaplan.domain import InputError

RETRY_WAITS_S = (0.5, 1.5, 4.0)
_MAX_RETRY_AFTER_S = 20
_TIMEOUT_S = 20
_MAX_LISTING_PAGES = 50
_MAX_PAGE_BYTES = 8 * MIB

_Answer = TypeVar("_Answer")


class HubUnreachableError(InputError):
    """The fault may pass, so an old cached answer is better than none."""


class RepoFile(NamedTuple):
    size_bytes: int
    content_id: str


class HubClient:
    def __init__(self, endpoint: str, repo: str) -> None:
        self._endpoint, self._repo = endpoint, repo
        # Ranges count plain bytes. httpx drops the token when a redirect leaves the host.
        headers = {"Accept-Encoding": "identity", "User-Agent": "llamaplan"}
        token = os.environ.get("HF_TOKEN", "").strip() or get_token()
        if token and not (token.isascii() and token.isprintable()):
            raise InputError("The Hugging Face token holds odd characters. Set HF_TOKEN again.")
        if token:
            headers["Authorization"] = f"Bearer {token}"
        self._client = httpx.Client(headers=headers, follow_redirects=True, timeout=_TIMEOUT_S)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._client.close()

    def list_files(self) -> dict[str, RepoFile]:
        files: dict[str, RepoFile] = {}
        url = f"{self._endpoint}/api/models/{self._repo}/tree/main?recursive=true"
        for _ in range(_MAX_LISTING_PAGES):
            page, cursor = self._get(url, {}, self._repo, self._read_page)
            files |= page
            if not cursor:
                return files
            # Only the query is taken from the link, so that the token stays with this endpoint.
            url = f"{url.partition('?')[0]}?{cursor}"
        raise InputError(f"{self._repo} has too many files to list. Download the model first.")

    def read_range(self, path: str, offset: int, length: int) -> bytes:
        """Exactly these bytes: the caller knows the file's size."""

        def read(response: httpx.Response) -> bytes:
            honoured = response.status_code == httpx.codes.PARTIAL_CONTENT
            stated = response.headers.get("Content-Range", f"bytes {offset}-")
            if honoured and not stated.startswith(f"bytes {offset}-"):
                raise httpx.ReadError("the server sent another range")
            start = 0 if honoured else offset
            data = _read_up_to(response, start + length)[start:]
            if len(data) < length:
                raise httpx.ReadError("the answer was cut short")
            return data

        if length <= 0:
            return b""
        url = f"{self._endpoint}/{self._repo}/resolve/main/{quote(path)}"
        headers = {"Range": f"bytes={offset}-{offset + length - 1}"}
        return self._get(url, headers, f"{self._repo}/{printable(path)}", read)

    def _read_page(self, response: httpx.Response) -> tuple[dict[str, RepoFile], str]:
        try:
            files = {
                str(item["path"]): RepoFile(int(item["size"]), str(item.get("oid", "")))
                for item in json.loads(_read_up_to(response, _MAX_PAGE_BYTES))
                if item["type"] == "file"
            }
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
            raise HubUnreachableError(
                f"{self._endpoint} did not answer with a list of files. "
                "Check HF_ENDPOINT and any proxy."
            ) from error
        return files, response.links.get("next", {}).get("url", "").partition("?")[2]

    def _get(
        self,
        url: str,
        headers: dict[str, str],
        subject: str,
        read: Callable[[httpx.Response], _Answer],
    ) -> _Answer:
        for wait_s in (*RETRY_WAITS_S, None):
            asked_wait_s = 0
            try:
                with self._client.stream("GET", url, headers=headers) as response:
                    status = response.status_code
                    if response.is_success:
                        return read(response)
                    if status not in (408, 429) and status < 500:
                        raise _refusal(status, subject)
                    cause = f"HTTP {status}{', too many requests' * (status == 429)}"
                    retry_after = response.headers.get("Retry-After", "")
                    asked_wait_s = int(retry_after[:9]) if retry_after.isdecimal() else 0
            except (httpx.InvalidURL, httpx.UnsupportedProtocol) as error:
                raise InputError(
                    f"{self._endpoint} is not a web address. Correct or unset HF_ENDPOINT."
                ) from error
            except httpx.HTTPError as error:
                cause = printable(str(error) or type(error).__name__)
            if wait_s is None or asked_wait_s > _MAX_RETRY_AFTER_S:
                break
            time.sleep(max(wait_s, asked_wait_s))
        raise HubUnreachableError(
            f"Cannot read {subject} from {self._endpoint} ({cause}). Try again later, or use a "
            "catalogue name or a file, which need no network."
        )


def _read_up_to(response: httpx.Response, limit_bytes: int) -> bytes:
    """Stops early, so that a server that ignores Range does not send the whole model."""
    data = bytearray()
    for chunk in response.iter_bytes():
        data += chunk
        if len(data) > limit_bytes:
            break
    return bytes(data[:limit_bytes])


def _refusal(status: int, subject: str) -> InputError:
    if status in (401, 403):
        return InputError(
            f"Hugging Face refuses {subject} (HTTP {status}): it is private, gated or misspelled. "
            "Check the name; if it is gated, accept its terms and set HF_TOKEN."
        )
    if status == 404:
        return InputError(f"Hugging Face has no {subject} (HTTP 404). Check the spelling.")
    return InputError(
        f"Hugging Face answered HTTP {status} for {subject}. Check HF_ENDPOINT and any proxy."
    )
