"""Small made-up models, for tests and calibration."""

from llamaplan.domain import MetadataValue, Model
from llamaplan.model.architectures.blueprint import Blueprint
from llamaplan.model.metadata import Metadata
from llamaplan.model.quants.names import resolve_quant, standard_quants
from llamaplan.model.quants.quantize import FileFacts, quantized_model
from llamaplan.model.quants.tensor_types import find_type


def synthetic_model(
    *,
    blocks: int = 4,
    embedding_length: int = 256,
    heads: int = 4,
    kv_heads: int = 2,
    head_length: int = 64,
    expert_count: int = 8,
    experts_used: int = 2,
    expert_length: int = 256,
    vocab_size: int = 512,
    quant: str = "Q8_0",
    context_length: int = 32768,
) -> Model:
    """A qwen3moe, or a dense qwen3 without experts.

    A `quant` that names a tensor type (`q4_K`, `Q4_0`) is used for every matrix; any other
    (`Q4_K_M`) follows the quantizer's rules. No spec loads it: write a stand-in and load that.
    """
    values: dict[str, MetadataValue] = {
        "block_count": blocks,
        "context_length": context_length,
        "embedding_length": embedding_length,
        "feed_forward_length": expert_length,
        "attention.head_count": heads,
        "attention.head_count_kv": kv_heads,
        "attention.key_length": head_length,
        "attention.value_length": head_length,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "rope.freq_base": 1e6,
    }
    if expert_count:
        values["expert_count"] = expert_count
        values["expert_used_count"] = experts_used
        values["expert_feed_forward_length"] = expert_length
    name = "synthetic-moe" if expert_count else "synthetic-dense"
    plan = Blueprint("qwen3moe" if expert_count else "qwen3", Metadata(values, name), vocab_size)
    if find_type(quant):
        facts = FileFacts(quant.upper(), recipe=[(".", quant)])
    else:
        facts = FileFacts(resolve_quant(quant, standard_quants(), name))
    return quantized_model(plan, facts, name=name, spec=f"{name}:{facts.quant}")
