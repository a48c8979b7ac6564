"""A device that an engine lists, and which GPU of the catalogue it is."""

import re
from dataclasses import dataclass

from llamaplan.basics.text import printable
from llamaplan.domain import Backend, Cpu
from llamaplan.machine.catalogue.cpus import find_chip
from llamaplan.machine.catalogue.gpus import find_card, is_size_of
from llamaplan.machine.text.gpus import BACKEND_BY_WORD

_AMD_APU_CHIPS = r"gfx(90[29c]|103[3567]|1103|115\d)"
# Drivers name no model for many GPUs. The first of these that has the size stands in for a card.
_NAMELESS_CARDS = {
    r"bmg.g21": ("Arc B580", "Arc B570", "Arc Pro B50", "Arc Pro B60"),
    r"bmg.g31": ("Arc Pro B70",),
    r"gfx1201": ("RX 9070 XT", "Radeon AI PRO R9700"),
    r"gfx1200": ("RX 9060 XT",),
    r"gfx1100": ("RX 7900 XTX", "RX 7900 XT"),
    r"gfx906|vega20": ("Instinct MI50",),
}
_NAMELESS_INTEGRATED = {
    r"raphael|mendocino|gfx103[67]|-core processor": "Radeon 610M",
    r"radeon\W*(tm\W*)?graphics": "Radeon 680M",
    r"intel\W*(r\W*)?arc\W*(tm\W*)?graphics": "Arc Graphics (Meteor Lake)",
    r"intel\W*(r\W*)?(hd )?graphics": "UHD Graphics 770",
}
_ANY_INTEGRATED = "UHD Graphics 770"


@dataclass(frozen=True, slots=True)
class ListedDevice:
    engine_name: str  # "CUDA0". Empty where no engine has listed it
    description: str
    total_mib: float  # 0: not known
    free_mib: float
    # None and "": the engine has not said.
    is_integrated: bool | None = None
    used_unasked: bool | None = None
    chip: str = ""  # "gfx1151"

    @property
    def backend(self) -> Backend | None:
        """None for one that is not modelled."""
        return BACKEND_BY_WORD.get(self.engine_name.lower().rstrip("0123456789"))


@dataclass(frozen=True, slots=True)
class Recognised:
    name: str  # to look up in the catalogue
    is_integrated: bool
    is_stand_in: bool = False


def recognise(row: ListedDevice, cpu: Cpu) -> Recognised:
    """What the engine and the driver say of its kind counts for more than its name."""
    description, size_gib = printable(row.description), row.total_mib / 1024 or None
    own_gpu = find_chip(cpu.name, cpu.cores).gpu
    if row.backend == "Metal" and own_gpu:  # Metal's name leaves out the core count
        return Recognised(own_gpu, True)
    said, words = _said_to_be_integrated(row), f"{description} {row.chip}".lower()
    match = find_card(description, size_gib)
    if match and match.is_exact and said in (None, bool(match.card.ram_share)):
        return Recognised(match.card.name, bool(match.card.ram_share))
    if not said and (cards := [c for k, c in _NAMELESS_CARDS.items() if re.search(k, words)]):
        sized = (name for name in cards[0] if size_gib and _comes_with(name, size_gib))
        return Recognised(next(sized, cards[0][0]), False, is_stand_in=True)
    stand_ins = [name for k, name in _NAMELESS_INTEGRATED.items() if re.search(k, words)]
    if said is False or not (said or stand_ins or words.startswith("orin")):
        is_like_integrated = said is None and match and match.card.ram_share
        return Recognised(description, bool(is_like_integrated))
    if own_gpu:
        return Recognised(own_gpu, True)
    # Without a chip's name, the CPU tells a desktop's two compute units from a laptop's twelve.
    is_desktop = re.search(r"Ryzen \d [79]\d{3}(X|X3D2?)?$", cpu.name) and "radeon" in words
    name = "Radeon 610M" if is_desktop else next(iter(stand_ins), _ANY_INTEGRATED)
    return Recognised(name, True, is_stand_in=True)


def _said_to_be_integrated(row: ListedDevice) -> bool | None:
    if row.is_integrated is None and row.chip:
        return re.fullmatch(_AMD_APU_CHIPS, row.chip) is not None
    return row.is_integrated


def _comes_with(name: str, size_gib: float) -> bool:
    match = find_card(name, size_gib)
    return match is not None and is_size_of(match.card, size_gib)
