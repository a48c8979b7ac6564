"""What the doctor examines: files and pasted text, or a server that runs."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from llamaplan.basics.sizes import MIB
from llamaplan.basics.text import counted, is_full_path, last_name, printable, read_text
from llamaplan.diagnosing.log_facts import LogFacts, read_log
from llamaplan.dialects.passthrough import KEY_VARIABLE, is_speed_variable, secrets_in
from llamaplan.dialects.words import named_values
from llamaplan.domain import Family, InputError, Point
from llamaplan.engine.running_servers import RunningServer, running_servers
from llamaplan.engine.server_questions import ServerAddress, ServerFacts
from llamaplan.launchers.calls import Call, Origin, as_written
from llamaplan.launchers.command import MAX_COMMAND_CHARACTERS, Command, chosen_command, command_of
from llamaplan.launchers.forms import calls_of

MAX_FILE_BYTES = 64 * MIB
_KEPT_VARIABLES = ("LLAMA_", "LD_LIBRARY_PATH", "OMP_", "HSA_")


@dataclass(frozen=True)
class DoctorInput:
    name: str
    texts: tuple[tuple[str, Path | None], ...] = ()
    entry: str | None = None
    log: LogFacts = field(default_factory=LogFacts)
    server: RunningServer | None = None
    facts: ServerFacts | None = None
    is_remote: bool = False
    seen: tuple[Point, ...] = ()
    seen_in: str = ""

    def command(self, family: Family | None, origin: Origin) -> Command | None:
        """A text's, and else the process's own."""
        for text, file in self.texts:
            if calls := calls_of(text[:MAX_COMMAND_CHARACTERS], replace(origin, file=file)):
                if file:
                    calls = [_beside(file, call) for call in calls]
                return chosen_command(calls, family, self.entry)
        return command_of(_call(self.server), family) if self.server else None


def _beside(file: Path, call: Call) -> Call:
    folder = as_written(call.folder)
    return replace(
        call, folder=folder if is_full_path(folder) else str(file.absolute().parent / folder)
    )


def read_source(
    files: Sequence[Path], text: str | None, url: str | None, entry: str | None, *, test: bool
) -> DoctorInput:
    texts: list[tuple[str, Path | None]] = [] if text is None else [(text, None)]
    texts += [(read_text(f, what="launcher or log", limit_bytes=MAX_FILE_BYTES), f) for f in files]
    names = [file.name if file else "the pasted text" for _, file in texts]
    source = DoctorInput(printable(" and ".join(names)), tuple(texts), entry)
    source = _with_log(source, "\n".join(own for own, _ in texts))
    if texts and url is None and not test:
        return source
    address = ServerAddress.of(url, os.environ.get(KEY_VARIABLE)) if url is not None else None
    if address and not address.is_loopback:
        return _with_answers(replace(source, is_remote=True), address, test=test)
    server = _chosen_server(address, None if texts else entry)
    if server is None:
        assert address is not None
        return _with_answers(source, address, test=test)
    source = replace(source, server=server, name=source.name or f"process {server.pid}")
    for path in () if source.seen else server.logs[:1]:
        with suppress(InputError):  # it is too large, or not ours to read
            source = _with_log(source, read_text(path, what="log", limit_bytes=MAX_FILE_BYTES))
    own = _own_address(server, address)
    if own is None and test:
        raise InputError("The server's port is not known. Give its address with --url.")
    try:
        return _with_answers(source, own, test=test) if own else source
    except InputError:
        if test or address:
            raise
        return source


def _with_log(source: DoctorInput, text: str) -> DoctorInput:
    log = read_log(text)
    where = (
        f"the median of the log's {counted(log.requests, 'request')}"
        if log.requests > 1
        else "the log"
    )
    return replace(source, log=log, seen=log.points, seen_in=where if log.points else "")


def _with_answers(source: DoctorInput, address: ServerAddress, *, test: bool) -> DoctorInput:
    facts = address.facts()
    source = replace(source, facts=facts, name=source.name or f"the server on port {address.port}")
    if test:
        return replace(
            source, seen=address.short_test(facts.slot_context), seen_in="one short test"
        )
    if not source.seen and (means := address.mean_speeds()):
        return replace(source, seen=means, seen_in="the server's means since its start")
    return source


def _chosen_server(address: ServerAddress | None, entry: str | None) -> RunningServer | None:
    """None where the address is of no process that can be seen, as behind a container's port."""
    servers = running_servers()
    if address:
        return next((server for server in servers if address.port in server.ports), None)
    servers = [server for server in servers if _model(server)]  # a router has none of its own
    if not servers:
        raise InputError(
            "No llama-server with a model runs on this machine. Start it, or give its launcher or "
            "log as a file, its command with --command, or its address with --url."
        )
    chosen = [server for server in servers if entry is None or entry in _names(server)]
    if len(chosen) == 1:
        return chosen[0]
    listed = ", ".join(
        f"{server.pid} ({last_name(_model(server))[:60]})" for server in servers[:20]
    )
    raise InputError(
        printable(f"Choose a running server with --entry and its process id: {listed}.")
    )


def _options(server: RunningServer) -> dict[str, str]:
    return {name: "".join(values[:1]) for name, values in named_values(server.words[1:])}


def _model(server: RunningServer) -> str:
    with suppress(InputError):
        return command_of(_call(server)).flags.model or ""
    return "a model"


def _names(server: RunningServer) -> set[str]:
    options = _options(server)
    own = (options.get("-a"), options.get("--alias"), last_name(_model(server)))
    return {*map(str, (server.pid, *server.ports)), *filter(None, own)}


def _call(server: RunningServer) -> Call:
    words = server.words or ("llama-server",)
    count = 2 if words[1:2] == ("serve",) else 1
    program = (str(server.own_program or words[0]), *words[1:count])
    variables = {
        name: value
        for name, value in (server.environment or {}).items()
        if is_speed_variable(name) or name.startswith(_KEPT_VARIABLES)
    }
    unread = ("the process's environment",) if server.environment is None else ()
    return Call(program, words[count:], variables, folder=server.folder, unread=unread)


def _own_address(server: RunningServer, given: ServerAddress | None) -> ServerAddress | None:
    """Its own key goes only to its own port."""
    keys = [
        *secrets_in([w for name, v in _options(server).items() if "api" in name for w in (name, v)])
    ]
    keys += (server.environment or {}).get(KEY_VARIABLE, "").split(",")
    key = keys[0] or os.environ.get(KEY_VARIABLE)
    if given or not server.ports:
        return given and replace(given, key=key)
    prefix = _options(server).get("--api-prefix", "")
    return ServerAddress.of(f"127.0.0.1:{server.ports[0]}{prefix}", key)
