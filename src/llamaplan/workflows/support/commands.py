"""The commands that results print."""

import shlex
import shutil
from pathlib import Path

from llamaplan.cost import Layout
from llamaplan.dialects import server_flags, traits_of
from llamaplan.dialects.binding import NUMACTL, binding_words
from llamaplan.dialects.traits import accepts
from llamaplan.domain import Build, CodedWarning, Model, RemoteCommand, Settings, Warn
from llamaplan.engine import tool_in
from llamaplan.model import download_command


def server_command(layout: Layout, own_words: tuple[str, ...] | None = None) -> tuple[str, ...]:
    setup, settings = layout.setup, layout.settings
    words = model_words(setup.model, setup.build, settings, own_words)
    return (
        *binding_words(settings),
        *_server(setup.build),
        *words,
        *server_flags(settings, setup.build),
    )


def model_words(
    model: Model, build: Build, settings: Settings, own: tuple[str, ...] | None = None
) -> tuple[str, ...]:
    """With -hf, the server would also load a repo's vision projector, which nobody has counted."""
    words = own or model_flags(model, build)
    is_decided = settings.mmproj or any("mmproj" in word for word in settings.extra)
    is_needed = words[0] == "-hf" and not is_decided and accepts(build, "--no-mmproj")
    return (*words, "--no-mmproj") if is_needed else words


def _server(build: Build) -> tuple[str, ...]:
    """By its bare name where the shell would find this very program."""
    words = tool_in(build.folder, "llama-server") if build.folder else None
    if words is None:
        return ("llama-server",)
    path, *subcommand = words
    on_path = shutil.which(Path(path).stem)
    # Windows also looks in the current folder, which PowerShell does not.
    is_found = on_path and Path(on_path).is_absolute() and Path(on_path).samefile(path)
    return (Path(path).stem, *subcommand) if is_found else words


def model_flags(model: Model, build: Build) -> tuple[str, ...]:
    if model.path is not None:
        return "-m", str(model.path.absolute())
    if model.hf_ref and traits_of(build).downloads_models:
        exact = ("-hff", model.hf_path) if model.hf_path and model.shares_hf_tag else ()
        return "-hf", model.hf_ref, *exact
    return "-m", f"{model.label.replace(':', '-').replace('/', '-')}.gguf"


def missing_file_warnings(model: Model, build: Build) -> list[CodedWarning]:
    flag, name, *_ = model_flags(model, build)
    if model.path is not None or flag == "-hf":
        return []
    step = f"No download of {model.label} is known. Make or find such a GGUF"
    if command := download_command(model):
        step = f"Download {model.hf_ref} with `{shlex.join(command)}`"
    return [Warn.FILE_NEEDED(step=step, name=name)]


def launcher_warnings(layout: Layout) -> list[CodedWarning]:
    is_needed = layout.settings.bound_nodes and layout.setup.machine.is_local
    return [Warn.NUMACTL_MISSING()] if is_needed and not shutil.which(NUMACTL) else []


def remote_commands(layout: Layout) -> tuple[RemoteCommand, ...]:
    """Each server listens on the one address that the user gave for it."""
    commands = []
    for device in (site.device for site in layout.placement.sites if site.device.address):
        host, _, port = device.address.rpartition(":")
        command = [layout.traits.rpc_program, "-H", host, "-p", port]
        if device.remote_cpu is not None:
            command += ["-d", "CPU", "-t", str(device.remote_cpu.performance_cores)]
        commands.append(RemoteCommand(device.address, tuple(command)))
    return tuple(commands)
