"""The model behind a series: the one that was named, in the quant that the series states."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from llamaplan.basics.sizes import GIB
from llamaplan.basics.text import printable
from llamaplan.domain import InputError, Model
from llamaplan.importing.cells import Unreadable
from llamaplan.importing.found import StatedModel
from llamaplan.model import catalogue_shape, reported_model
from llamaplan.model.catalogue.entries import CatalogueEntry
from llamaplan.model.catalogue.names import entry_or_none
from llamaplan.model.gguf.file_names import plain_stem
from llamaplan.model.quants.names import match_quant, quant_in_name

_SAME_SIZE = 0.01
_SAME_PARAMETERS = 0.1  # MTP blocks come and go
_SAME_NAMED_SIZE = 0.25  # names round, and some leave the embeddings out
_NAMED_SIZE = re.compile(r"(?<![a-z\d.])(\d{1,4}(?:\.\d{1,2})?)b(?![a-z\d])")  # not A3B or 8x7B
_PLAIN_WORDS = {"model", "ggml", "gguf", "instruct", "chat", "base", "imatrix", "imat", "moe"}


@dataclass(frozen=True)
class ModelChoice:
    named: Model
    is_quant_named: bool  # else `named` is in a default quant
    load_quant: Callable[[str], Model]
    text_has_several_quants: bool

    def model_for(self, stated: StatedModel) -> tuple[Model, str | None]:
        """With a note, where the choice may surprise."""
        named = self.named
        self._check_is_same_model(stated)
        if stated.quant is None and not self.is_quant_named:
            raise Unreadable(f"its quant is not stated; add it: --model {named.name}:QUANT")
        quant = stated.quant or named.quant
        is_own_quant = bool(match_quant(quant, [named.quant]))
        if is_own_quant or not self.is_quant_named:
            return self._file(quant, stated), None
        if self.text_has_several_quants:
            model = named if _has_size(named, stated) else self._file(quant, stated)
            return model, "The text holds several quants. Each is imported as its own."
        if stated.size_gib is None or _has_size(named, stated):
            return named, f"The text says {quant}; it is imported as {named.quant}, as named."
        return self._file(quant, stated), (
            f"The text's file is a {quant} of {stated.size_gib:.2f} GiB, and {named.label} has "
            f"{named.size_bytes / GIB:.2f} GiB. It is imported as {quant}."
        )

    def _file(self, quant: str, stated: StatedModel) -> Model:
        """The quant's usual file if the size agrees; else one rebuilt to the stated size."""
        try:
            usual = self.named if quant == self.named.quant else self.load_quant(quant)
        except InputError:
            usual = None
        if usual and (stated.size_gib is None or _has_size(usual, stated)):
            return usual
        entry = entry_or_none(self.named.name) or entry_or_none(catalogue_shape(self.named) or "")
        try:
            if entry:
                return reported_model(entry.name, quant, size_gib=stated.size_gib)
        except InputError as error:
            raise Unreadable(f"its {quant} file cannot be rebuilt ({error})") from None
        if usual:
            return usual
        raise Unreadable(f"it is of a {quant} file; import it with that file as --model")

    def _check_is_same_model(self, stated: StatedModel) -> None:
        named, step = self.named, "import it with its own --model"
        counts = (named.parameters, named.parameters + named.vocab_size * named.embedding_length)
        # Some builds count tied embeddings twice.
        if stated.parameters and all(
            abs(stated.parameters / count - 1) > _SAME_PARAMETERS for count in counts
        ):
            raise Unreadable(
                f"its model has {stated.parameters / 1e9:.3g}B parameters, and "
                f"{printable(named.name)} has {named.parameters / 1e9:.3g}B; {step}"
            )
        entry = catalogue_entry(stated)
        blocks = named.main_blocks
        if entry and (entry.plan.width, entry.plan.metadata.main_blocks) != (
            named.embedding_length,
            blocks,
        ):
            raise Unreadable(f"it is of {entry.name}, not {printable(named.name)}; {step}")


def has_several_quants(models: Iterable[StatedModel]) -> bool:
    return len({model.quant for model in models} - {None}) > 1


def catalogue_entry(stated: StatedModel) -> CatalogueEntry | None:
    """The one that the text's own name for the model points to."""
    return entry_or_none(stated.spec[:300].partition(":")[0]) or entry_or_none(_title(stated))


def unlike_name(stated: StatedModel, model: Model) -> str | None:
    """The text's file, if nothing else vouches for it and its name is plainly another model's.

    A size in the name decides. Without one, a published file's name shares a word with the model's.
    """
    file, title = _file_name(stated), _title(stated).lower()
    if stated.parameters or catalogue_entry(stated) or (model.path and model.path.name == file):
        return None
    own = f"{model.name} {model.architecture}".lower()
    if sizes := _NAMED_SIZE.findall(title):
        is_near = any(abs(float(s) * 1e9 / model.parameters - 1) < _SAME_NAMED_SIZE for s in sizes)
        return None if is_near or set(sizes) & set(_NAMED_SIZE.findall(own)) else file
    words = set(re.findall(r"[a-z]{3,}", title)) - _PLAIN_WORDS
    return file if words and quant_in_name(file) and not any(w in own for w in words) else None


def _file_name(stated: StatedModel) -> str:
    return re.split(r"[/\\]", stated.file[-300:])[-1]


def _title(stated: StatedModel) -> str:
    """The file's name up to its quant."""
    stem = plain_stem(_file_name(stated))
    return stem[: stem.upper().rfind(quant.upper())] if (quant := quant_in_name(stem)) else stem


def _has_size(model: Model, stated: StatedModel) -> bool:
    return abs((stated.size_gib or 0) * GIB / model.size_bytes - 1) < _SAME_SIZE
