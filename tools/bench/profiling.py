"""What a span and an automatic session cost beside other profilers, and what long runs cost."""

import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

from underlay_profiling import ProfileSession, span

from .harness import Row, race

SPANS = 20_000  # in a turn: enough that each recorder grows its buffers, as it does in real use
OURS = "with span('work'): pass"


class Turns:
    """Races ours, in a new session each turn, against a peer that is emptied between turns."""

    def __init__(self, directory=None, auto=False):
        self.session = ProfileSession(directory, quiet=True, auto=auto)

    def race(self, ours, theirs, names, reset=lambda: None, number=SPANS):
        counts = set()

        def between():
            counts.update(stats.count for name, stats in report.stats.items() if "work" in name)
            report.clear()
            reset()

        with self.session as report:
            names = {"span": span, **names}
            times = race(ours, theirs, namespace=names, between=between, number=number, rounds=11)
        assert counts - {1} == {number}, f"a turn recorded {counts} spans, not {number}"
        return times


def bench_span_codetiming():
    from codetiming import Timer

    theirs = "with Timer('work', logger=None): pass"
    counts = set()

    def reset():
        counts.update(Timer.timers.count(name) for name in Timer.timers)
        Timer.timers.clear()

    times = Turns().race(OURS, theirs, {"Timer": Timer}, reset)
    assert max(counts) == SPANS
    yield Row("a recorded span", "codetiming", *times, goal=3)

    with tempfile.TemporaryDirectory() as folder:
        times = Turns(folder).race(OURS, theirs, {"Timer": Timer}, reset)
    yield Row("a recorded span, in a file that outlives a crash", "codetiming", *times, goal=3)

    times = Turns(auto=True).race(OURS, theirs, {"Timer": Timer}, reset)
    yield Row("a recorded span, in an automatic session", "codetiming", *times, goal=3)

    def work():
        pass

    names = {"ours": span("work")(work), "theirs": Timer("work", logger=None)(work)}
    yield Row("a decorated call", "codetiming", *Turns().race("ours()", "theirs()", names, reset))


