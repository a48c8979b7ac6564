"""Try changes to the user's own engine, in a copy of its checkout."""

import os
import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from llamaplan.basics.files import cache_folder
from llamaplan.basics.progress import Progress, Update, silent
from llamaplan.cost import Layout, Setup, express
from llamaplan.cost.setup import round_up
from llamaplan.domain import Build, InputError, ModelInfo, Request, Settings, Workload
from llamaplan.engine import EngineRunner, exclusive_scratch, probe_build
from llamaplan.evolving import Change, Evolution, Gates, Proposing
from llamaplan.evolving.changes import read_changes
from llamaplan.evolving.checkout import source_folder
from llamaplan.evolving.examiner import Examiner
from llamaplan.evolving.proposer import GENERATED_CODE_WARNING, Proposer, read_excerpts
from llamaplan.evolving.recipe import parse_recipe, refuse_mentions
from llamaplan.evolving.saving import output_folder, save
from llamaplan.evolving.search import Search
from llamaplan.evolving.workshop import Workshop
from llamaplan.flags import server_flags
from llamaplan.workflows.given_flags import FlagsLike, read_flags
from llamaplan.workflows.measuring import file_to_run, require_weights, warn_beforehand
from llamaplan.workflows.setups import ModelLike, as_model, setup_for_running

_STAND_IN_WARNING = (
    "Random weights hide errors that real ones show. Check the winner again on a real model."
)


def evolve(
    model: ModelLike,
    flags: FlagsLike = (),
    *,
    source: str | Path,
    build: str,
    options: Sequence[str] = (),
    patches: Sequence[str | Path] = (),
    proposing: Proposing | None = None,
    workload: Workload | None = None,
    gates: Gates | None = None,
    stand_in: bool = False,
    out: str | Path | None = None,
    progress: Progress = silent,
) -> Evolution:
    """The change that makes the engine fastest without changing its output, if there is one.

    Each of `options` (which may hold several words) and of `patches` is one candidate. `build`
    runs in a copy of `source`, which is only read. The result is also saved in `out`.
    """
    started, gates = time.monotonic(), gates or Gates()
    checkout, recipe = source_folder(Path(source)), parse_recipe(build)
    changes = read_changes(options, [Path(patch) for patch in patches])
    refuse_mentions(checkout, chain(*recipe.steps, *(change.options for change in changes)))
    excerpts = read_excerpts(proposing, checkout) if proposing else []
    _check_readiness(checkout, changes, proposing)
    _check_flags(flags)
    folder = output_folder(Path(out) if out else None, checkout)
    loaded = as_model(model)
    require_weights(loaded, stand_in=stand_in)
    if proposing:
        progress(Update(GENERATED_CODE_WARNING, lasting=True))

    with exclusive_scratch(progress) as scratch:
        weights = file_to_run(loaded, scratch, progress, stand_in=stand_in)
        progress(Update("Building the unchanged engine"))
        workshop = Workshop(scratch, checkout, recipe, gates.build_limit_s)
        with workshop.mounted(workshop.unchanged):
            setup = setup_for_running(loaded, None, probe_build(workshop.tools))
            given = read_flags(flags, setup.build)
            layout, request = _layout(setup, given.flags.settings, workload or Workload(), weights)
        warnings = [*given.warnings, *warn_beforehand([layout], progress)]
        progress(Update("Recording the output of the unchanged engine"))
        examiner = Examiner(workshop, layout, weights, request, scratch)
        situation = _situation(layout, request, build)
        proposer = Proposer(proposing, excerpts, situation, progress) if proposing else None
        search = Search(workshop, examiner, gates, gates.kl_bound(stand_in=stand_in), progress)
        attempts = search.run(changes, proposer)

    warnings += [GENERATED_CODE_WARNING, *proposer.warnings] if proposer else []
    evolution = Evolution(
        source=checkout,
        build_command=build,
        model=ModelInfo.of(loaded),
        stand_in=stand_in,
        request=request,
        flags=tuple(server_flags(express(layout), setup.build)),
        gates=gates,
        attempts=attempts,
        warnings=(*warnings, *[_STAND_IN_WARNING] * stand_in),
        seconds=time.monotonic() - started,
        folder=folder,
    )
    save(evolution)
    return evolution


def _check_readiness(checkout: Path, changes: list[Change], proposing: Proposing | None) -> None:
    """What would otherwise fail only after the first build."""
    if not changes and not proposing:
        raise InputError("There is nothing to try. Give an --option, a --patch or a --proposer.")
    if (proposing or any(change.patches for change in changes)) and not shutil.which("git"):
        raise InputError("Patches are applied by git, which is not on PATH. Install it.")
    cache = Path(os.path.realpath(cache_folder()))
    if cache.is_relative_to(checkout) or checkout.is_relative_to(cache):
        raise InputError(
            f"The checkout and the scratch space in {cache} lie one inside the other. "
            "Check --source, or set LLAMAPLAN_HOME to a folder elsewhere."
        )


def _check_flags(flags: FlagsLike) -> None:
    """The family is not known before the build, so only what neither takes is refused."""
    try:
        read_flags(flags, Build())
    except InputError:
        read_flags(flags, Build("ik_llama.cpp", "ik"))


def _layout(
    setup: Setup, settings: Settings, workload: Workload, weights: Path
) -> tuple[Layout, Request]:
    """Placed once, by the unchanged engine, so that every build does the same work."""
    context = settings.context or workload.context
    request = workload.within(context or setup.model.context_length)
    settings = replace(settings, context=context or round_up(request.cells, 256))
    return EngineRunner({setup.model: weights}).resolve(setup, settings), request


def _situation(layout: Layout, request: Request, build: str) -> str:
    setup = layout.setup
    hardware = [setup.machine.cpu.name, *(site.device.name for site in layout.placement.sites)]
    types = sorted({tensor.type_name for tensor in setup.model.tensors})
    return (
        f"Hardware: {', '.join(hardware)}. Built by: {build}. Model: {setup.model.architecture}, "
        f"with tensors of {', '.join(types)}. Workload: {request.prompt_tokens} tokens of prompt, "
        f"then {request.output_tokens} generated, {request.depth} tokens deep."
    )
