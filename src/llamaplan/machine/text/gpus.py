"""GPUs as people write them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from llamaplan.domain import Backend, InputError
from llamaplan.machine.catalogue.gpus import find_card
from llamaplan.machine.links import Pcie, take_slot
from llamaplan.machine.text.phrase import Phrase, check_device_count

BACKEND_BY_WORD: dict[str, Backend] = {
    "cuda": "CUDA",
    "rocm": "ROCm",
    "hip": "ROCm",
    "vulkan": "Vulkan",
    "metal": "Metal",
    "mtl": "Metal",
    "sycl": "SYCL",
}
_NO_GPU = {"none", "no", "no gpu", "cpu", "cpu only", "0"}
# Between cards; not the plus of "Max+", a comma within a number, or one in brackets.
_SEPARATOR = r"(?i)(?:(?<!max)\+|&|\band\b|,(?!\d{1,3} ?[gtm]))(?![^(]*\))"


@dataclass(frozen=True, slots=True)
class GpuSpec:
    """What was said of one GPU. None: nothing."""

    name: str = ""
    size_gib: float | None = None
    bandwidth_gbs: float | None = None
    matrix_tflops: float | None = None
    backend: Backend | None = None
    slot: Pcie | None = None


def says_no_gpu(texts: Sequence[str]) -> bool:
    said = [Phrase(text).rest.lower() in _NO_GPU for text in texts]
    if any(said) and not all(said):
        raise InputError("The GPUs include both 'none' and a card. Keep one of the two.")
    return any(said)


def parse_gpus(texts: Sequence[str]) -> list[GpuSpec]:
    """One entry for each card: `2x 3090 + 3060` is three."""
    if says_no_gpu(texts):
        return []
    specs: list[GpuSpec] = []
    for text in texts:
        for entry in _entries(Phrase(text).typed):
            specs += _take_gpus(Phrase(entry))
        check_device_count(len(specs))
    return specs


def _entries(text: str) -> list[str]:
    entries: list[str] = []
    for piece in re.split(_SEPARATOR, text):
        if entries and not _take_figures(Phrase(piece)).name:
            entries[-1] += f" {piece}"  # "RTX 3090, 24GB"
        else:
            entries.append(piece)
    return entries


def _take_gpus(phrase: Phrase) -> list[GpuSpec]:
    count = phrase.take_leading_count("devices")
    if crowd := phrase.take(r"^\s*(\d{4,}) ?x +(?=[a-z]|\d{4})"):  # not the 3090 of "3090 x 2"
        count = int(phrase.checked(float(crowd[0]), "devices"))
    if count is None and (bare := phrase.take(r"^\s*(\d{1,2}) (?=[a-z]|\d{4})(?![gt]i?b)")):
        count = int(phrase.checked(int(bare[0]), "devices"))
    spec = _take_figures(phrase)
    if after := re.search(r"(?i)(?:(?<=\d)|\b)x ?(\d{1,3})\b(?!-\d)\)?", spec.name):
        if count is not None or after[1] == "16" or (spec.slot and not spec.slot.lanes):
            raise InputError(
                f"In '{phrase.typed}', '{after[0]}' could be cards or lanes. "
                f"Write '{after[1]}x NAME' or 'NAME pcie x{after[1]}'."
            )
        count = int(phrase.checked(int(after[1]), "devices"))
        spec = replace(spec, name=spec.name.replace(after[0], " ").strip(" ("))
    if spec == GpuSpec():
        raise InputError("A GPU's name is empty. Write it as 'RTX 3090', '2x3090' or 'none'.")
    _refuse_second_card(spec.name)
    return [spec] * (count or 1)


def _take_figures(phrase: Phrase) -> GpuSpec:
    bandwidth_gbs = phrase.take_bandwidth_gbs()
    matrix_tflops = phrase.take_number("tflops?|tflop/s|tf", "TFLOPS")
    phrase.drop(r"\b(?<=gh200 )480 ?gb\b")  # the driver names this chip by its CPU's RAM
    size_gib = phrase.take_size_gib()
    says_pcie = re.search(r"(?i)\bh[18]00[ -]pcie", phrase.rest)
    slot = take_slot(phrase)
    backend = phrase.take(rf"\b({'|'.join(BACKEND_BY_WORD)})\b(?!\))")
    phrase.drop(r"\b(vram|g?ddr\dx?|hbm\de?)\b")
    return GpuSpec(
        # In "H100 PCIe 5.0 x16" the word names both the version and the slot.
        f"{phrase.rest} PCIe" if says_pcie and slot else phrase.rest,
        size_gib,
        bandwidth_gbs,
        matrix_tflops,
        BACKEND_BY_WORD[backend[0]] if backend else None,
        slot,
    )


def _refuse_second_card(name: str) -> None:
    first = find_card(name.partition("(")[0])
    second = first and find_card(" ".join(first.spare_words))
    if first and second and second.is_exact and not second.card.ram_share:
        raise InputError(
            f"'{name}' names both the {first.card.name} and the {second.card.name}. "
            "Put a + between cards."
        )
