"""GGUF files built byte by byte, independently of the package's own writer."""

import struct

U32, F32, BOOL, STRING, ARRAY = 4, 6, 7, 8, 9
LLAMA = {
    "block_count": 2,
    "context_length": 4096,
    "embedding_length": 64,
    "attention.head_count": 4,
}
EMBEDDINGS = ("token_embd.weight", (64, 300), 0, 64 * 300 * 4)


def text(value):
    data = value if isinstance(value, bytes) else value.encode()
    return struct.pack("<Q", len(data)) + data


def typed(value):
    if isinstance(value, bytes):  # already encoded
        return value
    if isinstance(value, str):
        return struct.pack("<I", STRING) + text(value)
    if isinstance(value, list):
        items = [typed(item) for item in value]
        head = struct.pack("<I", ARRAY) + items[0][:4] + struct.pack("<Q", len(items))
        return head + b"".join(item[4:] for item in items)
    kind, code = {bool: (BOOL, "?"), int: (U32, "I"), float: (F32, "f")}[type(value)]
    return struct.pack(f"<I{code}", kind, value)


def gguf(values, tensors=(EMBEDDINGS,), *, with_data=True):
    """Each tensor is (name, shape, type id, bytes)."""
    data = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(values))
    data += b"".join(text(key) + typed(value) for key, value in values.items())
    offset = 0
    for name, shape, type_id, size in tensors:
        data += text(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, type_id, offset)
        offset += size + -size % 32
    return data + bytes(-len(data) % 32 + offset * with_data)


def model_values(architecture="llama", changes=None):
    values = {f"{architecture}.{key}": value for key, value in (LLAMA | (changes or {})).items()}
    return {"general.architecture": architecture} | values


def three_shards(stem, extra=None):
    """As llama-gguf-split writes them: only the first has the model's metadata."""
    tensors = [EMBEDDINGS] + [(f"blk.{n}.attn_q.weight", (64, 64), 0, 16384) for n in (0, 1)]
    return {
        f"{stem}-{n + 1:05}-of-00003.gguf": gguf(
            (model_values() | (extra or {}) if n == 0 else {})
            | {"split.no": n, "split.count": 3, "split.tensors.count": 3},
            [tensor],
        )
        for n, tensor in enumerate(tensors)
    }
