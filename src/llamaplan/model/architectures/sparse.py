"""Indexers and compressed caches, after llama.cpp's src/llama-kv-cache-{dsa,msa,dsv4}.cpp and
src/llama-memory-hybrid-idx.cpp. An indexer scores every cached key, and attention takes the best.
"""

from collections.abc import Callable
from dataclasses import replace

from llamaplan.domain import Layer
from llamaplan.model.metadata import Metadata

_RATIOS, _TOP_K = "attention.compress_ratios", "attention.indexer.top_k"
_GLM_5_2_CONTEXT = 2**20  # the engine tells it from its predecessors by this alone


def with_sparse_caches(architecture: str, metadata: Metadata, block: int, layer: Layer) -> Layer:
    describe = SPARSE_ARCHITECTURES.get(architecture)
    return describe(metadata, block, layer) if describe else layer


def _indexer(metadata: Metadata) -> Layer:
    heads = metadata.required("attention.indexer.head_count")
    return Layer("index", heads, 1, metadata.required("attention.indexer.key_length"))


def _deepseek32(metadata: Metadata, block: int, layer: Layer) -> Layer:
    if block >= metadata.main_blocks:
        return layer
    return replace(layer, top_k=metadata.required(_TOP_K), beside=(_indexer(metadata),))


def _glm5(metadata: Metadata, block: int, layer: Layer) -> Layer:
    """A block without an indexer takes the choice of the last one that has."""
    by_default = metadata.count("context_length", limit=2**32) < _GLM_5_2_CONTEXT
    by_default = by_default or block < 2 or block % 4 == 2
    sparse = _deepseek32(metadata, block, layer)
    has_own = metadata.of_block("attention.indexer.types", block, by_default)
    return sparse if has_own else replace(sparse, beside=())


def _minimax_m3(metadata: Metadata, block: int, layer: Layer) -> Layer:
    if block < metadata.count("leading_dense_block_count"):
        return layer
    top_k = metadata.required(_TOP_K) * metadata.required("attention.indexer.block_size")
    indexer = replace(_indexer(metadata), value_length=layer.value_length)  # held, and never used
    return replace(layer, top_k=top_k, beside=(indexer,))


def _pooled(metadata: Metadata, layer: Layer, pool: int, rows: int) -> Layer:
    """It stores several rows for each token, and scans one for each pool."""
    indexer = replace(_indexer(metadata), kv_heads=rows, tokens_per_cell=pool)
    return replace(layer, top_k=metadata.required(_TOP_K), beside=(indexer,))


def _qwen4(metadata: Metadata, block: int, layer: Layer) -> Layer:
    pool = metadata.of_block(_RATIOS, block)
    return _pooled(metadata, layer, pool, rows=2) if pool else layer


def _glm5_flash(metadata: Metadata, block: int, layer: Layer) -> Layer:
    sparse = _pooled(metadata, layer, metadata.required("attention.indexer.kpool"), rows=3)
    has_own = metadata.of_block("attention.indexer.types", block, 1)
    return sparse if has_own else replace(sparse, beside=())


def _deepseek4(metadata: Metadata, block: int, layer: Layer) -> Layer:
    window = replace(layer, cache="latent_window")
    if not (ratio := metadata.of_block(_RATIOS, block)):
        return window
    compressed = replace(layer, cache="compressed", tokens_per_cell=ratio)
    if ratio != 4:
        return replace(window, beside=(compressed, _compressor(ratio, layer.key_length)))
    indexer = replace(_indexer(metadata), cache="compressed_index", tokens_per_cell=ratio)
    state = _compressor(2 * ratio, 2 * (layer.key_length + indexer.key_length))  # spans overlap
    chosen = replace(compressed, top_k=metadata.required(_TOP_K))
    return replace(window, beside=(chosen, indexer, state))


def _deepseek41(metadata: Metadata, block: int, layer: Layer) -> Layer:
    """A few blocks own a compressed cache, and those after each read it."""
    window = replace(layer, cache="latent_window")
    owners = [b for b in metadata.numbers("attention.kv_source_layers") if b <= block]
    if not (owners and (ratio := metadata.of_block(_RATIOS, block))):
        return window
    source = None if block in owners else max(owners)
    compressed = replace(layer, cache="compressed", top_k=metadata.required(_TOP_K))
    beside = [compressed]
    if block in (*owners, *metadata.numbers("attention.indexer.source_layers")):
        beside.append(replace(_indexer(metadata), cache="compressed_index"))
    beside = [replace(part, tokens_per_cell=ratio, source=source) for part in beside]
    states = [_compressor(ratio, layer.key_length)] if source is None else []
    return replace(window, beside=(*beside, *states))


def _compressor(tokens: int, width: int) -> Layer:
    """The values and the scores of the tokens that are not yet compressed."""
    return Layer("compressor", state_elements=2 * tokens * width)


SPARSE_ARCHITECTURES: dict[str, Callable[[Metadata, int, Layer], Layer]] = {
    "deepseek32": _deepseek32,
    "deepseek4": _deepseek4,
    "deepseek41": _deepseek41,
    "glm-dsa": _glm5,
    "glm5-next": _glm5_flash,
    "minimax-m3": _minimax_m3,
    "qwen4exp": _qwen4,
}
