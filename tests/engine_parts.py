"""Real parts for tests: the software Vulkan GPU and RPC servers, on loopback."""

import socket
from contextlib import contextmanager

from llamaplan.engine.process import start
from llamaplan.engine.server import free_port


def vulkan_variables(engine_folder, count):
    driver = next(engine_folder.parent.glob("share/vulkan/icd.d/lvp_icd*"))
    return {"VK_DRIVER_FILES": str(driver), "GGML_VK_VISIBLE_DEVICES": ",".join("0" * count)}


@contextmanager
def rpc_server(folder):
    port = free_port()
    program = next(p for p in (folder / "ggml-rpc-server", folder / "rpc-server") if p.exists())

    def is_listening(child):
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with start([program, "-H", "127.0.0.1", "-p", str(port), "-t", "1"]) as child:
        assert child.wait(20, is_listening)
        yield f"127.0.0.1:{port}"
