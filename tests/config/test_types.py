import sys
from pathlib import Path

import pytest

FUTURE = "from __future__ import annotations\n"


@pytest.mark.parametrize("first", ["", FUTURE])
@pytest.mark.parametrize(
    ("declaration", "good", "bad"),
    [
        ("a = 1", [2, 10**5000], [True, 1.0, "1", None]),
        ("a = False", [True], [0, "true"]),
        ("a = 0.5", [1, 2.5], [True, "1"]),
        ("a = b''", [b"x"], ["x"]),
        ("a = Path('x')", [Path("y")], ["y"]),
        ("import os\na: os.PathLike[str] = Path('x')", [Path("y")], ["y"]),
        ("a = [1]", [["x"], []], [(1,), [print]]),
        ("a = None", [1, "x", {"k": [(1,)]}, frozenset({1})], [object(), print, 1j]),
        ("a: Any = 1", ["x", None], [object()]),
        ("a: Optional[int] = None", [1, None], ["1"]),
        ("a: Final = 1", [2], ["1"]),
        ("a: Annotated[int | str, 'x'] = 1", ["x"], [1.5]),
        ("a: NewType('N', int) = 1", [2], ["x"]),
        ("a: list[float] = []", [[1, 2.5]], [["x"], (1.0,)]),
        ("a: List[List[int]] = []", [[[1]]], [[1], [[True]]]),
        ("a: tuple[int, str] = (1, 'x')", [(2, "y")], [(1,), ("x", 1)]),
        ("a: tuple[int, ...] = ()", [(1, 2, 3)], [(1, "x"), [1]]),
        ("a: Tuple = ()", [(1, "x")], [[1]]),
        ("a: Sequence[str] = ()", [["x"], ("x",)], ["xy", [1]]),
        ("a: Mapping[str, int] = {}", [{"k": 1}], [{1: 1}, {"k": "x"}]),
        ("a: list[int] | list[str] = []", [[1], ["x"]], [[1, "x"]]),
        ("Tree = Union[int, List['Tree']]\na: Tree = 1", [[[[[1]]]]], ["x", (1,)]),
        ("a: Literal['x', 1] = 1", ["x", 1], [True, 1.0]),
        ("a = Option('auto', choices=('auto', 1, None))", [1, None], [True]),
        ("a = Option(None, choices=('x',))", ["x", None], []),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_option_takes_values_of_its_type_only(make, first, declaration, good, bad):
    config = make(declaration, first=first)
    for value in good:
        config.a = value
        assert config.a == value
    for value in bad:
        with pytest.raises(TypeError, match=r"settings\d+\.a: "):
            config.a = value
        with pytest.raises(TypeError):
            config.patch(a=value)
        assert config.a == good[-1]


def test_an_int_that_stands_for_a_float_becomes_one(make):
    config = make("a: float = 1\nb: list[float] = [1]\nc: float | int = 1")
    assert repr(config.get_config_copy()) == "{'a': 1.0, 'b': [1.0], 'c': 1}"
    with pytest.raises(ValueError, match="no exact float"):
        config.a = 2**53 + 1


def test_types_imported_only_for_type_checkers_are_understood(make):
    config = make("del Sequence, Path\nbytes: bytes = b''\na: Sequence[Path] = ()", first=FUTURE)
    with pytest.raises(TypeError, match="expected Path, got str 'x'"):
        config.a = ["x"]
    with pytest.raises(TypeError, match="expected bytes"):
        config.bytes = "x"


def test_choices_literals_and_validators_refuse_bad_values(make):
    config = make("""
        def positive(value):
            if value <= 0:
                raise ValueError("must be positive")
        chosen = Option("a", choices=("a", "b"))
        literal: Literal["a", "b"] = "a"
        raising = Option(1, validate=positive)
        even: int | None = Option(None, validate=lambda value: value % 2 == 0)
    """)
    for name, value, message in [
        ("chosen", "c", "expected one of 'a', 'b', got 'c'"),
        ("literal", "c", "expected 'a' | 'b', got 'c'"),
        ("raising", 0, "raising: must be positive"),
        ("even", 3, "even: 3 does not pass"),
    ]:
        with pytest.raises(ValueError, match=message):
            setattr(config, name, value)
    config.load_config({"chosen": "b", "literal": "b", "raising": 2, "even": 4})
    assert list(config.get_config_copy().values()) == ["b", "b", 2, 4]


CHECKED_ONLY = """
import os
if TYPE_CHECKING:
    import nowhere.inner
    from nowhere import Policy
policy: {0}Policy | None{0} = None
deep: {0}list[nowhere.inner.Thing[int]]{0} = []
absent: {0}os.nowhere.Thing{0} = 3
class inner:
    policy: {0}Optional[Policy]{0} = None
    size: int = 1
"""
WAYS = [("", '"'), (FUTURE, ""), *[("", "")] * (sys.version_info >= (3, 14))]


@pytest.mark.parametrize(("first", "quote"), WAYS)
def test_a_type_that_only_a_checker_imports_allows_any_value(make, first, quote):
    config = make(CHECKED_ONLY.format(quote), first=first)
    config.load_config({"policy": abs, "deep": [1], "inner.policy": "x"})
    config.parse_args(["absent=4"])
    assert (config.policy, config.deep, config.absent) == (abs, [1], 4)
    for name in ("deep", "inner.size"):  # The parts that can be read still count.
        with pytest.raises(TypeError, match="expected"):
            config.patch(name, "x")
