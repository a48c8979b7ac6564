"""The corpus format: one reported setup a line."""

import json
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from llamaplan.basics.text import printable, read_text
from llamaplan.domain import InputError, Test
from llamaplan.domain.tokens import MAX_TOKENS
from llamaplan.domain.workload import MAX_USERS

FIRST_CORPUS = Path(__file__).parent / "data" / "corpus.jsonl"
CORPUS_2026 = FIRST_CORPUS.with_name("corpus-2026.jsonl")
MAX_CORPUS_BYTES = 64 * 2**20
_Positive = Annotated[float, Field(gt=0, lt=1e9)]


class ReportedPoint(BaseModel):
    test: Test
    n: Annotated[int, Field(gt=0, le=MAX_TOKENS)] | None = None
    depth: Annotated[int, Field(ge=0, le=MAX_TOKENS)] | None = None
    parallel: Annotated[int, Field(gt=0, le=MAX_USERS)] | None = None  # sequences at once
    tps: _Positive | None = None  # of all of them


class ReportedRam(BaseModel):
    type: str | None = None
    mts: _Positive | None = None
    channels: _Positive | None = None
    gib: _Positive | None = None
    measured_gbs: _Positive | None = None


class ReportedGpu(BaseModel):
    name: str | None = None
    vram_gib: _Positive | None = None
    pcie: str | None = None


class ReportedSpeculation(BaseModel):
    type: str | None = None
    draft_max: Annotated[int, Field(ge=0, le=4096)] | None = None
    acceptance: Annotated[float, Field(ge=0, le=1)] | None = None  # accepted / drafted
    baseline_tps: _Positive | None = None  # generation without it


class ReportedStorage(BaseModel):
    kind: str | None = None
    read_gbs: _Positive | None = None


class Report(BaseModel):
    """Null is "the source does not say". Keys that prediction does not need are ignored."""

    id: str
    machine_id: str | None = None
    date: Annotated[str, Field(pattern=r"^\d{4}-\d\d")] | None = None
    engine: str | None = None
    build: str | int | None = None
    tool: str | None = None
    backend: str | None = None
    cpu: str | None = None
    sockets: Annotated[int, Field(gt=0, le=64)] | None = None
    cores: Annotated[int, Field(gt=0, le=4096)] | None = None
    ram: ReportedRam | None = None
    gpus: list[ReportedGpu] | None = None
    model: str | None = None
    shape: str | None = None
    quant: str | None = None
    file_gib: _Positive | None = None
    tensor_types: dict[str, int] | None = None
    flags: str | None = None
    speculation: ReportedSpeculation | None = None
    storage: ReportedStorage | None = None  # of a run that was paged
    points: list[ReportedPoint]
    source: str | None = None
    note: str | None = None
    grid: str | None = None  # rows with one name differ in their settings alone
    caveat: str | None = None  # why the row is no plain measurement

    def hardware(self) -> dict[str, Any]:
        return self.model_dump(include={"cpu", "sockets", "cores", "ram", "gpus", "backend"})


def read_reports(path: Path) -> list[Report]:
    reports = []
    text = read_text(path, what="corpus", limit_bytes=MAX_CORPUS_BYTES)
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            reports.append(Report.model_validate(json.loads(line)))
        except ValidationError as error:
            first = error.errors()[0]
            cause = f"{'.'.join(map(str, first['loc'])) or 'the line'}: {first['msg']}"
            raise _bad_line(path, number, cause) from None
        except (ValueError, RecursionError):
            raise _bad_line(path, number, "it is not one JSON object") from None
    if not reports:
        raise InputError(f"{path} holds no setups. Give a file with one JSON object a line.")
    return reports


def shipped_reports() -> list[Report]:
    return [*read_reports(FIRST_CORPUS), *read_reports(CORPUS_2026)]


def _bad_line(path: Path, number: int, cause: str) -> InputError:
    return InputError(
        f"Line {number} of {path} is not in the corpus format ({printable(cause)}). "
        "Correct it; docs/accuracy.md describes the format."
    )
