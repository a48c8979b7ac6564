"""A conversation's times, and whose speed a figure is, in words."""

from llamaplan.basics.sizes import short_duration
from llamaplan.domain import Prediction
from llamaplan.report.figures import speed

_WORTH_SAYING = 0.05  # of a turn
_CLEARLY_FASTER = 1.25  # than pp, which is for a turn's prompt


def speed_unit(users: int) -> str:
    return "Tokens a second" + (f" (generation is for one of {users} users)" if users > 1 else "")


def time_sentences(result: Prediction) -> list[str]:
    request, whole = result.request, short_duration(result.turn_s)
    busy = f", with {request.users} users busy" if request.users > 1 else ""
    if not request.opening_tokens:
        return [
            f"{request.prompt_tokens:,} tokens in: first token after "
            f"{short_duration(result.first_token_s)}; {request.output_tokens:,} out: done after "
            f"{whole}{busy}."
        ]
    again_s = result.rereading_s * request.users
    again = f" Reading the last answer again takes {short_duration(again_s)} of that."
    opening_tps = request.opening_tokens / result.opening_s if result.opening_s else 0
    is_faster = opening_tps > _CLEARLY_FASTER * result.speed[0].pp.tps
    return [
        f"The opening, {request.opening_tokens:,} tokens in: {short_duration(result.opening_s)}."
        + (f" So long a prompt is read at {speed(opening_tps)} t/s." if is_faster else ""),
        f"A turn, {request.prompt_tokens:,} in and {request.output_tokens:,} out: {whole}{busy}."
        + (again if again_s > _WORTH_SAYING * result.turn_s else ""),
    ]
