import enum
import math
from pathlib import Path

import pytest

from tests.support import run_code
from underlay_config import getenv

Mode = enum.Enum("Mode", {"FAST": "quick", "EXACT": 2})
Parts = enum.Flag("Parts", "A B")


@pytest.mark.parametrize(
    ("text", "default", "expected"),
    [
        *((text, False, True) for text in ("1", "true", "TRUE", "Yes", " on\r\n")),
        *((text, True, False) for text in ("0", "False", "NO", "off")),
        *((text, 0, 16) for text in (" 16 ", "+16", "016", "1_6", "0x10", "16\xa0")),
        ("1e-3", 0.0, 0.001),
        ("2", 0.0, 2.0),
        ("-inf", 0.0, -math.inf),
        (" a b ", "x", "a b"),
        ("", "x", ""),
        *((" ", default, default) for default in (7, True, 0.5, None, [1], Path("x"))),
        ("1", None, "1"),
        ("none", None, "none"),
        ("a, b,", [], ["a", "b"]),
        ("1, 2", [0], [1, 2]),
        ("1,2", (0.5,), (1.0, 2.0)),
        ("on", {False}, {True}),
        ('["a,b", "c"]', ["x"], ["a,b", "c"]),
        ("['a', 'b']", ["x"], ["a", "b"]),
        ("(1, 2)", (0,), (1, 2)),
        ("[]", [1], []),
        ('{"a": 1}', {"k": 0.5}, {"a": 1.0}),
        ("~/data", Path(), Path.home() / "data"),
        ("é", b"", "é".encode()),
        *((text, Mode.EXACT, Mode.FAST) for text in ("FAST", "fast", "quick", "Mode.FAST")),
        ("2", Mode.FAST, Mode.EXACT),
        ("a | b", Parts.A, Parts.A | Parts.B),
    ],
)
def test_text_is_read_as_the_defaults_type(monkeypatch, text, default, expected):
    monkeypatch.setenv("SETTING", text)
    assert repr(getenv("SETTING", default)) == repr(expected)


@pytest.mark.parametrize(
    ("text", "default"),
    [
        *((text, False) for text in ("2", "y es", "enabled")),
        *((text, 0) for text in ("1.5", "true", "1,000", '"8"', "4k")),
        ("0,5", 0.0),
        ("1;2", [0]),
        ("1,,2", [0]),
        ("[a, b]", ["x"]),
        ("[" * 20_000 + "]" * 20_000, []),
        ("a=1", {}),
        ("{1.5: 1}", {1: 1}),
        ("slow", Mode.FAST),
    ],
    ids=lambda value: repr(value)[:12],
)
def test_other_text_is_an_error_that_names_the_variable(monkeypatch, text, default):
    monkeypatch.setenv("SETTING", text)
    with pytest.raises(ValueError, match=r"^\$SETTING: "):
        getenv("SETTING", default)


def test_later_changes_are_seen(monkeypatch):
    assert getenv("SETTING") == 0
    monkeypatch.setenv("SETTING", "3")
    assert getenv("SETTING") == 3


@pytest.mark.parametrize(
    ("declaration", "text", "expected"),
    [
        ("a: int | None = 1", "None", None),
        ("a: int | None = None", "2", 2),
        ("a: str | None = 'x'", "none", "none"),
        ("a: Literal['none', 'x'] | None = None", "none", "none"),
        ("a: Path | None = None", "x", Path("x")),
        ("a: str | float | int = ''", "2", 2),
        ("a: bool | Literal['auto'] = 'auto'", "off", False),
        ("a = Option('auto', choices=('auto', 1))", "1", 1),
        ("a: tuple[int, str] = (0, '')", "1,2", (1, "2")),
        ("a: list[int] = []", "1,2", [1, 2]),
        ("a = [0]", "1,2", [1, 2]),
        ("a = 'x'", "", ""),
        ("a = 1", "", 1),
    ],
)
def test_an_option_reads_its_variable_as_its_type(make, monkeypatch, declaration, text, expected):
    monkeypatch.setenv("LIB_A", text)
    assert repr(make(declaration, "env_prefix='LIB'").a) == repr(expected)


def test_a_variable_that_fails_the_options_checks_stops_the_import(make, monkeypatch):
    monkeypatch.setenv("KIND", "c")
    with pytest.raises(ValueError, match=r"\$KIND: settings\d+\.a: expected one of 'a', 'b'"):
        make("a = Option('a', env='KIND', choices=('a', 'b'))")


def test_the_variable_of_an_old_name_works_until_the_new_one_is_set(make, monkeypatch):
    body = "new = 1\nold = Option(1, alias_of='new', deprecated=True)"
    monkeypatch.setenv("LIB_OLD", "2")
    with pytest.warns(FutureWarning, match="old is deprecated: use new"):
        assert make(body, "env_prefix='LIB'").explain("new")[1:5] == (2, 1, "env", "LIB_OLD")
        monkeypatch.setenv("LIB_NEW", "3")
        assert make(body, "env_prefix='LIB'").new == 3


def test_os_environ_may_be_a_plain_dict():
    code = """
        import os, sys
        os.environ = {"LIB_A": "2", "KNOB": "3"}
        import underlay_config
        a = 1
        underlay_config.install_config_module(config := sys.modules[__name__], env_prefix="LIB")
        print(config.a, underlay_config.ContextVar("KNOB", 0).value, underlay_config.getenv("KNOB"))
    """
    assert run_code(code).stdout == "2 3 3\n"
