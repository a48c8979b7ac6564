"""A layout, told in full: memory, speeds, the command and what to watch for."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from llamaplan.basics.sizes import GIB, short_tokens
from llamaplan.calibration.local import Predictor
from llamaplan.cost import Layout, Setup, Timing, memory_of
from llamaplan.cost.table import table_of
from llamaplan.cost.time.conversation import conversation_times
from llamaplan.dialects import environment
from llamaplan.domain import (
    FLOAT_TYPES,
    NOT_LOADED,
    BlockPlace,
    CodedWarning,
    ModelInfo,
    Prediction,
    Probe,
    Request,
    Speed,
    Warn,
)
from llamaplan.planning import warnings_for
from llamaplan.planning.bottleneck import bottleneck, time_shares
from llamaplan.planning.levers.advice import lever_notes
from llamaplan.planning.missing_facts import missing_fact_notes
from llamaplan.workflows.support.commands import (
    launcher_warnings,
    missing_file_warnings,
    remote_commands,
    server_command,
)
from llamaplan.workflows.support.loadable import cannot_load, is_loadable
from llamaplan.workflows.support.predictors import calibration_notes

CACHE_QUANTIZED_TO = "The KV cache is quantized to"  # how its note starts


def prediction_of(
    layout: Layout,
    request: Request,
    predictor: Predictor,
    model_words: tuple[str, ...] | None = None,
) -> Prediction:
    """`model_words` is the user's own -m, where a pasted command had one."""
    setup = layout.setup
    timing, memory = Timing(layout, predictor.rates), memory_of(layout)
    speed = tuple(
        Speed(depth, *(predictor.rate(timing, probe) for probe in request.probes_at(depth)))
        for depth in request.depths
    )
    prompt, output = probes = request.probes_at(request.depth)
    times = conversation_times(timing, request)
    opening = Probe("pp", request.opening_tokens)
    # Measurements may have corrected a prompt's speed beyond the constants.
    slowness = prompt.tokens / speed[-1].pp.tps / times.prompt_s
    return Prediction(
        model=ModelInfo.of(setup.model),
        machine=setup.machine,
        build=setup.build,
        request=request,
        settings=layout.settings,
        command=server_command(layout, model_words),
        environment=environment(layout.settings, setup.build),
        memory=memory.rows,
        speed=speed,
        time_shares=(
            *time_shares(timing, output, speed[-1].tg.tps),
            *time_shares(timing, prompt, speed[-1].pp.tps),
        ),
        bottleneck=bottleneck(timing, probes),
        blocks=_blocks(layout),
        remote_commands=remote_commands(layout),
        warnings=(
            *_engine_warnings(setup),
            *warnings_for(timing, memory, request),
            *setup.model.warnings,
            *predictor.warnings,
            *_far_warnings(layout, predictor, probes),
            *launcher_warnings(layout),
            *([] if model_words else missing_file_warnings(setup.model, setup.build)),
        ),
        notes=(
            *calibration_notes(predictor, setup.build),
            *missing_fact_notes(timing, [(prompt, speed[-1].pp), (output, speed[-1].tg)]),
            *lever_notes(timing, request),
            *_notes(layout, request),
            *setup.machine.notes,
        ),
        opening_s=opening.tokens and opening.tokens / predictor.rate(timing, opening).tps,
        rereading_s=times.rereading_s * slowness,
    )


def with_speed(prediction: Prediction, speed: tuple[Speed, ...]) -> Prediction:
    """Measured speeds in place of the predicted. The parts of the time keep their shares."""
    shares = (
        replace(
            s,
            ms_per_token=s.ms_per_token
            * getattr(prediction.speed[-1], s.test).tps
            / getattr(speed[-1], s.test).tps,
        )
        for s in prediction.time_shares
    )
    slowness = prediction.speed[-1].pp.tps / speed[-1].pp.tps
    return replace(
        prediction,
        speed=speed,
        time_shares=tuple(shares),
        opening_s=prediction.opening_s * slowness,
        rereading_s=prediction.rereading_s * slowness,
    )


def _engine_warnings(setup: Setup) -> Iterator[CodedWarning]:
    if setup.passed_over:
        yield Warn.ENGINE_PASSED_OVER(why=cannot_load(setup.model, setup.passed_over))
    elif not is_loadable(setup.model, setup.build):
        yield cannot_load(setup.model, setup.build)


def _far_warnings(
    layout: Layout, predictor: Predictor, probes: Iterable[Probe]
) -> list[CodedWarning]:
    found = filter(None, (predictor.far_speed(layout, probe) for probe in probes))
    speeds = " and ".join(f"{far.tps:,.1f} t/s for {far.probe.label}" for far in found)
    return [Warn.MEASURED_FAR(speeds=speeds)] if speeds else []


def _notes(layout: Layout, request: Request) -> Iterator[str]:
    if layout.disk_bytes:
        yield (
            f"A lookup table of {layout.disk_bytes / GIB:.1f} GiB stays on the disk, and is not in "
            "the memory above. The speeds are those of a fast SSD: they leave out its reads."
        )
    if layout.setup.is_bench:
        yield "The memory is that of the bench tool. The server may reserve less for logits."
    if layout.slots > request.users and layout.slot_context < layout.placement.context:
        yield (
            f"Each of the {layout.slots} slots gets {short_tokens(layout.slot_context)} of the "
            f"context. --users {layout.slots} gives the speeds with all of them busy, and makes "
            "--ctx each one's."
        )
    types = dict.fromkeys((layout.settings.cache_type_k, layout.settings.cache_type_v))
    if types.keys() - set(FLOAT_TYPES):
        yield f"{CACHE_QUANTIZED_TO} {'/'.join(types)}, which costs a little quality."


def _blocks(layout: Layout) -> tuple[BlockPlace, ...]:
    table, placement = table_of(layout.setup.model), layout.placement
    names, places = placement.names, placement.tensor_places
    blocks = []
    for block in range(layout.setup.model.main_blocks):
        rows = [row for row in table.ffn_rows.get(block, {}).values() if table.is_expert[row]]
        devices = dict.fromkeys(names[places[row]] for row in rows if places[row] != NOT_LOADED)
        blocks.append(BlockPlace(block, names[placement.layer_places[block]], tuple(devices)))
    return tuple(blocks)
