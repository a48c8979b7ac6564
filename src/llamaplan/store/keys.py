"""What makes two runs comparable."""

import hashlib
import secrets
from dataclasses import fields
from typing import Any

from llamaplan.domain import Build, Probe, Settings, Workload
from llamaplan.store.codec import encode, plain

# Stored searches are found by digests of these. A field that came after the first release enters
# a digest only where it differs from its default, so that adding one changes no stored key.
_FIRST_FIELDS: dict[type, list[str]] = {
    Settings: """context gpu_layers overrides cpu_moe_layers cpu_moe_position tensor_split devices
    split_mode main_gpu rpc_servers fit fit_margin_mib fit_min_context batch ubatch threads
    batch_threads flash_attention streaming stream_min_tokens repack pinned_host load_mode numa
    cache_type_k cache_type_v kv_offload slots unified_kv full_window_cache prompt_cache_mib
    checkpoints mmproj draft_model mtp fused_moe mla_mode attention_scratch_mib merge_qkv
    experts_used extra environment""".split(),
    Workload: "kind context prompt_tokens output_tokens depths".split(),
    Probe: "test tokens depth".split(),
}


def digest(*parts: object) -> str:
    return hashlib.sha256(encode(parts, _keyed).encode()).hexdigest()[:12]


def _keyed(value: Any) -> object:
    first = _FIRST_FIELDS.get(type(value))
    if first is None:
        return plain(value)
    later = [f.name for f in fields(value) if getattr(value, f.name) != f.default]
    return {name: getattr(value, name) for name in (*first, *later)}


def new_id() -> str:
    return secrets.token_hex(4)


def build_key(build: Build) -> str:
    """A build that is only described is known by its number; a real one by more."""
    if build.folder is None:
        return digest(build.family, build.number or build.commit)
    return digest(build.family, build.number, build.commit, build.cpu_features)


def counts_for(stored: Build, asked: Build) -> bool:
    """Whether runs of `stored` are of `asked`. A text says less of an engine than its folder."""
    if stored.family != asked.family:
        return False
    if stored.folder and asked.folder:
        return build_key(stored) == build_key(asked)
    if asked.folder and not stored.has_version:  # a table with no footer is of the engine at hand
        return True
    return build_key(stored) == build_key(asked) or bool(
        asked.is_version(stored.number, stored.commit)
    )
