import copy
import pickle

import pytest

from underlay_config import SubConfigProxy

BODY = """
seed = 0
_save_config_ignore = []
class train:
    lr = 1e-3
    rate = Option(0, alias_of="lr")
    sizes = [1]
    class schedule:
        warmup = 2
    @classmethod
    def doubled(cls): return 2 * cls.lr
class empty: pass
"""

DATACLASSES = """
import functools
from dataclasses import dataclass, field

@dataclass(frozen=True, slots=True)
class Schedule:
    warmup: int = 2

@dataclass
class Base:
    lr: float = field(default=1e-3, metadata={"help": "The peak."})

@dataclass
class Train(Base):
    "How to train."
    LIMIT: ClassVar[int] = 9
    sizes: list[int] = field(default_factory=list)
    resume: str = None
    kind: str = Option("a", choices=("a", "b"))
    log_every: int = 1  # @compile_ignored
    schedule: Schedule = Schedule()

    def scaled(self, factor): return factor * self.lr
    @property
    def half(self): return self.lr / 2
    @functools.cached_property
    def third(self): return self.lr / 3

train = Train(lr=1)
test = Train(sizes=[3])
_private = Train()
"""


def test_as_dict_is_nested_plain_and_detached(make):
    config = make(BODY)
    with config.train.patch({"schedule.warmup": 3}, rate=0.5):
        found = config.as_dict()
    train = {"lr": 0.5, "sizes": [1], "schedule": {"warmup": 3}}
    assert repr(found) == repr({"seed": 0, "train": train, "empty": {}})
    found["train"]["sizes"].append(2)
    assert config.train.as_dict() == {"lr": 1e-3, "sizes": [1], "schedule": {"warmup": 2}}


def test_a_section_unpacks(make):
    config = make(BODY)
    assert {**config.train} == dict(config.train) == config.train.as_dict()
    assert "lr" in config.train and config.empty and dict(**config.empty) == {}
    with pytest.raises(KeyError, match="did you mean 'lr'"):
        config.train["lrr"]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_section_keeps_the_values_of_that_moment(make, clone):
    config = make(BODY)
    with config.train.patch(lr=0.5, schedule={"warmup": 3}):
        expected, kept = config.train.as_dict(), clone(config.train)
    config.train.sizes.append(2)
    for each in (kept, clone(kept)):
        assert (each.lr, each.rate, each.doubled(), each.schedule.warmup) == (0.5, 0.5, 1.0, 3)
        assert each.as_dict() == {**each} == expected and each == kept
        assert not hasattr(each, "missing")


def test_a_pickled_section_needs_no_config_module(make, tmp_path):
    saved = pickle.dumps(make(BODY, name="present").train)
    kept = pickle.loads(saved.replace(b"present", b"missing"))
    assert kept.lr == 1e-3 and not hasattr(kept, "doubled")


def test_sections_and_lists_pass_a_default_torch_load(make, tmp_path):
    torch = pytest.importorskip("torch")
    config = make(BODY)
    with config.train.patch(lr=0.5):
        held = {"live": config.train, "copy": copy.copy(config.train), "list": config.train.sizes}
        torch.save(held, tmp_path / "a.pt")
    for _ in range(2):
        found = torch.load(tmp_path / "a.pt", weights_only=True)
        for section in (found["live"], found["copy"]):
            assert (section.lr, section.schedule.warmup) == (0.5, 2)
            assert section == {"lr": 0.5, "sizes": [1], "schedule": {"warmup": 2}}
        assert found["list"] == [1]
        torch.save(found, tmp_path / "a.pt")


@pytest.mark.parametrize("first", ["", "from __future__ import annotations\n"])
def test_a_dataclass_instance_is_a_section(make, first):
    config = make(DATACLASSES, first=first)
    assert isinstance(config.train, SubConfigProxy) and config.train.__doc__ == "How to train."
    assert list(config.as_dict()) == ["train", "test"] and config.train.LIMIT == 9
    expected = {"lr": 1.0, "sizes": [], "resume": None, "kind": "a", "log_every": 1}
    assert repr(config.train.as_dict()) == repr(expected | {"schedule": {"warmup": 2}})
    assert config.explain("test.lr").help == "The peak."
    assert not config.explain("test.log_every").hashed
    config.parse_args(["train.lr=6", "train.schedule.warmup=1", "train.resume=7"])
    for train in (config.train, copy.deepcopy(config.train)):
        assert (train.scaled(2), train.half, train.third, train.resume) == (12, 3, 2, "7")
    assert (config.test.lr, config.test.schedule.warmup) == (1e-3, 2)
    for name, value in [("sizes", ["x"]), ("kind", "c"), ("resume", 1)]:
        with pytest.raises((TypeError, ValueError), match=f"train.{name}: expected"):
            config.train.patch(name, value)


def test_a_field_that_no_option_can_hold_is_refused_by_name(make):
    with pytest.raises(TypeError, match=r"\.a\.thing: an option cannot hold"):
        make("import dataclasses\na = dataclasses.make_dataclass('A', ['thing'])(object())")
