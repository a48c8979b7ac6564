import os
import struct
import tracemalloc

import pytest
from gguf import GGUFReader
from hypothesis import given, settings
from hypothesis import strategies as st
from marks import needs_links
from model_files import ARRAY, EMBEDDINGS, STRING, gguf, model_values, text, three_shards

from llamaplan.domain import InputError
from llamaplan.model import list_quants, load_model, with_quant
from llamaplan.model.gguf.reader import read_header
from llamaplan.model.gguf.writer import header_bytes

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)


def save(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return [folder / name for name in files]


def load_bytes(folder, data):
    return load_model(*save(folder, {"m.gguf": data}))


def test_agrees_with_the_gguf_package(tiny_gguf):
    model, theirs = load_model(tiny_gguf), GGUFReader(tiny_gguf)
    assert [(t.name, t.shape, t.type_name.upper(), t.size_bytes) for t in model.tensors] == [
        (t.name, tuple(t.shape), t.tensor_type.name, t.n_bytes) for t in theirs.tensors
    ]
    assert model.metadata == {
        key.removeprefix("qwen3moe."): field.contents()
        for key, field in theirs.fields.items()
        if key.startswith("qwen3moe.")
    }
    assert (model.path, model.quant, model.warnings) == (tiny_gguf, "Q8_0", ())


def test_any_shard_loads_the_whole_model_from_an_awkward_folder(tmp_path):
    paths = save(tmp_path / "my modèls, v2: new", three_shards("m-Q4_K_M"))
    for spec in (*paths, str(paths[1]), paths[0].parent):
        model = load_model(spec)
        assert (len(model.tensors), model.path, model.quant) == (3, paths[0], "Q4_K_M")
    assert load_model(model.spec).path == paths[0]


@needs_links
def test_links_of_the_hub_cache_are_not_resolved(tmp_path):
    (tmp_path / "snapshot").mkdir()
    for index, (name, data) in enumerate(three_shards("m").items()):
        (blob,) = save(tmp_path / "blobs", {f"{index:064x}": data})
        (link := tmp_path / "snapshot" / name).symlink_to(blob)
    assert load_model(link).path == link.with_name("m-00001-of-00003.gguf")
    with pytest.raises(InputError, match="shard 3 of 3, but its name"):
        load_model(blob)


def test_a_blob_without_extension_gets_its_quant_from_its_header(tmp_path, tiny_gguf):
    (blob,) = save(tmp_path, {"sha256-f16a9c": tiny_gguf.read_bytes()})
    assert load_model(blob).label == "synthetic-moe:Q8_0"


def test_a_folder_offers_its_quants_and_a_file_only_its_own(tmp_path):
    data = gguf(model_values())
    files = {"m-Q8_0.gguf": data + bytes(64), "m-Q2_K.gguf": data, "mmproj-F16.gguf": data}
    first, *_ = save(tmp_path, files)
    assert list_quants(str(tmp_path)) == ["Q2_K", "Q8_0"]
    assert load_model(with_quant(str(tmp_path), "q8_0")).path == first
    with pytest.raises(InputError, match="one file of one quant"):
        with_quant(str(first), "Q2_K")


def test_a_missing_shard_is_named(tmp_path):
    paths = save(tmp_path, three_shards("m"))
    paths[1].unlink()
    with pytest.raises(InputError, match="m-00002-of-00003"):
        load_model(paths[2])


def test_a_cut_off_download_is_named_and_a_bare_header_plans(tmp_path, tiny_gguf):
    data = tiny_gguf.read_bytes()
    with pytest.raises(InputError, match=r"m\.gguf is cut off"):
        load_bytes(tmp_path, data[:-1000])
    with pytest.raises(InputError, match="ends inside its header"):
        load_bytes(tmp_path, data[:2000])
    model = load_bytes(tmp_path, data[:30_000])
    assert (model.path, model.tensors) == (None, load_model(tiny_gguf).tensors)


@pytest.mark.parametrize("with_data", [True, False])
def test_an_unknown_type_is_sized_from_the_offsets(tmp_path, with_data):
    odd = [(f"blk.{n}.ffn_gate_up_exps.weight", (64, 32, 8), 999, 5120) for n in (0, 1)]
    values = model_values(changes={"expert_count": 8, "expert_used_count": 2})
    model = load_bytes(tmp_path, gguf(values, [EMBEDDINGS, *odd], with_data=with_data))
    assert [t.size_bytes for t in model.tensors if t.is_routed_expert] == [5120, 5120]
    assert "type_999" in model.warnings[0]


def test_an_unknown_architecture_works_from_its_tensors(tmp_path):
    values = {"general.architecture": "novel", "general.name": "a\x1b[2Jb\n"}
    model = load_bytes(tmp_path, gguf(values, [EMBEDDINGS, ("blk.4.w.weight", (256, 2), 139, 288)]))
    assert (model.block_count, model.embedding_length, model.ik_only_types) == (5, 64, ("iq4_k",))
    assert "'novel' is unknown" in model.warnings[-1]
    assert model.name.isprintable()


def with_value(value):
    return gguf(model_values() | {"x": value})


REFUSALS = {
    "not a GGUF": lambda: b"PK\x03\x04" + bytes(99),
    "Git LFS pointer": lambda: b"version https://git-lfs.github.com/spec/v1",
    "big-endian": lambda: b"GGUF" + struct.pack(">IQQ", 3, 1, 1),
    "tensors, over the limit": lambda: b"GGUF" + struct.pack("<IQQ", 3, 2**60, 0),
    "keys, over the limit": lambda: b"GGUF" + struct.pack("<IQQ", 3, 0, 2**60),
    "bytes of header": lambda: with_value(struct.pack("<IQ", STRING, 2**62)),
    "array items": lambda: with_value(struct.pack("<IIQ", ARRAY, STRING, 2**40)),
    "nests arrays": lambda: with_value([[1]]),
    "name is longer": lambda: gguf({"k" * 999: 1}),
    "limit of 0 to 1,024": lambda: gguf(model_values(changes={"block_count": 2**31})),
    "not a whole number": lambda: gguf(model_values(changes={"attention.head_count": "four"})),
    "3 values": lambda: gguf(model_values(changes={"attention.head_count_kv": [1, 1, 1]})),
    "elements for": lambda: gguf(model_values(), [("t", (2**40, 2**40), 0, 0)]),
    "overlaps": lambda: gguf(model_values(), [("t", (64, 64), 0, 32), EMBEDDINGS]),
    "two tensors": lambda: gguf(model_values(), [EMBEDDINGS, EMBEDDINGS]),
    "projector": lambda: gguf(model_values("clip")),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_bad_files_are_refused_with_the_cause(tmp_path, message):
    with pytest.raises(InputError, match=message):
        load_bytes(tmp_path, REFUSALS[message]())


def endless_strings(path, count, each):
    with path.open("wb") as file:
        file.write(b"GGUF" + struct.pack("<IQQ", 3, 0, 2) + text("x"))
        file.write(struct.pack("<IIQ", ARRAY, STRING, count) + text(bytes(each)) * count)
        file.write(text("y") + struct.pack("<IQ", STRING, 2**30))
    return path


def test_a_fault_after_millions_of_strings_is_refused(tmp_path):
    path = endless_strings(tmp_path / "m.gguf", 4_000_000, 0)
    with pytest.raises(InputError, match="over the limit"):
        load_model(path)


def test_the_largest_refusal_takes_under_300_megabytes(tmp_path):
    path = endless_strings(tmp_path / "m.gguf", 70, 2**20)
    tracemalloc.start()
    with pytest.raises(InputError, match="over the limit"):
        load_model(path)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 150e6


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="not a regular file"):
        load_model(tmp_path / "pipe")


SCALARS = (st.booleans(), st.integers(-(2**63), 2**63 - 1), st.floats(width=32, allow_nan=False))
WORDS = st.text("abc._é", max_size=12)


@seeded
@given(
    st.dictionaries(WORDS, st.one_of(WORDS, *SCALARS, *(st.lists(s).map(tuple) for s in SCALARS)))
)
def test_written_values_read_back(values):
    data = header_bytes(values, [])
    header = read_header(lambda at, length: data[at : at + length], "test")
    assert (header.values, header.data_start) == (values, len(data))


HYBRID = gguf(
    model_values("qwen3next", {"attention.head_count_kv": [0, 2], "ssm.inner_size": 8,
        "ssm.state_size": 8, "expert_count": 4, "expert_used_count": 2, "nextn_predict_layers": 0,
        "attention.sliding_window": 8, "attention.sliding_window_pattern": 2})
    | {"general.alignment": 32, "split.count": 0, "tokenizer.ggml.tokens": ["a", "bc"]},
    [EMBEDDINGS, ("blk.0.ffn_up_exps.weight", (32, 2, 4), 8, 272), ("blk.1.b", (32,), 77, 32)],
    with_data=False,
)  # fmt: skip
EDITS = st.lists(st.tuples(st.integers(0, len(HYBRID) - 1), st.integers(0, 255)), max_size=4)


@settings(seeded, max_examples=600)
@given(edits=EDITS, cut=st.sampled_from([0, 0, 0, 0, 40, 400]))
def test_a_damaged_file_loads_sanely_or_is_refused(tmp_path_factory, edits, cut):
    data = bytearray(HYBRID)
    for position, byte in edits:
        data[position] = byte
    try:
        model = load_bytes(tmp_path_factory.getbasetemp() / "fuzz", data[: len(data) - cut])
    except InputError as error:
        assert edits or cut
        assert str(error).isprintable()
    else:
        assert model.block_count > model.mtp_blocks
        assert all(tensor.size_bytes > 0 for tensor in model.tensors)
