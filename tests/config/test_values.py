import collections
import copy
import heapq
import json
import operator
import pickle
from unittest import mock

import pytest

from underlay_config import CONFIG_TYPES


@pytest.mark.parametrize("value", [[3, 1], {3: 1}, {3, 1}])
def test_no_method_of_a_container_edits_an_option(config, value):
    """Tries every method, so that one added by a later Python is caught too."""
    config.anything = value
    for name in set(dir(value)) - {"__init__", "__class__"}:
        for arguments in [(), (0,), (3,), (0, 5), ([(7, 7)],), ({3},), ({7},), ({7: 7},)]:
            try:  # noqa: SIM105
                getattr(config.anything, name)(*arguments)
            except (AttributeError, LookupError, TypeError, ValueError):
                pass
            assert config.anything == value, name


def test_nested_containers_are_read_only_and_the_error_shows_the_way(config):
    config.anything = {"k": ([1],)}
    with pytest.raises(TypeError, match="assign or patch a new one"):
        config.anything["k"][0].append(2)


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


@pytest.mark.parametrize(
    "duplicate",
    [
        copy.copy,
        copy.deepcopy,
        operator.methodcaller("copy"),
        lambda v: pickle.loads(pickle.dumps(v)),
    ],
)
@pytest.mark.parametrize("value", [[1], {1: 2}, {1}])
def test_copies_are_ordinary_containers(config, duplicate, value):
    config.anything = value
    assert repr(config.anything) == repr(value) and isinstance(config.anything, CONFIG_TYPES)
    assert type(duplicate(config.anything)) is type(value) and duplicate(config.anything) == value


def test_values_can_be_written_as_json(config):
    assert json.dumps([config.names, config.weights]) == '[["a"], {}]'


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


def test_code_that_reaches_past_a_lists_methods_cannot_change_the_default(config):
    before = config.get_hash()
    heapq.heappush(config.names, "A")
    assert config.explain("names").default == ["a"]
    config.reset()
    assert (config.names, config.get_hash()) == (["a"], before)


def test_mock_gives_a_list_its_source_back(config):
    with mock.patch.object(config, "names", ["b"]):
        assert config.names == ["b"]
    assert (config.names, config.explain("names").source) == (["a"], "default")


def test_a_numpy_scalar_is_told_apart_from_pythons_own(config):
    np = pytest.importorskip("numpy")
    with pytest.raises(TypeError, match=r"type numpy\.bool.*tolist"):
        config.verbose = np.True_
