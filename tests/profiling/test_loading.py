"""Profiles from earlier releases, and damaged ones."""

import json
import random
from pathlib import Path

import pytest

from tests.support import run_code
from underlay_profiling import ProfileFileError, load_report, profile_status

from .spans import timeline_args, tree

FIXTURE = Path(__file__).parent / "fixtures" / "version-1"
VERSION_2 = FIXTURE.with_name("version-2")
MAIN = FIXTURE / "records" / "main.uprof"


@pytest.mark.parametrize("name", ["records", "trace.json"])
def test_a_profile_of_version_1_opens(name):
    report = load_report(FIXTURE / name)
    assert tree(report, "total") == {"step": 10.5, "step/load": 4.5, "step/läuft": 1}
    assert tree(report, "total", workers=True) == {"decode": 50.5}
    step, decode = report.stats["step"], report.stats["decode"]
    assert (step.count, step.self_time, step.errors, report["load"]) == (3, 5, 1, [0.5, 1.5, 2.5])
    assert (decode.count, len(report["decode"])) == (100, 10)
    assert decode.p50 == pytest.approx(0.505, rel=0.02)
    assert {"batch": 2, "rate": 0.5, "split": "train", "last": True, "seed": None} in timeline_args(
        report
    )
    points = [(point.name, point.value) for point in report._profile().timeline.points]
    assert points == [("loss", 1.0), ("loss", 0.5), ("loss", 0.25), ("epoch", "red")]
    assert {row["rank"] for row in report.rows()} == {1}
    assert ["was cut" in note for note in report.notes] == [True]


def read_all(path):
    """The report, once all that can be asked of it has been; None if it is refused."""
    try:
        report = load_report(path)
    except ProfileFileError as error:
        assert path.name in str(error)
        return None
    str(report), report.rows(), report.recorded_times
    assert load_report(report.save(path.with_name("again.json"))).stats == report.stats
    return report


def assert_true_as_far_as_it_goes(report, whole):
    if report is not None:
        assert all(set(report[name]) <= set(whole[name]) for name in report)
        assert report.stats == whole.stats or any("damaged" in note for note in report.notes)


@pytest.mark.parametrize("original", [MAIN, FIXTURE / "trace.json"], ids=["records", "trace"])
def test_a_file_cut_anywhere_gives_what_is_readable_or_a_clear_error(original, tmp_path):
    data, whole, path = original.read_bytes(), load_report(original), tmp_path / original.name
    partial = 0
    for size in [at for at in range(0, len(data), 29) if any(data[at : at + 29])]:
        path.write_bytes(data[:size])
        assert_true_as_far_as_it_goes(report := read_all(path), whole)
        partial += bool(report and report.stats and report.stats != whole.stats)
    assert partial


