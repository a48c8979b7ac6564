"""What to start for a model: its best stored tuning, or else a plan."""

import errno
import ipaddress
import os
import socket
import sys
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from llamaplan.basics.progress import Progress, silent
from llamaplan.basics.sizes import short_tokens
from llamaplan.basics.text import counted
from llamaplan.cost import Setup, memory_of, resolve
from llamaplan.dialects import Flags, environment, flag_groups, flag_name, server_flags
from llamaplan.dialects.binding import binding_words
from llamaplan.dialects.passthrough import KEY_FLAGS, KEY_VARIABLE
from llamaplan.domain import (
    CodedWarning,
    InputError,
    Machine,
    Model,
    Serving,
    Tuning,
    Warn,
    Workload,
)
from llamaplan.engine import tool
from llamaplan.machine import machine_key, machine_keys, summary
from llamaplan.planning.advice import machine_warnings
from llamaplan.planning.draft_files import with_draft_file
from llamaplan.planning.goals import speed_score
from llamaplan.planning.task import DEFAULT_MARGIN_MIB
from llamaplan.store import Store, build_key
from llamaplan.workflows.plan import plan
from llamaplan.workflows.support.arguments import EngineLike, ModelLike, WorkloadLike, as_workload
from llamaplan.workflows.support.commands import missing_file_warnings, model_words
from llamaplan.workflows.support.given_flags import FlagsLike, as_given, read_flags
from llamaplan.workflows.support.setups import setup_for_running

LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 8080
_VRAM_DRIFT_MIB = 128  # a desktop's own use wanders by about this much


def serve(
    model: ModelLike,
    flags: FlagsLike = (),
    *,
    machine: Machine | None = None,
    engine: EngineLike = None,
    workload: WorkloadLike = None,
    host: str = LOOPBACK,
    port: int = DEFAULT_PORT,
    install: bool = True,
    progress: Progress = silent,
) -> Serving:
    """The command to run; nothing is started. --host and --port among `flags` count too."""
    setup = setup_for_running(model, machine, engine, install=install, progress=progress)
    setup, given = as_given(setup, read_flags(flags, setup.build))
    if missing_file_warnings(setup.model, setup.build):
        raise InputError(
            f"{setup.model.label} is not on this machine, and {setup.build.family} cannot fetch "
            "it. Download its GGUF file, and give the path of that."
        )
    own = _by_flag(given.flags.settings.extra)
    host, port = _address(own, host, port)

    tuning, passed_over = _best_tuning(setup, given.flags, as_workload(workload))
    if tuning:
        tuned_on = replace(tuning.winner.machine, shell=setup.machine.shell)
        basis = replace(tuning.winner, machine=tuned_on)
        warnings = (*machine_warnings(setup.machine), *given.warnings)
    else:
        basis = plan(
            setup.model, flags, machine=setup.machine, engine=setup.build, workload=workload
        )
        warnings = basis.warnings
    extra = _by_flag(basis.settings.extra) | (own if tuning else {})  # a plan holds them already
    extra |= {"--host": ["--host", host], "--port": ["--port", str(port)]}
    settings = replace(basis.settings, extra=tuple(w for words in extra.values() for w in words))
    setup, _ = with_draft_file(setup, settings)
    command = (
        *binding_words(settings),
        *tool(setup.build, "llama-server"),
        *model_words(setup.model, setup.build, settings),
        *server_flags(settings, setup.build),
    )
    return Serving(
        command,
        environment(settings, setup.build),
        host,
        port,
        basis,
        tuning.id if tuning else None,
        passed_over,
        (*warnings, *_cautions(setup.model, host, command)),
    )


def check_address(host: str, port: int) -> None:
    """Before a load that may take minutes."""
    try:
        family, kind, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        with socket.socket(family, kind) as probe:
            if sys.platform != "win32":  # as the server does: a port just given up is free
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(address)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise InputError(
                f"Port {port} on {host} is in use. Stop what listens there, or give another --port."
            ) from None
        raise InputError(
            f"Cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}. "
            "Give --host an address of this machine, and --port one above 1023."
        ) from None


def _by_flag(words: tuple[str, ...]) -> dict[str, list[str]]:
    """Each flag's words, its repeats included."""
    found: dict[str, list[str]] = {}
    for group in flag_groups(words):
        found.setdefault(group[0].partition("=")[0], []).extend(group)
    return found


def _address(own: dict[str, list[str]], host: str, port: int) -> tuple[str, int]:
    host = own.get("--host", [host])[-1].removeprefix("--host=")
    typed = own.get("--port", [str(port)])[-1].removeprefix("--port=")
    if not (typed.isdecimal() and len(typed) < 6 and 0 < int(typed) < 2**16):
        raise InputError(f"'{typed}' is not a port. Give --port a number from 1 to 65535.")
    if not host or host.startswith("-"):
        raise InputError(f"--host has no address. Give it one such as {LOOPBACK}.")
    return host, int(typed)


