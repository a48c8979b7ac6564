"""What a flag or a variable does, in a sentence."""

import re
import tomllib
from functools import cache
from pathlib import Path

from llamaplan.dialects.drafting import DRAFTS_OWN
from llamaplan.dialects.passthrough import is_secret_flag, is_secret_variable
from llamaplan.dialects.settings_table import BY_FLAG
from llamaplan.dialects.words import flag_name, with_plain_dashes

_SECRET = "A key. It has no effect on speed."


def meaning_of_flag(word: str) -> str | None:
    flag = with_plain_dashes(flag_name(word))
    if is_secret_flag(flag):
        return _SECRET
    if row := BY_FLAG.get(flag):
        return _table()["settings"][row.name]
    if flag in DRAFTS_OWN:
        return f"As {DRAFTS_OWN[flag][0]}, for the draft model."
    names = {flag, flag.replace("--no-", "--", 1)}
    return next((text for key, text in _table()["flags"].items() if names & {*key.split()}), None)


def meaning_of_variable(name: str) -> str | None:
    if is_secret_variable(name):
        return _SECRET
    variables = _table()["variables"]
    return next((text for pattern, text in variables.items() if re.fullmatch(pattern, name)), None)


@cache
def _table() -> dict[str, dict[str, str]]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
