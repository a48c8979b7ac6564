from dataclasses import replace

from llamaplan.cli.output import print_view
from llamaplan.report.terminal.tuning_view import tuning_view


def test_a_kept_baseline_is_not_compared_with_itself(planned, tuning_of, capsys):
    tuning = tuning_of(planned)
    print_view(tuning_view(tuning))
    assert "2.10-2.40" in capsys.readouterr().out
    kept = tuple(replace(row, tuned=row.baseline) for row in tuning.rows)
    print_view(tuning_view(replace(tuning, rows=kept)))
    shown = capsys.readouterr().out
    assert (shown.count("400 ±"), "95% range" in shown) == (1, False)
