"""Child processes, and UNDERLAY_PROFILE."""

import multiprocessing
import os
import subprocess
import sys

import pytest

from tests.support import run_code, run_python, write
from underlay_profiling import load_report

from .spans import tree

METHODS = multiprocessing.get_all_start_methods()

PRELUDE = """
import multiprocessing, os, signal, subprocess, sys
from underlay_profiling import *
from tests.profiling.spans import tree

@span
def task(index=0):
    return index

def counts(report):
    return {name: stats.count for name, stats in report.stats.items()}
"""


@pytest.fixture
def script(tmp_path, request):
    def run(body, *args, **options):
        path = write(tmp_path / "script.py", body)
        path.write_text(PRELUDE + path.read_text())
        folders = filter(None, [str(request.config.rootpath), os.environ.get("PYTHONPATH")])
        env = {"PYTHONPATH": os.pathsep.join(folders), **options.pop("env", {})}
        return run_python(path, *args, cwd=tmp_path, env=env, **options)

    return run


@pytest.mark.parametrize("method", METHODS)
def test_a_pool_follows_its_parent_from_session_to_session(script, method):
    result = script(
        """
        if __name__ == "__main__":
            context = multiprocessing.get_context(sys.argv[1])
            with context.Pool(1) as early:  # it starts the fork server, before any session
                early.map(task, [0])
            with ProfileSession(quiet=True) as first, span("main"):
                pool = context.Pool(2)
                pool.map(task, range(10))
            pool.map(task, range(100))
            session = ProfileSession(quiet=True)
            with session as second:
                pool.map(task, range(3))
                session.pause()
                pool.map(task, range(100))
                session.unpause()
                with ProfileSession(quiet=True) as inner:
                    pool.map(task, range(4))
                assert counts(second) == {"task": 7}
                second.clear()
                pool.map(task, range(5))
            pool.terminate()
            assert tree(first) == {"main": 1} and tree(first, workers=True) == {"task": 10}
            assert counts(inner) == {"task": 4} and counts(second) == {"task": 5}
            assert first.notes == second.notes == []
        """,
        method,
    )
    assert result.stderr == ""


@pytest.mark.parametrize("method", METHODS)
def test_a_killed_worker_keeps_the_spans_that_it_finished(script, method):
    script(
        """
        def doomed():
            with span("never ends"):
                for index in range(5000):
                    task(index)
                os.kill(os.getpid(), signal.SIGKILL)

        if __name__ == "__main__":
            with ProfileSession(quiet=True) as report:
                worker = multiprocessing.get_context(sys.argv[1]).Process(target=doomed)
                worker.start()
                worker.join()
            assert worker.exitcode == -9
            assert tree(report, workers=True) == {"task": 5000} and report.notes == []
        """,
        method,
    )


def test_grandchildren_record_to_every_session_above_them(script, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    script(
        """
        def child():
            with ProfileSession(quiet=True) as own, span("child"):
                subprocess.run([sys.executable, __file__, "grandchild"], check=True)
            assert counts(own) == {"child": 1, "task": 1}

        if sys.argv[1:]:
            task()
        else:
            with ProfileSession(quiet=True) as report:
                worker = multiprocessing.get_context("fork").Process(target=child)
                worker.start()
                worker.join()
            assert worker.exitcode == 0 and counts(report) == {"child": 1, "task": 1}
        """,
        env={"TMPDIR": temporary},
    )
    assert list(temporary.iterdir()) == []


def test_a_forked_child_that_leaves_the_with_block_does_not_end_the_session(script):
    result = script("""
        with ProfileSession("run") as report, span("around"):
            if pid := os.fork():
                os.waitpid(pid, 0)
            task()
        if pid:
            assert tree(report) == {"around": 1, "around/task": 1}
            assert tree(report, workers=True) == {"task": 1} and report.notes == []
    """)
    assert result.stdout.count("main (") == 1


def test_a_child_records_from_its_first_span_and_not_from_import(script, tmp_path):
    script("""
        with ProfileSession("run", quiet=True):
            subprocess.run([sys.executable, "-c", "import underlay_profiling"], check=True)
    """)
    assert len(list((tmp_path / "run").iterdir())) == 1


def test_the_variable_records_a_whole_program(script, tmp_path):
    body = """
        if __name__ == "__main__":
            os.makedirs("elsewhere", exist_ok=True)
            os.chdir("elsewhere")
            with span("main"), multiprocessing.get_context("spawn").Pool(2) as pool:
                pool.map(task, range(6))
    """
    assert script(body, env={"UNDERLAY_PROFILE": "runs/today"}).stdout == ""
    report = load_report(tmp_path / "runs/today")
    assert (tree(report), tree(report, workers=True)) == ({"main": 1}, {"task": 6})
    assert report.notes == []
    script(body, env={"UNDERLAY_PROFILE": "runs/today"})
    assert "several runs" in load_report(tmp_path / "runs/today").notes[0]


def test_a_folder_can_be_read_during_the_run_and_after_a_crash(tmp_path, monkeypatch):
    code = (
        "from underlay_profiling import span\nimport itertools\n"
        "for i in itertools.count():\n"
        "    with span('step', i=i), span(f'part {i % 1000}'): pass\n"
        "    if i == 100: print(flush=True)"
    )
    monkeypatch.setenv("UNDERLAY_PROFILE_MAX_RECORDS", "300000")
    environment = {**os.environ, "UNDERLAY_PROFILE": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", code], env=environment, stdout=-1) as program:
        try:
            program.stdout.readline()
            reports = [load_report(tmp_path) for _ in range(10)]
        finally:
            program.kill()
    reports.append(load_report(tmp_path))
    counts = [report.stats["step"].count for report in reports]
    assert counts == sorted(counts)
    assert counts[0] > 100
    assert not [note for report in reports for note in report.notes if "was cut" not in note]


ONE_SPAN = "from underlay_profiling import span\nwith span('step'): print('ran')"


def test_a_folder_that_cannot_be_made_costs_one_warning_and_not_the_program(tmp_path):
    (tmp_path / "file").touch()
    result = run_code(f"{ONE_SPAN}\n{ONE_SPAN}", env={"UNDERLAY_PROFILE": tmp_path / "file"})
    assert result.stdout == "ran\nran\n"
    assert result.stderr.count("cannot record a profile in") == 1


def test_a_parent_that_has_gone_is_ignored(tmp_path):
    result = run_code(ONE_SPAN, env={"UNDERLAY_PROFILE_PARENTS": tmp_path / "gone"})
    assert (result.stdout, result.stderr) == ("ran\n", "")


def test_a_file_that_cannot_grow_keeps_its_spans_and_counts_the_lost(script, tmp_path):
    result = script(
        """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        for index in range(10_000):
            task()
        """,
        env={"UNDERLAY_PROFILE": "run"},
    )
    assert result.stderr.count("cannot extend") == 1
    report = load_report(tmp_path / "run")
    kept = report.stats["task"].count
    assert kept > 1000
    [note] = report.notes
    assert f"lost {10_000 - kept:,} records" in note
