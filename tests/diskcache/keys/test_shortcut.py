"""The quick key of a call with records is the full key, or there is none."""

import pytest

from underlay_diskcache import Cache, register_key

PROGRAM = """
import dataclasses, sys, types, underlay_config
from underlay_diskcache import memoize

options = sys.modules["shortcut_options"] = types.ModuleType("shortcut_options")
exec("extra: int | None = None", vars(options))
underlay_config.install_config_module(options)
WEIGHTS = [1]

@dataclasses.dataclass(slots=True)
class Schedule:
    steps: object

class Run:
    def __init__(self, value):
        self.value = value
    def weight(self):
        return WEIGHTS[0] + (options.extra or 0)

@memoize
def f(run, other=None):
    return run.weight() if isinstance(run, Run) else 0

def hold(run):
    return [run]
"""


@pytest.fixture
def program(load):
    return load("program", PROGRAM)


def quick(function, *args):
    digest = function._keyer.shortcut(args, {})
    return digest and digest.hex()


def test_it_is_the_full_key_for_other_values_of_the_same_classes(program):
    f, run, schedule = program.f, program.Run, program.Schedule
    shapes = [run, schedule, lambda value: run(schedule(value)), lambda value: value]
    for make in shapes * 2:  # The first look at an instance leaves a note in its class.
        f.key(make(0))
    for make in shapes:
        for value in (1, 1.0, True, "a", None, b"a", [1], {"a": 1}):
            assert quick(f, make(value)) == f.key(make(value))


def test_there_is_none_for_twins_or_cycles(program):
    one, two, ring = program.Run(0), program.Run(0), program.Run(0)
    ring.value = ring
    for args in [(one,), (one, one), (one, two), (ring,), (program.Run([[1]]),), (program.Run,)]:
        program.f.key(*args)
    assert [quick(program.f, *args) for args in [(one, two), (ring,), (program.Run,)]] == [None] * 3
    assert quick(program.f, one) == program.f.key(one)


@pytest.mark.parametrize(
    "change", ["WEIGHTS[0] = 2", "options.extra = 1", "Run.weight = lambda self: 2"]
)
def test_a_change_to_what_a_records_class_reads_is_seen(program, change):
    run = program.Run(0)
    assert (program.f(run), program.f(run)) == (1, 1) and quick(program.f, run)
    exec(change, vars(program))
    assert (program.f(run), program.f(run)) == (2, 2)


def test_a_key_that_is_registered_later_is_used(program):
    program.f.key(program.Run(0))
    register_key(program.Run, lambda run: 0)
    assert quick(program.f, program.Run(0)) is None


def test_a_result_that_holds_its_record_is_not_downloaded_on_every_hit(program, tmp_path):
    with Cache(tmp_path / "local", remote=tmp_path / "shared") as cache:
        hold, run = cache.memoize(program.hold), program.Run(0)
        assert all(hold(run)[0] is run for _ in range(3))
        assert quick(hold, run) is None


def test_without_code_a_record_has_one_after_a_plain_call(program):
    named = program.memoize(code=False)(program.hold)
    named.key(0)
    assert named.key(program.Run(0)) == quick(named, program.Run(0))
