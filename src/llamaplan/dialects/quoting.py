"""A command as one line that a shell takes as it is pasted, and a line of flags as words."""

import re
import shlex
from collections.abc import Iterable, Sequence

from llamaplan.dialects.passthrough import FILE_FLAGS
from llamaplan.domain import InputError, Shell

Variables = Iterable[tuple[str, str]]
_CMD_SPECIALS = re.compile(r'[()%!^"<>&|]')


def shell_line(command: Sequence[str], variables: Variables = (), shell: Shell = "sh") -> str:
    if shell == "powershell":
        return _powershell_line(command, variables)
    if shell == "cmd":
        return _cmd_line(command, variables)
    words = map(_sh_word, ("", *command), command)
    return " ".join([*(f"{k}={shlex.quote(v)}" for k, v in variables), *words])


def _sh_word(previous: str, word: str) -> str:
    """A path in another machine's home keeps its ~, which quotes would hide from the shell."""
    if word.startswith("~/") and previous in FILE_FLAGS:
        return "~/" + shlex.quote(word[2:])
    return shlex.quote(word)


def powershell_literal(word: str) -> str:
    """PowerShell takes typographic single quotes for plain ones, so they are doubled too."""
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"


def is_mangled_by_old_powershell(word: str) -> bool:
    """Before 7.3 it drops an empty argument, and passes quotes and a last backslash unescaped."""
    return bool(re.search(r'\A\Z|"|\s.*\\\Z', word, re.DOTALL))


def _powershell_line(command: Sequence[str], variables: Variables) -> str:
    first = next((i for i, word in enumerate(command) if is_mangled_by_old_powershell(word)), 0)
    rest = " ".join(map(_windows_word, command[first:]))
    is_verbatim = first and not re.search("%.*%", rest)  # there, %NAME% would be a variable
    program, *arguments = map(_powershell_word, command[:first] if is_verbatim else command)
    call = " ".join([f"& {program}" if program.startswith("'") else program, *arguments])
    if is_verbatim:  # the one form in which 5.1 and 7 both hand a quote on
        call += f" '--%' {powershell_literal(rest)}"
        call = f"& {{ $PSNativeCommandArgumentPassing = 'Legacy'; {call} }}"
    return "; ".join([*(f"$env:{k} = {powershell_literal(v)}" for k, v in variables), call])


def _powershell_word(word: str) -> str:
    """Bare, a comma would make an array, a dot or colon would part a flag, and 1e3 is a number."""
    is_plain = re.fullmatch(r"-{0,2}[A-Za-z][A-Za-z0-9_-]*|0|[1-9][0-9]{0,8}", word)
    return word if is_plain else powershell_literal(word)


def _windows_word(word: str) -> str:
    """As a Windows program splits its command line."""
    if re.fullmatch(r"[\w.:/\\=,+@-]+", word):
        return word
    return '"' + re.sub(r'(\\*)("|\Z)', lambda m: m[1] * 2 + (m[2] and '\\"'), word) + '"'


def cmd_word(word: str, *, in_file: bool = False) -> str:
    """Quotes guard all but % and a quote. With those, every special is escaped, quotes too."""
    quoted = _windows_word(word)
    escaped = _CMD_SPECIALS.sub(r"^\g<0>", quoted) if re.search('[%"]', word) else quoted
    return escaped.replace("^%", "%%") if in_file else escaped


def _cmd_line(command: Sequence[str], variables: Variables) -> str:
    program, *arguments = command
    if not re.fullmatch(r"[\w.:\\-]+", program):  # a quote cannot be in a file's name
        program = '"' + program.replace("%", '"^%"') + '"'
    call = " ".join([program, *map(cmd_word, arguments)])
    return " && ".join([*(_cmd_assignment(k, v) for k, v in variables), call])


def _cmd_assignment(name: str, value: str) -> str:
    quoted = f'"{name}={value}"'
    return "set " + (_CMD_SPECIALS.sub(r"^\g<0>", quoted) if re.search('[%"]', value) else quoted)


def split_words(line: str) -> list[str]:
    """By the rules of a POSIX shell, or of Windows where the line looks like it."""
    line = re.sub(r"(?<=\s)\\(?=\s)", "", line).strip().strip("`")  # a flattened continuation
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    unquoted = re.sub("'[^']*+'|\"[^\"]*+\"", "_", line)
    if re.search(r"(?i)\.exe\b|(?<!\S)([a-z]:|\.)\\\w", unquoted):
        lexer.escape = ""
    try:
        return list(lexer)
    except ValueError as error:
        raise InputError(
            f"The command cannot be split into words ({str(error).lower()}). "
            "Check that it was pasted whole."
        ) from None


def windows_words(line: str) -> list[str]:
    """As a Windows program splits its command line: a backslash escapes only before a quote."""

    def unquoted(found: re.Match[str]) -> str:
        count = len(found[1])
        return "\\" * (count // 2) + ('"' if count % 2 else "")

    escaped = r'(?:\\\\)*+\\"|\\++'
    words = re.findall(rf'(?:{escaped}|"(?:{escaped}|[^"])*+"?|[^ \t"])++', line)
    return [re.sub(r'(?<!\\)(\\*+)"', unquoted, word) for word in words]
