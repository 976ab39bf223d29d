"""A jitted helper keeps the globals of its first call, so its old answer must not be stored."""

import pytest

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

PROGRAM = """
import {library}
from underlay_diskcache import memoize

SCALE = 2

@{library}.jit
def scale(x):
    return x * SCALE

@memoize
def f(x):
    return int(scale(x))
"""


@pytest.fixture(params=["numba", "jax"])
def program(request, load):
    pytest.importorskip(request.param)
    return lambda more="": load("jitted", PROGRAM.format(library=request.param) + more)


@pytest.mark.parametrize(
    "before", ["f(1); SCALE = 3", "scale(1); SCALE = 3", "scale(1); globals()['SCALE'] = 3"]
)
def test_an_answer_from_before_a_change_is_returned_and_not_stored(program, before):
    with pytest.warns(RuntimeWarning, match="`scale` is jitted"):
        assert program(before).f(10) == 20
    assert program("SCALE = 3").f(10) == 30


@pytest.mark.parametrize("before", ["", "scale(1)", "SCALE = 2"])
def test_it_is_stored_when_nothing_has_changed_since_it_was_compiled(program, before):
    module = program(before)
    assert (module.f(1), module.f(2)) == (2, 4)
    assert program().f.explain(1).hit and program().f.explain(2).hit


def test_clearing_jaxs_cache_is_enough(load):
    pytest.importorskip("jax")
    module = load("jitted", PROGRAM.format(library="jax") + "scale(1); SCALE = 3")
    with pytest.warns(RuntimeWarning, match=r"scale.clear_cache\(\)"):
        module.f(1)
    module.scale.clear_cache()
    assert module.f(1) == 3 and module.f.explain(1).hit


@pytest.mark.parametrize(
    "call", ["jax.jit(scale)(x)", "jax.lax.cond(True, scale, scale, x)", "partial(x)"]
)
def test_jax_keeps_its_trace_of_a_plain_function_too(load, call):
    pytest.importorskip("jax")
    source = PROGRAM.format(library="jax").replace("@jax.jit", "").replace("scale(x))", f"{call})")
    source += "partial = jax.jit(jax.tree_util.Partial(scale))\n"
    module = load("jitted", source)
    assert module.f(1) == 2 and module.f.explain(1).hit
    module.SCALE = 3
    with pytest.warns(RuntimeWarning, match="may be out of date"):
        module.f(10)
    assert load("jitted", source + "SCALE = 3").f(10) == 30
