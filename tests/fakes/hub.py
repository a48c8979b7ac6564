"""A Hugging Face Hub with one repo, acme/m-GGUF, on loopback."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from llamaplan.model.hub import client


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.requests.append(self.headers)
        is_listing = self.path.startswith("/api/models/acme/m-GGUF/tree/main")
        fault = hub.faults.pop(0) if hub.faults else None
        if isinstance(fault, int):
            self.answer(fault, b"", {})
        elif is_listing:
            items = [{"type": "file", "path": p, "size": len(d)} for p, d in hub.files.items()]
            is_last = "cursor" in self.path
            following = f"http://{self.headers['Host']}{self.path}&cursor=2"
            link = {} if is_last else {"Link": f'<{following}>; rel="next"'}
            self.answer(200, json.dumps(items[2:] if is_last else items[:2]).encode(), link, fault)
        else:
            data = hub.files[unquote(self.path.partition("/resolve/main/")[2])]
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            hub.bytes_asked += last + 1 - first
            status, body = (206, data[first : last + 1]) if hub.honours_range else (200, data)
            self.answer(status, body, {}, fault)

    def answer(self, status, body, headers, fault=None):
        body = b"<html>" if fault == "rubbish" else body
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        with contextlib.suppress(ConnectionError):  # the client stops when it has enough
            self.wfile.write(body[: len(body) // 2] if fault == "drop" else body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(files, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.files, server.requests, server.faults = dict(files), [], []
    server.honours_range, server.bytes_asked = True, 0
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setenv("HF_TOKEN", "made-up")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    monkeypatch.setattr(client, "FIRST_RETRY_WAIT_S", 0)
    yield server
    server.shutdown()
    server.server_close()
