import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile

import pytest

import underlay_helpers as h
from tests.support import run, run_code, write


def test_facts_agree_with_platform():
    assert (platform.system() == "Darwin", platform.system() == "Windows") == (h.OSX, h.WIN)
    assert (platform.machine() in ("x86_64", "AMD64")) == h.ARCH_X86


@pytest.mark.parametrize(("value", "expected"), [("true", True), ("", False), ("False", False)])
def test_ci_reads_the_environment(value, expected):
    result = run_code("from underlay_helpers import CI; print(CI)", env={"CI": value})
    assert result.stdout == f"{expected}\n"


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_cpu_count_respects_affinity():
    result = run_code("""
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        from underlay_helpers import CPU_COUNT
        print(CPU_COUNT)
    """)
    assert result.stdout == "1\n"


def test_temp_appends_the_user_as_plain_text(monkeypatch):
    monkeypatch.setenv("LOGNAME", "lab/ml")
    assert h.temp("x", append_user=True) == os.path.join(tempfile.gettempdir(), "x.lab_ml")


@pytest.mark.skipif(h.WIN, reason="needs a passwd database")
def test_temp_serves_a_user_with_no_passwd_entry(monkeypatch):
    for name in "LOGNAME", "USER", "LNAME", "USERNAME":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(os, "getuid", lambda: 1_987_654)
    assert h.temp("x", append_user=True).endswith("x.1987654")


@pytest.mark.parametrize("name", ["/etc/x", "../x", "a/../../x"])
def test_temp_stays_in_the_temporary_folder(name):
    with pytest.raises(ValueError, match="inside the temporary folder"):
        h.temp(name)


def test_system_keeps_quoted_arguments_and_expands_nothing():
    echo = shlex.join([sys.executable, "-c", "import sys; print(sys.argv[1:])"])
    assert h.system(f'{echo} "a b" $HOME ; *') == "['a b', '$HOME', ';', '*']"


def test_system_passes_options_on_and_raises_on_failure():
    shout = [sys.executable, "-c", "print(input().upper())"]
    assert h.system(shout, input=b"hi") == h.system(shout, input="hi", text=True) == "HI"
    with pytest.raises(subprocess.CalledProcessError):
        h.system([sys.executable, "-c", "exit(3)"])


@pytest.mark.skipif(
    not (shutil.which("cc") and shutil.which("objdump")), reason="needs cc, objdump"
)
def test_cpu_objdump_prints_a_compiled_function(tmp_path, capsys):
    run("cc", "-c", write(tmp_path / "f.c", "int answer(void) { return 42; }"), cwd=tmp_path)
    h.cpu_objdump((tmp_path / "f.o").read_bytes())
    printed = capsys.readouterr().out
    assert "answer>:" in printed and "ret" in printed


def test_capstone_flatdump_prints_each_instruction(capsys):
    pytest.importorskip("capstone")
    h.capstone_flatdump(b"\x90\xc3" if h.ARCH_X86 else bytes.fromhex("1f2003d5c0035fd6"))
    assert capsys.readouterr().out.split()[1::2] == ["nop", "ret"]


def test_capstone_flatdump_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "capstone", None)
    with pytest.raises(ImportError, match="pip install capstone"):
        h.capstone_flatdump(b"\x90")
