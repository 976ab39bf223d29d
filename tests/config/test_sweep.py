import itertools
import pickle
import re
from pathlib import Path

import pytest

from tests.support import run_code, run_python, write


def test_a_grid_gives_every_combination_with_the_last_option_fastest(config):
    runs = config.sweep({"rate": (1, 2), "triton": {"tuning.rounds": iter(range(2))}})
    seen = []
    for run in runs:
        with run as entered:
            seen.append((config.rate, config.triton.tuning.rounds))
        assert entered is run and tuple(run.changes.values()) == seen[-1]
    assert seen == [(1.0, 0), (1.0, 1), (2.0, 0), (2.0, 1)]
    assert list(runs[0].changes) == ["rate", "triton.tuning.rounds"] and config.rate == 0.5


def test_a_list_gives_its_points_and_nothing_edits_a_run(config):
    first, second = config.sweep([{"names": ["x"], "verbose": True}, {}])
    first.changes["names"].append("y")
    with first:
        config.names.append("z")
    assert first(config.as_dict)()["names"] == first.changes["names"] == ["x"]
    assert second.changes == {} and re.fullmatch(r"run_[0-9a-f]{12}", second.name)


@pytest.mark.parametrize(
    ("points", "error", "message"),
    [
        ({"rate": [1, 2, "x"]}, TypeError, "sample.rate: expected float"),
        ({"rat": [1]}, KeyError, "did you mean 'rate'"),
        ({"precision": "bf16"}, TypeError, "expected a list of the values to try, got 'bf16'"),
        ({"unroll": 8}, TypeError, "expected a list"),
        ({"unroll": []}, ValueError, "no values to try"),
        ({"unroll": itertools.count()}, ValueError, "at most 100,000"),
        (dict.fromkeys(["unroll", "rate", "limit"], range(100)), ValueError, "at most 100,000"),
        ({"triton.trace": [True], "triton": {"trace": [False]}}, ValueError, "given twice"),
        ([{"rate": 1}, {"precision": "x"}], ValueError, "point 1 .*expected one of"),
        ([("rate", 1)], TypeError, "expected a dict of options"),
    ],
)
def test_every_value_is_checked_before_the_first_run(config, points, error, message):
    with pytest.raises(error, match=message):
        config.sweep(points)


def test_names_are_short_safe_and_distinct(config):
    values = ["a", "A", "../..", "a/b", "a b", "é", "è", "x" * 500, "x" * 501, 1, "1", [1], None]
    names = [run.name for run in config.sweep({"anything": [*values, Path("/a")]})]
    assert len({name.lower() for name in names}) == len(names)
    assert all(re.fullmatch(r"[a-z][\w.-]{,63}", name, re.ASCII) for name in names)
    assert not any(".." in name for name in names)


def test_a_name_depends_on_the_point_alone(config, tmp_path):
    code = """
        import sample
        sample.verbose = True
        print(*(run.name for run in sample.sweep({"rate": [1e-4], "precision": {"fp32", "bf16"}})))
    """
    ours = [config.sweep([{"precision": p, "rate": 1e-4}])[0].name for p in ("bf16", "fp32")]
    assert ours[0].startswith("precision-bf16_rate-0.0001_")
    for seed in (1, 2):
        assert run_code(code, cwd=tmp_path, env={"PYTHONHASHSEED": seed}).stdout.split() == ours


def test_numpy_can_give_the_values(config):
    np = pytest.importorskip("numpy")
    runs = config.sweep({"rate": np.logspace(0, 1, 2), "unroll": np.arange(1)})
    assert repr([run.changes for run in runs]) == repr(
        [{"rate": r, "unroll": 0} for r in (1.0, 10.0)]
    )


def test_a_run_pickles_twice_and_keys_by_its_point(config):
    first, second = config.sweep({"verbose": [False, True]})
    assert first.__cache_key__() != second.__cache_key__()
    copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(second))))
    with copy:
        assert (config.verbose, copy.name, copy.changes) == (True, second.name, {"verbose": True})


def test_a_spawned_worker_gets_the_point_and_the_overrides_around_it(config, tmp_path):
    script = """
        import multiprocessing, sample
        from concurrent.futures import ProcessPoolExecutor

        def work(run):
            with run:
                return sample.unroll, sample.rate, sample.limit, sample.verbose

        if __name__ == "__main__":
            sample.parse_args()
            with sample.patch(limit=3):
                runs = sample.sweep({"unroll": [1, 2]})
            sample.verbose = True
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                print(*pool.map(work, runs))
    """
    printed = run_python(write(tmp_path / "main.py", script), "rate=2", "unroll=9").stdout
    assert printed == "(1, 2.0, 3, True) (2, 2.0, 3, True)\n"


def test_a_grid_may_come_from_a_file(config):
    grid = {"shape": [[3, 4]], "folder": ["a"], "mode": ["exact"], "anything": [[5]]}
    [run] = config.sweep(grid)
    [same] = config.sweep([{name: values[0] for name, values in grid.items()}])
    with run:
        assert (config.shape, config.folder.name, config.anything) == ((3, 4), "a", [5])
        assert config.mode is config.Mode.EXACT and run.name == same.name
