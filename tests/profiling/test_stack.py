import sys

from underlay_profiling import get_stacktrace, lines, printable


def test_callers_come_nearest_first_with_their_text():
    def inner(**options):
        return get_stacktrace(sys._getframe(), **options)

    def outer(**options):
        return inner(**options)

    line = outer.__code__.co_firstlineno + 1
    assert outer()[0] == (__file__, line, "outer", "return inner(**options)")
    assert outer()[1][2] == "test_callers_come_nearest_first_with_their_text"
    assert [len(outer(max_frames=n)) for n in (0, 2)] == [0, 2]
    assert 2 < len(outer(max_frames=10**6)) < 1000


def test_a_line_that_is_not_there_is_missing(tmp_path):
    file = tmp_path / "a.py"
    file.write_text("  one\n\n")
    texts = [printable((str(file), line)) for line in (-1, 0, 1, 2, 3)]
    assert texts == ["<missing>", "<missing>", "one", "", "<missing>"]
    assert (printable((str(tmp_path), 1)), lines(str(tmp_path / "b.py"))) == ("<missing>", [])


def test_lines_follow_an_edit_and_are_the_callers_own(tmp_path):
    file = tmp_path / "a.py"
    file.write_text("one\n")
    lines(file).clear()
    assert lines(file) == ["one\n"]
    file.write_text("one\ntwo\n")
    assert lines(file) == ["one\n", "two\n"]
