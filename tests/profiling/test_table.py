import textwrap
import unicodedata

import pytest

from underlay_profiling import load_report, span
from underlay_profiling._analysis.text import format_seconds

from .spans import record_job, work


def test_the_table_is_a_tree_with_the_time_that_no_span_covers(clock, report):
    clock.advance(1)
    for _ in range(2):
        with span("step"):
            work(clock, "load", 0.25)
            clock.advance(1.25)
    assert report.table(80) == textwrap.dedent("""\
        main (4.00 s)  calls   total    self    mean     p50     p99  share
          step             2  3.00 s  2.50 s  1.50 s  1.50 s  1.50 s  75.0%
            load           2  500 ms  500 ms  250 ms  250 ms  250 ms  12.5%
          (no span)           1.00 s                                  25.0%""")


def test_errors_get_a_column_when_there_are_any(report):
    with pytest.raises(KeyError), span("fails"):
        raise KeyError
    heading, row, _ = str(report).splitlines()
    assert (heading.split()[-1], row.split()[-1]) == ("errors", "1")


@pytest.mark.parametrize("width", [30, 50, 80, 200])
def test_it_fits_the_terminal(clock, tmp_path, monkeypatch, width):
    names = ["model.encoder.layers.11.attention.output" * 2, "読み込み" * 20]
    record_job(tmp_path, clock, [[dict.fromkeys(names, 1 + rank) for rank in range(20)]])
    monkeypatch.setenv("COLUMNS", str(width))
    text = str(load_report(tmp_path))
    for line in text.splitlines():
        assert sum(1 + (unicodedata.east_asian_width(char) == "W") for char in line) <= width
    assert "put" in text
    assert "rank 19" in text


def test_a_name_cannot_break_a_line_or_command_the_terminal(clock, report):
    work(clock, "a\nb\x1b[2J\ud800", 1)
    assert r"  a\nb\x1b[2J\ud800" in str(report)
    assert "\x1b" not in str(report)


def test_the_smallest_of_very_many_siblings_are_summed_up_in_a_line(clock, report):
    for index in range(150):
        with span(f"file {index}"):
            work(clock, "read", index)
    lines = str(report).splitlines()
    assert lines[1].split()[:2] == ["file", "149"]
    assert (lines[-2], len(lines)) == ("  (50 more)", 203)


def test_ranks_get_their_own_columns(clock, tmp_path):
    record_job(tmp_path, clock, [[{"load": 1}, {"load": 3}]])
    assert "\n".join(load_report(tmp_path).table(80).split("\n\n")[1:]) == textwrap.dedent("""\
        total           rank 0   rank 1
          step          3.00 s   3.00 s
            load        1.00 s   3.00 s
            all_reduce  2.00 s  1.00 ms
          (no span)       0 ns     0 ns
        Straggler: rank 1 loses time in 'load', and others wait 2.00 s for it in
        'all_reduce'.""")


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0 ns"), (999.6e-9, "1.00 us"), (0.0099999, "10.0 ms"), (0.5, "500 ms"), (7200, "7200 s")],
)
def test_times_have_three_figures(seconds, text):
    assert format_seconds(seconds) == text
