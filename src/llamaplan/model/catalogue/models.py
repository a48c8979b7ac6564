"""Models from the catalogue: by name, or as a benchmark report describes them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

from llamaplan.basics.sizes import GIB
from llamaplan.domain import Model, Warn
from llamaplan.model.catalogue.entries import (
    HEADER_BYTES_PER_TOKEN,
    MTP_SUFFIX,
    CatalogueEntry,
    Download,
    all_entries,
    own_entry,
    own_names,
)
from llamaplan.model.catalogue.mtp import mtp_blueprint, with_mtp_block
from llamaplan.model.catalogue.names import find_entry
from llamaplan.model.metadata import Metadata
from llamaplan.model.quants.names import match_quant, resolve_quant, standard_name, standard_quants
from llamaplan.model.quants.quantize import FileFacts, MlaForm, quantized_model, with_layout

_LAYOUTS: tuple[MlaForm, ...] = ("mainline", "legacy", "ik")
_SAME_FILE = 0.001  # reports round sizes, and some include the header
_SAME_LISTED_FILE = 0.003  # headers differ, and some listings round each shard's size


def catalogue_names() -> list[str]:
    """Of the entries that ship, without their relatives."""
    return list(own_names())


def load_from_catalogue(name: str, typed_quant: str | None) -> Model:
    return _loaded(find_entry(name), typed_quant)


@lru_cache(maxsize=256)  # the cost model's caches are keyed by a model's identity
def _loaded(entry: CatalogueEntry, typed_quant: str | None) -> Model:
    quant = resolve_quant(typed_quant or entry.default_quant, _quants(entry), entry.name)
    model = _model(entry, _usual_file(entry, quant))
    warnings = [] if typed_quant else [Warn.DEFAULT_QUANT(quant=quant)]
    if entry.parent and entry.name != entry.parent.name + MTP_SUFFIX:
        warnings.append(Warn.BORROWED_SHAPES(name=entry.name, other=entry.parent.name))
    return replace(model, warnings=(*warnings, *model.warnings))


def listed_in_repo(repo: str, typed_quant: str | None) -> Model | None:
    """The catalogue's account of a file on Hugging Face."""
    for entry in reversed(all_entries()):  # of two names for a repo, the later is the exact one
        quants = [q for q, file in entry.downloads.items() if file.repo.lower() == repo.lower()]
        if quant := typed_quant and match_quant(typed_quant, quants):
            return _loaded(entry, quant)
    return None


def is_from_catalogue(model: Model) -> bool:
    return model.spec == model.label and model.type_source != "header"


def mtp_release(model: Model) -> Model | None:
    """For a model named from the catalogue, the same quant of its release with an MTP block."""
    release = _release_entry(model)
    if release is None or not match_quant(model.quant, _quants(release)):
        return None
    return _loaded(release, model.quant)


def reported_with_mtp(model: Model) -> Model:
    """A report's own file, with the block that the model's MTP release has."""
    release = _release_entry(model)
    return with_mtp_block(model, release.parent.plan) if release and release.parent else model


def _release_entry(model: Model) -> CatalogueEntry | None:
    entries = all_entries() if is_from_catalogue(model) else ()
    return next((entry for entry in entries if entry.name == model.name + MTP_SUFFIX), None)


def catalogue_quants(name: str) -> list[str]:
    """Those that are published. Where none is known to be, all that llama-quantize makes."""
    entry = find_entry(name)
    return list(entry.downloads) or sorted(
        _quants(entry), key=lambda quant: _loaded(entry, quant).size_bytes
    )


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
        # A report is likelier of a file that others have logged than of today's upload.
        return _model(entry, next(_known_files(entry, quant), _usual_file(entry, quant)))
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
    if entry.plan.architecture != "deepseek2" or entry.plan.listed_shapes:
        return _LAYOUTS[:1]
    if counts:
        logged = sum(counts.values())
        return [min(_LAYOUTS, key=lambda x: abs(len(with_layout(entry.plan, x).shapes) - logged))]
    return _LAYOUTS if standard_name(quant) else _LAYOUTS[:1]


@lru_cache(maxsize=256)
def _quants(entry: CatalogueEntry) -> list[str]:
    published = [*entry.downloads, entry.default_quant, *(file.quant for file in entry.files)]
    made = [
        quant
        for quant in standard_quants()
        if not match_quant(quant, published) and (entry.plan.experts or quant != "MXFP4_MOE")
    ]
    return list(dict.fromkeys(published + made))


def _usual_file(entry: CatalogueEntry, quant: str) -> FileFacts:
    """The published one, of which more may be known than its size."""
    # An MTP release is built on the plain file.
    source = entry.parent if entry.parent and entry.adds_mtp_block else entry
    if download := source.downloads.get(quant):
        listed = _listed_file(entry, download)
        return next((f for f in _known_files(entry, quant) if listed.allows(f.size_bytes)), listed)
    like = entry.parent and entry.parent.downloads.get(quant)
    return next(_known_files(entry, quant), _listed_file(entry, like) if like else FileFacts(quant))


def _known_files(entry: CatalogueEntry, quant: str) -> Iterator[FileFacts]:
    for file in entry.files:
        # A standard quant made today has the mainline layout, whatever an old file had.
        is_current = file.layout == "mainline" or not standard_name(file.quant)
        if is_current and file.quant.upper() == quant.upper():
            yield file


def _listed_file(entry: CatalogueEntry, download: Download) -> FileFacts:
    header_bytes = min(HEADER_BYTES_PER_TOKEN * entry.plan.vocab_size, download.size_bytes // 20)
    slack_bytes = max(download.rounding_bytes, _SAME_LISTED_FILE * download.size_bytes)
    return FileFacts(download.quant, download.size_bytes - header_bytes, slack_bytes=slack_bytes)


def _model(entry: CatalogueEntry, file: FileFacts) -> Model:
    spec, download = f"{entry.name}:{file.quant}", entry.downloads.get(file.quant)
    model = quantized_model(entry.plan, file, name=entry.name, spec=spec)
    if entry.adds_mtp_block:
        model = with_mtp_block(model, entry.plan)
        listed = _listed_file(entry, download) if download else FileFacts(file.quant)
        if not listed.allows(model.size_bytes):  # so it is more than the plain file's twin
            model = quantized_model(mtp_blueprint(entry.plan), listed, name=entry.name, spec=spec)
    if download is None:
        return replace(model, drafts=entry.drafts)
    return replace(
        model,
        drafts=entry.drafts,
        hf_ref=f"{download.repo}:{file.quant}",
        hf_path=download.path,
        shares_hf_tag=download.shares_tag,
    )


def _has_shapes_of(model: Model, entry: CatalogueEntry) -> bool:
    plan, metadata = entry.plan, Metadata(model.metadata, model.name)
    ffn_key = "expert_feed_forward_length"
    if ffn_key not in plan.metadata.values:
        ffn_key = "feed_forward_length"
    return (
        model.architecture == plan.architecture
        and model.main_blocks == plan.metadata.main_blocks
        and (model.embedding_length, model.expert_count) == (plan.width, plan.experts)
        and abs(model.vocab_size - plan.vocab_size) <= 256  # converters pad differently
        and all(
            metadata.count(key) == plan.metadata.count(key)
            for key in (ffn_key, "attention.head_count")
        )
    )
