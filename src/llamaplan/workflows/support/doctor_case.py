"""A setup as the doctor examines it: how it runs, how it could, and on what work."""

import re
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from llamaplan.basics.bisection import last_true
from llamaplan.calibration.local import Predictor
from llamaplan.cost import Layout, Setup, Timing, memory_of, resolve, shipped
from llamaplan.cost.acceptance import drafted
from llamaplan.cost.repacking import lacks_vector_code
from llamaplan.diagnosing.case import SlowCase, without_gpus
from llamaplan.domain import CodedWarning, Device, Disk, Point, Request, Warn, Workload
from llamaplan.launchers.command import Command
from llamaplan.machine import detect_machine
from llamaplan.planning.advice import asks_for_gpus
from llamaplan.workflows.support.doctor_setup import logged_command
from llamaplan.workflows.support.doctor_sources import DoctorInput
from llamaplan.workflows.support.given_flags import (
    Companions,
    GivenFlags,
    given_by,
    why_no_gpu_in_container,
    with_companions,
)
from llamaplan.workflows.support.plan_tasks import DEFAULT_CONTEXT, rival_task
from llamaplan.workflows.support.requests import request_for, with_workload

_TELLING_REQUESTS = 3
_BEYOND_CPU = 2.5  # times the speed that is predicted for it
_USUAL_DISK = Disk("SSD", 3.0)  # for weights that have no room, where no disk is described


class Examined(NamedTuple):
    case: SlowCase
    command: Command
    given: GivenFlags
    warnings: tuple[CodedWarning, ...]


def examine_setup(
    source: DoctorInput,
    setup: Setup,
    predictor: Predictor,
    workload: Workload,
    companions: Companions = with_companions,
) -> Examined:
    command = logged_command(source, setup)
    setup, given = companions(setup, replace(given_by(command, setup), is_bench=False))
    settings = with_workload(given.flags.settings, workload)
    if command.call is None and settings.context is None:
        settings = replace(settings, context=min(DEFAULT_CONTEXT, setup.model.context_length))
    layout = resolve(predictor.with_text(setup, settings, workload), settings)
    if command.call is None and not all(row.spare_mib >= 0 for row in memory_of(layout).gpus):
        layout = resolve(layout.setup, replace(settings, fit=True))  # it has loaded, somehow
    layout = _paged_if_need_be(layout)
    if source.log.accepted_share is not None and workload.acceptance is None:
        layout = _with_acceptance(layout, source.log.accepted_share)
    why_no_gpu = _why_no_gpu(source, command, layout)
    mended, as_run = _mended(layout), _as_run(layout, source, has_gpu=not why_no_gpu)
    request = _request(as_run, workload, source)
    task = rival_task(mended, given.flags, request, predictor, workload)
    in_container = command.call and command.call.container
    task = replace(task, has_numactl=task.has_numactl and not in_container)
    seen = tuple(_within(point, as_run) for point in source.seen)
    is_running = bool(seen or source.server or source.facts)
    is_interleaved = bool(
        command.call and re.search("--interleave|numactl -i", " ".join(command.call.wrapper))
    )
    case = SlowCase(
        mended,
        as_run,
        task,
        predictor,
        source.log,
        seen,
        is_running=is_running,
        why_no_gpu=why_no_gpu,
        is_interleaved=is_interleaved,
        is_contained=bool(in_container),
    )
    doubts = (Warn.NO_COMMAND(source=source.name),) if command.call is None else ()
    return Examined(case, command, given, doubts)


def _paged_if_need_be(layout: Layout) -> Layout:
    machine = layout.setup.machine
    short_mib = -memory_of(layout).host.spare_mib
    if machine.disk or short_mib <= 0:
        return layout
    if {"ram", "ram.size_gib"} & set(machine.assumed):  # a guess of ours is no cause
        ram = replace(machine.ram, size_gib=2 * (machine.ram.size_gib + short_mib / 1024))
        return resolve(replace(layout.setup, machine=replace(machine, ram=ram)), layout.settings)
    return resolve(
        replace(layout.setup, machine=replace(machine, disk=_USUAL_DISK)), layout.settings
    )


