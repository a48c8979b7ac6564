"""A GPU's share of unified memory: what a larger one would gain, and the setting that gives it."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from llamaplan.cost import Layout, MemoryUse, Timing, memory_of
from llamaplan.cost.memory.room import pool_mib
from llamaplan.domain import CodedWarning, Device, DoesNotFitError, Machine, Warn
from llamaplan.machine.catalogue.gpus import maker_of
from llamaplan.planning.planner import Plan, best_plan
from llamaplan.planning.space import Space
from llamaplan.planning.task import PlanTask

_WORTH_SAYING = 1.03
_ROOMY_SHARE = 0.25  # with this much of its share unused, a GPU is not held back by it
_PAGES_PER_MIB = 256


def share_warnings(plan: Plan) -> Iterator[CodedWarning]:
    task, machine = plan.space.task, plan.layout.setup.machine
    memory = memory_of(plan.layout)
    # A Mac's default share is known; other systems' depend on their firmware and kernel.
    if machine.system != "macos" and (gpu := _assumed_share(machine)):
        wanted_gib = _wanted_gib(task, memory, gpu)
        if wanted_gib > machine.ram.size_gib / 2 and (remedy := _remedy(machine, wanted_gib)):
            yield Warn.SHARE_ASSUMED(gib=wanted_gib, name=gpu.name, remedy=remedy)
    if any(row.pool_mib and row.spare_mib > _ROOMY_SHARE * row.capacity_mib for row in memory.gpus):
        return
    if (found := _with_whole_share(task)) is None:
        return
    gpu, better, wanted_gib = found
    gain = plan.space.cost(plan.layout) / better.space.cost(better.layout)
    tps = _generation_tps(task, better.layout)
    if gain >= 1 and max(gain, tps / _generation_tps(task, plan.layout)) >= _WORTH_SAYING:
        yield Warn.SHARE_HOLDS_BACK(
            name=gpu.name,
            gib=gpu.memory_mib / 1024,
            wanted_gib=wanted_gib,
            gain=gain,
            tps=tps,
            remedy=_remedy(machine, wanted_gib),
        )


def task_share_warnings(task: PlanTask) -> list[CodedWarning]:
    """For a search, which has no plan at hand."""
    with suppress(DoesNotFitError):
        if _sharing_gpu(task.setup.machine):
            return list(share_warnings(best_plan(Space(task))))
    return []


def share_cure(task: PlanTask) -> str:
    """A sentence for a task that does not fit, where a larger share would make it."""
    if (found := _with_whole_share(task)) is None:
        return ""
    gpu, _, wanted_gib = found
    remedy = _remedy(task.setup.machine, wanted_gib)
    return f" It fits if the {gpu.name} may use {wanted_gib} GiB: {remedy}."


def _sharing_gpu(machine: Machine) -> Device | None:
    return next((gpu for gpu in machine.gpus if gpu.shares_host_ram), None)


def _assumed_share(machine: Machine) -> Device | None:
    gpu = _sharing_gpu(machine)
    return gpu if gpu and f"gpus.{machine.gpus.index(gpu)}.memory_mib" in machine.assumed else None


def _with_whole_share(task: PlanTask) -> tuple[Device, Plan, int] | None:
    """The GPU, the plan if it might use the whole pool, and the GiB that this plan needs."""
    machine = task.setup.machine
    gpu, whole_mib = _sharing_gpu(machine), pool_mib(machine)
    if gpu is None or gpu.memory_mib + 1024 > whole_mib or not _remedy(machine, 0):
        return None
    raised = replace(gpu, memory_mib=whole_mib)
    gpus = tuple(raised if other is gpu else other for other in machine.gpus)
    try:
        better = best_plan(Space(task.on(replace(machine, gpus=gpus))))
    except DoesNotFitError:
        return None
    wanted_gib = _wanted_gib(task, memory_of(better.layout), gpu)
    return (gpu, better, wanted_gib) if wanted_gib * 1024 > gpu.memory_mib else None


def _wanted_gib(task: PlanTask, memory: MemoryUse, gpu: Device) -> int:
    needed_mib = sum(row.needed_mib for row in memory.gpus if row.pool_mib)
    return math.ceil((needed_mib + gpu.used_mib + task.margin_mib) / 1024)


def _generation_tps(task: PlanTask, layout: Layout) -> float:
    _, output = task.probes
    return output.tokens / Timing(layout, task.rates).seconds(output)


def _remedy(machine: Machine, gib: int) -> str:
    """Empty where no setting is known."""
    gpu = _sharing_gpu(machine)
    maker = maker_of(gpu.name) if gpu else ""
    if maker == "apple" and machine.system == "macos":
        return f"run `sudo sysctl iogpu.wired_limit_mb={gib * 1024}`, which lasts until a restart"
    if maker == "amd" and machine.system == "linux":
        pages = round(gib * 1024 - machine.carved_mib) * _PAGES_PER_MIB
        return f"raise its GTT with `ttm.pages_limit={pages}` on the kernel's command line"
    if maker == "amd" and machine.system == "windows":
        return "raise Variable Graphics Memory in AMD Software, or the UMA buffer in the BIOS"
    if maker == "intel" and machine.system == "windows":
        return "raise Shared GPU Memory Override in Intel Graphics Software"
    return ""
