"""A GGUF with a model's shapes and types but not its weights, which the engines load and run."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from llamaplan.basics.sizes import GIB, MIB
from llamaplan.domain import InputError, MetadataValue, Model
from llamaplan.model.gguf.writer import header_bytes, padded
from llamaplan.model.quants.names import file_type_id
from llamaplan.model.quants.tensor_types import find_type
from llamaplan.model.stand_ins.holes import extend_with_hole, keeps_holes
from llamaplan.model.stand_ins.vocabulary import tokenizer_metadata

OnWritten = Callable[[int, int], None]  # bytes written, bytes in all
_SPARE_DISK_BYTES = 64 * MIB
_MOST_ZEROS_BYTES = 256 * MIB
# ik refuses a file without these, though they change no size.
_REQUIRED_VALUES: dict[str, dict[str, MetadataValue]] = {
    "bailingmoe3": {"expert_group_count": 1, "expert_group_used_count": 1},
    "mimo2": {"rope.freq_base_swa": 10000.0},
    "step35": {"rope.freq_base_swa": 10000.0, "swiglu_clamp_exp": 0.0, "swiglu_clamp_shexp": 0.0},
}


def write_stand_in(
    model: Model, path: Path, *, filled: bool, progress: OnWritten | None = None
) -> Path:
    """A sparse stand-in has holes for data and serves sizing; a filled one serves timing too."""
    if filled and (odd := next((t for t in model.tensors if not find_type(t.type_name)), None)):
        raise InputError(
            f"Cannot make up weights of the unknown tensor {odd.type_name} in {model.label}. "
            "Measure the real file, or choose another quant."
        )
    header = header_bytes(_stand_in_metadata(model), model.tensors)
    total_bytes = len(header) + sum(padded(tensor.size_bytes) for tensor in model.tensors)
    report = progress or (lambda _done, _total: None)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".llamaplan-") as scratch:
            takes_all = filled or not keeps_holes(Path(scratch) / "probe")
            if takes_all and not filled and total_bytes > _MOST_ZEROS_BYTES:
                raise InputError(
                    f"The disk of {path.parent} keeps no sparse files, so a stand-in would be "
                    f"{total_bytes / GIB:.1f} GiB of zeros. Set TMPDIR to a folder on another disk."
                )
            _check_space(path, total_bytes if takes_all else len(header))
            draft = Path(scratch) / "draft"
            with draft.open("wb") as file:
                file.write(header)
                if filled:
                    _fill(file, model, lambda: report(file.tell(), total_bytes))
                else:
                    extend_with_hole(file, total_bytes)
            report(total_bytes, total_bytes)
            draft.replace(path)
    except OSError as error:
        raise InputError(
            f"Cannot write the stand-in {path}: {error.strerror}. "
            "Free some space, or set LLAMAPLAN_HOME to a folder on another disk."
        ) from error
    return path


def _stand_in_metadata(model: Model) -> dict[str, MetadataValue]:
    values: dict[str, MetadataValue] = {
        "general.architecture": model.architecture,
        "general.name": model.name,
        "general.description": "A llamaplan stand-in: true shapes and types, meaningless weights.",
        "general.quantization_version": 2,
    }
    if (file_type := file_type_id(model.quant)) is not None:
        values["general.file_type"] = file_type
    own = {**_REQUIRED_VALUES.get(model.architecture, {}), **model.metadata}
    values |= {f"{model.architecture}.{key}": value for key, value in own.items()}
    return values | tokenizer_metadata(model.vocab_size)


def _check_space(path: Path, needed_bytes: int) -> None:
    free_bytes = shutil.disk_usage(path.parent).free
    if needed_bytes + _SPARE_DISK_BYTES > free_bytes:
        raise InputError(
            f"The stand-in needs {(needed_bytes + _SPARE_DISK_BYTES) / GIB:.2f} GiB of disk, and "
            f"{path.parent} has {free_bytes / GIB:.2f} GiB free. Free some space, or set "
            "LLAMAPLAN_HOME to a folder on another disk."
        )


def _fill(file: BinaryIO, model: Model, report: Callable[[], None]) -> None:
    from llamaplan.model.stand_ins.random_weights import RandomWeights  # numpy is slow to import

    is_tied = all(tensor.name != "output.weight" for tensor in model.tensors)
    weights = RandomWeights("token_embd.weight" if is_tied else "output.weight", model.expert_count)
    for tensor in model.tensors:
        for chunk in weights.chunks(tensor):
            file.write(chunk)
            report()
        file.write(bytes(padded(tensor.size_bytes) - tensor.size_bytes))
