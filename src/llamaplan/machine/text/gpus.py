"""GPUs as people write them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from llamaplan.basics.text import counted
from llamaplan.domain import Backend, InputError
from llamaplan.machine.catalogue.gpus import find_card, is_size_of
from llamaplan.machine.links import Pcie, take_slot
from llamaplan.machine.text.phrase import NUMBER, Phrase, check_device_count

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
_SEPARATOR = r"(?i)(?:(?<!max)\+|&|\b(?:and|plus)\b|,(?!\d{1,3} ?[gtm]))(?![^(]*\))"
_SIZE = rf"{NUMBER} ?([gt])i?b?\b(?: (?:of )?vram)?"
_TOGETHER = r"(?:in )?(?:total|combined|together|in all|overall)\b"
_LANE_COUNTS = (1, 4, 8)  # sixteen is refused, and nobody means two lanes
# Board makers whose X3 or 3X counts fans.
_FANS_AFTER = r"(?i)\b(inno3d|ichill|twin|ventus|windforce|shadow|inspire)\b"


@dataclass(frozen=True, slots=True)
class GpuSpec:
    """What was said of one GPU. None: nothing."""

    name: str = ""
    size_gib: float | None = None
    bandwidth_gbs: float | None = None
    matrix_tflops: float | None = None
    backend: Backend | None = None
    slot: Pcie | None = None
    is_carved: bool = False  # the size is what the firmware sets aside for it
    doubts: tuple[str, ...] = ()  # how words that have two meanings were read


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
        phrase = Phrase(text)
        total = phrase.take(rf"(?:{_SIZE} {_TOGETHER}|\btotal(?: of| vram)?:? {_SIZE})(?: vram)?")
        entries = _entries(phrase.rest if total else phrase.typed)
        own = [spec for entry in entries for spec in _take_gpus(Phrase(entry))]
        check_device_count(len(specs) + len(own))
        specs += _with_total(own, "".join(total), phrase.typed) if total else own
    return specs


def _with_total(specs: list[GpuSpec], total: str, typed: str) -> list[GpuSpec]:
    """Equal cards share it out. Of others it is only a check."""
    total_gib = Phrase(f"{total}b").take_size_gib() or 0.0
    if len(set(specs)) == 1 and not specs[0].size_gib:
        return [replace(spec, size_gib=total_gib / len(specs)) for spec in specs]
    matches = [find_card(spec.name, spec.size_gib) for spec in specs]
    sum_gib = sum(
        spec.size_gib or (match.card.memory_mib / 1024 if match else 0)
        for spec, match in zip(specs, matches, strict=True)
    )
    if abs(sum_gib - total_gib) > 1:
        raise InputError(
            f"In '{typed}', the cards add up to {sum_gib:.0f} GB, not {total_gib:g}. "
            "Give each its own size, and drop the total."
        )
    return specs


def _entries(text: str) -> list[str]:
    entries: list[str] = []
    for piece in re.split(_SEPARATOR, text):
        if entries and not _take_figures(Phrase(piece)).name:
            entries[-1] += f" {piece}"  # "RTX 3090, 24GB"
        elif entries and _is_a_brand(entries[-1]):
            entries[-1] += f" {piece}"  # "Sapphire Nitro+ RX 7900 XTX"
        else:
            entries.append(piece)
    return entries


def _is_a_brand(piece: str) -> bool:
    phrase = Phrase(piece)
    phrase.take_leading_count("devices")
    return bool(phrase.rest) and not re.search(r"\d", phrase.rest) and not find_card(phrase.rest)


def _take_gpus(phrase: Phrase) -> list[GpuSpec]:
    count = phrase.take_leading_count("devices")
    if crowd := phrase.take(r"^\s*(\d{4,}) ?x +(?=[a-z]|\d{4})"):  # not the 3090 of "3090 x 2"
        count = phrase.count(crowd[0], "devices")
    if count is None and (bare := phrase.take(r"^\s*(\d{1,2}) (?=[a-z]|\d{4})(?![gt]i?b)")):
        count = phrase.count(bare[0], "devices")
    says_each = bool(re.search(r"(?i)\b(each|apiece|per (card|gpu))\b", phrase.rest))
    spec = _take_figures(phrase)
    spec, count = _with_trailing_count(spec, count, phrase)
    if spec == GpuSpec():
        raise InputError("A GPU's name is empty. Write it as 'RTX 3090', '2x3090' or 'none'.")
    spec = _singular(spec, count, phrase.typed)
    _refuse_second_card(spec.name)
    if count and count > 1 and not says_each:
        spec = _with_size_of_each(spec, count, phrase.typed)
    return [spec] * (count or 1)


def _with_trailing_count(
    spec: GpuSpec, count: int | None, phrase: Phrase
) -> tuple[GpuSpec, int | None]:
    """An `x3` or `3x` after the name may count cards, lanes or fans."""
    after = re.search(r"(?i)(?:(?<=\d)|\b)x ?(\d{1,3})\b(?!-\d)\)?|\b(\d\d?) ?x\b\)?", spec.name)
    if after is None:
        return spec, count
    word, number = after[0].rstrip(")"), int(after[1] or after[2])
    spec = replace(spec, name=" ".join(spec.name.replace(after[0], " ").strip(" (").split()))
    if re.search(_FANS_AFTER, spec.name) and 2 <= number <= 4:
        doubt = f"'{word}' is read as part of its name. For {number} cards, write '{number}x NAME'."
        return (spec if count else replace(spec, doubts=(doubt,))), count
    if count is not None or number == 16 or (spec.slot and not spec.slot.lanes):
        raise InputError(
            f"In '{phrase.typed}', '{word}' could be cards or lanes. "
            f"Write '{number}x NAME' or 'NAME pcie x{number}'."
        )
    if number in _LANE_COUNTS and not spec.slot:
        doubt = f"'{word}' is read as {counted(number, 'card')}. For lanes, write 'pcie x{number}'."
        spec = replace(spec, doubts=(doubt,))
    return spec, phrase.count(str(number), "devices")


def _singular(spec: GpuSpec, count: int | None, typed: str) -> GpuSpec:
    """`3090s` is a plural, but `4080s` is also a name."""
    name = re.sub(r"(?i)(?:(?<=\d)|(?<=ti)|(?<=xt)|(?<=xtx))'?s\b", "", spec.name)
    one, as_typed = find_card(name), find_card(spec.name)
    if name == spec.name or not (one and one.is_exact):
        return spec
    if as_typed and as_typed.is_exact:
        doubt = f"the last 's' is read as part of its name. For the {one.card.name}, drop it."
        return replace(spec, doubts=(*spec.doubts, doubt)) if (count or 1) > 1 else spec
    if count is None:
        raise InputError(f"'{typed}' does not say how many. Write it as '2x {one.card.name}'.")
    return replace(spec, name=name)


def _with_size_of_each(spec: GpuSpec, count: int, typed: str) -> GpuSpec:
    """The size after several cards is each one's, unless it may well be their total."""
    size_gib, usual = spec.size_gib, find_card(spec.name)
    if not (size_gib and usual) or is_size_of(usual.card, size_gib):
        return spec
    whole, shared = find_card(spec.name, size_gib), find_card(spec.name, size_gib / count)
    if not (whole and shared and is_size_of(shared.card, size_gib / count)):
        return spec
    if not is_size_of(whole.card, size_gib):
        raise InputError(
            f"In '{typed}', {size_gib:g}GB could be each card's size or their total. "
            f"Write '{size_gib:g}GB each' or '{size_gib:g}GB total'."
        )
    doubt = f"{size_gib:g}GB is read as each card's size. Write 'each' or 'total' after it."
    return replace(spec, doubts=(*spec.doubts, doubt))


