"""Try changes to the user's own engine, in a copy of its checkout."""

import os
import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from llamaplan.basics.arguments import one_or_many
from llamaplan.basics.files import cache_folder
from llamaplan.basics.progress import Progress, Update, silent
from llamaplan.basics.sizes import round_up
from llamaplan.cost import Layout, Setup, express
from llamaplan.dialects import server_flags
from llamaplan.dialects.draft_spelling import without_drafts
from llamaplan.dialects.signs import other_family
from llamaplan.dialects.versions import newest_build
from llamaplan.domain import Build, InputError, ModelInfo, Request, Settings, Warn, Workload
from llamaplan.engine import EngineRunner, exclusive_scratch, probe_build
from llamaplan.evolving import Change, Evolution, Gates, Proposing
from llamaplan.evolving.builder import Builder
from llamaplan.evolving.changes import read_changes
from llamaplan.evolving.checkout import source_folder
from llamaplan.evolving.proposer import PatchProposer, read_excerpts
from llamaplan.evolving.recipe import parse_recipe, refuse_mentions
from llamaplan.evolving.saving import output_folder, save
from llamaplan.evolving.search import ChangeSearch
from llamaplan.evolving.tester import BuildTester
from llamaplan.report.json.evolution import evolution_json
from llamaplan.workflows.support.arguments import ModelLike, WorkloadLike, as_model, as_workload
from llamaplan.workflows.support.given_flags import FlagsLike, read_flags
from llamaplan.workflows.support.measuring import file_to_run, require_weights, warn_beforehand
from llamaplan.workflows.support.setups import setup_for_running


def evolve(
    model: ModelLike,
    flags: FlagsLike = (),
    *,
    source: str | Path,
    build: str,
    options: Sequence[str] = (),
    patches: Sequence[str | Path] = (),
    proposing: Proposing | None = None,
    workload: WorkloadLike = None,
    gates: Gates | None = None,
    stand_in: bool = False,
    out: str | Path | None = None,
    progress: Progress = silent,
) -> Evolution:
    """The change that makes the engine fastest without changing its output, if there is one.

    Each of `options` (which may hold several words) and of `patches` is one candidate. `build`
    runs in a copy of `source`, which is only read. The result is also saved in `out`.
    """
    started, gates, workload = time.monotonic(), gates or Gates(), as_workload(workload)
    if workload.users > 1:
        raise InputError("evolve times one user's requests. Leave out --users.")
    checkout, recipe = source_folder(Path(source)), parse_recipe(build)
    changes = read_changes(one_or_many(options), [Path(patch) for patch in one_or_many(patches)])
    refuse_mentions(checkout, chain(*recipe.steps, *(change.options for change in changes)))
    excerpts = read_excerpts(proposing, checkout) if proposing else []
    _check_readiness(checkout, changes, proposing)
    _check_flags(flags)
    folder = output_folder(Path(out) if out else None, checkout)
    loaded = as_model(model)
    require_weights(loaded, stand_in=stand_in)
    if proposing:
        progress(Update(Warn.GENERATED_CODE(), lasting=True))

    with exclusive_scratch(progress) as scratch:
        weights = file_to_run(loaded, scratch, progress, stand_in=stand_in)
        progress(Update("Building the unchanged engine"))
        builder = Builder(scratch, checkout, recipe, gates.build_limit_s)
        with builder.mounted(builder.unchanged):
            setup = setup_for_running(loaded, None, probe_build(builder.tools))
            given = read_flags(flags, setup.build)
            layout, request = _layout(setup, given.flags.settings, workload, weights)
        warnings = [*given.warnings, *warn_beforehand([layout], progress)]
        progress(Update("Recording the output of the unchanged engine"))
        tester = BuildTester(builder, layout, weights, request, scratch)
        situation = _situation(layout, request, build)
        proposer = PatchProposer(proposing, excerpts, situation, progress) if proposing else None
        search = ChangeSearch(builder, tester, gates, gates.kl_bound(stand_in=stand_in), progress)
        attempts = search.run(changes, proposer)

    warnings += [Warn.GENERATED_CODE(), *proposer.warnings] if proposer else []
    warnings += [Warn.INTERRUPTED()] if search.is_interrupted else []
    evolution = Evolution(
        source=checkout,
        build_command=build,
        model=ModelInfo.of(loaded),
        stand_in=stand_in,
        request=request,
        flags=tuple(server_flags(express(layout), setup.build)),
        gates=gates,
        attempts=attempts,
        warnings=(*warnings, Warn.RANDOM_WEIGHTS()) if stand_in else tuple(warnings),
        seconds=time.monotonic() - started,
        folder=folder,
    )
    save(evolution, evolution_json(evolution))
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
    usual = Build()
    try:
        read_flags(flags, usual)
    except InputError:
        read_flags(flags, newest_build(other_family(usual.family)))


def _layout(
    setup: Setup, settings: Settings, workload: Workload, weights: Path
) -> tuple[Layout, Request]:
    """Placed once, by the unchanged engine, so that every build does the same work."""
    context = settings.context or workload.context
    request = workload.within(context or setup.model.context_length)
    settings = replace(without_drafts(settings), context=context or round_up(request.cells, 256))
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
