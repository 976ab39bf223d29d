import json
import math
import pickle
import random
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import run_code
from underlay_profiling import ProfileReport, ProfileSession, counter, load_report, span

from .spans import tree, work


def report_of(samples):
    report = ProfileReport()
    for seconds in samples:
        report.record("step", seconds)
    return report


def percentiles(samples):
    cuts = statistics.quantiles(samples, n=100, method="inclusive")
    return cuts[49], cuts[98]


@given(st.lists(st.integers(0, 20) | st.integers(0, 10**12), min_size=2, max_size=300))
def test_statistics_agree_with_the_standard_library(nanoseconds):
    samples = [time / 1e9 for time in nanoseconds]
    report = report_of(samples)
    stats = report.stats["step"]
    assert report["step"] == report.recorded_times["step"] == samples
    assert (stats.count, stats.min, stats.max) == (len(samples), min(samples), max(samples))
    expected = sum(samples), statistics.mean(samples), *percentiles(samples)
    assert (stats.total, stats.mean, stats.p50, stats.p99) == pytest.approx(expected)


@pytest.mark.parametrize("limit", [0, 1000])
@pytest.mark.parametrize("spread", [0.01, 1, 3])
def test_past_the_limit_totals_are_exact_and_percentiles_close(clock, tmp_path, limit, spread):
    generator = random.Random(1)
    times = [round(generator.lognormvariate(12, spread)) for _ in range(20_000)]
    with ProfileSession(tmp_path, quiet=True, max_records=limit) as report, span("epoch"):
        for time in times:
            work(clock, "step", time / 1e9)
        with pytest.raises(KeyError), span("epoch"):
            clock.advance(1)
            raise KeyError
    stats, epoch = report.stats["step"], report.stats["epoch"]
    assert (stats.count, stats.total, stats.max) == (20_000, sum(times) / 1e9, max(times) / 1e9)
    assert (stats.p50 * 1e9, stats.p99 * 1e9) == pytest.approx(percentiles(times), rel=0.02)
    assert (epoch.total, epoch.self_time, epoch.errors) == ((sum(times) + 10**9) / 1e9, 1, 1)
    assert len(report["step"]) == limit
    assert "timeline was cut" in str(report)
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 300_000
    assert load_report(report.save(tmp_path / "run.json")).stats == report.stats


def test_counters_past_the_limit_are_counted():
    with ProfileSession(quiet=True, max_records=10) as report:
        for step in range(25):
            counter("loss", step)
    assert len(report._profile().timeline.points) == 10
    assert "left out 15" in report.notes[0]


def test_endless_different_names_are_pooled_with_a_note():
    with ProfileSession(quiet=True) as report:
        for index in range(66_000):
            with span(f"step {index}"):
                pass
    assert len(report["(other spans)"]) == 66_000 - 65_534
    assert "Put what varies in an argument" in report.notes[0]
    with ProfileSession(quiet=True) as later, span("fresh"):
        pass
    assert list(later) == ["fresh"]


def test_a_report_can_be_read_added_to_and_cleared_during_and_after_its_session(clock, tmp_path):
    with ProfileSession(tmp_path, quiet=True) as report:
        work(clock, "old", 1)
        assert "old" in report
        report.clear()
        work(clock, "step", 1)
        report.record("step", 3)
        assert report.summary() == load_report(tmp_path).summary() == {"step": 2}
    report.record("step", 5)
    assert report["step"] == [1, 3, 5]
    report.clear()
    assert report.stats == {}
    assert str(report) == "No spans were recorded."


def test_an_unknown_name_is_a_key_error():
    with pytest.raises(KeyError, match="stop"):
        report_of([1])["stop"]


@pytest.mark.parametrize("seconds", [-1, math.nan, math.inf])
def test_an_impossible_duration_is_refused(seconds):
    with pytest.raises(ValueError, match="seconds for 'step'"):
        report_of([seconds])


def test_rows_are_plain_data_with_the_largest_first(clock, report):
    work(clock, "small", 1)
    with span("large"):
        work(clock, "part", 2)
    clock.advance(1)
    rows = json.loads(json.dumps(report.rows(), allow_nan=False))
    assert [(row["path"], row["share"]) for row in rows] == [
        (["large"], 0.5),
        (["large", "part"], 0.5),
        (["small"], 0.25),
        (["(no span)"], 0.25),
    ]


def test_a_report_pickles(clock, report):
    with span("step"):
        work(clock, "load", 1)
    assert tree(pickle.loads(pickle.dumps(report)), "total") == {"step": 1, "step/load": 1}


@pytest.mark.stress
def test_ten_million_spans_fit_in_500_megabytes():
    code = """
        from underlay_profiling import ProfileSession, span
        with ProfileSession() as report:
            for _ in range(10_000_000):
                with span("step"):
                    pass
        assert report.stats["step"].count == 10_000_000 and report.notes == []
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    """
    assert int(run_code(code).stdout.split()[-1]) * 1024 < 500e6


def test_a_fork_while_another_thread_reads_a_report_can_read_its_own():
    run_code("""
        import os, signal, threading
        from underlay_profiling import ProfileReport
        from underlay_profiling._analysis import profile as _profile

        inside, forked, real = threading.Event(), threading.Event(), _profile.by_name

        def slow(recordings):
            _profile.by_name = real
            inside.set()
            forked.wait()
            return real(recordings)

        _profile.by_name = slow
        threading.Thread(target=ProfileReport().summary).start()
        inside.wait()
        if not (child := os.fork()):
            signal.alarm(60)
            os._exit(len(ProfileReport().stats))
        forked.set()
        assert os.waitpid(child, 0)[1] == 0
    """)
