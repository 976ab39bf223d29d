"""Helpers under `functools.cache`, whose old answers must not be stored under a new key."""

import pytest

pytestmark = pytest.mark.filterwarnings("error")

PROGRAM = """
import functools
import settings
from underlay_diskcache import memoize

OFFSET = 0
TABLE = {"bonus": 0}

def base():
    return settings.scale + OFFSET + TABLE["bonus"]

@functools.cache
def factor(n=1):
    return base() * n

@memoize
def whole(x):
    return x * factor(x)

@memoize
def outer(x):
    return whole(x)

@memoize(each="xs", batch_size=1)
def rows(xs):
    return [x * factor(x) for x in xs]
"""
SETTINGS = """
import sys
from underlay_config import install_config_module
scale = 2
install_config_module(sys.modules[__name__])
"""
CHANGES = {
    "global": lambda program: setattr(program, "OFFSET", 1),
    "in place": lambda program: program.TABLE.update(bonus=1),
    "option": lambda program: setattr(program.settings, "scale", 3),
    "inner helper": lambda program: setattr(program, "base", lambda: 3),
}
CALLS = {
    "whole": lambda program: program.whole(1),
    "nested": lambda program: program.outer(1),
    "each": lambda program: program.rows([1, 2])[0],
}
OUTDATED = r"`factor` is under functools.cache.*`factor.cache_clear\(\)`"


@pytest.fixture
def program(load):
    load("settings", SETTINGS)
    return load("program", PROGRAM)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_an_old_answer_is_not_stored_under_the_new_key(program, change, call):
    assert call(program) == 2
    change(program)
    with pytest.warns(RuntimeWarning, match=OUTDATED):
        assert call(program) == 2  # As the plain function gives.
    program.factor.cache_clear()
    assert call(program) == 3
    program.factor.cache_clear()
    assert call(program) == 3
    assert program.factor.cache_info().misses == 0


def test_a_helper_that_was_filled_before_a_hit_is_watched(program, load):
    program.whole(1)
    program = load("program", PROGRAM)
    assert program.factor(1) == program.whole(1) == 2
    program.OFFSET = 1
    with pytest.warns(RuntimeWarning, match=OUTDATED):
        program.whole(1)
    assert not program.whole.explain(1).hit


def test_results_are_stored_again_when_the_change_is_undone(program):
    program.whole(1)
    with program.settings.patch(scale=3), pytest.warns(RuntimeWarning, match=OUTDATED):
        program.whole(1)
    assert program.whole(2) == 8
    assert program.whole.explain(2).hit


def test_answers_from_both_sides_of_a_change_are_never_stored(program):
    program.whole(1)
    with program.settings.patch(scale=3), pytest.warns(RuntimeWarning, match=OUTDATED):
        program.whole(2)
    assert program.whole(2) == 12
    program.factor.cache_clear()
    assert program.whole(2) == 8


def test_a_helper_that_was_cleared_and_used_again_is_up_to_date(program):
    program.rows([1, 2])
    program.OFFSET = 1
    program.factor.cache_clear()
    assert program.factor(1) == program.whole(1) == 3
    assert program.whole.explain(1).hit


def test_what_is_ignored_does_not_outdate_a_helper(load):
    program = load(
        "program",
        """
        import functools
        from underlay_diskcache import memoize

        CALLS = []

        @memoize(ignore=("CALLS", "source"))
        @functools.cache
        def inner(x, source=(n for n in ())):
            return x

        @functools.cache
        def counted(x):
            CALLS.append(x)
            return x

        @memoize(ignore="CALLS")
        def middle(x):
            return counted(x)

        @memoize
        def outer(x):
            return middle(x) + inner(x)
        """,
    )
    assert [program.outer(x) for x in (1, 2, 3)] == [2, 4, 6]
    assert program.outer.cache_info().entries == 3
