"""One row of a bench tool, from cells by column name, whatever held them."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from llamaplan.dialects import Tool
from llamaplan.dialects.echo import COLUMNS
from llamaplan.dialects.signs import family_of_result
from llamaplan.domain import Point, Probe
from llamaplan.importing import cells
from llamaplan.importing.batched import batched_points
from llamaplan.importing.cells import Unreadable
from llamaplan.importing.columns import Echo, echoed_settings
from llamaplan.importing.found import Hardware, StatedBuild, StatedModel
from llamaplan.importing.limits import MAX_SAMPLES
from llamaplan.importing.names import stated_build

_SAME_COLUMNS = {"s_pp_t/s": "speed_pp", "s_tg_t/s": "speed_tg", "b": "pl", "t_pp_s": "t_pp"}
_READ_COLUMNS = ("model", "size", "params", "backend", "test", "t/s", "t/s_in_all")
_OLD_BACKEND_COLUMNS = ("cuda", "metal", "vulkan", "sycl", "opencl", "kompute")
_TRUE_CELLS = ("1", "true")


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    points: tuple[Point, ...]
    echo: Echo = ()
    is_full_record: bool = False  # it echoes every setting
    model: StatedModel = field(default_factory=StatedModel)
    build: StatedBuild = field(default_factory=StatedBuild)
    hardware: Hardware = field(default_factory=Hardware)
    other_cells: tuple[tuple[str, str], ...] = ()  # of columns whose meaning is not known


def column_name(title: str) -> str:
    name = re.sub(r"[\s-]+", "_", title.strip(' \t*`"').lower())
    return _SAME_COLUMNS.get(name, name)


def tool_of(names: Collection[str]) -> Tool | None:
    """The tool whose results have these columns."""
    if all(name in names for name in ("pp", "tg", "speed_pp", "speed_tg")):
        if "pl" in names or "s_t/s" in names:
            return "batched-bench"
        if "n_kv" in names:
            return "sweep-bench"
    has_test = "test" in names or ("n_prompt" in names and "n_gen" in names)
    return "bench" if has_test and ("t/s" in names or "avg_ts" in names) else None


def read_row(line: int, record: Mapping[str, str], decimal_mark: str = ".") -> Row:
    tool = tool_of(record)
    if tool is None:
        raise Unreadable("the record lacks its test's lengths or its speed")
    if tool == "bench":
        return _bench_row(line, record, decimal_mark)
    if tool == "batched-bench":
        return Row(line, batched_points(record, decimal_mark), echoed_settings(record))
    depth = cells.count(record["n_kv"])
    points = tuple(
        Point(
            cells.checked_probe(test, cells.count(record[test]), depth),
            cells.speed(record[f"speed_{test}"], decimal_mark)[0],
        )
        for test in ("pp", "tg")
    )
    return Row(line, points, echoed_settings(record))


def _bench_row(line: int, record: Mapping[str, str], decimal_mark: str) -> Row:
    def cell(*names: str) -> str:
        return next((record[name] for name in names if name in record), "")

    build_number = cells.without_zero_decimals(cell("build_number"))
    if cell("embd", "embeddings").lower() in _TRUE_CELLS:
        raise Unreadable("it measures embeddings, not text generation")
    probe = _probe(record)
    tps, sd_tps = cells.speed(cell("avg_ts", "t/s"), decimal_mark)
    if "stddev_ts" in record:
        sd_tps = cells.spread(record["stddev_ts"], decimal_mark)
    samples = re.findall(r"[^\s,\[\]\"']+", cell("samples_ts"))[:MAX_SAMPLES]
    is_record = "avg_ts" in record
    return Row(
        line,
        (Point(probe, tps, tuple(cells.speed(text, ".")[0] for text in samples), sd_tps),),
        echoed_settings(record),
        is_full_record=is_record and "n_gpu_layers" in record,
        model=StatedModel(
            file=cell("model_filename"),
            description=cell("model_type", "model"),
            size_gib=cells.size_gib(cell("model_size", "size")),
            parameters=cells.parameters(cell("model_n_params", "params")),
        ),
        build=stated_build(
            build_number, cell("build_commit"), family_of_result(record, cell("test"))
        ),
        hardware=Hardware(
            cpu_info=cell("cpu_info"),
            gpu_info=tuple(filter(None, map(str.strip, re.split("[,/]", cell("gpu_info"))))),
            backends=_backends(record),
        ),
        other_cells=tuple(
            (name, text)
            for name, text in record.items()
            if not is_record and name not in COLUMNS and name not in _READ_COLUMNS
        ),
    )


def _probe(record: Mapping[str, str]) -> Probe:
    if "test" in record:  # in ik's records only the label tells -gp from -pg
        return cells.labelled_probe(record["test"])
    prompt, generated = cells.count(record["n_prompt"]), cells.count(record["n_gen"])
    if prompt and generated:
        raise Unreadable(cells.BOTH_PHASES)
    depth = cells.count(record.get("n_depth", "0"))
    return cells.checked_probe("pp" if prompt else "tg", prompt or generated, depth)


def _backends(record: Mapping[str, str]) -> tuple[str, ...]:
    if listed := record.get("backends") or record.get("backend"):
        return tuple(re.findall(r"[a-z]+", listed.lower()))
    if "cuda" not in record:
        return ()
    used = (name for name in _OLD_BACKEND_COLUMNS if record.get(name, "").lower() in _TRUE_CELLS)
    return tuple(used) or ("cpu",)
