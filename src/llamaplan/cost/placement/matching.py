"""Which tensors an `-ot` regex takes, at a bounded cost."""

import re
import time
from functools import lru_cache
from math import prod

import numpy as np

from llamaplan.cost.table import Mask, table_of
from llamaplan.domain import InputError, Model

MAX_PATTERN_CHARACTERS = 10_000
MAX_REPEAT_PRODUCT = 10_000  # counted repeats are unrolled when a pattern is compiled
MAX_MATCH_SECONDS = 1.0  # of processor time, for all the rules of one command
_MAX_GROUP_DEPTH = 50


@lru_cache(maxsize=512)
def matching_tensors(model: Model, pattern: str) -> Mask:
    import regex  # unlike re, it can be stopped

    try:
        _check_size(pattern)
        compiled = regex.compile(pattern)
        if _is_plain(pattern):  # asking for the time takes longer than such a search
            return np.array([compiled.search(name) is not None for name in table_of(model).names])
        deadline = time.thread_time() + MAX_MATCH_SECONDS
        return np.array(
            [
                compiled.search(name, timeout=max(deadline - time.thread_time(), 1e-6)) is not None
                for name in table_of(model).names
            ]
        )
    except regex.error as error:
        raise InputError(
            f"The -ot regex '{pattern[:80]}' is not valid: {error}. Correct it."
        ) from None
    except TimeoutError:
        raise too_costly(pattern) from None


def too_costly(pattern: str) -> InputError:
    return InputError(
        f"The -ot regex '{pattern[:80]}' is too large or too slow to match. "
        r"Use a plainer one, such as blk\.(1|2)\.ffn_.*_exps."
    )


def _is_plain(pattern: str) -> bool:
    """It has too few choices to backtrack for long."""
    is_short = len(pattern) < 200 and sum(map(pattern.count, "*+?{(")) <= 3
    return is_short and not re.search(r"\)[*+{]|\(\?", pattern)


def _check_size(pattern: str) -> None:
    repeats = prod(max(int(n[:9]), 1) for n in re.findall(r"\{\s*(\d+)", pattern))
    depths = np.cumsum(
        [0, *({"(": 1, ")": -1}.get(c, 0) for c in pattern[:MAX_PATTERN_CHARACTERS])]
    )
    if (
        len(pattern) > MAX_PATTERN_CHARACTERS
        or repeats > MAX_REPEAT_PRODUCT
        or depths.max() > _MAX_GROUP_DEPTH
    ):
        raise too_costly(pattern)