def test_no_changed_byte_of_a_record_file_gives_a_wrong_duration(tmp_path):
    data, whole, path = MAIN.read_bytes(), load_report(MAIN), tmp_path / MAIN.name
    chance = random.Random(0)
    used = [at for at in range(len(data)) if any(data[at // 64 * 64 :][:64])]
    for at in [*range(64), *chance.sample(used, 300)]:
        path.write_bytes(data[:at] + bytes([data[at] ^ chance.randrange(1, 256)]) + data[at + 1 :])
        assert_true_as_far_as_it_goes(read_all(path), whole)


def test_no_changed_value_in_a_trace_gives_a_crash(tmp_path):
    chance = random.Random(0)
    text = (FIXTURE / "trace.json").read_text()

    def places(value):
        keys = value if isinstance(value, dict) else range(len(value))
        for key in keys:
            yield value, key
            if isinstance(value[key], dict | list):
                yield from places(value[key])

    for _ in range(250):
        trace = json.loads(text)
        holder, key = chance.choice(list(places(trace)))
        holder[key] = chance.choice([None, -1, 2**70, 1e300, "text", [], {}, [[]], 0, 7])
        (tmp_path / "run.json").write_text(json.dumps(trace))
        report = read_all(tmp_path / "run.json")
        assert report is None or all(stats.total >= 0 for stats in report.stats.values())


def test_one_bad_file_does_not_hide_the_rest_of_its_folder(tmp_path):
    (tmp_path / MAIN.name).write_bytes(MAIN.read_bytes())
    (tmp_path / "other.uprof").write_bytes(b"\xff" * 5000)
    (tmp_path / "notes.txt").write_text("not ours")
    report = load_report(tmp_path)
    assert report.stats["step"].count == 3
    [note] = report.notes
    assert "other.uprof is not a record file" in note


def test_a_later_version_is_refused_by_name(tmp_path):
    data = MAIN.read_bytes()
    (tmp_path / "new.uprof").write_bytes(data[:8] + b"\3" + data[9:])
    text = (FIXTURE / "trace.json").read_text()
    (tmp_path / "new.json").write_text(text.replace('"version":1', '"version":3'))
    for name in "new.uprof", "new.json":
        with pytest.raises(ProfileFileError, match=r"version 3.*upgrade"):
            load_report(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", "", "not JSON"),
        ("a.json", "[" * 100_000, "not JSON"),
        ("a.json", '{"traceEvents": []}', "merge="),
        ("a.html", "<html>", "saved as .json"),
        ("a.uprof", "", "is empty"),
    ],
    ids=["empty", "deep", "foreign", "page", "empty records"],
)
def test_what_is_not_a_profile_is_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ProfileFileError, match=message):
        load_report(tmp_path / name)


def test_an_empty_or_missing_folder_is_an_error(tmp_path):
    with pytest.raises(ProfileFileError, match="no record files"):
        load_report(tmp_path)
    with pytest.raises(FileNotFoundError):
        load_report(tmp_path / "missing")


def test_objects_that_the_first_release_pickled_open_in_a_new_process():
    run_code(f"""
        import pickle
        things = pickle.load(open({str(FIXTURE / "objects.pickle")!r}, "rb"))
        import underlay_profiling as up
        report, stats, straggler, comparison, error, *others = things
        assert report["load"] == [0.5] and stats == report.stats["load"]
        assert straggler == up.Straggler(1, "a", 2.0, "b")
        assert comparison == up.compare(report, report)
        assert isinstance(error, up.NonFiniteError) and error.phase == "forward"
        assert up.TracingKey("k") in others and up.span in others
        [session] = [each for each in others if isinstance(each, up.ProfileSession)]
        with session as report, up.span("step"):
            pass
        assert list(report) == ["step"]
    """)


@pytest.mark.parametrize("name", ["records", "trace.json"])
def test_a_profile_of_version_2_opens(name):
    report = load_report(VERSION_2 / name)
    assert tree(report)["train.step/data.wait"] == 3
    assert report.findings[0].kind == "input"
    top = report.hotspots("data.wait")[0]
    assert (top.function, top.file, top.line) == ("decode", "train.py", 3)


def test_the_state_of_version_2_opens_and_no_changed_byte_gives_a_crash(tmp_path):
    [process] = profile_status(VERSION_2 / "records").processes
    assert [name for name, _ in process.open_spans] == ["hang"]
    assert process.stack[-1].function == "decode" and process.memory > 1e6
    data, chance = (VERSION_2 / "records" / "main.uprof").read_bytes(), random.Random(0)
    used = [at for at in range(len(data)) if any(data[at // 32 * 32 :][:32])]
    for at in chance.sample(used, 200):
        changed = data[:at] + bytes([data[at] ^ chance.randrange(1, 256)]) + data[at + 1 :]
        (tmp_path / "main.uprof").write_bytes(changed)
        if report := read_all(tmp_path / "main.uprof"):
            assert all(0 <= finding.share <= 1 for finding in report.findings)
            assert "main" in str(profile_status(tmp_path))
