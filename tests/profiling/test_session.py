import os
import shutil

import pytest

from tests.support import run_code
from underlay_profiling import (
    ProfileReport,
    ProfileSession,
    is_recording,
    load_report,
    profile_report,
    span,
)
from underlay_profiling._recording.storage import Storage

from .spans import timeline_args, tree, uncovered, work


def test_it_prints_at_the_end_unless_quiet(clock, capsys):
    with ProfileSession(quiet=True):
        work(clock, "step", 1)
    assert capsys.readouterr().out == ""
    with pytest.raises(KeyError), ProfileSession() as report:
        work(clock, "step", 1)
        raise KeyError
    assert capsys.readouterr().out == f"{report}\n"


def test_nested_sessions_each_get_what_happens_during_them(clock):
    with ProfileSession(quiet=True) as outer, span("epoch"):
        work(clock, "before", 1)
        with ProfileSession(quiet=True) as inner:
            work(clock, "during", 2)
        work(clock, "after", 4)
    assert tree(inner, "total") == {"during": 2}
    assert tree(outer, "total") == {
        "epoch": 7,
        "epoch/before": 1,
        "epoch/during": 2,
        "epoch/after": 4,
    }


def test_sessions_may_end_in_any_order(clock):
    first, second = ProfileSession(quiet=True), ProfileSession(quiet=True)
    first.start()
    second.start()
    first.stop()
    work(clock, "step", 1)
    assert (list(first.stop()), list(second.stop())) == ([], ["step"])


def test_a_pause_leaves_out_its_spans_and_its_time(clock):
    session = ProfileSession(quiet=True)
    with session as report:
        work(clock, "kept", 1)
        session.pause()
        session.pause()
        assert not report.active
        assert not is_recording()
        work(clock, "left out", 100)
        assert uncovered(report) == 0
        session.unpause()
        assert report.active
        clock.advance(1)
    assert not report.active
    assert tree(report, "share") == {"kept": 0.5}


def test_a_session_can_run_again_with_a_new_report(clock):
    session = ProfileSession(quiet=True)
    with session as first:
        work(clock, "one", 1)
        with pytest.raises(RuntimeError, match="already running"):
            session.start()
    with session as second:
        work(clock, "two", 1)
    assert (list(first), list(second)) == (["one"], ["two"])


@pytest.mark.parametrize("method", ["stop", "pause", "unpause"])
def test_a_session_that_never_started_says_so(method):
    with pytest.raises(RuntimeError, match="not"):
        getattr(ProfileSession(), method)()


def test_a_session_that_cannot_start_leaves_nothing_running(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    with pytest.raises(OSError):
        ProfileSession(tmp_path / "file").start()
    with pytest.raises(ValueError, match="max_records"):
        ProfileSession(max_records=-1)
    monkeypatch.setenv("UNDERLAY_PROFILE_MAX_RECORDS", "lots")
    with pytest.raises(ValueError, match=r"UNDERLAY_PROFILE_MAX_RECORDS .* 'lots'"):
        ProfileSession().start()
    assert not is_recording()


def test_a_report_has_only_its_own_session_of_those_in_a_directory(clock, tmp_path):
    for name in "first", "second":
        with ProfileSession(tmp_path / "new [1]", quiet=True) as report:
            work(clock, name, 1)
    assert list(report) == ["second"]
    assert sorted(load_report(tmp_path / "new [1]")) == ["first", "second"]


def test_the_proxy_follows_the_current_or_latest_session():
    with ProfileSession(quiet=True):
        profile_report.record("outer", 1)
        with ProfileSession(quiet=True):
            assert profile_report.active
            assert "outer" not in profile_report
        assert profile_report["outer"] == [1]
    assert isinstance(profile_report, ProfileReport)
    assert not profile_report.active
    assert profile_report.summary() == {"outer": 1}


def test_a_session_left_running_prints_at_exit_and_leaves_no_files(tmp_path):
    code = """
        from underlay_profiling import ProfileSession, span
        ProfileSession().start()
        with span("größe"):
            pass
    """
    result = run_code(code, env={"TMPDIR": tmp_path, "PYTHONIOENCODING": "ascii"})
    assert r"gr\xf6\xdfe" in result.stdout
    assert result.stderr == ""
    assert list(tmp_path.iterdir()) == []


def test_sessions_leave_no_file_open(tmp_path):
    def run():
        with ProfileSession(tmp_path, quiet=True), span("step", batch=1):
            pass
        return len(os.listdir("/dev/fd"))

    assert run() >= [run() for _ in range(20)][-1]


def test_importing_starts_nothing_and_recording_needs_no_numpy(tmp_path):
    code = """
        import os, sys
        sys.modules["numpy"] = sys.modules["torch"] = None
        before = dict(os.environ)
        import underlay_profiling as up
        assert "underlay_profiling._session" not in sys.modules
        assert all(getattr(up, name) is not None and name in dir(up) for name in up.__all__)
        assert dict(os.environ) == before and os.listdir() == []
        with up.ProfileSession() as report, up.span("step", device="cuda"):
            pass
        assert up.load_report(report.save("run.json")).stats["step"].count == 1
    """
    run_code(code, cwd=tmp_path, env={"UNDERLAY_PROFILE": "run", "TMPDIR": tmp_path})


@pytest.mark.parametrize("on_disk", [False, True])
def test_ctrl_c_while_the_records_grow_spoils_nothing(tmp_path, monkeypatch, on_disk):
    make = Storage._make

    def interrupted(*args):
        make(*args)
        raise KeyboardInterrupt

    with ProfileSession(tmp_path if on_disk else None, quiet=True) as report:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt), span("first"):
            patch.setattr(Storage, "_make", interrupted)
        with span("second"):
            pass
    assert (tree(report), report.notes) == ({"second": 1}, [])


