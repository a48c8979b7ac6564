"""Flags of any dialect to settings. Unknown flags are kept, in order."""

import difflib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from llamaplan.dialects import ik, values
from llamaplan.dialects.family import EngineFamily
from llamaplan.dialects.patterns import block_pattern
from llamaplan.dialects.setting import Setting
from llamaplan.dialects.settings_table import BY_FLAG, PLACEMENT_FIELDS
from llamaplan.dialects.tool_flags import (
    BATCHED_TEST_FLAGS,
    BENCH_TEST_FLAGS,
    MODEL_FLAGS,
    SWEEP_ONLY_FLAGS,
    Tool,
)
from llamaplan.dialects.traits import family_named
from llamaplan.dialects.words import flags_where, is_flag, named_values, with_plain_dashes
from llamaplan.domain import ALL_LAYERS, Family, InputError, Override, Settings

MAX_WORDS = 20_000
MAX_RULES = 4096
_RENAMED_VARIABLES = {"--batch": "-b", "--ubatch": "-ub", "--n-parallel": "-np", "--dio": "-dio"}
_VALUED_DRAFT_FLAGS = ("--spec-draft-n-max", "--spec-draft-p-min", "--draft-max")


@dataclass(frozen=True, slots=True)
class Flags:
    settings: Settings
    given: frozenset[str]  # the fields of `settings` that the flags set
    model: str | None = None  # the value of -m or -hf
    tests: tuple[tuple[str, str], ...] = ()  # llama-bench's own: ("-p", "512,4096")
    varied: tuple[str, ...] = ()  # flags with a list of values, of which the first was taken


def parse_flags(
    words: Sequence[str],
    *,
    tool: Tool = "server",
    family: Family | None = None,
    environment: Mapping[str, str] | None = None,
) -> Flags:
    if len(words) > MAX_WORDS:
        raise InputError(f"The flags have over {MAX_WORDS:,} words. Check what was pasted.")
    reader = _Reader(tool, family_named(family))
    reader.read(reader.take_environment(environment or {}) + list(words))
    return reader.finish()


def meant_flag(unknown: str) -> str | None:
    """The setting's long flag that this one misses by a letter or so."""
    if not 8 <= len(unknown) <= 40 or unknown in BY_FLAG:
        return None
    alike = (flag for flag in BY_FLAG if abs(len(flag) - len(unknown)) < 2)
    return next(iter(difflib.get_close_matches(unknown, list(alike), 1, 0.89)), None)


def flag_of_variable(name: str) -> str:
    """Of one that starts with LLAMA_ARG_."""
    flag = "--" + name.removeprefix("LLAMA_ARG_").lower().replace("_", "-")
    return _RENAMED_VARIABLES.get(flag, flag)


