"""Long lines that could stall the reader of results. Tests read them, and speed.py times that."""

UNITS = [
    '{"a":[',
    '{\\"',
    "pp1 ",
    "1 ",
    " ",
    "| --- ",
    "llama-bench ",
    "eval time = ",
    "t/s,",
    "'a",
]


def awkward_line(unit, length):
    return '{"avg_ts" ' + unit * (length // len(unit)) + "x"
