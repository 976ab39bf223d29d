"""Trouble with the temporary folder, each in a new process, as the folder lasts as long as one."""

import os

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


POOLS = {
    "joblib": "import joblib as j; each = lambda: j.Parallel(2)(map(j.delayed(work), range(4)))",
    "fork": "p = multiprocessing.get_context('fork').Pool(2); each = lambda: p.map(work, range(4))",
}


@pytest.mark.parametrize("pool", POOLS)
def test_workers_that_are_older_than_the_first_session_are_recorded(pool):
    pytest.importorskip("joblib" if pool == "joblib" else "fcntl")
    run_code(f"""
        import multiprocessing
        from underlay_profiling import ProfileSession, span

        def work(index):
            with span("work"):
                pass

        {POOLS[pool]}
        each()
        with ProfileSession(quiet=True) as report:
            each()
        assert report.stats["work"].count == 4 and report.notes == []
    """)


def test_older_workers_that_cannot_find_the_session_are_noted():
    run_code("""
        import multiprocessing, os
        from underlay_profiling import ProfileSession
        from underlay_profiling._recording.registry import folder_of

        os.mkdir(taken := folder_of(os.getpid()))
        with multiprocessing.Pool(1), ProfileSession(quiet=True) as report:
            os.rmdir(taken)
        assert "workers that began before the session were not recorded" in report.notes[0]
    """)


def test_nothing_is_mapped_when_the_folder_is_removed_as_windows_demands():
    if not os.path.exists("/proc/self/maps"):
        pytest.skip("needs /proc, to see what is mapped")
    code = """
        import shutil
        from underlay_profiling import ProfileSession

        def remove(folder, real=shutil.rmtree, **options):
            print(folder in open("/proc/self/maps").read())
            real(folder, **options)

        shutil.rmtree = remove
        with ProfileSession(quiet=True):
            pass
    """
    assert run_code(code).stdout == "False\n"
