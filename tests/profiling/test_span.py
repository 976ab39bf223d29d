import enum
import gc
import inspect
import pickle
import sys
import time
from contextlib import ExitStack, suppress
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from underlay_profiling import ProfileSession, SpanStats, counter, is_recording, span
from underlay_profiling import profile_marker as marker
from underlay_profiling._recording import recorder

from .spans import timeline_args, tree, uncovered, work


def test_a_span_has_its_time_and_its_parent_keeps_the_rest(clock, report):
    clock.advance(10)
    with span("step"):
        clock.advance(1)
        work(clock, "load", 2)
        work(clock, "load", 4)
    assert report.stats["step"] == SpanStats(1, 7, 1, 7, 7, 7, 7, 7, 0)
    assert report.stats["load"] == SpanStats(2, 6, 6, 3, 2, 4, 3, 3.98, 0)
    assert tree(report, "total") == {"step": 7, "step/load": 6}
    assert uncovered(report) == 10


def test_the_real_clock_is_perf_counter(report):
    before = time.perf_counter_ns()
    with span("nap"):
        inside = recorder.now()
        time.sleep(0.01)
    after = time.perf_counter_ns()
    assert before <= inside <= after
    assert 0.009 <= report["nap"][0] <= (after - before) / 1e9


def test_outside_a_session_nothing_is_recorded():
    with span("before"):
        assert not is_recording()
    with span("around"), ProfileSession(quiet=True) as report:
        assert is_recording()
    with span("after"):
        pass
    assert report.stats == {}


def test_a_span_that_raises_is_recorded_and_marked(clock, report):
    with pytest.raises(KeyError), span("fails"):
        clock.advance(2)
        raise KeyError
    work(clock, "fails", 1)
    stats = report.stats["fails"]
    assert (stats.count, stats.total, stats.errors) == (2, 3, 1)


def test_recursion_counts_each_call_but_its_time_once(clock, report):
    again = span("descend")

    def descend(depth):
        with again:
            clock.advance(1)
            if depth:
                descend(depth - 1)

    descend(299)
    stats = report.stats["descend"]
    assert (stats.count, stats.total, stats.self_time, stats.mean) == (300, 300, 300, 150.5)
    assert report["descend"] == list(range(1, 301))
    assert tree(report) == {"descend": 300}


def test_a_session_within_a_recursion_counts_the_outermost_call_that_it_saw(clock, report):
    with span("a"), ProfileSession(quiet=True) as inner:
        work(clock, "a", 1)
        work(clock, "a", 2)
    assert inner.stats["a"].total == report.stats["a"].total == 3


programs = st.recursive(
    st.integers(0, 9),
    lambda inner: st.tuples(st.sampled_from("abc"), st.lists(inner, max_size=4)),
    max_leaves=30,
)


@given(st.lists(programs, max_size=4))
def test_any_nesting_agrees_with_a_simple_model(program):
    time, expected = [0], {}

    def run(step, enclosing):
        if isinstance(step, int):
            time[0] += step * 10**9
            return step
        name, body = step
        with span(name):
            total = sum(run(inner, [*enclosing, name]) for inner in body)
        sums = expected.setdefault(name, [0, 0, 0])
        sums[0] += 1
        sums[1] += 0 if name in enclosing else total
        sums[2] += sum(inner for inner in body if isinstance(inner, int))
        return total

    recorder.use_clock(lambda: time[0])
    try:
        with ProfileSession(quiet=True) as report:
            for step in program:
                run(step, [])
    finally:
        recorder.use_clock(None)
    assert {name: [s.count, s.total, s.self_time] for name, s in report.stats.items()} == expected
    assert uncovered(report) == sum(step for step in program if isinstance(step, int))


def test_one_span_object_pairs_its_exits_across_a_pause(clock):
    shared, session = span("shared"), ProfileSession(quiet=True)
    with shared, session as report, shared:
        session.pause()
        with shared:
            clock.advance(1)
        session.unpause()
        clock.advance(2)
    assert report["shared"] == [3]