def _take_figures(phrase: Phrase) -> GpuSpec:
    bandwidth_gbs = phrase.take_bandwidth_gbs()
    matrix_tflops = phrase.take_number("tflops?|tflop/s|tf", "TFLOPS")
    phrase.drop(r"\b(?<=gh200 )480 ?gb\b")  # the driver names this chip by its CPU's RAM
    size_gib = phrase.take_size_gib()
    says_pcie = re.search(r"(?i)\bh[18]00[ -]pcie", phrase.rest)
    slot = take_slot(phrase)
    backend = phrase.take(rf"\b({'|'.join(BACKEND_BY_WORD)})\b(?!\))")
    carved = phrase.take(r"\b(?:carve[d -]*out|carved|dedicated|reserved|uma|vgm)\b")
    phrase.drop(r"\b(vram|g?ddr\dx?|hbm\de?|each|apiece|per (card|gpu)|cards?|gpus)\b")
    return GpuSpec(
        # In "H100 PCIe 5.0 x16" the word names both the version and the slot.
        f"{phrase.rest} PCIe" if says_pcie and slot else phrase.rest,
        size_gib,
        bandwidth_gbs,
        matrix_tflops,
        BACKEND_BY_WORD[backend[0]] if backend else None,
        slot,
        is_carved=carved is not None,
    )


def _refuse_second_card(name: str) -> None:
    first = find_card(name.partition("(")[0])
    second = first and find_card(" ".join(first.spare_words))
    if first and second and second.is_exact and not second.card.ram_share:
        raise InputError(
            f"'{name}' names both the {first.card.name} and the {second.card.name}. "
            "Put a + between cards."
        )
