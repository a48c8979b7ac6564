"""A conversation in each slot of a running server, taken to a depth and timed there."""

import math
import time
from collections import defaultdict
from typing import Any

from llamaplan.dialects.drafting import NO_DRAFTING, Drafting
from llamaplan.domain import Probe
from llamaplan.engine.server import NoAnswerError, ask

# The server finds a conversation's slot by its opening, so generation needs one even at depth 0.
_OPENING_TOKENS = 8
_SPARE_CELLS = 8  # a server stops an answer shortly before its slot is full
_MOST_CHARACTERS_A_TOKEN = 8
_SAVED_BEFORE_TOKENS = 2  # a prompt must add a token to a restored state, and so must the next
_LEAST_SAVED_DEPTH = 64
_UNDRAFTED_TOKENS = 4  # an answer this short may leave no room for a draft
_STATE_LIMIT_S = 20  # to save or restore one; ik can lose its answer where that is very quick
_TRIES = 4  # ik's ignore_eos leaves a model's other end tokens free to stop an answer
# Greedy answers fall into loops, in which all users would route to the same experts.
_SAMPLING = {"samplers": ["top_k", "temperature"], "top_k": 40, "temperature": 1.0}

Timings = dict[str, Any]


def cells_for(probe: Probe) -> int:
    """Of one slot."""
    return max(probe.depth, _OPENING_TOKENS) + probe.tokens + _SPARE_CELLS


class Conversations:
    """User n has slot n, and a text of their own."""

    def __init__(
        self,
        port: int,
        text: str,
        *,
        users: int,
        cells: int,
        batch_tokens: int,
        limit_s: float,
        saves_states: bool,
        drafting: Drafting = NO_DRAFTING,
    ) -> None:
        self._port, self._limit_s, self._batch_tokens = port, limit_s, batch_tokens
        self._saves_states = saves_states  # the server was given --slot-save-path
        self._drafting = drafting
        self._answers: dict[Probe, list[Timings]] = defaultdict(list)
        self._saved_tokens: dict[int, int] = {}  # by user
        starts = [len(text) * user // users for user in range(users)]
        self._tokens = [
            self._tokenized(f"{user} {text[start:]}{text[:start]}", cells)
            for user, start in enumerate(starts)
        ]

    def tokens_a_second(self, probe: Probe) -> float:
        """Of one user."""
        tps = self._prompt_tps(probe) if probe.test == "pp" else self._generation_tps(probe)
        if not 0 < tps < math.inf:
            raise NoAnswerError(f"the server gave no time for {probe.label}")
        return tps

    def step_tokens(self, probe: Probe) -> float | None:
        """With drafts: what a step has yielded, over all the answers to this probe."""
        answers = self._answers[probe]
        tokens = sum(own["predicted_n"] - 1 for own in answers)
        steps = tokens - sum(own.get("draft_n_accepted", 0) for own in answers)
        return tokens / max(steps, 1) if self._drafting.most_tokens and answers else None

    def _prompt_tps(self, probe: Probe) -> float:
        users = range(probe.sequences)
        for user in users if probe.depth else ():
            self._fill(user, probe.depth, probe.depth)
        started = time.perf_counter()
        timings = self._complete(users, probe.depth + probe.tokens, 1, reuses=probe.depth > 0)
        waited_ms = (time.perf_counter() - started) * 1000
        if any(own["prompt_n"] != probe.tokens for own in timings):
            raise _misread(probe, timings)
        # A slot's clock starts when its turn comes, so only ours spans several prompts.
        return probe.tokens * 1000 / (waited_ms if len(users) > 1 else timings[0]["prompt_ms"])

    def _generation_tps(self, probe: Probe) -> float:
        """An answer's first token comes of its prompt, and its clock starts after that token."""
        users, length = range(probe.sequences), max(probe.depth, _OPENING_TOKENS)
        for _ in range(_TRIES):
            for user in users:
                self._fill(user, length - 1, length)
            timings = self._complete(users, length, probe.tokens + 1)
            is_one_batch = sum(own["prompt_n"] for own in timings) <= self._batch_tokens
            if len(users) > 1 and not is_one_batch:  # so they did not start together
                raise _misread(probe, timings)
            self._check_drafts(timings)
            if all(own["predicted_n"] > probe.tokens for own in timings):
                self._answers[probe] += timings
                tokens = sum(own["predicted_n"] - 1 for own in timings)
                return float(tokens * 1000 / sum(own["predicted_ms"] for own in timings))
        raise NoAnswerError(f"the server kept ending its answers before {probe.tokens} tokens")

    def _check_drafts(self, timings: list[Timings]) -> None:
        """A server whose draft does not suit its model goes on without it."""
        drafting, has_drafted = self._drafting, any(own.get("draft_n") for own in timings)
        if has_drafted and not drafting.most_tokens:
            raise NoAnswerError("the server drafted tokens unasked; see its config.ini")
        is_long = min(own["predicted_n"] for own in timings) > _UNDRAFTED_TOKENS
        if drafting.kind and not drafting.least_confidence and is_long and not has_drafted:
            raise NoAnswerError("the server drafted nothing; its log says why")

    def _fill(self, user: int, length: int, depth: int) -> None:
        """Leave the slot holding `length` tokens. A saved state only shortens the way there."""
        saved = depth - _SAVED_BEFORE_TOKENS
        if self._saves_states and depth >= _LEAST_SAVED_DEPTH:
            is_saved = self._saved_tokens.get(user) == saved
            if not is_saved:
                self._complete(range(user, user + 1), saved, 1)
                self._saved_tokens[user] = saved
            route = f"/slots/{user}?action={'restore' if is_saved else 'save'}"
            try:
                ask(self._port, route, {"filename": f"{user}.bin"}, _STATE_LIMIT_S)
            except NoAnswerError:  # such as for a full disk
                self._saves_states = False
        self._complete(range(user, user + 1), length, 1)

    def _complete(
        self, users: range, prompt_tokens: int, output_tokens: int, *, reuses: bool = True
    ) -> list[Timings]:
        """The prompts of one request enter the same batch."""
        prompts = [self._tokens[user][:prompt_tokens] for user in users]
        whose = (
            {"prompt": prompts} if len(users) > 1 else {"prompt": prompts[0], "id_slot": users[0]}
        )
        body = {"n_predict": output_tokens, "ignore_eos": True, "cache_prompt": reuses}
        answer = self._ask("/completion", {**whose, **body, **_SAMPLING})
        answers = answer if len(users) > 1 else [answer]
        if len({own["id_slot"] for own in answers}) != len(users):
            raise NoAnswerError(f"the server did not run {len(users)} users at once")
        return [own["timings"] for own in answers]

    def _tokenized(self, text: str, length: int) -> list[int]:
        body = {"content": text[: length * _MOST_CHARACTERS_A_TOKEN], "add_special": True}
        first, *rest = self._ask("/tokenize", body)["tokens"]  # the first may open a sequence
        return [first, *rest * (length // len(rest) + 1)][:length]

    def _ask(self, route: str, body: object) -> Any:
        return ask(self._port, route, body, self._limit_s)


def _misread(probe: Probe, timings: list[Timings]) -> NoAnswerError:
    read = max(own["prompt_n"] for own in timings)
    return NoAnswerError(
        f"the server did not keep its cache for {probe.label}, and read {read} tokens"
    )
