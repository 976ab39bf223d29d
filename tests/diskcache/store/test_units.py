import pytest

from underlay_diskcache._runtime.units import parse_duration, parse_size


@pytest.mark.parametrize(
    ("given", "size"),
    [
        ("500MB", 500_000_000),
        ("10 GiB", 10 << 30),
        (" 1.5gb\r\n", 1_500_000_000),
        ("5G", 5 * 10**9),
        ("8.2MB", 8_200_000),
        ("2\N{NO-BREAK SPACE}kB", 2000),
        ("1024", 1024),
        ("1e9", 10**9),
        (0, 0),
        (1e9, 10**9),
        (float("inf"), 2**62),
        (2**1024, 2**62),
    ],
)
def test_sizes(given, size):
    assert parse_size(given, "size") == size


@pytest.mark.parametrize(
    ("given", "seconds"),
    [
        ("30d", 2_592_000),
        ("2 weeks", 1_209_600),
        ("1.5H", 5400),
        ("15m", 900),
        ("90", 90),
        (0.5, 0.5),
    ],
)
def test_durations(given, seconds):
    assert parse_duration(given, "ttl") == seconds


@pytest.mark.parametrize("parse", [parse_size, parse_duration])
@pytest.mark.parametrize(
    "given", ["", "GB", "1,5GB", "5 parsecs", "-1", -1, float("nan"), True, []]
)
def test_anything_else_is_refused_with_examples(parse, given):
    with pytest.raises((ValueError, TypeError), match=r"limit must be .* such as"):
        parse(given, "limit")


def test_a_capital_m_might_be_months_and_is_refused():
    with pytest.raises(ValueError, match="'6M'"):
        parse_duration("6M", "older_than")