def _best_tuning(
    setup: Setup, flags: Flags, workload: Workload
) -> tuple[Tuning | None, tuple[str, ...]]:
    usable, passed_over = [], []
    for created, tuning in Store().results(Tuning):
        if isinstance(tuning, Tuning) and _is_of(tuning, setup.model):
            stale = next(_changes(tuning, created, setup), None)
            unfit = next(_misfits(tuning, flags, workload), None)
            if stale:
                passed_over.append(f"Tuning {tuning.id} is stale: {stale}.")
            elif unfit:
                passed_over.append(f"Tuning {tuning.id} is not used: {unfit}.")
            else:
                usable.append(tuning)
    if not usable:
        return None, tuple(passed_over)

    def closeness(tuning: Tuning) -> tuple[bool, bool]:
        request = tuning.winner.request
        wanted = workload.within(request.context // request.users)
        is_same_work = request.probes_at(request.depth) == wanted.probes_at(wanted.depth)
        return is_same_work, not tuning.stand_in

    # Only runs of one request and goal can be ranked by speed. Ties go to the newest.
    lead = max(usable, key=closeness)
    job = lead.winner.request, lead.goal, lead.stand_in
    rivals = [t for t in usable if (t.winner.request, t.goal, t.stand_in) == job]
    return max(rivals, key=lambda t: speed_score(t.winner, t.goal)), ()


def _is_of(tuning: Tuning, model: Model) -> bool:
    tuned = tuning.winner.model
    if tuned.path and model.path and tuned.path.resolve() == model.path.resolve():
        return True
    # A file and its catalogue entry differ in name, and only the same tensors have the same size.
    return tuning.stand_in and tuned.size_bytes == model.size_bytes


def _changes(tuning: Tuning, created: str, now: Setup) -> Iterator[str]:
    """What is no longer as it was when the tuning ran. Each test relies on those before it."""
    then = tuning.winner
    if build_key(then.build) != build_key(now.build):
        other = "another build of " if then.build.label == now.build.label else ""
        yield f"it ran on {other}{then.build.label}, and the engine is now {now.build.label}"
    if machine_key(then.machine) not in machine_keys(now.machine):
        yield f"the machine has changed since it ran on {summary(then.machine)}"
    if then.model.size_bytes != now.model.size_bytes:
        yield "the model file's size has changed"
    finished_s = datetime.fromisoformat(created).timestamp() + 1  # stored in whole seconds
    if not tuning.stand_in and now.model.path and now.model.path.stat().st_mtime > finished_s:
        yield "the model file was written after it ran"
    before, after = (
        memory_of(resolve(replace(now, machine=machine), then.settings)).gpus
        for machine in (then.machine, now.machine)
    )
    for old, new in zip(before, after, strict=True):
        lost_mib = old.spare_mib - new.spare_mib
        if lost_mib > _VRAM_DRIFT_MIB and new.spare_mib < DEFAULT_MARGIN_MIB / 2:
            yield f"{new.device} has {lost_mib:,.0f} MiB less free VRAM than it had"


def _misfits(tuning: Tuning, flags: Flags, workload: Workload) -> Iterator[str]:
    """Why a tuning that still holds is not the answer to this question."""
    winner = tuning.winner
    if not tuning.verified:
        yield "it was not verified in llama-server"
    if workload.users != winner.request.users:
        yield f"it is for {counted(winner.request.users, 'user')}"
    # --ctx asks for that much room, and -c for that very flag.
    is_too_short = (workload.context or 0) * workload.users > winner.request.context
    if is_too_short or flags.settings.context not in (None, 0, winner.request.context):
        yield f"it is for a context of {short_tokens(winner.request.context)}"
    for field in sorted(flags.given - {"extra", "context"}):
        if getattr(flags.settings, field) != getattr(winner.settings, field):
            yield f"your flags change its {field.replace('_', ' ')}"


def _cautions(model: Model, host: str, command: tuple[str, ...]) -> Iterator[CodedWarning]:
    has_key = KEY_VARIABLE in os.environ or any(flag_name(w) in KEY_FLAGS for w in command)
    if not (has_key or _is_loopback(host)):
        yield Warn.SERVER_UNGUARDED(host=host)
    if model.path is None:
        yield Warn.SERVER_DOWNLOADS(source=model.hf_ref)
    if hidden := sorted(name for name in os.environ if name.startswith("LLAMA_ARG_")):
        yield Warn.HIDDEN_FLAGS(variables=", ".join(hidden))


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
