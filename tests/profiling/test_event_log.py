import decimal
import time
from decimal import Decimal

import pytest

from underlay_profiling import (
    ProfileRangeEvent,
    ProfileSession,
    counter,
    cpu_events,
    cpu_profile,
    perf_counter_us,
    profile_marker,
    span,
)


def test_microseconds_are_exact_whatever_the_decimal_context():
    with decimal.localcontext(prec=3):
        before, middle, after = time.perf_counter_ns(), perf_counter_us(), time.perf_counter_ns()
        marked, last = profile_marker("epoch").ts, time.perf_counter_ns()
    assert before <= middle * 1000 <= after <= marked * 1000 <= last


def test_the_view_holds_the_very_events_that_were_given_out(report):
    with cpu_profile("outer") as outer:
        marker = profile_marker("half", color="red")
        with cpu_profile("copy", "DISK", is_copy=True) as copy:
            assert copy.en is None
    assert list(cpu_events) == cpu_events[:] == [marker, copy, outer]
    assert (len(cpu_events), cpu_events[-1], next(reversed(cpu_events))) == (3, outer, outer)
    assert {lane.name for lane in report._profile().timeline.lanes} >= {"CPU", "DISK"}
    with pytest.raises(IndexError):
        cpu_events[3]


def test_the_view_follows_the_latest_session_and_shows_spans_and_counters(clock):
    with ProfileSession(quiet=True), span("earlier"):
        pass
    with ProfileSession(quiet=True), span("load"):
        start = perf_counter_us()
        counter("loss", 0.5)
        clock.advance(1.5e-6)
    loss, load = cpu_events
    assert (loss.name, loss.arg, loss.ts) == ("counter", {"name": "loss", "value": 0.5}, start)
    assert load == ProfileRangeEvent("CPU", "load", start, start + Decimal("1.5"))


def test_a_hidden_range_is_timed_but_not_recorded(clock, report):
    with cpu_profile("hidden", display=False) as event:
        clock.advance(2)
    assert (event.en - event.st, len(cpu_events)) == (2_000_000, 0)


def test_a_range_that_raises_is_ended_and_marked(clock, report):
    with pytest.raises(KeyError), cpu_profile("load") as event:
        raise KeyError
    assert (event.en, report.stats["load"].errors) == (event.st, 1)
