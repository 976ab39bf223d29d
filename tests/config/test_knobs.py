import contextvars
import operator
from unittest import mock

import pytest

from underlay_config import Context, ContextVar


def test_a_knob_reads_its_variable(monkeypatch):
    monkeypatch.setenv("FLAG", "on")
    monkeypatch.setenv("COUNT", "many")
    flag = ContextVar("FLAG", False)
    assert (flag.key, flag.value, repr(flag)) == ("FLAG", True, "<ContextVar FLAG=True>")
    with pytest.raises(ValueError, match=r"\$COUNT.*expected int"):
        ContextVar("COUNT", 0)
    monkeypatch.delenv("COUNT")
    assert ContextVar("COUNT", 3).value == 3


@pytest.mark.parametrize("value", [0, 1, 2])
def test_a_knob_tests_and_compares_as_its_value(level, value):
    level.value, one = value, ContextVar("ONE", 1)
    assert (bool(level), int(level)) == (bool(value), value)
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        compare = getattr(operator, name)
        assert compare(level, 1) is compare(level, one) is compare(value, 1)
        assert compare(1, level) is compare(1, value)


def test_a_name_is_declared_once(level):
    with pytest.raises(RuntimeError, match=r"LEVEL is already declared in tests\.config\.conftest"):
        ContextVar("LEVEL", 5)
    with Context(LEVEL=1):
        assert level == 1


def test_a_context_is_local_and_undoes_only_its_own_keys(level):
    other = ContextVar("OTHER", 0)
    with Context(LEVEL=2):
        other.value, level.value = 1, 3
        assert contextvars.Context().run(lambda: (level.value, other.value)) == (0, 1)
        assert level == 3
    assert (level.value, other.value) == (0, 1)
    assert Context(LEVEL=2)(lambda: level.value)() == 2


def test_mistakes_change_nothing(level):
    with pytest.raises(KeyError, match="did you mean 'LEVEL'"):
        Context(LEVEL=1, level=1)
    with pytest.raises(TypeError, match="LEVEL: expected int, got str '2'"):
        Context(LEVEL="2")
    with pytest.raises(TypeError):
        level.value = 1.5
    with pytest.raises(AttributeError):
        level.valeu = 1
    assert level == 0


def test_mock_undoes_a_knob(level):
    level.value = 1
    with mock.patch.object(level, "value", 2):
        assert level == 2
    assert level == 1
