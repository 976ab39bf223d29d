"""Trouble with the temporary folder, each in a new process, as the folder lasts as long as one."""

import pytest

from tests.support import run_code


def test_a_full_temporary_folder_does_not_cost_the_session_its_own_spans():
    pytest.importorskip("resource")
    run_code("""
        import resource, warnings
        from underlay_profiling import ProfileSession, is_recording, span

        session = ProfileSession(quiet=True)
        with warnings.catch_warnings(record=True) as caught, session as report:
            resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
            session.pause()
            session.unpause()
            with span("step"):
                pass
        assert report.stats["step"].count == 1 and not is_recording()
        assert "child processes are not recorded" in str(caught[0].message)
    """)


def test_a_deleted_temporary_folder_is_noted_and_the_next_session_makes_another():
    run_code("""
        import os, shutil, subprocess, sys
        from underlay_profiling import ProfileSession, span

        with ProfileSession(quiet=True) as report, span("step"):
            shutil.rmtree(os.environ["UNDERLAY_PROFILE_PARENTS"].split(os.pathsep)[-1])
        assert report.stats["step"].count == 1
        assert "was deleted, with whatever child processes had recorded" in report.notes[0]

        child = "from underlay_profiling import span; span('child')(int)()"
        with ProfileSession(quiet=True) as report:
            subprocess.run([sys.executable, "-c", child], check=True)
        assert report.stats["child"].count == 1 and report.notes == []
    """)
