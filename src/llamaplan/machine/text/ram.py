"""RAM from its description and from what the CPU's platform allows."""

import math
import re
from dataclasses import dataclass

from llamaplan.domain import InputError, Ram
from llamaplan.machine.assembly.parts import WHOLE, Part
from llamaplan.machine.catalogue.cpus import Platform
from llamaplan.machine.text.phrase import COUNT, Phrase

GBS_PER_MTS = 0.008  # a channel moves 8 bytes a transfer
# By kind: the slowest, the usual and the fastest MT/s on sale.
_SPEEDS = {
    "DDR3": (800, 1600, 3200),
    "DDR4": (1333, 3200, 5400),
    "DDR5": (3200, 5600, 13000),
    "LPDDR4": (1600, 3200, 4300),
    "LPDDR4X": (2133, 4266, 4800),
    "LPDDR5": (3200, 6400, 10700),
    "LPDDR5X": (4266, 7500, 14400),
}
_CHANNEL_WORDS = {"single": 1, "dual": 2, "triple": 3, "quad": 4, "hexa": 6, "six": 6, "octa": 8}
_CHANNEL_WORDS |= {"two": 2, "four": 4, "octo": 8, "eight": 8, "twelve": 12}
_DDR5_MODULE_GIB = (16, 24, 32, 48, 64, 96, 128, 256)
_OLDER_MODULE_GIB = (8, 16, 32, 64, 128, 256)
_DEFAULT_GIB_PER_CHANNEL = 32
_SMALL_MODULE_GIB = 16  # a total that implies smaller modules is as likely one module's size
_MODULES = r"(?:(?:m?r|lr|u|so-?)?dimms?|sticks?|modules?)\b"
_USABLE_PART = r"\([\d.,]+ ?gb usable\)"  # as Windows adds it
_WITHOUT_EFFECT = (
    r"\b(ram|memory|a|of|at|in|on|across|total|unified|system|(non-?)?ecc|reg(istered)?|(m?r|lr|u|so-?)?dimms?"
    r"|sticks?|modules?|xmp|expo|oc|cl? ?\d\d|[12]dpc|[1248]rx[48])\b|[,@()/=]"
)


@dataclass(frozen=True, slots=True)
class RamSpec:
    """What was said of the RAM, over all sockets. None: nothing."""

    size_gib: float | None = None
    kind: str | None = None
    speed_mts: int | None = None
    channels: int | None = None
    modules: int | None = None
    bandwidth_gbs: float | None = None
    measured_gbs: float | None = None


def parse_ram(text: str) -> RamSpec:
    phrase = Phrase(text)
    phrase.drop(_USABLE_PART)
    if re.fullmatch(r"-?\d{1,3}|1024|1536|2048", phrase.rest):
        return RamSpec(size_gib=phrase.checked(float(phrase.rest), "GiB"))
    spec = take_ram(phrase)
    phrase.drop(_WITHOUT_EFFECT)
    if phrase.rest or spec == RamSpec():
        raise InputError(
            f"Cannot read '{phrase.rest or phrase.typed}' in the RAM '{phrase.typed}'. Write it "
            "as '192GB DDR5-4800 12ch', '8x32GB DDR4-3200' or '256GB 204GB/s'."
        )
    return spec


def take_ram(phrase: Phrase) -> RamSpec:
    measured = phrase.take(r"\bmeasured (\S+ ?[gt]i?b/s)|(\S+ ?[gt]i?b/s) measured\b")
    measured_gbs = Phrase("".join(measured)).take_bandwidth_gbs() if measured else None
    bandwidth_gbs = phrase.take_bandwidth_gbs()
    kind, speed_mts = _take_kind_and_speed(phrase)
    channels = phrase.take_whole_number("ch(?:an(?:nel)?s?)?", "channels")
    if spelled := phrase.take(rf"\b({'|'.join(_CHANNEL_WORDS)})[ -]?ch(?:annels?)?\b"):
        channels = _CHANNEL_WORDS[spelled[0]]
    modules, size_gib = _take_modules_and_size(phrase)
    if speed_mts is None and (bare := phrase.take(r"(?<![\w.])(\d{4,5})(?![\w.])")):
        speed_mts = int(bare[0])
    if speed_mts is not None:
        phrase.checked(speed_mts, "MT/s")
        slowest, _, fastest = _SPEEDS.get(kind or "", (0, 0, speed_mts))
        if not slowest <= speed_mts <= fastest:
            raise InputError(
                f"{kind} runs at {slowest} to {fastest} MT/s, not {speed_mts}. Check the kind; "
                "a tool that shows the clock in MHz shows half of the MT/s."
            )
    return RamSpec(size_gib, kind, speed_mts, channels, modules, bandwidth_gbs, measured_gbs)


