"""The same rows however they were saved; and no text that crashes or stalls the reader."""

import csv
import io
import re
from pathlib import Path

import pytest
from awkward_lines import UNITS, awkward_line
from hypothesis import given, settings
from hypothesis import strategies as st

from llamaplan.basics.text import decode
from llamaplan.domain import InputError, Probe
from llamaplan.importing import MAX_IMPORT_BYTES, read_results

PASTES = {
    path.name: path.read_text(encoding="utf-8")
    for path in sorted((Path(__file__).parents[1] / "data" / "pastes").iterdir())
}
seeded = settings(max_examples=120, derandomize=True, deadline=None, database=None)


def essence(text):
    reading = read_results(text)
    runs = [(s.points, s.settings, s.build, s.model.quant) for s in reading.series]
    return runs, len(reading.skipped)


def decimal_commas(text):
    return re.sub(r"(?<=\d)\.(?=\d+(?:\s|$|;))", ",", text)


def separated(text, separator):
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows(csv.reader(io.StringIO(text)))
    return out.getvalue()


SAVED_AS = {
    "bom": lambda text: decode(text.encode("utf-8-sig")),
    "utf-16": lambda text: decode(text.encode("utf-16")),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "colours": lambda text: "".join(f"\x1b[32m{line}\x1b[0m\n" for line in text.split("\n")),
    "smart quotes": lambda text: re.sub(r'"([^"\n]*)"', r"“\1”", text),
    "title": lambda text: "My results, at last\n\n" + text,
    "blank rows": lambda text: text.replace("\n", "\n\n"),
    "indented": lambda text: "    " + text.replace("\n", "\n    "),
}


@pytest.mark.parametrize("change", SAVED_AS)
def test_every_sample_reads_the_same_however_it_is_saved(change):
    for name, text in PASTES.items():
        assert essence(SAVED_AS[change](text)) == essence(text), name


@pytest.mark.parametrize("sign", ["Â±", "┬▒", "?", "??", "+/-", "+-", "\ufffd", "卤", ""])
def test_a_mangled_plus_minus(sign):
    assert essence(PASTES["epyc-quants.txt"].replace("±", sign)) == essence(
        PASTES["epyc-quants.txt"]
    )


@pytest.mark.parametrize("case", [str.upper, str.lower])
@pytest.mark.parametrize("name", ["new-bench.md", "ik-bench.md", "old-bench.csv", "old-bench.json"])
def test_any_letter_case(name, case):
    assert essence(case(PASTES[name])) == essence(PASTES[name])


@pytest.mark.parametrize("name", ["old-bench.csv", "new-bench.csv", "ik-bench.csv"])
def test_csv_through_a_spreadsheet(name):
    text = PASTES[name]
    assert essence(separated(text, "\t")) == essence(text)
    assert essence(re.sub(r'"(-?\d+)"', r"\1.0", text)) == essence(text)
    assert essence(decimal_commas(separated(text, ";"))) == essence(text)


@pytest.mark.parametrize("separator", ["\t", ";", "    "])
@pytest.mark.parametrize("name", ["new-bench.md", "glm-depths.txt"])
def test_a_table_copied_from_a_page(name, separator):
    lines = [
        decimal_commas(separator.join(map(str.strip, line.split("|")[1:-1])))
        if "|" in line
        else line
        for line in PASTES[name].split("\n")
        if "----" not in line
    ]
    assert essence("\n".join(lines)) == essence(PASTES[name])


rows = st.tuples(
    st.builds(Probe, st.sampled_from(["pp", "tg"]), st.integers(1, 10**5), st.integers(0, 10**6)),
    st.integers(1, 10**7).map(lambda hundredths: hundredths / 100),
)


@seeded
@given(st.lists(rows, min_size=1, max_size=8), st.sampled_from(["\n", "\r\n", " "]), st.booleans())
def test_any_table_reads_back(table, joint, grouped):
    lines = ["| test | t/s |", "| ---: | ---: |"] + [
        f"| {p.test}{p.tokens} @ d{p.depth} | {tps:{',' * grouped}.2f} ± 0.01 |" for p, tps in table
    ]
    (series,) = read_results(joint.join(lines)).series
    assert [(point.probe, point.tps) for point in series.points] == table


@seeded
@given(st.integers(2, 3), st.integers(0, 120), st.text(st.characters(exclude_characters="\r\n")))
def test_a_damaged_row_is_read_or_reported(index, position, junk):
    lines = PASTES["new-bench.md"].split("\n")
    lines[index] = lines[index][: position + 1] + junk + lines[index][position + 1 :]
    reading = read_results("\n".join(lines))
    accounted = [line for series in reading.series for line in series.lines]
    assert sorted(accounted + [row.line for row in reading.skipped]) == [3, 4]


pieces = st.sampled_from([piece for text in PASTES.values() for piece in text.split("\n")])
scraps = st.one_of(
    pieces,
    st.tuples(pieces, st.integers(0, 200), st.text(max_size=3), st.integers(0, 9)).map(
        lambda cut: cut[0][: cut[1]] + cut[2] + cut[0][cut[1] + cut[3] :]
    ),
)


@seeded
@given(st.lists(scraps, max_size=30), st.sampled_from(["\n", " "]))
def test_scraps_give_sound_points_or_none(lines, joint):
    for series in read_results(joint.join(lines)).series:
        assert len(series.points) == len(series.lines) > 0
        assert all(p.tps > 0 and p.probe.tokens > 0 and p.probe.depth >= 0 for p in series.points)


@pytest.mark.parametrize(
    "unit",
    ["x" * 1000, "\n", "|", "| tg128 | 1.00 |\n", '{"avg_ts": 1}', "a\n"],
    ids=["size", "blank lines", "cells", "rows", "records", "lines"],
)
def test_too_much_is_refused(unit):
    text = unit * (MAX_IMPORT_BYTES // len(unit) + len(unit) // 1000)
    with pytest.raises(InputError, match="the limit of one import"):
        read_results(text)


@pytest.mark.parametrize("unit", UNITS)
def test_a_long_awkward_line_gives_no_rows(unit):
    reading = read_results(awkward_line(unit, 200_000))
    assert not reading.series
