"""Requests to Hugging Face, each ending in its answer or in a clear message.

huggingface_hub turns the pages, retries, and waits out rate limits.
"""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx
from huggingface_hub import get_token
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import hf_raise_for_status, http_backoff, http_stream_backoff, paginate

from llamaplan.basics.text import printable
from llamaplan.domain import InputError

FIRST_RETRY_WAIT_S = 0.5
_RETRIES = 3
_TIMEOUT_S = 20
_MAX_LISTED = 50_000
_log = logging.getLogger(__name__)


class HubUnreachableError(InputError):
    """The fault may pass, so an old cached answer is better than none."""


class RepoFile(NamedTuple):
    size_bytes: int
    content_id: str


class HubClient:
    def __init__(self, endpoint: str, repo: str) -> None:
        self._endpoint, self._repo = endpoint, repo
        # Ranges count plain bytes. httpx drops the token when a redirect leaves the host.
        self._headers = {"Accept-Encoding": "identity", "User-Agent": "llamaplan"}
        token = os.environ.get("HF_TOKEN", "").strip() or get_token()
        if token and not (token.isascii() and token.isprintable()):
            raise InputError("The Hugging Face token holds odd characters. Set HF_TOKEN again.")
        if token:
            self._headers["Authorization"] = f"Bearer {token}"

    def list_files(self) -> dict[str, RepoFile]:
        url = f"{self._endpoint}/api/models/{self._repo}/tree/main"
        try:
            with self._explaining_faults(self._repo):
                try:
                    return self._files(url)
                except httpx.HTTPError:  # the library retries every page but the first
                    hf_raise_for_status(http_backoff("GET", url, **self._options()))
                    return self._files(url)
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
            raise HubUnreachableError(
                f"{self._endpoint} did not answer with a list of files. "
                "Check HF_ENDPOINT and any proxy."
            ) from error

    def _files(self, url: str) -> dict[str, RepoFile]:
        pages = paginate(url, {"recursive": True}, self._headers, timeout=_TIMEOUT_S)
        items = list(islice(pages, _MAX_LISTED))
        if len(items) == _MAX_LISTED:
            raise InputError(f"{self._repo} has too many files to list. Download the model first.")
        return {
            str(item["path"]): RepoFile(int(item["size"]), str(item.get("oid", "")))
            for item in items
            if item["type"] == "file"
        }

    def read_range(self, path: str, offset: int, length: int) -> bytes:
        """Exactly these bytes: the caller knows the file's size."""
        if length <= 0:
            return b""
        url = f"{self._endpoint}/{self._repo}/resolve/main/{quote(path)}"
        options = self._options(Range=f"bytes={offset}-{offset + length - 1}")
        with self._explaining_faults(f"{self._repo}/{printable(path)}"):
            with http_stream_backoff("GET", url, **options) as response:
                try:
                    return _range_in(response, offset, length)
                except httpx.TransportError as error:
                    fault = error  # raised in here, it would pass for a failure to connect
            if response.status_code != httpx.codes.PARTIAL_CONTENT:
                raise fault
            # The library retries only answers that it reads whole, which is safe for a true range.
            return _range_in(http_backoff("GET", url, **options), offset, length)

    def _options(self, **headers: str) -> dict[str, Any]:
        return {
            "headers": self._headers | headers,
            "timeout": _TIMEOUT_S,
            "max_retries": _RETRIES,
            "base_wait_time": FIRST_RETRY_WAIT_S,
        }

    @contextmanager
    def _explaining_faults(self, subject: str) -> Iterator[None]:
        _log.info("Reading %s from the Hub", subject)
        try:
            yield
        except (httpx.InvalidURL, httpx.UnsupportedProtocol) as error:
            raise InputError(
                f"{self._endpoint} is not a web address. Correct or unset HF_ENDPOINT."
            ) from error
        except httpx.HTTPError as error:
            cause = printable(str(error) or type(error).__name__)
            if isinstance(error, HfHubHTTPError):
                status = error.response.status_code
                if status not in (408, 429) and status < 500:
                    raise _refusal(status, subject) from error
                cause = f"HTTP {status}, {httpx.codes.get_reason_phrase(status).lower()}"
            raise HubUnreachableError(
                f"Cannot read {subject} from {self._endpoint} ({cause}). Try again later, or use "
                "a catalogue name or a file, which need no network."
            ) from error


def _range_in(response: httpx.Response, offset: int, length: int) -> bytes:
    hf_raise_for_status(response)
    is_honoured = response.status_code == httpx.codes.PARTIAL_CONTENT
    stated = response.headers.get("Content-Range", f"bytes {offset}-")
    if is_honoured and not stated.startswith(f"bytes {offset}-"):
        raise httpx.ReadError("the server sent another range")
    start = 0 if is_honoured else offset
    data = _read_up_to(response, start + length)[start:]
    if len(data) < length:
        raise httpx.ReadError("the answer was cut short")
    return data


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
