import json
import os
import random
import signal
import subprocess
import sys

import pytest

from tests.support import write
from underlay import ProfileReport, load_report

from .conftest import COMMAND
from .terminal import needs_terminal, on_terminal

PROGRAM = """
import sys, time
from underlay import span

for _ in range(3):
    with span("step"):
        pass
if sys.argv[1] == "wait":
    try:
        print("ready", flush=True)
        time.sleep(200)
    except KeyboardInterrupt:
        with span("checkpoint"):
            time.sleep(0.3)
        print("saved once")
        raise
sys.exit(int(sys.argv[1]))
"""


@pytest.fixture
def program(tmp_path):
    return [sys.executable, write(tmp_path / "train.py", PROGRAM)]


def saved(path, seconds):
    report, noise = ProfileReport(), random.Random(str(seconds))
    for _ in range(200):
        report.record("step", seconds * noise.uniform(0.99, 1.01))
    return report.save(path)


def test_run_prints_the_table_saves_it_and_passes_on_the_status(underlay, program, tmp_path):
    (tmp_path / "tmp").mkdir()
    env = {"TMPDIR": tmp_path / "tmp"}
    result = underlay("profile", "run", "-o", "run.json", "--", *program, "7", status=7, env=env)
    assert "step" in result.stdout
    assert load_report(tmp_path / "run.json").stats["step"].count == 3
    assert list((tmp_path / "tmp").iterdir()) == []


def test_run_leaves_the_commands_own_options_alone(underlay):
    command = sys.executable, "-c", "import sys; print(sys.argv)", "-o"
    result = underlay("profile", "run", "--spans-only", *command)
    assert result.stdout == "['-c', '-o']\n" and "recorded no spans" in result.stderr


def test_run_with_json_prints_nothing_else_on_stdout(underlay):
    result = underlay("profile", "run", "--json", "--", sys.executable, "-c", "print('epoch 1')")
    assert json.loads(result.stdout)[-1]["name"] == "(no span)" and "epoch 1" in result.stderr


def test_run_profiles_a_program_that_knows_nothing_of_it_and_keeps_the_records(underlay, tmp_path):
    write(tmp_path / "site" / "sitecustomize.py", "THEIRS = True")
    code = """
        import sitecustomize, sys, time
        assert sitecustomize.THEIRS and not any("startup" in folder for folder in sys.path)
        def nap(): time.sleep(1)
        nap()
    """
    args = (
        "profile",
        "run",
        "--records",
        "kept",
        "--",
        sys.executable,
        write(tmp_path / "a.py", code),
    )
    path = os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))
    result = underlay(*args, env={"PYTHONPATH": path})
    assert "nap (a.py:4)" in result.stdout and result.stderr == ""
    assert underlay("profile", "status", "kept").stdout.startswith("main: exited, pid")
    assert "holds records already" in underlay(*args, env={"PYTHONPATH": path}).stderr


def test_run_says_why_a_python_was_not_recorded(underlay, mistake):
    assert "-I" in underlay("profile", "run", "--", sys.executable, "-I", "-c", "pass").stderr
    assert "no record files" in mistake("profile", "status", ".")


def test_run_refuses_mistakes_before_it_starts(mistake):
    assert ".json" in mistake("profile", "run", "-o", "run.txt", "--", sys.executable, "-V")
    assert "-- python train.py" in mistake("profile", "run", "--", "train.py")


def test_run_keeps_the_records_when_it_cannot_save(underlay, program, tmp_path):
    args = "profile", "run", "-o", "train.py/run.json", "--", *program, "0"
    result = underlay(*args, status=2, env={"TMPDIR": tmp_path})
    assert load_report(result.stderr.split("kept in ")[1].strip()).stats["step"].count == 3


@needs_terminal
def test_ctrl_c_interrupts_the_command_once_and_still_reports(program, tmp_path):
    args = "profile", "run", "--", *program, "wait"
    status, screen = on_terminal(*args, cwd=tmp_path, when=b"ready", type=b"\x03")
    assert status == 130 and "checkpoint" in screen.partition("calls")[2]
    assert "saved once\r\n" in screen


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_from_a_scheduler_is_passed_on(program, number):
    command = [COMMAND, "profile", "run", "--json", "--", *program, "wait"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        assert process.stderr.readline() == "ready\n"
        process.send_signal(number)
        rows = json.loads(process.communicate()[0])
    assert process.returncode == 128 + number
    assert {row["name"]: row["count"] for row in rows}["step"] == 3


def test_report_reads_a_trace_and_writes_a_page(underlay, tmp_path):
    saved(tmp_path / "run.json", 0.01)
    assert "step" in underlay("profile", "report", "run.json").stdout
    assert json.loads(underlay("profile", "report", "run.json", "--json").stdout)[0]["count"] == 200
    assert underlay("profile", "report", "run.json", "-o", "run.html").stdout == ""
    assert (tmp_path / "run.html").read_text().lower().startswith("<!doctype html>")


def test_report_names_what_it_cannot_read(mistake, tmp_path):
    assert "absent.json" in mistake("profile", "report", "absent.json")
    assert "notes.json" in mistake("profile", "report", write(tmp_path / "notes.json", "hello"))
    assert "no record files" in mistake("profile", "report", ".")


def test_compare_fails_only_past_the_limit(underlay, mistake, tmp_path):
    old, new = saved(tmp_path / "old.json", 0.010), saved(tmp_path / "new.json", 0.014)
    result = underlay("profile", "compare", old, new, "--json", status=1)
    assert json.loads(result.stdout)["regressions"] == ["step"]
    assert "No span" in underlay("profile", "compare", old, new, "--fail-over", "50%").stdout
    assert "faster" in underlay("profile", "compare", new, old).stdout
    assert "such as 10%" in mistake("profile", "compare", old, new, "--fail-over", "0.5")
