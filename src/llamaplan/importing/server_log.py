"""llama-server's requests, from its log or from the `timings` of its answers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from llamaplan.domain import Point, Test
from llamaplan.importing import cells
from llamaplan.importing.cells import Unreadable

# Below these, fixed costs swamp the rate.
MIN_TOKENS: dict[Test, int] = {"pp": 64, "tg": 16}
_PHASES: dict[Test, str] = {"pp": "prompts", "tg": "answers"}
_TASK = re.compile(r"\| task (\d{1,12}) \||id_task\"?[=:](\d{1,12})")
_TIMING = re.compile(r"(prompt )?eval time += +([\d.,]{1,20}) ms +/ +(\d{1,9}) (?:tokens|runs)")
_PROMPT_LENGTH = re.compile(r"new prompt.{0,80}(?:n_prompt_tokens|task\.n_tokens) = (\d{1,9})")
_FINAL_LENGTH = re.compile(
    r"stop processing: n_(?:past|tokens) = (\d{1,9})|slot released.{0,160}n_past\"?[=:](\d{1,9})"
)
_TOTALS = ("llama_print_timings", "llama_perf_context_print", "common_perf_print")


@dataclass(frozen=True, slots=True)
class LoggedTiming:
    line: int
    tokens: int
    milliseconds: float


@dataclass(slots=True)
class LoggedRequest:
    timings: dict[Test, LoggedTiming] = field(default_factory=dict)
    prompt_tokens: int | None = None  # the cached ones included
    final_tokens: int | None = None  # in the context afterwards
    is_drafted: bool = False
    shared_the_server: bool = False
    is_start_logged: bool = False  # without that, others may have run beside it unseen

    def tokens(self, test: Test) -> int:
        return self.timings[test].tokens if test in self.timings else 0

    @property
    def cached_tokens(self) -> int | None:
        if self.prompt_tokens is not None:
            return max(self.prompt_tokens - self.tokens("pp"), 0)
        if self.final_tokens is None:
            return None
        # The last token generated never enters the context.
        entered = self.tokens("pp") + max(self.tokens("tg") - 1, 0)
        return max(self.final_tokens - entered, 0)

    def point(self, test: Test) -> Point:
        timing = self.timings[test]
        if timing.tokens < MIN_TOKENS[test]:
            raise Unreadable(
                f"{_PHASES[test]} under {MIN_TOKENS[test]} tokens are too short to show a speed"
            )
        if self.shared_the_server:
            raise Unreadable("the request shared the server with another")
        if test == "tg" and self.is_drafted:
            raise Unreadable("speculative decoding makes the speed depend on the text")
        if not timing.milliseconds:
            raise Unreadable("its time is 0 ms")
        depth = (self.cached_tokens or 0) + (self.tokens("pp") if test == "tg" else 0)
        tps = cells.checked_speed(1000 * timing.tokens / timing.milliseconds)
        return Point(cells.checked_probe(test, timing.tokens, depth), tps)


def answered_request(line: int, timings: Mapping[str, str]) -> LoggedRequest:
    request = LoggedRequest(is_drafted=timings.get("draft_n", "0") != "0")
    phases: dict[Test, str] = {"pp": "prompt", "tg": "predicted"}
    for test, phase in phases.items():
        if f"{phase}_n" not in timings or f"{phase}_ms" not in timings:
            raise Unreadable(f"the timings lack {phase}_n or {phase}_ms")
        tokens, milliseconds = timings[f"{phase}_n"], timings[f"{phase}_ms"]
        request.timings[test] = LoggedTiming(line, cells.count(tokens), cells.number(milliseconds))
    if "cache_n" in timings:
        request.prompt_tokens = cells.count(timings["cache_n"]) + request.tokens("pp")
    elif "n_past" in timings:
        request.final_tokens = cells.count(timings["n_past"])
    return request


class ServerLog:
    """Follows tasks through the log: their depth is told before or after their timings."""

    def __init__(self) -> None:
        self._tasks: dict[str, LoggedRequest] = {}
        self._running: dict[str, LoggedRequest] = {}
        self._task = ""

    def read(self, number: int, line: str) -> LoggedRequest | None:
        """The request whose first timing is on this line. Later lines still add to it."""
        line = line.lower()
        if task := _TASK.search(line):
            self._task = task[1] or task[2]
            self._follow(line)
        elif "all slots are idle" in line:
            self._running.clear()
        if "draft acceptance" in line:
            self._request().is_drafted = True
        if "eval time" not in line:
            return None
        if any(name in line for name in _TOTALS):
            raise Unreadable("it sums a whole process, over all depths")
        timings = list(_TIMING.finditer(line))
        if not timings and re.search(r"eval time\s*=", line):
            raise Unreadable("the timing is cut off or damaged")
        self._running.pop(self._task, None)
        if len(timings) > 2:
            raise Unreadable("it holds the timings of several requests; put each on its own line")
        started = [self._add_timing(number, timing) for timing in timings]
        return next(filter(None, started), None)

    def _request(self) -> LoggedRequest:
        return self._tasks.setdefault(self._task, LoggedRequest())

    def _follow(self, line: str) -> None:
        if "processing task" in line:
            request = self._tasks[self._task] = LoggedRequest(is_start_logged=True)
            self._running.pop(self._task, None)
            if self._running:  # any older ones are marked already
                newest = next(reversed(self._running.values()))
                newest.shared_the_server = request.shared_the_server = True
            self._running[self._task] = request
        elif prompt := _PROMPT_LENGTH.search(line):
            self._request().prompt_tokens = int(prompt[1])
        elif final := _FINAL_LENGTH.search(line):
            self._request().final_tokens = int(final[1] or final[2])
            self._running.pop(self._task, None)

    def _add_timing(self, number: int, match: re.Match[str]) -> LoggedRequest | None:
        test: Test = "pp" if match[1] else "tg"
        timing = LoggedTiming(number, int(match[3]), cells.number(match[2]))
        request = self._request()
        if test in request.timings or "tg" in request.timings:  # bare timings name no task
            request = self._tasks[self._task] = LoggedRequest()
        request.timings[test] = timing
        return request if len(request.timings) == 1 else None
