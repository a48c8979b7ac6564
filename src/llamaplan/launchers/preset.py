"""A section of the file that `llama-server --models-preset` reads.

The format has no quoting at all, so what it cannot hold is refused.
"""

import re
from collections.abc import Iterator

from llamaplan.dialects import block_pattern, parse_flags, traits_of
from llamaplan.dialects.parse import flag_of_variable
from llamaplan.dialects.passthrough import ADDRESS_FLAGS, NEGATABLE_SWITCHES, is_switch
from llamaplan.dialects.settings_table import BY_FLAG
from llamaplan.dialects.tool_flags import MODEL_FLAGS
from llamaplan.dialects.unified import SUBCOMMANDS
from llamaplan.dialects.values import FALSE_WORDS, TRUE_WORDS
from llamaplan.domain import CodedWarning, InputError, Warn
from llamaplan.launchers.calls import Call, malformed
from llamaplan.launchers.launch import Launch, cannot_hold, cannot_merge
from llamaplan.launchers.scope import Scope

_HOLDER = "A preset"
_ROUTER_FLAGS = (*ADDRESS_FLAGS, "-a", "--alias")
_LIST_KEYS = ("ot", "override-kv", "lora")  # their repeats may be joined by commas
_EXPERTS = "ffn_(up|down|gate|gate_up)_(ch|)exps"  # what --n-cpu-moe matches
_ROUTER_KEYS = ("version", "load-on-startup", "stop-timeout")
_KEY = r"[A-Za-z_][A-Za-z0-9_.-]*"
_COMMENT = r"[ \t]*(?P<comment>[;#].*)?"
_HEADER = re.compile(rf"\[[ \t]*(?P<name>[^\]]+)\]{_COMMENT}")
_SETTING = re.compile(rf"(?P<key>{_KEY})[ \t]*=(?P<value>[^;#]*)(?P<comment>.+)?")


def preset_file(launch: Launch, existing: str = "") -> str:
    """A section with the same name keeps its comments, and the keys that plans never set."""
    settings = _settings(launch)
    written = [f"{key} = {value}" for key, value in settings.items()]
    lines = existing.split("\n")[:-1]
    headers = _headers(lines)
    # Of two sections with one name, the server reads the last.
    start = max((index for index, name in headers.items() if name == launch.name), default=None)
    if start is None:
        gap = [""] if lines and lines[-1].strip() else []
        remarks = [] if existing else launch.comments
        return "\n".join([*lines, *gap, *remarks, f"[{launch.name}]", *written, ""])
    end = min((index for index in headers if index > start), default=len(lines))
    kept = _kept(lines[start + 1 : end], settings)
    return "\n".join([*lines[: start + 1], *written, *kept, *lines[end:], ""])


def preset_cautions(launch: Launch, text: str) -> Iterator[CodedWarning]:
    sections = _sections(text)
    own = set(map(_meaning, sections[launch.name]))
    shared = (pair for pair in sections.get("*", {}).items() if _meaning(pair[0]) not in own)
    if found := [f"{key} = {value}" for key, value in shared if _is_planned(key, value)]:
        yield Warn.PLAN_OVERRIDDEN(where="The section [*]", settings=", ".join(found))
    kept = launch.without(*_ROUTER_FLAGS)
    if left_out := [group[0].partition("=")[0] for group in launch.groups if group not in kept]:
        yield Warn.ROUTER_FLAGS_LEFT_OUT(flags=", ".join(left_out))


def _settings(launch: Launch) -> dict[str, str]:
    build = launch.source.build
    if not traits_of(build).reads_presets:
        raise InputError(f"{build.family} reads no presets. Use --format llama-swap or shell.")
    if launch.environment:
        raise InputError(
            f"A preset cannot set variables, and this command needs {launch.environment[0][0]}. "
            "Use --format llama-swap or shell."
        )
    if launch.source.settings.bound_nodes:
        raise InputError(
            "A preset cannot start numactl. Use --format llama-swap, systemd or shell."
        )
    if "]" in launch.name or launch.name == "*":
        raise InputError(f"A preset cannot be named {launch.name!r}. Give another --name.")
    settings: dict[str, str] = {}
    groups = launch.without(*_ROUTER_FLAGS, SUBCOMMANDS["llama-server"])
    has_rules = any(group[0] == "-ot" for group in groups)
    for flag, *values in groups:
        key, value = flag.lstrip("-"), values[0] if values else "true"
        if not re.fullmatch(f"--?{_KEY}", flag) or len(values) > 1:
            reason = "a line takes one flag and one value"
            raise cannot_hold(_HOLDER, " ".join([flag, *values]), reason)
        if re.search("[;#]", value):
            raise cannot_hold(_HOLDER, value, "; and # start a comment, even in quotes")
        if re.search("[\r\n]", value) or value != value.strip(" \t"):
            raise cannot_hold(_HOLDER, value, "a value is one line, without spaces around it")
        if key == "n-cpu-moe" and has_rules:
            # The first rule that matches wins, and the router sorts flags by name.
            key, value = "ot", rf"blk\.{block_pattern(range(int(value)))}\.{_EXPERTS}=CPU"
        if key in settings and key in _LIST_KEYS:
            value = f"{settings[key]},{value}"
        elif settings.get(key, value) != value:
            raise cannot_hold(_HOLDER, flag, "it is given twice, and only the last would count")
        settings[key] = value
    return settings


