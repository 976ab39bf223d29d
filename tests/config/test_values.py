import collections
import contextlib
import copy
import functools
import heapq
import json
import pickle
import typing
from unittest import mock

import pytest

from underlay_config import CONFIG_TYPES, snapshot


def test_augmented_assignment_assigns_a_new_value(config):
    before = config.get_hash()
    config.names += ["b"]
    config.tags |= {"t"}
    config.weights |= {"w": 1}
    assert (config.names, config.tags, config.weights) == (["a", "b"], {"t"}, {"w": 1.0})
    assert config.get_hash() != before and config.explain("names").default == ["a"]


def test_the_callers_container_is_copied(config):
    mine = ["x"]
    config.names = mine
    patch = config.patch(anything=mine)
    mine.append("y")
    with patch:
        assert config.names == config.anything == ["x"]


def test_subclasses_are_stored_as_their_base_unless_that_loses_names(config):
    config.anything = collections.OrderedDict(k=type("Real", (float,), {})(0.5))
    assert type(config.anything["k"]) is float
    with pytest.raises(TypeError, match=r"type .*Point"):
        config.anything = collections.namedtuple("Point", "x")(1)


def test_endless_and_explosive_values_are_refused(config):
    endless, explosive = [], [0] * 1000
    endless.append(endless)
    for _ in range(5):
        explosive = [explosive] * 1000
    with pytest.raises(ValueError, match="contains itself"):
        config.anything = endless
    with pytest.raises(ValueError, match="more than 1,000,000 items"):
        config.anything = explosive


def test_mock_gives_a_list_its_source_back(config):
    with mock.patch.object(config, "names", ["b"]):
        assert config.names == ["b"]
    assert (config.names, config.explain("names").source) == (["a"], "default")


EDITS = [
    lambda value: heapq.heappush(value["list"], 0),
    lambda value: value["list"].reverse(),
    lambda value: value["list"].__setitem__(0, True),  # Equal to what was there.
    lambda value: value["set"].add(2),
    lambda value: value["tuple"][0].append(10**5000),
    lambda value: value.update(list=value.pop("list")),  # The same items in another order.
]


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("patched", [False, True])
def test_an_edit_in_place_is_seen_by_the_hash_and_by_workers(make, edit, patched):
    value = {"list": [1, 2], "set": {1}, "tuple": ([],)}
    config, twin = make(f"a = {value}"), make(f"a = {value}")
    before = config.get_hash()
    with config.patch(a=value) if patched else contextlib.nullcontext():
        assert config.get_hash() == before
        edit(config.a), edit(value)
        twin.a = value
        assert config.get_hash() == twin.get_hash() != before
        assert config.explain("a").source == ("patch" if patched else "assignment")
        assert config.explain("a").changed
        taken = snapshot()
        config.reset()
        assert config.get_hash() == before
    with pickle.loads(pickle.dumps(taken)):
        assert config.get_hash() == twin.get_hash()


def test_each_use_of_a_patch_has_its_own_copy_of_a_list(config):
    patch = config.patch(names=["x"])

    @patch
    def steps():
        config.names.append("y")
        yield list(config.names)

    for _ in range(2):
        exec("with patch: config.names.append('z')", {"patch": patch, "config": config})
        assert list(steps()) == [["x", "y"]]
    with patch:
        assert config.names == ["x"]
    assert config.names == ["a"]


def test_a_refused_augmented_assignment_changes_nothing(config):
    for context in (contextlib.nullcontext(), config.patch(tags={"t"})):
        with context:
            before = set(config.tags)
            with pytest.raises(TypeError, match="expected str"):
                config.tags |= {1}
            assert config.tags == before


def test_an_edit_that_no_option_could_hold_is_reported_by_name(config, tmp_path):
    config.tags.add(1)
    with pytest.raises(TypeError, match=r"sample\.tags: expected str"):
        config.save_file(tmp_path / "a.json")
    config.names.append(object())
    with pytest.raises(TypeError, match=r"sample\.names was edited in place.*type object"):
        config.get_hash()


def test_containers_are_pythons_own(config, tmp_path):
    yaml = pytest.importorskip("yaml")
    config.weights = {"w": 1}
    held = {"names": config.names, "weights": config.weights}
    assert [type(config.names), type(config.weights), type(config.tags)] == [list, dict, set]
    assert yaml.safe_load(yaml.safe_dump(held)) == json.loads(json.dumps(held)) == held
    assert isinstance(config.names, CONFIG_TYPES) and copy.deepcopy(held) == held

    @typing.runtime_checkable
    class Keyed(typing.Protocol):
        def __cache_key__(self): ...

    assert not isinstance(config.names, Keyed) and not isinstance([], Keyed)


def test_numpys_numbers_are_taken_as_pythons(make):
    np = pytest.importorskip("numpy")
    config = make("import numpy\nsteps = numpy.int8(1)\nrate = 0.1\nflag = False\nany = None")
    config.steps, config.rate, config.flag = np.arange(3)[2], np.float32(0.5), np.True_
    with config.patch(any={np.uint64(2**63): [np.longdouble(2)]}):
        assert repr(list(config.as_dict().values())) == repr([2, 0.5, True, {2**63: [2.0]}])
    for value in (np.timedelta64(1, "ns"), np.complex64(1), np.zeros(2)):
        with pytest.raises(TypeError, match="cannot hold a value of type numpy"):
            config.any = value
    with pytest.raises(TypeError, match="expected int, got bool"):
        config.steps = np.True_


FUNCTIONS = """
from math import floor
def double(x): return 2 * x
hook: Callable[[int], int] = None
rounding: Callable = floor
passes = [double]
Alias: TypeAlias = list[int]
"""


def test_an_option_can_hold_functions(make):
    config = make(FUNCTIONS)
    assert list(config.as_dict()) == ["hook", "rounding", "passes"]
    config.hook = config.double
    assert (config.hook(2), config.rounding(2.5), config.passes[0](1)) == (4, 2, 2)
    with config.patch(hook=abs, passes=["named", int]):
        assert config.hook(-1) == 1
    with pytest.raises(TypeError, match="expected Callable"):
        config.hook = 1
    untyped = make("a = None")
    untyped.a = config.double
    with pytest.raises(TypeError, match="annotate the option as Callable"):
        untyped.a = functools.partial(config.double)


def test_functions_are_hashed_by_name_and_never_saved(make, tmp_path):
    config = make(FUNCTIONS, name="hooks")
    assert "passes=[<hooks:double>]\nrounding=<math:floor>" in config.__cache_key__()[0]
    closures = list(map(lambda n: lambda x: x + n, (1, 2)))
    functions = [None, abs, int, config.double, lambda x: x + 1, lambda x: x - 1, *closures]
    functions += [functools.partial(pow, exp=n) for n in (2, 3)]
    hashes = {config.patch(hook=function)(config.get_hash)() for function in functions}
    assert len(hashes) == len(functions)
    config.save_file(tmp_path / "defaults.json")
    config.hook = abs
    for save in (config.save_config, lambda: config.save_file(tmp_path / "a.json")):
        with pytest.raises(TypeError, match=r"hook: a function cannot be saved.*_save_config_ign"):
            save()
    with pytest.warns(UserWarning, match="left out: hook"):
        assert config.codegen_config() == ""
