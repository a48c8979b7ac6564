"""The command, model, machine and build behind what the doctor was given."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from llamaplan.basics.sizes import MIB
from llamaplan.cost import Setup
from llamaplan.dialects import Flags, parse_flags
from llamaplan.dialects.versions import described_build
from llamaplan.domain import CodedWarning, EngineError, InputError, Machine, Warn
from llamaplan.engine import probe_build
from llamaplan.engine.locate import binaries_in
from llamaplan.importing.builds import choose_build
from llamaplan.importing.cells import Unreadable
from llamaplan.importing.columns import echoed_settings
from llamaplan.importing.found import StatedModel, StatedSeries
from llamaplan.importing.machines import MACHINE_OPTIONS, contradiction, listed_machine
from llamaplan.importing.names import stated_build
from llamaplan.importing.row_settings import row_settings
from llamaplan.launchers.calls import is_for_windows
from llamaplan.launchers.command import Command
from llamaplan.machine import describe_machine
from llamaplan.workflows.support.arguments import EngineLike, ModelLike
from llamaplan.workflows.support.command_models import model_of
from llamaplan.workflows.support.doctor_sources import DoctorInput
from llamaplan.workflows.support.given_flags import origin_on
from llamaplan.workflows.support.setups import (
    engine_of_family,
    installed_build,
    setup_for_predicting,
    this_machine,
)


def setup_of(
    source: DoctorInput, model: ModelLike | None, machine: Machine | None, engine: EngineLike
) -> tuple[Setup, list[CodedWarning]]:
    peeked = logged_command(source, None)
    machine, doubts = _machine(source, peeked, machine)
    engine = engine or _engine(source, peeked, machine)
    setup = setup_for_predicting(model_of(model, peeked.flags), machine, engine)
    return replace(setup, machine=_without_the_server(setup.machine, source)), doubts


def logged_command(source: DoctorInput, setup: Setup | None) -> Command:
    """With what the engine itself has said, which outranks the command."""
    origin = origin_on(setup.machine if setup else None)
    nearby, facts = source.log.nearby, source.facts
    family = setup.build.family if setup else nearby.logged_build.family
    command = source.command(family, origin)
    is_log = nearby.file or nearby.logged_settings or source.log.rereadings or source.log.no_gpu
    if command is None and not (is_log or facts or source.seen):
        raise InputError(
            f"No llama-server command or log is in {source.name}. Give its launcher, its command "
            "or its log."
        )
    command = command or Command(parse_flags([], family=family), "server", family)
    flags, own = command.flags, command.flags.settings
    with suppress(Unreadable):
        echo = echoed_settings(dict(nearby.logged_settings))
        own = row_settings(replace(flags, varied=()), echo, command.tool, command.family)
    context = own.context or source.log.context
    if facts and command.call is None:  # slots that nobody asked for share one cache
        context = context or facts.slot_context
    extra, environment = flags.settings.extra, flags.settings.environment
    own = replace(own, context=context or own.context, extra=extra, environment=environment)
    model = _model_file(command, source) or nearby.file or nearby.model_spec or None
    return replace(command, flags=Flags(own, flags.given, model, flags.tests, flags.varied))


def _model_file(command: Command, source: DoctorInput) -> str | None:
    """Where it is on this machine, or else as it was written."""
    named, served = command.flags.model, source.facts.model if source.facts else None
    folder = Path(command.call.folder if command.call else "")
    for name in () if source.is_remote else filter(None, (named, served)):
        with suppress(OSError, ValueError):
            if (folder / name).is_file():
                return str(folder / name)
    return named or served


def _machine(
    source: DoctorInput, command: Command, given: Machine | None
) -> tuple[Machine | None, list[CodedWarning]]:
    """None is this one."""
    hardware, doubts = source.log.nearby.hardware, []
    machine = given or (listed_machine(hardware) if hardware.is_described else None)
    if machine is None and not source.server:
        stated = StatedSeries(
            "server",
            StatedModel(),
            source.log.nearby.logged_build,
            hardware,
            parse_flags([]).settings,
            has_flags=True,
            points=(),
            lines=(),
        )
        if hardware.gpu_info and contradiction(stated, this_machine()):
            machine = describe_machine(cpu=hardware.cpu_info or None, gpus=source.log.gpus)
            doubts.append(Warn.MACHINE_FROM_LOG(options=MACHINE_OPTIONS))
        elif source.is_remote or contradiction(stated, this_machine()):
            raise InputError(
                f"That server is not on this machine. Describe its machine with {MACHINE_OPTIONS}."
            )
    elif machine and not machine.gpus and not machine.is_local and source.log.gpus:
        machine = describe_machine(base=machine, gpus=source.log.gpus)
    call = command.call
    is_windows = call and is_for_windows(call)
    if machine and not machine.is_local and machine.os is None and is_windows:
        machine = describe_machine(base=machine, os="windows")
    if machine and call and not machine.shell:
        machine = replace(machine, shell=call.shell)
    return machine, doubts


def _engine(source: DoctorInput, command: Command, machine: Machine | None) -> EngineLike:
    """A launcher's program is never started. That of the user's own process is asked what it is."""
    program = source.server.own_program if source.server else None
    if program and (folder := binaries_in(program)):
        with suppress(EngineError):
            return probe_build(folder)
    stated = source.log.nearby.logged_build
    if source.facts and (told := re.fullmatch(r"b(\d+)-(\w+)", source.facts.build)):
        stated = stated_build(told[1], told[2], stated.family)
    stated = stated if stated.number or stated.commit else source.log.nearby.listed_build
    family = stated.family or command.family
    if not (stated.number or stated.commit or stated.date):
        is_contained = command.call and command.call.container
        return (
            described_build(family, None, "", None)
            if is_contained
            else engine_of_family(family, machine)
        )
    installed = installed_build() if machine is None or machine.is_local else None
    return choose_build(replace(stated, family=family), None, installed)


def _without_the_server(machine: Machine, source: DoctorInput) -> Machine:
    """What a running server holds of the GPUs is free for it, and for the better command."""
    used_mib = sum(gpu.used_mib for gpu in machine.gpus)
    if not used_mib or not machine.is_local or not (source.server or source.facts or source.seen):
        return machine
    own_mib = (
        source.server.vram_bytes / MIB if source.server and source.server.vram_bytes else used_mib
    )
    share = max(1 - own_mib / used_mib, 0)
    return replace(
        machine, gpus=tuple(replace(g, used_mib=g.used_mib * share) for g in machine.gpus)
    )
