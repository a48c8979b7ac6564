"""The commands that results print."""

import shutil
from pathlib import Path

from llamaplan.cost import Layout
from llamaplan.domain import Build, Model, RemoteCommand
from llamaplan.engine import program
from llamaplan.flags import server_flags

_SEEING_ARCHITECTURES = ("gemma3", "gemma4", "llama4", "mistral3", "qwen35", "qwen2vl", "qwen3vl")


def server_command(layout: Layout, model_words: tuple[str, ...] | None = None) -> tuple[str, ...]:
    setup = layout.setup
    words = model_words or model_flags(setup.model, setup.build)
    return (
        _server(setup.build),
        *words,
        *["--no-mmproj"] * (words[0] == "-hf" and _would_fetch_projector(layout)),
        *server_flags(layout.settings, setup.build),
    )


def _would_fetch_projector(layout: Layout) -> bool:
    """With -hf, the server also loads a repo's vision projector, which nobody has counted."""
    settings = layout.settings
    is_decided = settings.mmproj or any("mmproj" in word for word in settings.extra)
    return layout.setup.model.architecture.startswith(_SEEING_ARCHITECTURES) and not is_decided


def _server(build: Build) -> str:
    if build.folder is None:
        return "llama-server"
    path, on_path = program(build.folder, "llama-server"), shutil.which("llama-server")
    return "llama-server" if on_path and Path(on_path).resolve() == path.resolve() else str(path)


def model_flags(model: Model, build: Build) -> tuple[str, str]:
    if model.path is not None:
        return "-m", str(model.path.absolute())
    if model.hf_ref and not build.is_ik:  # ik has no -hf
        return "-hf", model.hf_ref
    return "-m", f"{model.label.replace(':', '-').replace('/', '-')}.gguf"


def missing_file_warnings(model: Model, build: Build) -> list[str]:
    flag, name = model_flags(model, build)
    if model.path is not None or flag == "-hf":
        return []
    source = f"Download {model.hf_ref}" if model.hf_ref else "Get a GGUF of this model"
    return [f"{source}, and put its path in place of {name}."]


def remote_commands(layout: Layout) -> tuple[RemoteCommand, ...]:
    """Each server listens on the one address that the user gave for it."""
    name = "rpc-server" if layout.setup.build.is_ik else "ggml-rpc-server"
    commands = []
    for device in (site.device for site in layout.placement.sites if site.device.address):
        host, _, port = device.address.rpartition(":")
        command = [name, "-H", host, "-p", port]
        if device.remote_cpu is not None:
            command += ["-d", "CPU", "-t", str(device.remote_cpu.performance_cores)]
        commands.append(RemoteCommand(device.address, tuple(command)))
    return tuple(commands)
