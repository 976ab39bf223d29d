import pstats
import re
import time

import pytest

from underlay_profiling import Profiling


def leaf():
    time.sleep(0.01)


def branch():
    for _ in range(3):
        leaf()


def test_functions_are_printed_with_their_main_caller_and_saved(capsys, tmp_path):
    with Profiling(frac=1, fn=tmp_path / "run.prof", ts=3):
        branch()
    rows = capsys.readouterr().out.splitlines()[1:]
    assert ":branch" in rows[0]
    found = re.fullmatch(
        r"3 +\S+ +(\S+)  \S+:leaf <- test_cprofile.py:\d+:branch \(100%\)", rows[1]
    )
    saved = pstats.Stats(str(tmp_path / "run.prof")).get_stats_profile().func_profiles["leaf"]
    assert float(found[1]) == pytest.approx(saved.cumtime * 1000 / 3, abs=0.5)


def test_frac_and_sort_choose_the_rows(capsys):
    with Profiling(frac=0.01, sort="name"):
        branch()
    (row,) = capsys.readouterr().out.splitlines()[1:]
    assert "time.sleep" in row


def test_a_recursive_function_is_profiled_once_and_a_disabled_one_never(capsys, tmp_path):
    @Profiling(frac=1)
    def down(n):
        return n and down(n - 1)

    assert down(3) == 0
    assert capsys.readouterr().out.count("main caller") == 1
    with Profiling(enabled=False, fn=tmp_path / "run.prof"):
        branch()
    assert (capsys.readouterr().out, list(tmp_path.iterdir())) == ("", [])


@pytest.mark.parametrize("options", [{"sort": "speed"}, {"frac": 20}, {"ts": 0}])
def test_a_bad_option_is_refused_before_the_run(options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))} "):
        Profiling(**options)


def test_a_second_profiler_is_refused_and_the_first_goes_on(capsys):
    with Profiling(frac=1):
        with pytest.raises(ValueError, match="already active"), Profiling():
            pass
        leaf()
    assert ":leaf" in capsys.readouterr().out
