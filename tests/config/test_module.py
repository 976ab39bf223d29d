import copy
import math
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from tests.support import write
from underlay_config import ConfigModule, Context, patch_object


def elsewhere(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def test_each_source_outranks_the_one_before(make, monkeypatch, tmp_path):
    def told():
        info = config.explain("inner.a")
        assert (info.value, info.default, info.variable) == (config.inner.a, 1, "LIB_INNER_A")
        return info.value, info.source, info.where

    body = "class inner:\n  a = 1"
    config = make(body, "env_prefix='LIB'")
    assert told() == (1, "default", None)
    monkeypatch.setenv("LIB_INNER_A", "2")
    config = make(body, "env_prefix='LIB_'")
    assert told() == (2, "env", "LIB_INNER_A")
    config.load_file(write(tmp_path / "a.toml", "inner.a = 3"))
    assert told() == (3, "file", str(tmp_path / "a.toml"))
    config.inner.a = 4
    assert told() == (4, "assignment", None)
    with config.patch("inner.a", 5):
        config.inner.a = 6
        assert told() == (6, "patch", None)
        config.reset()
        assert told() == (5, "patch", None)
    assert told() == (2, "env", "LIB_INNER_A")


def test_describe_lists_every_option_with_its_help(config):
    config.precision = "bf16"
    config.unroll = 4
    rows = config.describe()
    assert [row.name for row in rows] == list(config.get_config_copy())
    assert [tuple(row) for row in rows if row.changed] == [
        (
            "precision",
            "bf16",
            "fp32",
            "assignment",
            None,
            "MYLIB_PRECISION",
            "The type.",
            True,
            True,
        )
    ]


def test_an_assignment_is_seen_by_every_thread(config):
    elsewhere(lambda: setattr(config.triton, "cudagraphs", True))
    config.unroll = 8
    assert config.triton.cudagraphs and elsewhere(lambda: config.unroll) == 8


def test_racing_assignments_and_first_patches_leave_one_value_and_its_hash(make):
    config = make("\n".join(f"a{index} = 0" for index in range(300)))
    start = threading.Barrier(4)

    def work(value):
        for index in range(300):
            start.wait(60)
            if value == 3 and index % 2:
                with config.patch(f"a{index}", -1):
                    assert getattr(config, f"a{index}") == -1
                    config.get_hash()
            else:
                setattr(config, f"a{index}", value)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert all(getattr(config, row.name) == row.value for row in config.describe())
    twin = make("\n".join(f"{row.name} = {row.value}" for row in config.describe()))
    assert config.get_hash() == twin.get_hash()


def test_an_unknown_name_gets_the_nearest(config):
    with pytest.raises(AttributeError, match="sample has no option 'unrol'; did you mean 'unroll'"):
        config.unrol = 1
    with pytest.raises(AttributeError, match="did you mean 'cudagraphs'"):
        config.triton.cudagraph = True
    with pytest.raises(AttributeError, match="is a section"):
        config.triton = True
    with pytest.raises(KeyError, match=r"did you mean 'triton\.tuning\.rounds'"):
        config.explain("rounds")


@pytest.mark.parametrize(
    "way",
    [
        lambda config, changes: config.patch(changes),
        lambda config, changes: config.load_config(changes),
        lambda config, changes: config._make_closure_patcher(**changes),
    ],
)
@pytest.mark.parametrize(
    ("bad", "error"),
    [({"rat": 1}, KeyError), ({"rate": "x"}, TypeError), ({"precision": "x"}, ValueError)],
)
def test_one_bad_change_stops_them_all(config, way, bad, error):
    with pytest.raises(error):
        way(config, {"unroll": 8, **bad})
    assert config.explain("unroll").source == "default"


@pytest.mark.parametrize("create", [False, True])
@pytest.mark.parametrize("name", ["a", "max"])
@pytest.mark.parametrize("assigned", [False, True])
def test_mock_puts_back_the_value_and_its_source(make, create, name, assigned):
    config = make(f"{name} = 1\nclass inner:\n  {name} = 1")
    for holder in (config, config.inner):
        if assigned:
            setattr(holder, name, 2)
        before = config.describe(), config.get_hash()
        with mock.patch.object(holder, name, 3, create=create):
            assert getattr(holder, name) == 3 and config.get_hash() != before[1]
            setattr(holder, name, 4)
        assert (config.describe(), config.get_hash()) == before


def test_mocks_nest_with_each_other_and_with_patches(config):
    with config.patch(unroll=1):
        with mock.patch("sample.unroll", 2):
            with mock.patch.object(config, "unroll", 3):
                assert config.unroll == 3
            assert config.unroll == 2
        assert config.unroll == 1
    with pytest.raises(TypeError), mock.patch.object(config, "unroll", "x"):
        pass
    assert config.unroll == 4


def test_monkeypatch_undoes_options_and_functions(make):
    config = make("a = [1]\ndef helper(): return 1\nclass inner:\n  b = 1")
    before = config.get_hash()
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(config, "a", [2])
        monkeypatch.setattr(f"{config.__name__}.inner.b", 2)
        monkeypatch.setattr(config, "helper", None)
        assert (config.a, config.inner.b, config.helper) == ([2], 2, None)
    assert (config.a, config.inner.b, config.helper(), config.get_hash()) == ([1], 1, 1, before)


def test_deleting_an_option_drops_its_assignment(config):
    config.unroll = 8
    del config.unroll
    assert config.unroll == 4


def test_patch_object_is_local_for_options_and_a_mock_otherwise(config):
    with patch_object(config, "unroll", 8), patch_object(config.triton, "cudagraphs", True):
        assert (config.unroll, config.triton.cudagraphs) == (8, True)
        assert elsewhere(lambda: (config.unroll, config.triton.cudagraphs)) == (4, False)
    with patch_object(math, "tau", 6):
        assert math.tau == 6
    assert math.tau == 2 * math.pi


def test_a_module_pickles_and_copies_by_name(config):
    assert pickle.loads(pickle.dumps(config)) is copy.deepcopy(config) is config


@pytest.fixture(params=["mock", "monkeypatch"])
def mocking(request):
    """Start a mock of an attribute, and return what stops it."""

    def start(holder, name, value):
        if request.param == "mock":
            (patcher := mock.patch.object(holder, name, value)).start()
            return patcher.stop
        (monkeypatch := pytest.MonkeyPatch()).setattr(holder, name, value)
        return monkeypatch.undo

    return start


def test_a_mock_undone_after_its_patch_has_ended_changes_nothing(config, level, mocking):
    with config.patch(unroll=2), Context(LEVEL=2):
        stops = mocking(config, "unroll", 3), mocking(level, "value", 3)
        assert config.unroll == level == 3
    with config.patch(unroll=5):
        stops[0]()
        assert config.unroll == 5
    stops[1]()
    assert (config.unroll, config.explain("unroll").source, level.value) == (4, "default", 0)


def test_a_mock_undone_inside_a_later_patch_is_undone_for_the_process(config, mocking):
    stop = mocking(config, "unroll", 3)
    with config.patch(unroll=2):
        stop()
        assert (config.unroll, elsewhere(lambda: config.unroll)) == (2, 4)
    assert config.explain("unroll")[1:4] == (4, 4, "default")


def test_monkeypatch_undoes_a_deletion(config):
    config.unroll = 8
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.delattr(config, "unroll")
        assert config.unroll == 4
    assert config.unroll == 8


@pytest.mark.parametrize("name", ["add_arguments", "as_dict", "parse_args", "save_file", "sweep"])
def test_an_option_named_like_a_newer_method_hides_it(make, name):
    config = make(f"{name} = 1\nclass inner:\n  {name} = keys = 2")
    with config.patch({name: 3}):
        assert getattr(config, name) == 3
        assert ConfigModule.as_dict(config) == {name: 3, "inner": {name: 2, "keys": 2}}
    setattr(config.inner, name, 4)
    assert getattr(copy.deepcopy(config.inner), name) == getattr(config.inner, name) == 4