def _take_kind_and_speed(phrase: Phrase) -> tuple[str | None, int | None]:
    if label := phrase.take(r"\bpc([345])l?-(\d{4,5})[a-z]{0,2}\b"):
        number = int(label[1])  # a module's label gives MT/s or, from 8500 up, MB/s
        return f"DDR{label[0]}", number if number < 8500 else number // 8
    speed = phrase.take_number("mt/?s|mhz|mt", "MT/s")
    found = phrase.take(r"(?<![a-z])((?:lp)?ddr ?\dx?)l?(?:[ _-]*(\d{3,5})(?![\d.]| ?[gtm]i?b))?")
    if not found:
        return None, None if speed is None else round(speed)
    kind = found[0].upper().replace(" ", "")
    if kind not in _SPEEDS:
        raise InputError(f"{kind} is not a known kind of RAM. Use one of {', '.join(_SPEEDS)}.")
    if found[1] and speed:
        raise InputError(f"'{phrase.typed}' gives two speeds. Keep the one that it runs at.")
    return kind, int(found[1]) if found[1] else None if speed is None else round(speed)


def _take_modules_and_size(phrase: Phrase) -> tuple[int | None, float | None]:
    kit = phrase.take(r"(?<![\w.])(-?\d+) ?x ?(\d+)(?: ?g(?:i?b)?)?\b")
    if not kit and (turned := phrase.take(r"(?<![\w.])(\d+) ?g(?:i?b)? ?x ?(\d+)\b")):
        kit = turned[::-1]
    kit = kit or _take_kit_in_words(phrase)
    total_gib = phrase.take_size_gib()
    if not kit:
        counted = phrase.take(rf"{COUNT}[ -]?{_MODULES}")
        if not counted:
            return None, total_gib
        modules = phrase.count(counted[0], "modules")
        is_told = re.search(r"(?i)\b(total|in|on|across)\b", phrase.typed)
        if total_gib and modules > 1 and total_gib / modules < _SMALL_MODULE_GIB and not is_told:
            raise InputError(
                f"In '{phrase.typed}', {total_gib:g}GB could be each module's size or their total. "
                f"Write '{modules}x{total_gib:g}GB' or '{total_gib:g}GB total'."
            )
        return modules, total_gib
    modules = phrase.count(kit[0], "modules")
    size_gib = phrase.checked(modules * float(kit[1]), "GiB")
    if total_gib not in (None, size_gib):
        raise InputError(
            f"In '{phrase.typed}', the modules add up to {size_gib:g} GB, not {total_gib:g}. "
            "Keep one of the two."
        )
    return modules, size_gib


def _take_kit_in_words(phrase: Phrase) -> tuple[str, ...] | None:
    """How many modules, and the GB of each: `4 sticks of 32GB`, `four 32GB sticks`."""
    size, each = r"(?<![\w.])(\d+) ?g(?:i?b|igs?)?\b", rf"(?:each|apiece|(?:per|a) {_MODULES})"
    for pattern in (
        rf"{COUNT} {_MODULES},? (?:of|at|x|@|each) ?{size}(?! (?:in )?total)(?: {each})?",
        rf"{COUNT} {_MODULES}[ ,(]+{size} {each}",
        rf"{COUNT} (?:of )?{size}[ ,]+{_MODULES}",
    ):
        if kit := phrase.take(pattern):
            return kit
    if turned := phrase.take(rf"{size} {each}[ ,(]+{COUNT} {_MODULES}"):
        return turned[::-1]
    unclear = phrase.rest.lower()
    if found := re.search(rf"{COUNT} {_MODULES}[ ,(]+{size}(?! (?:in )?total)", unclear):
        modules, gib = phrase.count(found[1], "modules"), found[2]
        if modules > 1:
            raise InputError(
                f"In '{phrase.typed}', {gib}GB could be each module's size or their total. "
                f"Write '{modules}x{gib}GB' or '{gib}GB in {modules} modules'."
            )
    return None


