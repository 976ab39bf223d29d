"""`compare` on real runs, which `record_runs.py` recorded on a machine with two cores.

The busy runs were made five at a time.
"""

import dataclasses
import functools
import itertools
import json
import math
import random
from pathlib import Path

import pytest

from underlay_profiling import ProfileReport, ProfileSession, compare, load_report, span

MEASURABLE = {"loop", "sleep", "hash", "uneven"}  # "tiny" runs cold, and moves by half


def report_of(**spans):
    report = ProfileReport()
    for name, samples in spans.items():
        for seconds in samples:
            report.record(name, seconds)
    return report


@functools.cache
def runs(machine, work, calls=100):
    text = (Path(__file__).parent / "fixtures" / f"runs-{machine}.jsonl").read_text()
    return [
        report_of(
            **{name: [t / 1e6 for t in us[:calls]] for name, us in run["microseconds"].items()}
        )
        for run in map(json.loads, text.splitlines())
        if run["work"] == work
    ]


def scattered(seconds, calls=200, by=0.03, seed=0):
    generator = random.Random(seed)
    return [seconds * generator.lognormvariate(0, by) for _ in range(calls)]


def verdict(old, new, **options):
    return compare(report_of(step=old), report_of(step=new), **options).rows[0].verdict


@pytest.mark.parametrize(("calls", "most"), [(1, 0), (10, 0.005), (100, 0.001)])
def test_real_runs_of_the_same_code_all_but_never_show_a_regression(calls, most):
    """Not never: in one of these runs the processor was over a tenth faster from start to end."""
    alarms = []
    for work in (1, 1.2):
        same = runs("idle", work, calls) + runs("busy", work, calls)
        for old, new in itertools.permutations(same, 2):
            alarms += [row.verdict == "slower" for row in compare(old, new).rows]
    assert len(alarms) == 2100
    assert sum(alarms) <= most * len(alarms)


def test_a_busy_machine_is_not_taken_for_slower_code():
    found = [compare(*pair) for pair in itertools.product(runs("idle", 1), runs("busy", 1))]
    assert not any(comparison.regressions for comparison in found)
    sleeps = [row for comparison in found for row in comparison.rows if row.name == "sleep"]
    assert all(row.change > 0.3 and row.verdict == "unsure" for row in sleeps)


def test_real_runs_with_a_fifth_more_work_show_it():
    pairs = list(itertools.product(runs("idle", 1), runs("idle", 1.2)))
    caught = [MEASURABLE & set(compare(old, new).regressions) for old, new in pairs]
    assert sum(map(len, caught)) >= 0.9 * len(MEASURABLE) * len(pairs)
    assert all({"sleep", "hash"} <= names for names in caught)
    assert not any(compare(new, old).regressions for old, new in pairs)


def test_calls_that_return_at_once_do_not_hide_a_change_in_the_rest():
    def with_hits(seconds):
        return [each if i % 4 else 1e-5 for i, each in enumerate(scattered(seconds))]

    assert verdict(with_hits(0.01), with_hits(0.012)) == "slower"


def test_a_change_after_the_timeline_was_cut_counts(clock, monkeypatch):
    monkeypatch.setenv("UNDERLAY_PROFILE_MAX_RECORDS", "100")
    reports = []
    for later in (0.01, 0.013):
        with ProfileSession(quiet=True) as report:
            for step in range(1000):
                with span("step"):
                    clock.advance(0.01 if step < 200 else later)
        reports.append(report)
    assert compare(*reports).regressions == ["step"]
    assert "new run: The timeline was cut" in str(compare(*reports))


def test_a_steady_drift_is_no_regression_however_many_calls_prove_it():
    old, new = scattered(0.01, 20_000, by=0.001), scattered(0.0107, 20_000, by=0.001, seed=1)
    assert verdict(old, new) == "same"
    assert verdict(old, new, threshold=0.05) == "slower"
    assert verdict(new, old, threshold=0.05) == "faster"


