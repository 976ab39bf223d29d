"""What the first release pickled still loads."""

import pickle
from pathlib import Path

from underlay_config import Option

MODULE = """
from underlay_config import ContextVar
size = 1
names = ["a"]
class train:
    lr = 0.1
KNOB = ContextVar("RELEASED_KNOB", 0)
"""


def test_pickles_of_the_first_release_load(make):
    config = make(MODULE, name="rel_settings")
    found = pickle.loads((Path(__file__).parent / "fixtures" / "pickles-v1.pkl").read_bytes())
    assert found["module"] is config and found["section"] is config.train
    assert found["knob"] is config.KNOB and found["info"] == config.explain("size")
    with found["patch"], found["context"]:
        assert (config.names, config.KNOB.value) == (["b"], 2)
    with found["snapshot"]:
        assert (config.size, config.KNOB.value) == (5, 3)
    assert found["wrapped"](-1) == 1


def test_a_declaration_keeps_the_fields_that_cache_keys_hold():
    assert tuple(Option(1)) == (1, None, None, None, "", True, None, None, None)
