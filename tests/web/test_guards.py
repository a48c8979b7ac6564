"""Who may ask, and what a request can never cause."""

import sys
import threading
from contextlib import ExitStack, contextmanager

import httpx
import pytest
from web.browsing import serving

from llamaplan.domain import Build
from llamaplan.web import read_inputs
from llamaplan.web.guard import MAX_BODY_BYTES

_OUTWARD = ("subprocess.", "os.exec", "os.fork", "os.posix_spawn", "os.spawn", "os.system")
_OUTWARD += ("socket.connect", "socket.getaddrinfo", "socket.gethostby", "socket.sendto")
_READS = ("open", "os.listdir", "os.scandir")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000"}, 200),
        ({"Host": "other.test"}, 403),
        ({"Host": "localhost.other.test"}, 403),
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 403),
    ],
)
def test_only_the_page_and_local_scripts_are_answered(api, headers, status):
    assert api.get("choices", headers=headers).status_code == status


def test_a_link_may_open_the_page_but_not_frame_it(api, address):
    link = api.get(address, headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"})
    frame = api.get(address, headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"})
    assert (link.status_code, frame.status_code) == (200, 403)
    assert "default-src 'none'" in link.headers["Content-Security-Policy"]
    assert "unsafe" not in link.headers["Content-Security-Policy"]


def test_a_body_is_small_and_of_a_stated_size(api):
    assert api.post("answer", content=b" " * (MAX_BODY_BYTES + 1)).status_code == 413
    assert api.post("answer", content=iter([b"{}"])).status_code == 411


@contextmanager
def server_events():
    """The interpreter's audit events outside this thread, which is the client's."""
    events, client = [], threading.current_thread()
    is_on = True

    def record(event, arguments):
        is_watched = event in _READS or event.startswith(_OUTWARD)
        if is_on and is_watched and threading.current_thread() is not client:
            events.append((event, str(arguments[:1])))

    sys.addaudithook(record)  # it cannot be removed, only silenced
    try:
        yield events
    finally:
        is_on = False


def test_no_request_starts_reads_or_stores_anything(given, tmp_path, home, monkeypatch):
    engine = tmp_path / "engine"
    engine.mkdir()
    for name in ("llama-server", "llama-bench", "llama-fit-params"):
        (engine / name).write_text("#!/bin/sh\n")
        (engine / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(engine))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    model, machine = tmp_path / "private.gguf", tmp_path / "private.toml"
    model.write_bytes((given / "tiny.gguf").read_bytes())
    machine.write_text('cpu = "EPYC 9554"')
    pasted = f"llama-server -m {model} --mmproj {model} -md {model} -c 2048"
    answered = [{}, {"machine": "this", "gpu": "none"}, {"command": pasted}, {"command": "-mla 3"}]
    refused = [{"model": str(model)}, {"model": "owner/repo"}, {"quant": str(model)}]
    refused += [{"machine": str(machine)}, {"engine": str(engine)}]
    small = {"model": "granite-3.1-1b-a400m", "quant": "Q8_0", "ctx": "2k"}

    with (
        serving(read_inputs(engine=Build(folder=engine))) as address,
        httpx.Client(base_url=f"{address}api/", timeout=60, trust_env=False) as api,
        ExitStack() as stack,
    ):
        api.get("nothing")  # on Windows, an event loop connects to itself as it starts
        events = stack.enter_context(server_events())
        answers = [api.post("answer", json=small | fields) for fields in answered]
        refusals = [api.post("answer", json=small | fields) for fields in refused]
        refusals.append(api.get("quants", params={"model": str(tmp_path)}))
        routes = ("paste", "diagnosis", "fits", "best-quant")
        answers += [api.post(route, json=small | {"command": pasted}) for route in routes]
        answers += [api.get(route) for route in ("choices", "tunings", "parts?kind=cpu", address)]

    assert {response.status_code for response in answers} == {200}
    assert {response.status_code for response in refusals} == {400}
    assert sum("is not counted" in w for w in answers[2].json()["prediction"]["warnings"]) == 2
    assert any("index.html" in target for _, target in events)  # the hook does see the server
    assert [event for event in events if event[0] not in _READS or str(tmp_path) in event[1]] == []
    assert not home.exists()
