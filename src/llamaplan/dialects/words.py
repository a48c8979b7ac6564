"""A command's words, as flags with their values."""

import re
from collections.abc import Callable, Sequence

# Forums and word processors turn two dashes into a long one.
_LONG_DASH = "[–—]-?|-[–—]"
PASTED_FLAG = re.compile(f"(?:--?|{_LONG_DASH})[A-Za-z]")


def is_flag(word: str) -> bool:
    return bool(re.match(r"--?[A-Za-z]", word))


def with_plain_dashes(word: str) -> str:
    return re.sub(f"^(?:{_LONG_DASH})", "--", word)


def flag_groups(
    words: Sequence[str], starts_group: Callable[[str], object] = is_flag
) -> list[list[str]]:
    """Each flag with its values."""
    groups: list[list[str]] = []
    for word in words:
        if starts_group(word) or not groups:
            groups.append([])
        groups[-1].append(word)
    return groups


def flag_name(word: str) -> str:
    """As the engines read it: `--api_key=X` is `--api-key`."""
    return word.partition("=")[0].replace("_", "-")


def flags_where(words: Sequence[str], keep: Callable[[str], bool]) -> tuple[str, ...]:
    """The flags that `keep` holds for, with their values."""
    return tuple(word for group in flag_groups(words) if keep(group[0]) for word in group)


def named_values(words: Sequence[str]) -> list[tuple[str, list[str]]]:
    """Each flag's name, and its values, whether they follow it or an equals sign."""
    return [(flag_name(f), [*f.split("=", 1)[1:], *values]) for f, *values in flag_groups(words)]