def bench_span_torch():
    from torch._C._profiler import _RecordFunctionFast
    from torch.profiler import ProfilerActivity, profile, record_function

    for name, peer, goal, number in (
        ("_RecordFunctionFast", _RecordFunctionFast, 3, SPANS),
        ("record_function", record_function, 20, SPANS // 10),
    ):
        with profile(activities=[ProfilerActivity.CPU]) as profiler:
            times = Turns().race(OURS, "with peer('work'): pass", {"peer": peer}, number=number)
        events = profiler.profiler.kineto_results.events()
        assert sum(event.name() == "work" for event in events) == 11 * number + 1
        yield Row("a recorded span", f"torch `{name}`", *times, goal=goal)


def bench_span_viztracer():
    from viztracer import VizTracer

    # `log_event` needs it started. Its tracing of every call would slow both, so that is off.
    tracer = VizTracer(verbose=0, register_global=False, max_stack_depth=0)
    tracer.start()
    sys.setprofile(None)
    try:
        times = Turns().race(OURS, "with log_event('work'): pass", {"log_event": tracer.log_event})
    finally:
        tracer.stop()
    tracer.parse()
    events = tracer.data["traceEvents"]
    assert sum(event["name"].startswith("work") for event in events) == 11 * SPANS + 1
    yield Row("a recorded span", "viztracer `log_event`", *times, goal=3)


def bench_span_tinygrad():
    from tinygrad.helpers import Context, cpu_events, cpu_profile

    counts = set()

    def reset():
        counts.add(len(cpu_events))
        cpu_events.clear()

    number = SPANS // 5
    with Context(PROFILE=1):
        times = Turns().race(OURS, "with peer('work'): pass", {"peer": cpu_profile}, reset, number)
    assert max(counts) == number
    yield Row("a recorded span", "tinygrad `cpu_profile`", *times)


def bench_span_clock():
    times = Turns().race(OURS, "clock(); clock()", {"clock": time.perf_counter_ns})
    yield Row("a recorded span", "two calls of `time.perf_counter_ns`", *times, goal=1 / 2)


def bench_span_idle():
    names = {"span": span, "nullcontext": contextlib.nullcontext}
    theirs = "with nullcontext(): pass"
    plain, with_args, null = race(OURS, "with span('work', batch=3): pass", theirs, namespace=names)
    yield Row("a span outside a session", "`contextlib.nullcontext()`", plain, null, goal=1)
    yield Row("the same, with an argument", "`contextlib.nullcontext()`", with_args, null, goal=1)


_MANY = """
    import json, re, resource, sys, time
    {setup}
    for _ in range({count}):
        with {recorder}: pass
    start = time.perf_counter()
    count = {summary}
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    if sys.platform == "linux":  # where that figure may be the parent's, from before the exec
        peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
    print(json.dumps([count, seconds, peak]))
"""


def _many(count, **parts):
    """The seconds for the summary and the peak bytes of a whole new process."""
    code = textwrap.dedent(_MANY).format(count=count, **parts)
    recorded, seconds, peak = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert recorded == count
    return seconds, peak


def bench_ten_million():
    count = 10_000_000
    seconds, peak = _many(
        count,
        setup="import underlay_profiling as up; session = up.ProfileSession(quiet=True)\n"
        "report = session.start(); span = up.span",
        recorder="span('work')",
        summary="int(re.search(r'work +(\\S+)', str(session.stop()))[1].replace(',', ''))\n"
        "assert not report.notes",
    )
    their_seconds, their_peak = _many(
        count,
        setup="from codetiming import Timer; t = Timer.timers",
        recorder="Timer('work', logger=None)",
        summary="[f('work') for f in (t.total, t.min, t.max, t.median, t.count)][-1]",
    )
    yield Row("memory for ten million spans and their table", "500 MB", peak, 500e6, 1, "B")
    yield Row("the same", "codetiming, which keeps only durations", peak, their_peak, unit="B")
    yield Row("the table for ten million spans", "codetiming's statistics", seconds, their_seconds)


def bench_training_loop(steps=30, rounds=75):
    import pyinstrument
    import torch

    def train(batch_size, profiler):
        """The seconds for a step, without the profiler's start and stop, and the last loss."""
        torch.manual_seed(0)
        layer = torch.nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
        model = torch.nn.TransformerEncoder(layer, 2)
        optimizer = torch.optim.AdamW(model.parameters())
        loader = torch.utils.data.DataLoader(torch.randn(steps * batch_size, 16, 64), batch_size)
        with profiler() as result:
            start = time.perf_counter()
            for batch in loader:
                optimizer.zero_grad()
                loss = model(batch.to("cpu")).square().mean()
                loss.backward()
                optimizer.step()
            seconds = time.perf_counter() - start
        if hasattr(result, "findings"):
            assert result.stats["train.step"].count == steps and result.hotspots()
        return seconds / steps, loss.item()

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    sizes = 2, 4, 6, 8, 12, 16, 20, 24, 28, 32, 40, 48
    plain = {n: min(train(n, contextlib.nullcontext)[0] for _ in range(3)) for n in sizes}
    size = min(sizes, key=lambda size: abs(plain[size] - 0.01))
    with tempfile.TemporaryDirectory() as folder:
        profilers = {
            "ours": lambda: ProfileSession(folder, quiet=True, auto=True),
            "no profiler": contextlib.nullcontext,
            "pyinstrument": pyinstrument.Profiler,
            "`torch.profiler`": torch.profiler.profile,
        }
        results = {name: [] for name in profilers}
        for index in range(rounds):
            for name in list(profilers)[:: -1 if index % 2 else 1]:
                results[name].append(train(size, profilers[name]))
    torch.set_num_threads(threads)
    assert len({loss for turns in results.values() for _, loss in turns}) == 1
    times = {name: [time for time, _ in turns] for name, turns in results.items()}
    mine = times.pop("ours")
    ours = statistics.median(mine)
    for peer, turns in times.items():
        # Round by round: the machine's speed drifts by far more than any profiler costs.
        theirs = ours * statistics.median(turn / my for turn, my in zip(turns, mine, strict=True))
        goal = 1 / 1.02 if peer == "no profiler" else 1
        yield Row("a training step, with automatic spans and sampling", peer, ours, theirs, goal)


def bench_long_run(count=30_000_000):
    """As many spans as three days of 100 ms steps make."""
    with tempfile.TemporaryDirectory() as folder:
        with ProfileSession(folder, quiet=True, auto=True) as report:
            for _ in range(count):
                with span("work"):
                    pass
        assert report.stats["work"].count == count
        size = sum(file.stat().st_size for file in Path(folder).iterdir())
    yield Row("disk for thirty million spans and their samples", "400 MB", size, 400e6, 1, "B")
