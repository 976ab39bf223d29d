"""Real objects: after a change the memoized result is the plain one, and a new process hits."""

import json

import pytest

from tests.support import run_python
from tools.layout import ROOT

from . import differential

SEED = 12
FILES = sorted(differential.OBJECTS.glob("*.txt"))
PROGRAMS = [program for file in FILES for program in differential.load(file)]


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    root, found = tmp_path_factory.mktemp("objects"), {}
    for hash_seed, run in enumerate(("first", "again"), 1):
        done = run_python(
            *("-B", "-m", differential.__name__, root, str(SEED), run, *FILES),
            env={"PYTHONHASHSEED": hash_seed, "PYTHONPATH": differential.path_with(ROOT)},
            timeout=550,
        )
        found = json.loads(done.stdout) | found
    return found


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: str(program)[:70])
def test_a_change_is_seen_and_the_same_object_hits(faults, program):
    if not differential.is_runnable(program):
        pytest.skip(f"needs {', '.join(program.needs())}")
    if ".filter(ds." in program.value:  # On pyarrow 16 it has no key, which is a clear error.
        pytest.importorskip("pyarrow", "17")
    assert program.name not in faults, faults[program.name]


def test_there_are_enough_objects_and_each_has_a_name_of_its_own():
    assert len({program.name for program in PROGRAMS}) == len(PROGRAMS) > 150
