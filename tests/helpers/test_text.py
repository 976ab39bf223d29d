import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import underlay_helpers as h

LINK = "\x1b]8;;https://example.com\x1b\\"


def test_colours_have_their_ansi_codes():
    assert h.colored("x", "black") == "\x1b[30mx\x1b[0m"
    assert h.colored("x", "WHITE") == "\x1b[97mx\x1b[0m"
    assert h.colored("x", "red", background=True) == "\x1b[41mx\x1b[0m"
    assert h.colored("x", None) == "x"


def test_an_unknown_colour_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"'pink'.*black, red.*white"):
        h.colored("x", "pink")


@pytest.mark.parametrize(
    ("x", "color"), [(0.74, "green"), (0.75, "yellow"), (1.15, "yellow"), (1.16, "red")]
)
def test_colorize_float_thresholds(x, color):
    assert h.colorize_float(x) == h.colored(f"   {x}x", color)


@pytest.mark.parametrize("escape", ["\x1b[2J", "\x1b[K", "\x1b[?25l", "\x1b(B", "\x1b7", LINK])
def test_ansistrip_takes_the_escape_and_nothing_more(escape):
    assert h.ansistrip(f"{escape}hello mom") == "hello mom"
    assert h.ansilen(f"a{escape}m") == 2


@given(st.lists(st.sampled_from(["a", "bcdef", "\n", "\x1b[31m", LINK])), st.integers(1, 7))
def test_word_wrap_breaks_by_visible_length_and_keeps_every_escape(parts, wrap):
    text = "".join(parts)
    wrapped = h.word_wrap(text, wrap)
    assert h.ansistrip(wrapped) == re.sub(f"(.{{{wrap}}})(?=.)", "\\1\n", h.ansistrip(text))
    assert wrapped.replace("\n", "") == text.replace("\n", "")


@pytest.mark.parametrize("unit", ["x", "\x1b[31mx", "\x1b]x"])
def test_word_wrap_takes_a_megabyte(unit):
    assert h.word_wrap(unit * 1_000_000, 80).count("\n") == 1_000_000 // 80 - 1


def test_word_wrap_keeps_windows_line_ends_and_refuses_no_width():
    assert h.word_wrap("abc\r\nabcd\r\n", 3) == "abc\r\nabc\nd\r\n"
    with pytest.raises(ValueError, match="wrap=0"):
        h.word_wrap("", 0)


def test_time_to_str_changes_unit_above_ten():
    assert [h.time_to_str(t, w=1) for t in (10.01, 10, 0.0101, 0.01, 0, -20)] == [
        "10.01s ", "10000.00ms", "10.10ms", "10000.00us", "0.00us", "-20.00s ",
    ]  # fmt: skip


@pytest.mark.parametrize("text", ["(a)+(b)", "", "(", "((a)", "(a))", "a(b)", ")("])
def test_strip_parens_leaves_what_no_pair_encloses(text):
    assert h.strip_parens(text) == text
    assert h.strip_parens("((x))") == "(x)"


@given(st.text() | st.sampled_from(["", "1a", "int", " "]))
def test_function_names_are_c_identifiers(text):
    name = h.to_function_name(text)
    assert re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and name != "int"


def test_function_names_drop_colours_and_spell_the_rest_in_hex():
    assert h.to_function_name(h.colored("r_4", "red") + " é") == "r_420E9"
