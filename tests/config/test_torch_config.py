"""PyTorch's own config modules and their lesser names, on our engine."""

import importlib.util
import sys
import types
import unittest
from pathlib import Path

import pytest

from underlay_config import ContextDecorator, install_config_module


@pytest.fixture
def inductor(monkeypatch):
    """A second `torch._inductor.config`, whose last line calls our function."""
    pytest.importorskip("torch")
    theirs = importlib.import_module("torch._inductor.config")
    monkeypatch.setenv("TORCHINDUCTOR_FX_GRAPH_CACHE", "0")
    monkeypatch.setattr("torch.utils._config_module.install_config_module", install_config_module)
    ours = types.ModuleType(theirs.__name__)
    ours.__file__ = theirs.__file__
    monkeypatch.setitem(sys.modules, ours.__name__, ours)
    exec(compile(Path(ours.__file__).read_bytes(), ours.__file__, "exec"), vars(ours))
    return ours, theirs


def custom_pass(graph):
    pass


def test_inductors_config_loads_with_the_same_values(inductor):
    ours, theirs = inductor
    expected = {**theirs.get_config_copy(), "fx_graph_cache": False}
    expected.pop("TYPE_CHECKING", None)  # An import, which torch takes for an option.
    assert len(expected) > 150
    assert {name: ours.explain(name).value for name in expected} == expected
    before = ours.get_hash()
    ours.load_config(ours.save_config())
    with ours.patch({"post_grad_custom_pre_pass": custom_pass, "triton.cudagraphs": True}):
        assert ours.post_grad_custom_pre_pass is custom_pass and ours.get_hash() != before
    assert ours.get_hash() == before
    with ours.patch(reorder_for_compute_comm_overlap_passes=[custom_pass]):  # noqa: SIM117
        with pytest.raises(TypeError, match="a function cannot be saved"):
            ours.save_config()


def test_an_alias_of_another_of_torchs_modules_follows_it(inductor):
    ours, theirs = inductor
    before = ours.get_hash()
    is_alias = "force_disable_caches: bool = Config(alias" in Path(ours.__file__).read_text()
    with theirs.patch(force_disable_caches=True):
        assert (ours.force_disable_caches, ours.get_hash() != before) == (is_alias, is_alias)
    assert (ours.force_disable_caches, ours.get_hash()) == (False, before)


class Noting(ContextDecorator):
    def __init__(self):
        self.events = []

    def __enter__(self):
        self.events.append("in")

    def __exit__(self, *error):
        self.events.append("out")


@pytest.mark.parametrize("fails", [False, True])
def test_a_context_decorator_holds_once_around_a_test_case(fails):
    noting = Noting()

    @noting
    class Case(unittest.TestCase):
        @classmethod
        def setUpClass(cls):
            noting.events.append("set up")
            assert not fails

        def test_one(self):
            noting.events.append("test")

        test_two = test_one

    unittest.defaultTestLoader.loadTestsFromTestCase(Case).run(unittest.TestResult())
    assert noting.events == ["in", "set up", *["test"] * (0 if fails else 2), "out"]
    assert Case.__qualname__.endswith(".Case") and Case.__module__ == __name__


def test_a_context_decorator_wraps_a_function_and_needs_its_methods():
    noting = Noting()
    assert noting(lambda: list(noting.events))() == ["in"] and noting.events == ["in", "out"]
    with pytest.raises(NotImplementedError, match="__enter__"), ContextDecorator():
        pass