def test_a_signal_handlers_span_while_the_records_grow_is_kept(tmp_path, monkeypatch):
    make = Storage._make

    def interrupted(*args):
        with monkeypatch.context() as patch:
            patch.setattr(Storage, "_make", make)
            with span("handler", who="handler"):
                pass
        return make(*args)

    with ProfileSession(tmp_path, quiet=True) as report:
        monkeypatch.setattr(Storage, "_make", interrupted)
        for _ in range(1000):
            with span("step", who="step"):
                pass
    timeline = report._profile().timeline
    assert [timeline.names[name] for name in timeline.name] == [
        args["who"] for args in timeline_args(report)
    ]
    assert (report.stats["step"].count, report.notes) == (1000, [])
    assert "handler" in report


def test_a_notebook_gets_the_table_as_html():
    pytest.importorskip("IPython")
    code = """
        from IPython.core.interactiveshell import InteractiveShell
        from IPython.utils.capture import capture_output
        from underlay_profiling import ProfileSession, span

        InteractiveShell.instance().kernel = object()
        with capture_output() as captured, ProfileSession(), span("step"):
            pass
        print(captured.outputs[0].data["text/html"])
    """
    assert "<table" in run_code(code).stdout


def test_a_terminal_gets_colour_unless_it_is_refused(clock, capsys, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    for no_color in "", "1":
        monkeypatch.setenv("NO_COLOR", no_color)
        with ProfileSession():
            work(clock, "step", 1)
        assert ("\x1b[" in capsys.readouterr().out) == (not no_color)


def test_a_directory_that_is_deleted_during_the_session_is_noted(tmp_path):
    with ProfileSession(tmp_path / "run", quiet=True) as report:
        shutil.rmtree(tmp_path / "run")
    assert report.notes == [f"{tmp_path / 'run'} was deleted, with all that was recorded there."]


def test_spans_that_are_loaded_twice_are_noted(tmp_path):
    with ProfileSession(tmp_path / "run", quiet=True) as report, span("step"):
        pass
    with ProfileSession(tmp_path / "run", quiet=True), span("step"):
        pass
    assert load_report(tmp_path / "run").notes == []
    assert (
        "counted twice" in load_report(tmp_path / "run", report.save(tmp_path / "a.json")).notes[0]
    )
    with ProfileSession(tmp_path, quiet=True), ProfileSession(tmp_path, quiet=True), span("step"):
        pass
    assert "counted twice" in load_report(tmp_path).notes[0]


def test_a_pause_is_not_the_enclosing_spans_self_time(clock):
    session = ProfileSession(quiet=True)
    with ProfileSession(quiet=True) as outer, session as report, span("run"):
        with span("epoch"):
            clock.advance(1)
            session.pause()
            work(clock, "validate", 10)
            clock.advance(20)
            session.unpause()
            clock.advance(2)
            with span("save"):
                clock.advance(4)
                session.pause()
                clock.advance(40)
            clock.advance(80)
        clock.advance(160)
        session.unpause()
        clock.advance(8)
    assert tree(report, "self_time") == {"run": 8, "run/epoch": 3, "run/epoch/save": 4}
    assert (outer.stats["epoch"].self_time, outer.stats["run"].self_time) == (103, 168)


def test_it_works_when_the_environment_is_a_plain_dict(tmp_path):
    code = """
        import os
        os.environ = dict(os.environ)
        from underlay_profiling import ProfileSession, ctimed
        with ProfileSession(quiet=True, auto=True) as report, ctimed("step"):
            pass
        assert report.stats["step"].count == 1
    """
    run_code(code, env={"UNDERLAY_PROFILE": tmp_path})
