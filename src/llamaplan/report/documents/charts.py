"""Charts as SVG. Names enter only as data, never in an expression."""

from dataclasses import asdict
from typing import Any

import altair as alt
import vl_convert

from llamaplan.basics.text import printable
from llamaplan.report.documents.blocks import Chart

_INK = "#010203"  # stands for the page's text colour, which differs between light and dark
# Middle tones, which show on both. The first is the baseline's.
_COLOURS = ["#8b949e", "#3b82d6", "#e08a1e", "#2fa37c", "#c65fa8", "#d4574e", "#8f7be0", "#a39a2c"]
_WIDTH = 320


def svg(chart: Chart) -> str:
    rows = [asdict(mark) | {"series": printable(mark.series)} for mark in chart.marks]
    names = list(dict.fromkeys(row["series"] for row in rows))
    colours = _COLOURS if len(names) > 1 else _COLOURS[1:]
    colour = alt.Color("series:N", title=None, scale=alt.Scale(domain=names, range=colours))
    draw = {"bars": _bars, "lines": _lines, "front": _front}[chart.kind]
    text = {"labelColor": _INK, "titleColor": _INK, "labelFontSize": 12, "labelLimit": _WIDTH}
    drawn = (
        draw(alt.Chart({"values": rows}), colour)
        .properties(title=chart.title, width=_WIDTH, background="transparent")
        .configure_view(stroke=None)
        .configure_title(color=_INK, anchor="start", fontSize=14)
        .configure_axis(
            gridColor=_INK,
            gridOpacity=0.12,
            domain=False,
            ticks=False,
            labelPadding=6,
            titleFontWeight="normal",
            **text,
        )
        .configure_legend(orient="bottom", direction="vertical", symbolOpacity=1, **text)
    )
    return str(vl_convert.vegalite_to_svg(drawn.to_dict())).replace(_INK, "currentColor")


def _bars(base: Any, colour: alt.Color) -> Any:
    # Each name lies above its bar, where a long one has room.
    labels = alt.Axis(labelAlign="left", labelPadding=-2, labelOffset=-17)
    rows = base.encode(y=alt.Y("series:N", sort=None, title=None, axis=labels))
    speed = alt.X("y:Q", title="tokens a second", axis=alt.Axis(tickCount=5))
    bars = rows.mark_bar(size=14).encode(x=speed, color=colour.legend(None))
    spread = rows.mark_rule(color=_INK, strokeWidth=1.5).encode(x="low:Q", x2="high:Q")
    return (bars + spread).properties(height=alt.Step(42))


def _lines(base: Any, colour: alt.Color) -> Any:
    depth = alt.X("x:Q", title="tokens already in the context", axis=alt.Axis(tickCount=5))
    along = base.encode(x=depth, color=colour)
    spread = along.mark_area(opacity=0.18).encode(y="low:Q", y2="high:Q")
    lines = along.mark_line(point=True).encode(y=alt.Y("y:Q", title="tokens a second"))
    return (spread + lines).properties(height=200)


def _front(base: Any, colour: alt.Color) -> Any:
    close, ticks = alt.Scale(zero=False, padding=12), alt.Axis(tickCount=5)
    return (
        base.mark_circle(size=80, opacity=0.9)
        .encode(
            x=alt.X("x:Q", title="prompt, tokens a second", scale=close, axis=ticks),
            y=alt.Y("y:Q", title="generation, tokens a second", scale=close, axis=ticks),
            color=colour,
        )
        .properties(height=220)
    )