def _headers(lines: list[str]) -> dict[int, str]:
    """The sections' names by line. A line that the server would reject is refused."""
    headers = {}
    for index, line in enumerate(lines):
        if header := _HEADER.fullmatch(line):
            headers[index] = header["name"].strip()
        elif not (_SETTING.fullmatch(line) or re.fullmatch(_COMMENT, line)):
            raise cannot_merge(
                f"line {index + 1} ({line[:40]!r}) is not a comment, or an unindented [section] or "
                "key = value"
            )
    return headers


def _kept(lines: list[str], settings: dict[str, str]) -> Iterator[str]:
    for line in lines:
        old = _SETTING.fullmatch(line)
        if not old or not (old["key"] in settings or _is_planned(old["key"], old["value"].strip())):
            yield line
        elif old["comment"]:
            yield old["comment"]


def _is_planned(key: str, value: str) -> bool:
    """Whether the key is one of those that plans decide, under any of its spellings."""
    try:
        if key.startswith("LLAMA_"):
            return not parse_flags([], environment={key: value}).settings.environment
        return not parse_flags([f"--{key}", value]).settings.extra
    except InputError:  # only the values of known flags are checked
        return True


def read_presets(text: str, scope: Scope) -> None:
    sections = _sections(text)
    shared = sections.pop("*", {})
    for name, own in (sections or ({"*": {}} if shared else {})).items():
        scope.step(len(shared) + len(own))
        by_meaning = {_meaning(key): (key, value) for key, value in (*shared.items(), *own.items())}
        # The router sorts the flags by their long names, which puts --n-cpu-moe before -ot.
        pairs = sorted(by_meaning.items(), key=lambda pair: pair[0] != "cpu_moe_layers")
        words = [word for _, (key, value) in pairs for word in _as_flag(key, value)]
        if "model" not in by_meaning and name != "*":  # the router finds it by the section's name
            words += ["-hf", name] if "/" in name else ["-m", f"{name}.gguf"]
        scope.add([Call(("llama-server",), tuple(words), name=name)])


def _sections(text: str) -> dict[str, dict[str, str]]:
    """A section starts afresh where its name comes again."""
    sections: dict[str, dict[str, str]] = {}
    own: dict[str, str] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if header := _HEADER.fullmatch(line.strip()):
            own = sections[header["name"].strip()] = {}
        elif setting := _SETTING.fullmatch(line.strip()):
            key = setting["key"]
            if key not in ("C", key.lower()) and _flag(key.lower()) in (*BY_FLAG, *MODEL_FLAGS):
                raise malformed("a preset", number, f"the server knows {key} only in lower case")
            own[key] = setting["value"].strip(" \t")
        elif not re.fullmatch(_COMMENT, line):
            raise malformed("a preset", number, "it is no comment, [section] or key = value")
    return sections


def _flag(key: str) -> str:
    """A key is a flag without its dashes, or a variable's name."""
    if key.startswith("LLAMA_ARG_"):
        return flag_of_variable(key)
    known = (flag for flag in (f"-{key}", f"--{key}") if flag in BY_FLAG or flag in MODEL_FLAGS)
    return next(known, f"-{key}" if re.fullmatch(r"..?|[^aeiou_]{3,4}", key) else f"--{key}")


def _meaning(key: str) -> str:
    """Alike for every spelling of one option."""
    flag = _flag(key)
    if flag in MODEL_FLAGS:
        return "model"
    is_one_option = flag in BY_FLAG and BY_FLAG[flag].name not in ("load_mode", "mtp")
    return BY_FLAG[flag].name if is_one_option else flag.replace("--no-", "--")


def _as_flag(key: str, value: str) -> list[str]:
    flag = _flag(key)
    if key in _ROUTER_KEYS:
        return []
    if flag in BY_FLAG or not (is_switch(flag) or value in ("true", "false")):
        return [flag, value]
    if value.lower() in FALSE_WORDS:
        return [f"--no-{flag[2:]}"] if flag in NEGATABLE_SWITCHES else []
    return [flag] if value.lower() in (*TRUE_WORDS, "") else [flag, value]
