"""However a program is changed, its memoized result is its plain result."""

import random

import pytest

from underlay_diskcache import caching_disabled, memoize

from .programs import Program

pytestmark = pytest.mark.filterwarnings("error")


def play(seed, load, capsys):
    """Make a dozen changes, and return how many of them changed the result."""
    chance = random.Random(seed)
    program = Program(chance)

    def reload(decorated=False):
        lower = load("lower", program.source("low", decorated))
        upper = load("upper", program.source("up", decorated))
        return (lower, upper), memoize(upper.target)

    def call():
        """Check both kinds of argument; return the plain results, and whether anything ran."""
        arguments = [(3, modules[1].up2), (4, abs)]
        with caching_disabled():
            plain = [cached(*each) for each in arguments]
        capsys.readouterr()
        assert [cached(*each) for each in arguments] == plain
        return plain, "ran" in capsys.readouterr().out

    modules, cached = reload()
    results = [call()[0]]
    for _ in range(12):
        if chance.random() < 0.6:
            program.edit_live(chance.choice(modules))
        else:
            program.edit_source()
            modules, cached = reload()
            call()
            modules, cached = reload(decorated=True)
            assert not call()[1], "comments and docstrings made it miss"
        results.append(call()[0])
        assert not call()[1], "it missed with no change"
    return sum(map(list.__ne__, results, results[1:]))


@pytest.mark.parametrize("seeds", [range(start, start + 6) for start in range(0, 24, 6)], ids=str)
def test_the_memoized_result_is_the_plain_one(seeds, load, capsys):
    assert sum(play(seed, load, capsys) for seed in seeds) > 12  # Or it would prove little.


@pytest.mark.stress
def test_the_memoized_result_is_the_plain_one_in_many_more_programs(load, capsys):
    assert sum(play(seed, load, capsys) for seed in range(100, 220)) > 240