def _with_acceptance(layout: Layout, accepted_share: float) -> Layout:
    """The log's share of all drafted tokens, as the chance of each."""
    drafting = layout.working_drafts
    if drafting.kind is None:
        return layout

    def accepts_less(thousandths: int) -> bool:
        step = drafted(thousandths / 1000, drafting.tokens, drafting.least_confidence)
        return step.tokens - 1 <= accepted_share * step.drafts

    text = replace(layout.setup.text, stated=last_true(0, 999, accepts_less) / 1000)
    return replace(layout, setup=replace(layout.setup, text=text))


def _why_no_gpu(source: DoctorInput, command: Command, layout: Layout) -> str:
    machine, log = layout.setup.machine, source.log
    if not machine.has_local_gpus:
        return "".join(machine.unused_gpus[:1])
    if log.no_gpu:
        return f"The log says '{log.no_gpu}'."
    backends = set(log.nearby.hardware.logged_backends)
    if (
        backends == {"cpu"}
        and not log.nearby.hardware.gpu_info
        and (layout.placement.sites or asks_for_gpus(command.flags.settings))
    ):
        return "The log names no GPU, and puts all the weights in RAM."
    cause = why_no_gpu_in_container(command, machine)
    if not cause or backends - {"cpu"}:
        return ""
    # The host may give every container its GPUs, and the speed would show that.
    timing = Timing(without_gpus(layout), shipped().rates)
    is_too_fast = any(
        p.tps * timing.seconds(p.probe) > _BEYOND_CPU * p.probe.tokens for p in source.seen
    )
    return "" if is_too_fast else f"{cause}."


@cache
def gpus_by_drivers() -> tuple[Device, ...]:
    """This machine's, whether or not an engine sees them."""
    return detect_machine(None).gpus


def _mended(layout: Layout) -> Layout:
    """On an engine that has this CPU's code, and sees this machine's GPUs."""
    setup = layout.setup
    if lacks_vector_code(setup.build.cpu_features):
        setup = replace(setup, build=replace(setup.build, cpu_features=None))
    if setup.machine.unused_gpus and not setup.machine.gpus:
        setup = replace(setup, machine=replace(setup.machine, gpus=gpus_by_drivers()))
    return layout if setup is layout.setup else resolve(setup, layout.settings)


def _as_run(layout: Layout, source: DoctorInput, *, has_gpu: bool) -> Layout:
    setup = layout.setup
    if lacks_vector_code(source.log.cpu_features):
        setup = replace(setup, build=replace(setup.build, cpu_features=source.log.cpu_features))
    layout = layout if setup is layout.setup else resolve(setup, layout.settings)
    return layout if has_gpu else _paged_if_need_be(without_gpus(layout))


def _request(layout: Layout, workload: Workload, source: DoctorInput) -> Request:
    """The workload's conversation, with the depth and lengths of a log that shows real use."""
    request, log = request_for(layout, workload), source.log
    if not source.seen or workload.depths or log.requests < _TELLING_REQUESTS:
        return request
    seen = {point.probe.test: point.probe for point in source.seen}
    prompt = seen["pp"].tokens if "pp" in seen and not log.rereadings else request.prompt_tokens
    output = seen["tg"].tokens if "tg" in seen else request.output_tokens
    prompt, output = workload.prompt_tokens or prompt, workload.output_tokens or output
    depth = max(log.reread_tokens, *(probe.depth for probe in seen.values()))
    if log.rereadings and not depth:
        depth = seen["pp"].tokens if "pp" in seen else request.depth
    request = replace(request, prompt_tokens=prompt, output_tokens=output)
    return replace(request, depths=(min(depth, layout.deepest(request)),))


def _within(point: Point, layout: Layout) -> Point:
    """A log may be of a larger context than the flags give."""
    return replace(
        point, probe=replace(point.probe, depth=min(point.probe.depth, layout.slot_context))
    )
