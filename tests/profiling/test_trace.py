import asyncio
import json
import math
import random
import threading

import pytest

from underlay_profiling import (
    ProfileFileError,
    ProfileReport,
    counter,
    load_report,
    profile_marker,
    span,
)
from underlay_profiling._recording import recorder

from . import perfetto
from .spans import record_job, timeline_args, work

NAMES = ['quote " and \\', "読み込み", "new\nline", "</script>", "\ud800"]


@pytest.fixture
def awkward(clock, report):
    """All that a trace viewer is apt to drop."""
    chance = random.Random(0)
    clock.advance(86_400)
    for _ in range(300):  # they share starts and ends, to the nanosecond
        with span("outer"), span("middle"):
            work(clock, "first", chance.randrange(3000) / 1e9)
            work(clock, "second", chance.randrange(3) / 1e9)
    for name in NAMES:
        work(clock, name, 1e-3, text=name, ratio=math.nan, underlay=1, format="profile")
    frames = [(clock.advance(1e-3), recorder.open_span("crossing"))[1] for _ in range(4)]
    for frame in frames:
        clock.advance(1e-3)
        frame.close(failed=True)

    async def nap():
        with span("task"):
            clock.advance(1e-3)
            await asyncio.sleep(0)
            clock.advance(1e-3)

    async def naps():
        await asyncio.gather(nap(), nap(), nap())

    asyncio.run(naps())
    thread = threading.Thread(target=work, args=(clock, "threaded", 1e-3))
    thread.start()
    thread.join()
    report.record("before the session", 100_000)
    for value in 0.5, math.nan, -math.inf:
        counter("loss", value)
        clock.advance(1e-3)
    profile_marker("epoch", "red")
    return report


def test_a_saved_trace_is_strict_json_and_loads_back_the_same(awkward, tmp_path):
    path = awkward.save(tmp_path / "new folder" / "run.json")
    events = json.loads(path.read_text(), parse_constant=pytest.fail)["traceEvents"]
    assert min(event.get("ts", 0) for event in events) == 0
    loaded = load_report(path)
    assert (loaded.stats, loaded.rows(), loaded.notes) == (awkward.stats, awkward.rows(), [])
    assert loaded["first"] == awkward["first"]
    before, after = awkward._profile().timeline, loaded._profile().timeline
    assert (before.start, before.depth, before.lanes) == (after.start, after.depth, after.lanes)
    assert repr(before.points) == repr(after.points)
    assert {"text": NAMES[1], "ratio": "nan", "underlay": 1, "format": "profile"} in timeline_args(
        loaded
    )


def test_perfetto_reads_every_span_exactly_and_finds_no_error(awkward, tmp_path):
    problems, slices, counters, depths = perfetto.query(
        awkward.save(tmp_path / "run.json"),
        perfetto.PROBLEMS,
        "ts, dur, name from slice where name not in ('loss', 'epoch')",
        "value from counter",
        "max(depth) from slice",
    )
    timeline = awkward._profile().timeline
    assert problems == []
    assert sorted(row[:2] for row in slices) == sorted(
        zip(timeline.start, timeline.duration, strict=True)
    )
    assert {"読み込み", "</script>"} < {row[2] for row in slices}
    assert counters == [(0.5,)]
    assert depths[0][0] >= 2


def test_perfetto_would_notice_a_dropped_span(tmp_path):
    events = [{"ph": "X", "name": "a", "pid": 1, "tid": 1, "ts": ts, "dur": 2} for ts in (0, 1)]
    (tmp_path / "bad.json").write_text(json.dumps({"traceEvents": events}))
    [problems] = perfetto.query(tmp_path / "bad.json", perfetto.PROBLEMS)
    assert problems


def test_ranks_with_one_pid_on_different_hosts_stay_apart(clock, tmp_path):
    record_job(tmp_path, clock, [[{"load": 1}, {"load": 2}]], hosts="ab")
    events = json.loads(load_report(tmp_path).save(tmp_path / "run.json").read_text())[
        "traceEvents"
    ]
    names = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    assert list(names.values()) == ["rank 0", "rank 1"]


def test_a_trace_that_another_tool_rewrote_still_loads(awkward, tmp_path):
    path = awkward.save(tmp_path / "run.json")
    text = json.dumps(json.loads(path.read_text()), indent=2, sort_keys=True)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_report(path).stats == awkward.stats


def test_an_empty_report_saves_and_loads(tmp_path):
    assert load_report(ProfileReport().save(tmp_path / "run.json")).stats == {}


def test_a_failed_save_leaves_the_old_file(report, tmp_path):
    path = tmp_path / "run.json"
    path.write_text("old")
    with pytest.raises(ProfileFileError, match="not JSON"):
        report.save(path, merge=[path])
    (tmp_path / "other.json").write_text("{}")
    with pytest.raises(ProfileFileError, match="export_chrome_trace"):
        report.save(path, merge=tmp_path / "other.json")
    with pytest.raises(ValueError, match=r"\.json or \.html"):
        report.save(tmp_path / "run.txt")
    with pytest.raises(ValueError, match=r"\.json file only"):
        report.save(tmp_path / "run.html", merge=[path])
    assert path.read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2