def test_a_run_that_wanders_cannot_vouch_for_a_change():
    def wandering(seconds):
        levels = (0.7, 1.4, 0.8, 1.0, 1.5, 0.7, 1.2, 1.0)
        return [sample for level in levels for sample in scattered(seconds * level, 500)]

    assert verdict(wandering(0.01), wandering(0.01)) == "unsure"
    assert verdict(wandering(0.01), wandering(0.012)) == "unsure"
    assert verdict(wandering(0.01), wandering(0.02)) == "slower"


def test_a_short_span_shows_a_change_when_its_calls_are_steady():
    assert verdict(scattered(10e-6), scattered(12e-6, seed=1)) == "slower"
    assert verdict(scattered(10e-6, 2000, by=0.2), scattered(12e-6, 2000, by=0.2)) == "unsure"
    assert verdict([200e-9] * 200, [240e-9] * 200) == "unsure"


def test_a_slow_warm_up_hides_nothing():
    warm_up = [0.5] * 20
    assert verdict(warm_up + scattered(0.01), warm_up + scattered(0.012)) == "slower"


def test_a_few_much_slower_calls_are_not_called_the_same():
    new = [seconds * (1 if i % 10 else 20) for i, seconds in enumerate(scattered(0.01))]
    assert verdict(scattered(0.01), new) == "unsure"


def test_a_single_call_counts_only_when_the_change_is_gross():
    assert [verdict([1], [new]) for new in (1.05, 1.3, 5, 0.1)] == [
        "same",
        "unsure",
        "slower",
        "faster",
    ]
    assert verdict([0.001], [0.02]) == "unsure"


def test_calls_that_take_no_time_compare():
    assert [verdict([0] * 9, [new] * 9) for new in (0, 0.001)] == ["same", "slower"]


@pytest.fixture
def comparison():
    old = report_of(small=[0.001] * 8, step=[0.1] * 8, load=[0.5] * 8, gone=[1])
    new = report_of(small=[0.002] * 8, step=[0.12] * 10, load=[0.5] * 8, **{"new\n": [2]})
    return compare(old, new)


def test_it_prints_as_a_table_with_the_costliest_regression_first(comparison):
    assert comparison.regressions == ["step", "small"]
    assert str(comparison).splitlines() == [
        "span   old p50  new p50   change  noise     total    calls  verdict",
        "step    100 ms   120 ms   +20.0%   0.0%   +400 ms  8 -> 10  slower",
        "small  1.00 ms  2.00 ms  +100.0%   0.0%  +8.00 ms        8  slower",
        "new\\n        -   2.00 s        -      -   +2.00 s   0 -> 1  added",
        "gone    1.00 s        -        -      -   -1.00 s   1 -> 0  removed",
        "load    500 ms   500 ms    +0.0%   0.0%     +0 ns        8  same",
        "2 spans are clearly more than 10% slower.",
    ]


def test_rows_are_frozen_and_fit_for_json(comparison):
    step = json.loads(json.dumps(dataclasses.asdict(comparison), allow_nan=False))["rows"][0]
    assert (step["name"], step["change"], step["new_calls"]) == ("step", pytest.approx(0.2), 10)
    with pytest.raises(dataclasses.FrozenInstanceError):
        comparison.rows[0].verdict = "same"


def test_a_saved_run_compares_as_the_live_one(tmp_path):
    old, new = runs("idle", 1)[0], runs("idle", 1.2)[0]
    old.save(tmp_path / "old.json")
    assert compare(load_report(tmp_path / "old.json"), new) == compare(old, new)


def test_runs_with_nothing_in_common_say_so():
    assert "nothing was compared" in str(compare(report_of(a=[1]), ProfileReport()))


def test_mistakes_are_refused():
    with pytest.raises(TypeError, match=r"got str; open a saved profile with load_report"):
        compare("old.json", ProfileReport())
    for threshold in (-0.1, math.nan, math.inf):
        with pytest.raises(ValueError, match="threshold must be a fraction"):
            compare(ProfileReport(), ProfileReport(), threshold)
