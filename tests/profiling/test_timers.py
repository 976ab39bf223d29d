import asyncio
import contextlib
import sys

import pytest

from underlay_profiling import (
    ProfileSession,
    Timing,
    TracingKey,
    cpu_profile,
    ctimed,
    ftimed,
    set_print_timings,
)


def test_ctimed_prints_in_a_session_or_not_and_is_recorded_in_one(clock, capsys):
    timed = ctimed(TracingKey("load"))
    with timed:
        clock.advance(0.25)
    with ProfileSession(quiet=True) as report, pytest.raises(KeyError), timed:
        clock.advance(2)
        raise KeyError
    assert capsys.readouterr().out == "load: 250 ms\nload: 2.00 s (raised)\n"
    assert (report["load"], report.stats["load"].errors) == ([2], 1)


def test_ctimed_is_named_by_its_line(report):
    with ctimed():
        line = sys._getframe().f_lineno - 1
    assert list(report.stats) == [f"test_timers.py:{line}"]


def test_ftimed_is_named_by_qualname_bare_or_called(clock, report, capsys):
    def work(seconds):
        clock.advance(seconds)
        return seconds

    decorators = ftimed, ftimed(), ctimed(), ftimed("other"), ftimed(name="other")
    assert [decorate(work)(n) for n, decorate in enumerate(decorators)] == [0, 1, 2, 3, 4]
    assert report.recorded_times == {work.__qualname__: [0, 1, 2], "other": [3, 4]}
    assert capsys.readouterr().out.splitlines()[1] == f"{work.__qualname__}: 1.00 s"
    assert ftimed(work).__wrapped__ is work


@pytest.mark.parametrize(
    ("variable", "setting", "prints"),
    [
        ("0", None, False),
        ("Off", None, False),
        ("1", None, True),
        ("1", False, False),
        ("0", True, True),
    ],
)
def test_printing_can_be_silenced(monkeypatch, report, capsys, variable, setting, prints):
    monkeypatch.setenv("UNDERLAY_PRINT_TIMINGS", variable)
    set_print_timings(setting)
    try:
        ftimed("work")(dict)()
    finally:
        set_print_timings(None)
    assert bool(capsys.readouterr().out) is prints
    assert report.stats["work"].count == 1


def test_timing_prints_its_prefix_and_what_on_exit_returns(clock, report, capsys):
    with Timing("copy: ", on_exit=lambda ns: f", {ns} ns") as timing:
        clock.advance(0.0015)
    with Timing(enabled=False) as silent:
        clock.advance(1)
    assert capsys.readouterr().out == "copy:   1.50 ms, 1500000 ns\n"
    assert (timing.et, silent.et) == (1_500_000, 10**9)
    assert report.recorded_times == {"copy": [0.0015]}


def test_one_timing_is_right_in_recursion_in_tasks_and_in_an_exit_stack(clock):
    seen = []
    timing = Timing(on_exit=lambda ns: seen.append(ns // 10**9))

    @timing
    def down(n):
        clock.advance(1)
        return n and down(n - 1)

    @timing
    async def wait(seconds):
        clock.advance(seconds)
        await asyncio.sleep(0)

    async def both():
        await asyncio.gather(wait(10), wait(20))

    down(2)
    asyncio.run(both())
    with contextlib.ExitStack() as stack:
        stack.enter_context(timing)
        clock.advance(7)
    assert seen == [1, 2, 3, 30, 20, 7]


def test_a_decorator_used_the_wrong_way_says_how():
    with pytest.raises(TypeError, match="use @ftimed"):
        ctimed(print)
    with pytest.raises(TypeError, match=r"@Timing\(\)"):
        Timing(print)


def test_no_timer_breaks_a_compiled_graph(report):
    torch = pytest.importorskip("torch")

    inside = Timing if torch.__version__ >= "2.10" else ctimed

    @ftimed
    @Timing("decorated")
    def double(x):
        with ctimed(), inside("inside"), cpu_profile("range"):
            return x * 2

    assert torch.compile(double, backend="eager", fullgraph=True)(torch.ones(1)).item() == 2
    assert not report.stats


def test_the_time_that_timing_gives_is_the_time_that_is_recorded(report):
    with Timing("copy") as timing:
        pass
    assert report["copy"] == [timing.et / 1e9]


def test_ftimed_takes_its_function_by_keyword(report):
    assert ftimed(func=abs)(-2) == ftimed("size", func=abs)(-2) == 2
    assert sorted(report) == ["abs", "size"]
