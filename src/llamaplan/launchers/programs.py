"""Whether one command starts an engine: directly, in a container, or through another shell."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from llamaplan.basics.text import last_name
from llamaplan.dialects.tool_flags import MODEL_FLAGS
from llamaplan.dialects.unified import PROGRAM, SUBCOMMANDS, UNIFIED
from llamaplan.dialects.words import PASTED_FLAG, flag_name
from llamaplan.launchers.calls import Call, Container, unresolved_in
from llamaplan.launchers.docker import docker_run

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL | re.ASCII)
_WRAPPERS = ("numactl", "taskset", "nice", "chrt", "docker", "podman")
_QUESTIONS = ("-h", "--help", "--version", "--list-devices")
# These name the engine without starting it.
_BYSTANDERS = re.compile(
    r"cmake|make|ninja|echo\.?|printf|p?kill|pgrep|killall|[ef]?grep|which|where|cp|mv|ln|ls|chmod"
    r"|ldd|systemctl|journalctl|task(kill|list)|title|write-\w+|stop-process|curl|wget|git"
    r"|(get|test|join|copy|select|resolve)-\w+|find|dir"
)
_SHELLS = re.compile(r"(ba|z|da)?sh|tmux|screen|ssh|su|wsl")
_OTHER_SERVERS = re.compile(r"whisper|sd-|rpc|python|llama_cpp")
_IMAGE_TOOLS = {"--server": "server", "-s": "server", "--bench": "bench", "-b": "bench"}

ScriptReader = Callable[[str, Mapping[str, str]], list[Call]]


def calls_in(
    words: Sequence[str], environment: Mapping[str, str], read_script: ScriptReader
) -> list[Call]:
    if not words or _BYSTANDERS.fullmatch(_name(words[0])):
        return []
    if run := docker_run(words, environment):
        return container_calls(
            run.container, run.entrypoint, run.command, run.variables, read_script, run.unread
        )
    if call := _direct_call(words, environment):
        return [call]
    shell = next((i for i, word in enumerate(words) if _SHELLS.fullmatch(_name(word))), None)
    if shell is None:
        return []
    variables = _with_assignments(environment, words[:shell])
    scripts = (word for word in words[shell + 1 :] if re.search(r"\S\s+\S", word))
    return [call for script in scripts for call in read_script(script, variables)]


def container_calls(
    container: Container,
    entrypoint: Sequence[str] | None,
    command: Sequence[str],
    variables: Mapping[str, str],
    read_script: ScriptReader,
    unread: Sequence[str] = (),
) -> list[Call]:
    """Without an `entrypoint`, it is the image's own."""
    words = [*(entrypoint or ()), *command]
    calls = calls_in(words, variables, read_script)
    if not calls and not entrypoint and _is_engine_image(container.image, words):
        is_full = "full" in container.image or "--server" in words[:1]
        tool = _IMAGE_TOOLS.get(words[0]) if words and is_full else None
        own = [f"llama-{tool}", *words[1:]] if tool else ["llama-server", *words]
        calls = [Call((own[0],), tuple(own[1:]), variables)]
    elif calls:  # a command that starts it is not the image's own
        container = replace(container, start=())
    return [replace(c, container=container, unread=(*c.unread, *unread)) for c in calls]


def _is_engine_image(image: str, words: Sequence[str]) -> bool:
    is_llama = re.search(r"llama[._-]?(cpp|server)|ik[_-]llama", image, re.IGNORECASE)
    starts_well = not words or PASTED_FLAG.match(words[0]) or unresolved_in(words[0])
    is_other = re.search("swap|python|light", image) or set(words) & set(_QUESTIONS)
    return bool((is_llama or _names_model(words)) and starts_well and not is_other)


def _direct_call(words: Sequence[str], environment: Mapping[str, str]) -> Call | None:
    start, end = _program_span(words, environment)
    if start == end or set(words[end : end + 1]) & set(_QUESTIONS):
        return None
    before = words[:start]
    wrapper_at = next((i for i, word in enumerate(before) if _name(word) in _WRAPPERS), start)
    wrapper = tuple(word for word in before[wrapper_at:] if not _ASSIGNMENT.fullmatch(word))
    variables = _with_assignments(environment, before)
    return Call(tuple(words[start:end]), tuple(words[end:]), variables, wrapper)


def _program_span(words: Sequence[str], environment: Mapping[str, str]) -> tuple[int, int]:
    for start, word in enumerate(words):
        subcommand = "".join(words[start + 1 : start + 2])
        is_unified = _name(word) == UNIFIED and subcommand in (*SUBCOMMANDS.values(), "server")
        found = PROGRAM.search(word[-40:])
        if is_unified or (found and found.end() == len(word[-40:])):
            end = start + 1 + is_unified
            following = "".join(words[end : end + 1])
            variables = _with_assignments(environment, words[:start]) if not following else {}
            is_configured = any(name.startswith("LLAMA_ARG_") for name in variables)
            is_value = start and words[start - 1] in ("--name", "-s", "-S", "--target")
            if (PASTED_FLAG.match(following) or unresolved_in(following) or is_configured) and (
                not is_value
            ):
                return start, end
    # A program that the text does not name, or an older name for it.
    first_flag = next((i for i, word in enumerate(words) if PASTED_FLAG.match(word)), 0)
    name = _name(words[first_flag - 1]) if first_flag else ""
    is_other = any(_OTHER_SERVERS.search(_name(word)) for word in words[:first_flag])
    if first_flag and _names_model(words) and not is_other:
        unknown = (i for i, word in enumerate(words[:first_flag]) if "\0" in _name(word))
        start = first_flag - 1 if "server" in name else next(unknown, first_flag)
        return start, min(start + 1, first_flag)
    return 0, 0


def _names_model(words: Sequence[str]) -> bool:
    return any(
        flag_name(flag) in MODEL_FLAGS
        and ("hf" in flag or ".gguf" in (flag + value).lower() or "\0" in value)
        for flag, value in zip(words, [*words[1:], ""], strict=False)
    )


def _with_assignments(environment: Mapping[str, str], words: Sequence[str]) -> dict[str, str]:
    """As env and sudo take them."""
    found = filter(None, map(_ASSIGNMENT.fullmatch, words))
    return dict(environment) | {assignment[1]: assignment[2] for assignment in found}


def _name(word: str) -> str:
    return last_name(word[-200:]).lower().removesuffix(".exe")
