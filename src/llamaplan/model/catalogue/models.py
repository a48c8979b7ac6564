"""Models from the catalogue: by name, or as a benchmark report describes them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache

from llamaplan.basics.sizes import GIB
from llamaplan.domain import Model, Warn
from llamaplan.model.catalogue.entries import (
    MTP_SUFFIX,
    CatalogueEntry,
    find_entry,
    is_in_catalogue,
    own_entry,
    own_names,
)
from llamaplan.model.catalogue.mtp import with_mtp_block
from llamaplan.model.quants.names import match_quant, resolve_quant, standard_name, standard_quants
from llamaplan.model.quants.quantize import FileFacts, MlaForm, quantized_model, with_layout

_LAYOUTS: tuple[MlaForm, ...] = ("mainline", "legacy", "ik")
_SAME_FILE = 0.001  # reports round sizes, and some include the header


def catalogue_names() -> list[str]:
    return list(own_names())


@lru_cache(maxsize=256)  # the cost model's caches are keyed by a model's identity
def load_from_catalogue(name: str, typed_quant: str | None) -> Model:
    entry = find_entry(name)
    quant = resolve_quant(typed_quant or entry.default_quant, _quants(entry), entry.name)
    model = _model(entry, _usual_file(entry, quant))
    warnings = [] if typed_quant else [Warn.DEFAULT_QUANT(quant=quant)]
    if entry.shapes_from and entry.name != entry.shapes_from + MTP_SUFFIX:
        warnings.append(Warn.BORROWED_SHAPES(name=entry.name, other=entry.shapes_from))
    return replace(model, warnings=(*warnings, *model.warnings))


def mtp_release(model: Model) -> Model | None:
    """For a model named from the catalogue, the same quant of its release with an MTP block."""
    name = model.name + MTP_SUFFIX
    is_named = model.spec == model.label and model.type_source != "header"
    return load_from_catalogue(name, model.quant) if is_named and is_in_catalogue(name) else None


def catalogue_quants(name: str) -> list[str]:
    entry = find_entry(name)
    return sorted(_quants(entry), key=lambda q: load_from_catalogue(entry.name, q).size_bytes)


def catalogue_shape(model: Model) -> str | None:
    """The shape name of the entry with this model's dimensions. Of twins, the nearest."""
    twins = [entry for entry in map(own_entry, own_names()) if _has_shapes_of(model, entry)]

    def differences(entry: CatalogueEntry) -> int:
        return sum(model.metadata.get(k) != v for k, v in entry.plan.metadata.values.items())

    return min(twins, key=differences).shape if twins else None


def reported_model(
    shape: str,
    quant: str,
    *,
    size_gib: float | None = None,
    tensor_types: Mapping[str, int] | None = None,
) -> Model:
    """The likeliest file behind a report, from its quant's name, size and logged type counts."""
    size_bytes = round(size_gib * GIB) if size_gib and 0 < size_gib < 2**20 else None
    return _reported(shape, quant.strip(), size_bytes, frozenset((tensor_types or {}).items()))


@lru_cache(maxsize=256)
def _reported(
    shape: str, quant: str, size_bytes: int | None, counted: frozenset[tuple[str, int]]
) -> Model:
    entry, counts = find_entry(shape), dict(sorted(counted)) or None
    if not size_bytes and not counts:
        return _model(entry, _usual_file(entry, quant))
    for file in sorted(entry.files, key=lambda f: abs((f.size_bytes or 0) - (size_bytes or 0))):
        same_size = not size_bytes or abs((file.size_bytes or 0) / size_bytes - 1) < _SAME_FILE
        same_types = file.type_counts == counts if counts else match_quant(quant, [file.quant])
        if same_size and same_types:
            return _model(entry, replace(file, quant=quant))
    models = (
        _model(entry, FileFacts(quant, size_bytes, counts, layout=layout))
        for layout in _possible_layouts(entry, quant, counts)
    )
    first = next(models)
    if first.type_source == "rules":
        return first
    return next((model for model in models if model.type_source == "rules"), first)


def _possible_layouts(
    entry: CatalogueEntry, quant: str, counts: Mapping[str, int] | None
) -> Iterable[MlaForm]:
    if entry.plan.architecture != "deepseek2":
        return _LAYOUTS[:1]
    if counts:
        logged = sum(counts.values())
        return [min(_LAYOUTS, key=lambda x: abs(len(with_layout(entry.plan, x).shapes) - logged))]
    return _LAYOUTS if standard_name(quant) else _LAYOUTS[:1]


def _quants(entry: CatalogueEntry) -> list[str]:
    published = [entry.default_quant, *entry.downloads, *(file.quant for file in entry.files)]
    made = [
        quant
        for quant in standard_quants()
        if quant not in map(standard_name, published)
        and (entry.plan.experts or quant != "MXFP4_MOE")
    ]
    return list(dict.fromkeys(published + made))


def _usual_file(entry: CatalogueEntry, quant: str) -> FileFacts:
    for file in entry.files:
        # A standard quant made today has the mainline layout, whatever an old file had.
        is_current = file.layout == "mainline" or not standard_name(file.quant)
        if is_current and file.quant.upper() == quant.upper():
            return file
    return FileFacts(quant)


def _model(entry: CatalogueEntry, file: FileFacts) -> Model:
    model = quantized_model(entry.plan, file, name=entry.name, spec=f"{entry.name}:{file.quant}")
    if entry.adds_mtp_block:
        model = with_mtp_block(model, entry.plan)
    repo = entry.downloads.get(file.quant)
    return replace(model, hf_ref=f"{repo}:{file.quant}") if repo else model


def _has_shapes_of(model: Model, entry: CatalogueEntry) -> bool:
    plan = entry.plan
    ffn_key = "expert_feed_forward_length"
    if ffn_key not in plan.metadata.values:
        ffn_key = "feed_forward_length"
    return (
        model.architecture == plan.architecture
        and model.block_count - model.mtp_blocks == plan.metadata.main_blocks
        and (model.embedding_length, model.expert_count) == (plan.width, plan.experts)
        and abs(model.vocab_size - plan.vocab_size) <= 256  # converters pad differently
        and all(
            model.metadata.get(key) == plan.metadata.values[key]
            for key in (ffn_key, "attention.head_count")
        )
    )
