import errno
import shutil
import sys

import numpy as np
import pytest
from gguf import GGUFReader, dequantize

from llamaplan.domain import InputError
from llamaplan.model import load_model, slice_model, synthetic_model, write_stand_in
from llamaplan.model.quants.tensor_types import types_by_id

# Those that the gguf package can decode.
TYPES = ["f32", "f16", "bf16"] + [
    kind.name
    for kind in types_by_id().values()
    if kind.scale and kind.id not in (31, 32, 33) and kind.id <= 40
]


def weights(path, *names):
    tensors = {tensor.name: tensor for tensor in GGUFReader(path).tensors}
    return [dequantize(tensors[name].data, tensors[name].tensor_type) for name in names]


@pytest.mark.parametrize("type_name", TYPES)
def test_random_blocks_decode_to_small_centred_weights(tmp_path, type_name):
    model = synthetic_model(blocks=1, expert_count=0, vocab_size=260, quant=type_name)
    path = write_stand_in(model, tmp_path / "m.gguf", filled=True)
    (matrix,) = weights(path, "blk.0.attn_q.weight")
    assert 0.6 < np.sqrt((matrix**2).mean() * 256) < 1.5
    assert abs(matrix.mean()) < 0.15 * matrix.std()


def test_the_router_spreads_tokens_over_the_experts(tiny_gguf):
    tokens, router = weights(tiny_gguf, "token_embd.weight", "blk.1.ffn_gate_inp.weight")
    picks = np.bincount((tokens @ router.T).argmax(axis=1), minlength=8)
    assert picks.min() > len(tokens) / 8 / 2


def test_a_sparse_stand_in_reads_back_and_takes_little_disk(tmp_path):
    model = load_model("mixtral-8x7b:Q4_K_M")
    path = write_stand_in(model, tmp_path / "new" / "m.gguf", filled=False)
    again = load_model(path)
    assert (again.tensors, again.layers, again.label) == (model.tensors, model.layers, model.label)
    if sys.platform != "win32":  # there, tests/systems watches the disk's free space
        assert path.stat().st_blocks * 512 < 2**21


def test_progress_rises_to_the_files_size(tmp_path):
    seen = []
    path = write_stand_in(
        synthetic_model(), tmp_path / "m.gguf", filled=True, progress=lambda *at: seen.append(at)
    )
    assert seen == sorted(seen)
    assert seen[0][0] < seen[-1][0] == seen[-1][1] == path.stat().st_size


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "full"), InputError)],
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, fault, raised):
    def fail(*_):
        raise fault

    (path := tmp_path / "m.gguf").write_text("old")
    with pytest.raises(raised):
        write_stand_in(synthetic_model(), path, filled=True, progress=fail)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_disk_space_is_checked_first(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=2**30)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(InputError, match=r"has 1\.00 GiB free"):
        write_stand_in(load_model("llama-2-7b"), tmp_path / "m.gguf", filled=True)
    assert not list(tmp_path.iterdir())


def test_a_slice_keeps_its_blocks_types_and_drops_the_rest():
    model = load_model("glm-4.7:Q4_K_M")
    part = slice_model(model, [2, 12, 13], vocab_size=512, expert_count=16)
    types = {tensor.name: tensor.type_name for tensor in model.tensors}
    tensors = {tensor.name: tensor for tensor in part.tensors}
    for new, old in ((1, 12), (2, 13)):
        down = tensors[f"blk.{new}.ffn_down_exps.weight"]
        assert (down.type_name, down.shape[2]) == (types[f"blk.{old}.ffn_down_exps.weight"], 16)
    assert (part.block_count, part.mtp_blocks, part.vocab_size) == (3, 0, 512)
    assert (part.metadata["leading_dense_block_count"], part.hf_ref) == (1, None)


@pytest.mark.parametrize(
    ("name", "blocks", "experts", "message"),
    [
        ("glm-4.7", [92], None, "from 0 to 91"),
        ("glm-4.7", [5, 0], None, "dense blocks first"),
        ("glm-4.7", [5], 4, "8 experts"),
        ("qwen3-next-80b-a3b", [3], None, "whole periods"),
        ("deepseek-v3", range(27), None, "25 or 28"),
    ],
)
def test_slices_that_no_engine_loads_are_refused(name, blocks, experts, message):
    with pytest.raises(InputError, match=message):
        slice_model(load_model(name), blocks, expert_count=experts)