def test_spans_that_end_out_of_order_keep_their_times(clock, report):
    def batches():
        for _ in range(100):
            with span("held"):
                yield

    source = batches()
    for _ in range(100):
        with span("next"):
            next(source)
            clock.advance(1)
    source.close()
    work(clock, "later", 1)
    assert report["next"] == report["held"] == [1] * 100
    assert report.stats["held"].errors == 0
    assert "later" in tree(report)
    assert len(tree(report)) <= 5


def test_arguments_are_kept_as_they_were_on_entry(report):
    class Awkward:
        def __repr__(self):
            raise RuntimeError

    items = [1]
    values = {"i": -3, "f": 0.5, "s": "é", "b": True, "n": None, "name": "x"}
    others = {
        "items": items,
        "big": 2**70,
        "half": Fraction(1, 2),
        "path": Path("a"),
        "s2": "x" * 999,
    }
    with span("step", **values, **others, awkward=Awkward()):
        items.append(2)
    [args] = timeline_args(report)
    assert "Awkward" in args.pop("awkward")
    assert args == values | {
        "items": "[1]",
        "big": str(2**70),
        "half": 0.5,
        "path": "a",
        "s2": "x" * 253 + "...",
    }
    assert args["b"] is True


def test_an_array_argument_is_described_and_not_read(report):
    numpy = pytest.importorskip("numpy")
    with span("step", batch=numpy.zeros((2, 3)), index=numpy.int64(4), loss=numpy.float32(0.5)):
        pass
    assert timeline_args(report) == [{"batch": "ndarray[2, 3]", "index": 4, "loss": 0.5}]


def test_counters_and_markers_have_their_times(clock, report):
    clock.advance(1)
    counter("loss", 3)
    clock.advance(1)
    event = marker("epoch", "red")
    points = [(p.kind, p.name, p.time, p.value) for p in report._profile().timeline.points]
    assert points == [("counter", "loss", 10**9, 3.0), ("marker", "epoch", 2 * 10**9, "red")]
    assert event.ts * 1000 == clock()


def test_a_name_may_be_a_keyword_or_a_kind_of_str(report):
    class Phase(str, enum.Enum):  # noqa: UP042
        LOAD = "load"

    with span(name="load"), span(Phase.LOAD):
        pass
    assert tree(report) == {"load": 2}


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: span(3), TypeError, "expected a str"),
        (lambda: span("step", 3), TypeError, "by keyword"),
        (lambda: span().__enter__(), TypeError, "needs a name"),
        (lambda: span("a").__exit__(), TypeError, "three"),
        (lambda: span("a", device="gpu"), ValueError, "'cuda:N', but got 'gpu'"),
        (lambda: span("a")(property()), TypeError, "below @property"),
        (lambda: counter("loss", "0.5"), TypeError, "expected a number"),
        (lambda: marker(None), TypeError, "expected a str"),
    ],
)
def test_a_mistake_is_named_even_outside_a_session(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


def test_a_span_works_like_any_object(report):
    with ExitStack() as stack:
        entered = stack.enter_context(pickle.loads(pickle.dumps(span("step", batch=1))))
    assert repr(entered) == "span('step')"
    assert timeline_args(report) == [{"batch": 1}]
    assert span("a").__cache_key__() == span("b").__cache_key__()
    assert "device" in inspect.signature(span).parameters


def test_span_serves_as_the_type_of_what_it_returns():
    assert isinstance(span("step"), span) and not isinstance("step", span)
    assert isinstance(span("step"), span | None) and isinstance(None, None | span)


def test_spans_with_given_times_and_separate_ends_take_their_place_in_the_tree(clock, report):
    frame = recorder.open_span("outer", lane="GPU")
    start = clock()
    clock.advance(5)
    recorder.add_span("inner", start + 10**9, start + 3 * 10**9)
    frame.close()
    frame.close()
    assert tree(report, "self_time") == {"outer": 3, "outer/inner": 2}
    assert {lane.name for lane in report._profile().timeline.lanes} == {"MainThread", "GPU"}


def test_recording_makes_no_python_object_for_each_span(report):
    def run(count):
        for index in range(count):
            with span("outer", index=index), suppress(KeyError), span("inner"):
                raise KeyError
        gc.collect()
        return sys.getallocatedblocks()

    before = run(1000)
    assert run(50_000) - before < 500
