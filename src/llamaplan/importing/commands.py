"""The engine commands among a text's lines."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from llamaplan.dialects.unified import PROGRAM, with_separate_tools
from llamaplan.dialects.words import PASTED_FLAG
from llamaplan.domain import Family, InputError
from llamaplan.importing.cells import Unreadable
from llamaplan.importing.limits import MAX_COMMAND_CHARACTERS
from llamaplan.launchers.command import Command, parse_command

_FLAG_AFTER_PROGRAM = re.compile(rf"[\"']?[ \t\\]++{PASTED_FLAG.pattern}")
_VARIABLE = re.compile(r"(?:\$ +)?(?:export +|set +|\$env:)\w+ ?=", re.IGNORECASE)
_OUTPUT_STARTS = re.compile(r" (?=main: n_kv_max|ggml_\w{1,30}: |load_backend: )")
_CONTINUED = ("\\", " ^", " `")
_TWO_WORDS = re.compile(r"[^\s'\"#]\S*\s+[^\s\\^`#–—-]")  # where a flag's value would be one
_MAX_LINES_ABOVE = 20


@dataclass(frozen=True, slots=True)
class PastedCommand:
    line: int
    text: str

    @property
    def files(self) -> list[str]:
        """llama-bench takes several, and tests them in this order."""
        return [
            word for word in re.split(r"[\s,\"']+", self.text) if word.lower().endswith(".gguf")
        ]

    def parse(self, family: Family | None) -> Command:
        try:
            if len(self.text) > MAX_COMMAND_CHARACTERS:
                raise InputError(f"It is over {MAX_COMMAND_CHARACTERS:,} characters long.")
            command = parse_command(self.text, family=family)
            if command.left_out:
                raise InputError(f"It needs {command.left_out[0]}, which the text does not settle.")
            return command
        except InputError as error:
            raise Unreadable(
                f"the command on line {self.line} cannot be read ({error}); "
                "mend it, or give the flags after --"
            ) from None


def command_and_output(line: str) -> list[str]:
    """Apart again, where a forum joined them."""
    line = with_separate_tools(line) if "llama" in line else line
    program = PROGRAM.search(line) if "llama-" in line else None
    output = program and _OUTPUT_STARTS.search(line, program.end())
    return [line[: output.start()], line[output.end() :]] if output else [line]


def command_at(lines: Sequence[tuple[int, str]], index: int) -> tuple[PastedCommand, int] | None:
    """The command whose program is on this line, and the index of the line after it."""
    number, line = lines[index]
    if "llama-" not in line.lower():
        return None
    end = index + 1
    following = lines[end][1].strip() if end < len(lines) else ""
    program = next(
        (
            match
            for match in PROGRAM.finditer(line)
            if _FLAG_AFTER_PROGRAM.match(line, match.end())
            or (len(line) - match.end() < 8 and PASTED_FLAG.match(following))
        ),
        None,
    )
    if program is None:
        return None
    while end < len(lines) and _continues(lines[end - 1][1], lines[end][1].strip()):
        end += 1
    start = index
    while start > max(index - _MAX_LINES_ABOVE, 0) and _leads_in(lines[start - 1][1]):
        start -= 1
    own = _without_prose(line, program)
    parts = [*(text for _, text in lines[start:index]), own]
    parts += [text for _, text in lines[index + 1 : end]]
    return PastedCommand(number, "\n".join(parts)), end


def _continues(line: str, following: str) -> bool:
    """A console may show a last continuation mark, and then the engine's output."""
    is_output = _TWO_WORDS.match(following) or following.startswith(("|", "```", "main:"))
    return bool(PASTED_FLAG.match(following)) or (line.endswith(_CONTINUED) and not is_output)


def _leads_in(line: str) -> bool:
    return bool(_VARIABLE.match(line.strip())) or line.endswith(_CONTINUED)


def _without_prose(line: str, program: re.Match[str]) -> str:
    before, after = line[: program.start()], line[program.start() :]
    if "`" in before:  # inline code
        before, after = before.rpartition("`")[2], after.partition("`")[0]
    # An apostrophe would open a quote.
    before = re.sub(r"(?<=\w)'(?=\w)", "", before)
    return before + after