class _Reader:
    def __init__(self, tool: Tool, family: EngineFamily) -> None:
        self.tool, self.family = tool, family
        self.fields: dict[str, Any] = {}
        self.rules: list[Override] = []
        self.extra: list[str] = []
        self.tests: list[tuple[str, str]] = []
        self.varied: list[str] = []
        self.model: str | None = None
        self.pending: list[str] = []
        self.load_switches: dict[str, bool | None] = {}
        self._compound_readers: dict[str, Callable[[str], None]] = {
            "overrides": self._overrides,
            "cpu_moe_layers": self._cpu_moe,
            "batch_threads": self._thread_pair,
            "load_mode": self._load_switch,
            "streaming": self._offload_policy,
            "stream_min_tokens": self._cuda_parameters,
            "mtp": self._speculation,
        }

    def take_environment(self, environment: Mapping[str, str]) -> list[str]:
        """Variables that stand for flags become flags; the rest stay variables."""
        words, kept = [], []
        for name, value in environment.items():
            flag = flag_of_variable(name)
            is_known = flag in BY_FLAG or flag in MODEL_FLAGS or flag in _VALUED_DRAFT_FLAGS
            if name.startswith("LLAMA_ARG_") and is_known and self.tool != "bench":
                words += [flag, value]
            elif name == self.family.threshold_variable:
                words += ["-cuda", f"offload-batch-size={value}"]
            else:
                kept.append((name, value))
        if kept:
            self.fields["environment"] = tuple(kept)
        return words

    def read(self, words: list[str]) -> None:
        self.pending = words[::-1]
        while self.pending:
            typed = self.pending.pop()
            flag = self._recognise(typed)
            try:
                if flag in BY_FLAG:
                    self._setting(flag, BY_FLAG[flag])
                elif flag in MODEL_FLAGS:
                    self.model = self._value(flag)
                else:
                    self._other(flag)
            except ValueError as expected:
                raise InputError(
                    f"{flag} cannot take '{self.last_value[:80]}'. Give it {expected}."
                ) from None

    def _recognise(self, typed: str) -> str:
        """The engine's spelling of a known flag, or else the word as typed."""
        name, has_value, value = typed.partition("=")
        # Blogs turn two hyphens into a dash. -C and its kin are the only flags with capitals.
        name = with_plain_dashes(name).replace("_", "-")
        if not re.fullmatch(r"-C(r?b?d?)", name):
            name = name.lower()
        for spelling in (name, name[1:]):
            is_test = self.tool == "bench" and spelling in BENCH_TEST_FLAGS
            if spelling in BY_FLAG or spelling in MODEL_FLAGS or is_test:
                self.pending += [value] if has_value else []
                return spelling
        return typed

    def _value(self, flag: str) -> str:
        if not self.pending or is_flag(self.pending[-1]):
            raise InputError(f"{flag} has no value. Put one after it.")
        self.last_value = self.pending.pop()
        return self.last_value

    def _first_of_list(self, flag: str, text: str) -> str:
        if self.tool == "bench" and re.search(r",|\d-\d", text):
            self.varied.append(flag)
            return re.split(r",|(?<=\d)-", text)[0]
        return text

    def _switch(self, flag: str) -> bool | None:
        if not self.pending or re.match("[-–—]", self.pending[-1]):
            return True
        word = self._first_of_list(flag, self._value(flag)).lower()
        if word not in (*values.TRUE_WORDS, *values.FALSE_WORDS, "auto"):
            raise ValueError("on or off, or no value")
        return None if word == "auto" else word in values.TRUE_WORDS

    def _setting(self, flag: str, row: Setting) -> None:
        if flag in row.compound_flags.split():
            self._compound_readers[row.name](flag)
        elif row.read is not None:
            text = self._value(flag)
            self.fields[row.name] = row.read(
                text if row.has_commas else self._first_of_list(flag, text)
            )
        elif (state := self._switch(flag)) is None:
            self.fields.pop(row.name, None)
        else:
            self.fields[row.name] = not state if flag in row.off_flags.split() else state

    def _other(self, flag: str) -> None:
        if self.tool == "bench" and flag in BENCH_TEST_FLAGS:
            self.tests.append((BENCH_TEST_FLAGS[flag], self._value(flag)))
        elif self.tool == "batched-bench" and flag in BATCHED_TEST_FLAGS:
            has_value = self.pending and not is_flag(self.pending[-1])
            self.tests.append((flag, self.pending.pop() if has_value else ""))
        elif self.tool != "server" and (flag in SWEEP_ONLY_FLAGS or flag == "-n"):
            while self.pending and not is_flag(self.pending[-1]):
                self.tests.append((flag, self.pending.pop()))
        elif flag in ik.SWITCHES:
            self.extra += [flag] if self._switch(flag) else []
        else:
            self.extra.append(flag)

    def _overrides(self, flag: str) -> None:
        self.rules += values.overrides(self._value(flag))
        if len(self.rules) > MAX_RULES:
            raise InputError(f"There are over {MAX_RULES} -ot rules. Join them into fewer.")

    def _cpu_moe(self, flag: str) -> None:
        if flag in ("-cmoe", "--cpu-moe"):
            count = ALL_LAYERS if self._switch(flag) else 0
        else:
            count = values.whole(0, 10**6)(self._first_of_list(flag, self._value(flag)))
        if self.family.bench_cpu_moe_is_a_rule and self.tool == "bench":
            blocks = block_pattern(range(min(count, ALL_LAYERS)))
            pattern = rf"^blk\.{blocks}\.ffn_(up|down|gate)_exps\.weight"
            self.rules += [Override(pattern, "CPU")] if count else []
            return
        self.fields["cpu_moe_layers"] = count
        if self.tool != "bench" and self.family.orders_cpu_moe_with_rules and count:
            self.fields["cpu_moe_position"] = len(self.rules)

    def _thread_pair(self, flag: str) -> None:
        first, _, second = self._value(flag).partition(",")
        read = values.whole(1, 4096)
        self.fields.update(threads=read(first), batch_threads=read(second or first))

    def _offload_policy(self, flag: str) -> None:
        text = self._value(flag)
        numbers = text.split(",")
        # The operations' numbers shift between versions; people only ever turn off the matmuls.
        if len(numbers) % 2 == 0 and set(numbers[1::2]) == {"0"}:
            self.fields["streaming"] = False
        else:
            self.extra += [flag, text]

    def _cuda_parameters(self, flag: str) -> None:
        others = []
        for parameter in self._value(flag).split(","):
            name, _, value = parameter.partition("=")
            if name == "offload-batch-size":
                self.fields["stream_min_tokens"] = values.whole(0, 2**31)(value)
            else:
                others.append(parameter)
        self.extra += [flag, ",".join(others)] if others else []

    def _load_switch(self, flag: str) -> None:
        """Three switches combine into one load mode."""
        name = "mlock" if flag == "--mlock" else "mmap" if "mm" in flag else "direct_io"
        state, is_negative = self._switch(flag), flag in ("--no-mmap", "-ndio", "--no-direct-io")
        self.load_switches[name] = not state if is_negative and state is not None else state

    def _speculation(self, flag: str) -> None:
        text = self._value(flag)
        if "mtp" in text:
            self.fields["mtp"] = True
        self.extra += [flag, text]

    def _drop_lone_mtp(self) -> None:
        """It is written from its own field, in each family's spelling."""
        kinds = [values for name, values in named_values(self.extra) if name == "--spec-type"]
        if kinds in ([["mtp"]], [["draft-mtp"]]):
            self.extra = list(flags_where(self.extra, lambda flag: flag != "--spec-type"))

    def finish(self) -> Flags:
        fields = self.fields
        self._drop_lone_mtp()
        if self.rules:
            fields["overrides"] = tuple(self.rules)
        if self.extra:
            fields["extra"] = tuple(self.extra)
        if fields.get("cpu_moe_position") == len(self.rules):
            del fields["cpu_moe_position"]
        self._join_load_mode()
        if self.tool == "bench":
            self._apply_bench_defaults()
        return Flags(
            Settings(**fields), frozenset(fields), self.model, tuple(self.tests), tuple(self.varied)
        )

    def _join_load_mode(self) -> None:
        mmap, mlock, direct = map(self.load_switches.get, ("mmap", "mlock", "direct_io"))
        if direct:
            self.fields["load_mode"] = "dio"
        elif mlock:
            self.fields["load_mode"] = "mlock" if mmap is False else "mmap+mlock"
        elif mmap is not None:
            self.fields["load_mode"] = "mmap" if mmap else "none"

    def _apply_bench_defaults(self) -> None:
        fields = self.fields
        fields.update({"slots": 1, "prompt_cache_mib": 0, "checkpoints": 0} | fields)
        if self.family is ik.FAMILY:
            fields.setdefault("attention_scratch_mib", 0)
        elif "fit_margin_mib" in fields or "fit_min_context" in fields:
            # Fitting in llama-bench discards the placement flags.
            for name in PLACEMENT_FIELDS:
                fields.pop(name, None)
            fields["fit"] = True
            fields.setdefault("context", fields.get("fit_min_context"))
        elif fields.get("gpu_layers") is None:
            fields["gpu_layers"] = ALL_LAYERS