def build_ram(spec: RamSpec, platform: Platform, sockets: int, *, capped: bool = True) -> Part[Ram]:
    """Unless `capped`, a speed or a channel count beyond the platform's is taken as it is."""
    capped = capped and platform.is_known
    notes: list[str] = []
    kind = spec.kind or _likely_kind(spec.speed_mts, platform)
    speed_mts = spec.speed_mts or stock_mts(kind, platform)
    if capped and not takes_kind(kind, platform):
        notes.append(f"this CPU takes {' or '.join(platform.stock_mts)}; {kind} is used as given.")
    elif capped and speed_mts > (top := top_mts(kind, platform)):
        notes.append(f"this CPU runs {kind}-{speed_mts} at {top} MT/s.")
        speed_mts = top

    most = platform.channels * sockets
    channels: float = spec.channels or _likely_channels(spec, kind, speed_mts, platform, sockets)
    if capped and channels > most:
        notes.append(f"this CPU has {most:g} channels of 64 bits, not {channels:g}.")
        channels = most
    elif sockets > 1 and spec.channels == platform.channels:
        notes.append(f"{channels:g} channels counts all sockets; write {most:g}ch if all are full.")
    if spec.modules and spec.modules < channels and not platform.fixed_gib:
        notes.append(f"{spec.modules} modules fill only {spec.modules} channels.")
        channels = spec.modules

    size_gib = spec.size_gib or platform.fixed_gib or _DEFAULT_GIB_PER_CHANNEL * channels
    defaults = {}
    nominal_gbs = round(speed_mts * channels * GBS_PER_MTS, 1)
    if spec.bandwidth_gbs:
        nominal_gbs = spec.bandwidth_gbs
        kind, speed_mts, channels = spec.kind or "", spec.speed_mts or 0, spec.channels or 0
    elif not platform.fixed_gib:
        if not spec.speed_mts:
            defaults["speed_mts"] = f"{kind}-{speed_mts}"
        if not spec.channels and not spec.modules:
            defaults["channels"] = f"{channels:g} channel{'s' if channels > 1 else ''}"
    if defaults:
        notes.append(f"assuming {', '.join(defaults.values())}.")
    peak_gbs = max(nominal_gbs, spec.measured_gbs or 0)
    ram = Ram(float(size_gib), peak_gbs, kind, speed_mts, math.ceil(channels), spec.measured_gbs)
    part = Part(ram, notes=tuple(notes))
    if not spec.size_gib:
        part = part.doubting(f"its size is not given; assuming {size_gib:g} GiB.", "size_gib")
    part = part.assuming(*defaults)
    return part.assuming(WHOLE) if spec == RamSpec() and not platform.is_known else part


def takes_kind(kind: str, platform: Platform) -> bool:
    return kind.rstrip("X") in {own.rstrip("X") for own in platform.stock_mts}


def stock_mts(kind: str, platform: Platform) -> int:
    for own, speed_mts in platform.stock_mts.items():
        if own.rstrip("X") == kind.rstrip("X"):
            return speed_mts
    return _SPEEDS.get(kind, _SPEEDS["DDR5"])[1]


def top_mts(kind: str, platform: Platform) -> int:
    """The fastest that the platform runs RAM of a kind that it takes."""
    if platform.top_mts is None:
        return _SPEEDS[kind][2]
    return platform.top_mts or stock_mts(kind, platform)


def _likely_kind(speed_mts: int | None, platform: Platform) -> str:
    kinds = list(platform.stock_mts)
    if not speed_mts:
        return kinds[0]
    possible = [k for k in kinds if _SPEEDS[k][0] <= speed_mts <= _SPEEDS[k][2]] or kinds
    return "DDR4" if "DDR4" in possible and speed_mts <= 4000 else possible[0]


def _likely_channels(
    spec: RamSpec, kind: str, speed_mts: int, platform: Platform, sockets: int
) -> float:
    """All of them, unless the size cannot be made so: 512 GB on twelve channels is eight of 64."""
    most = platform.channels * sockets
    if spec.modules:
        return min(most, spec.modules) if not platform.fixed_gib else most
    if platform.fixed_gib or not spec.size_gib or platform.channels <= 2:
        return most
    module_gib = _DDR5_MODULE_GIB if kind == "DDR5" else _OLDER_MODULE_GIB
    for channels in range(int(most), 3, -2 * sockets):
        fast_enough = channels * speed_mts * GBS_PER_MTS >= (spec.measured_gbs or 0)
        if fast_enough and spec.size_gib / channels in module_gib:
            return channels
    return most
