"""Faults planted in a script that knows nothing of underlay, and what the report makes of them."""

import pickle
import re
import sys
import time
from pathlib import Path

import pytest

from tests.support import run, run_code
from underlay_profiling import ProfileSession, load_report, profile_environment, span

from .spans import work

pytest.importorskip("torch")

SCRIPT = Path(__file__).with_name("planted.py")
# Forking comes first, while no backward pass has started torch's threads.
IN_SESSIONS = [
    "straggler",
    "communication",
    "compute",
    "optimizer",
    "checkpoint",
    "gc",
    "memory",
    "compile",
]


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Each kind's report and true share. Most share a process, as torch is slow to import."""
    root = tmp_path_factory.mktemp("planted")
    for kind in "input", *IN_SESSIONS:
        (root / kind).mkdir()
    run(sys.executable, SCRIPT, "input", root / "input", env=profile_environment(root / "input"))
    run_code(f"""
        import gc, runpy, sys, torch._dynamo
        from underlay_profiling import ProfileSession

        for kind in {IN_SESSIONS!r}:
            gc.collect()
            sys.argv[1:] = kind, {str(root)!r} + "/" + kind
            with ProfileSession(sys.argv[2], quiet=True, auto=True):
                runpy.run_path({str(SCRIPT)!r}, run_name="__main__")
    """)

    def of(kind):
        truths = [float(path.read_text()) for path in sorted((root / kind).glob("truth-*"))]
        return load_report(root / kind), truths

    return of


def line_of(text):
    return next(n for n, line in enumerate(SCRIPT.read_text().splitlines(), 1) if text in line)


@pytest.mark.parametrize("kind", ["input", *IN_SESSIONS])
def test_a_planted_fault_comes_first_with_its_true_share(planted, kind):
    report, truths = planted(kind)
    first = report.findings[0]
    truth = truths[0] - truths[1] if kind == "straggler" else sum(truths) / len(truths)
    # A busy machine can make one rank the later one at every collective.
    late = kind == "communication" and abs(truths[0] - truths[1]) > 0.05
    expected = {kind: truth} | (
        {kind: min(truths), "straggler": max(truths) - min(truths)} if late else {}
    )
    assert first.kind in expected, report
    assert first.share == pytest.approx(
        expected[first.kind], abs=0.15 if kind == "memory" else 0.1
    ), report
    assert report.table(width=1000).startswith(first.text)


def test_a_healthy_run_raises_no_alarm(planted):
    report, _ = planted("compute")
    assert [finding.kind for finding in report.findings] == ["compute"]
    assert re.search(r"leaves out .* of warm-up: the first (step|two steps)", report.table(200))


def test_the_evidence_names_the_users_line(planted):
    line = line_of("time.sleep(0.01)")
    text = planted("input")[0].findings[0].text
    assert re.search(rf"The 2 workers spend \d+% in `decode` \(planted.py:{line}\)", text)
    text = planted("straggler")[0].findings[0].text
    assert "for rank 1 in dist.all_reduce_gradients" in text and "`augment`" in text
    assert "in train.step." in planted("memory")[0].findings[0].text


def test_hotspots_have_the_workers_and_charge_a_library_to_its_caller(planted):
    report, _ = planted("input")
    spots = report.hotspots()
    top = spots[0]
    assert (top.function, top.file, top.line) == (
        "decode",
        str(SCRIPT),
        line_of("time.sleep(0.01)"),
    )
    assert (top.span, top.library) == ("data.fetch", False)
    assert top.seconds == pytest.approx(report.stats["data.fetch"].total, rel=0.3)
    assert [spot.seconds for spot in spots] == sorted(
        (spot.seconds for spot in spots), reverse=True
    )
    waiting = report.hotspots("data.wait")
    assert (waiting[0].line, waiting[0].library) == (line_of("batch = next(batches)"), False)
    assert sum(spot.seconds for spot in waiting if spot.library) == pytest.approx(
        waiting[0].seconds
    )
    assert report.hotspots("python.import")[0].seconds > 0
    assert report.hotspots("no such span") == []


@pytest.mark.parametrize("kind", ["input", "memory", "straggler"])
def test_a_saved_or_pickled_report_says_the_same(planted, kind, tmp_path):
    report, _ = planted(kind)
    for again in load_report(report.save(tmp_path / "a.json")), pickle.loads(pickle.dumps(report)):
        assert (again.findings, again.hotspots()) == (report.findings, report.hotspots())


def test_every_process_has_a_counter_of_its_memory(planted):
    recordings = planted("input")[0]._profile().recordings
    assert len(recordings) == 3
    assert all(50 < each.counter("memory (MB)")[-1][1] < 5000 for each in recordings)


def test_a_report_of_marked_spans_alone_has_no_findings(clock, report):
    work(clock, "data.wait", 1)
    assert (report.findings, report.hotspots()) == ([], [])


def test_warm_up_pauses_and_what_follows_the_last_step_are_left_out(clock):
    session = ProfileSession(quiet=True, auto=True)
    with session as report:
        for wait in 100, 3, 3, 3:
            with span("train.step"):
                work(clock, "data.wait", wait)
                work(clock, "model.forward", 1)
            session.pause()
            clock.advance(50)
            session.unpause()
        work(clock, "torch.save", 100)
    assert [(each.kind, each.share) for each in report.findings] == [
        ("input", 0.75),
        ("compute", 0.25),
    ]


def test_workers_that_are_mostly_idle_are_not_blamed():
    torch = pytest.importorskip("torch")
    loader = torch.utils.data.DataLoader(
        range(2),
        num_workers=1,
        worker_init_fn=lambda worker: time.sleep(0.3),
        multiprocessing_context="fork",
    )
    with ProfileSession(quiet=True, auto=True) as report:
        for _ in range(3):
            list(loader)
    assert "persistent_workers=True" in report.findings[0].text


@pytest.mark.skipif(sys.platform != "linux", reason="needs glibc's count of the bytes in use")
def test_a_leak_is_charged_to_the_span_that_keeps_it_and_not_to_one_that_borrows(tmp_path):
    code = """
        import time
        from underlay_profiling import span
        kept = []
        for _ in range(600):
            with span("borrow"):
                b"x" * 3_000_000
                time.sleep(0.003)
            with span("keep"):
                kept.append(b"x" * 100_000)
    """
    run_code(code, env=profile_environment(tmp_path))
    assert ", in keep." in load_report(tmp_path).findings[0].text


def test_a_program_with_no_torch_gets_its_hottest_line(tmp_path):
    code = "import time\ndef nap():\n    time.sleep(1)\nnap()"
    run(sys.executable, "-c", code, env=profile_environment(tmp_path))
    [finding] = load_report(tmp_path).findings
    assert re.fullmatch(r"No training steps were found. .* in `nap` \(<string>:3\).", finding.text)
