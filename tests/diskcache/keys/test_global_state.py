"""Keys and the other underlay packages. The key table has the options and patches themselves."""

import json

from underlay_diskcache import memoize
from underlay_patching import patch
from underlay_profiling import ProfileSession, span

OPTIONS = """
    import sys, underlay_config
    size = 1
    names = ["a"]
    workers = underlay_config.Option(1, hashed=False)
    underlay_config.install_config_module(sys.modules[__name__])
"""


def test_a_profile_shows_lookups_hits_misses_and_compute_time():
    def work(x):
        return x

    work.__qualname__ = "work"
    whole, each = memoize(work), memoize(work, each="x", batch_size=1)
    whole(0), whole(0)
    with ProfileSession(quiet=True) as report:
        whole(0), whole(1), each([1, 2]), each([1, 2])
    counts = {name: stats.count for name, stats in report.stats.items()}
    events = {"lookup": 4, "hit": 2, "miss": 2, "compute": 3}
    assert counts == {f"cache.{event} work": count for event, count in events.items()}


def test_a_span_above_or_below_memoize_changes_no_key():
    def work(a=1):
        return a

    assert memoize(span("label")(work)).key(a=1) == memoize(work).key()
    calls = [memoize(lambda f: f()).key(f) for f in (span(memoize(work)), memoize(work))]
    assert calls[0] == calls[1]


def test_an_option_is_named_as_the_code_names_it(load):
    config = load("options", OPTIONS)
    work = memoize(lambda: (config.size, list(config.names), bool(config.workers)))
    work()
    with config.patch(workers=8):
        assert work.explain().hit
    with config.patch(size=2, names=["b"]):
        assert work.explain().reasons == [
            "option `config.names` changed",
            "option `config.size` changed from 1 to 2",
        ]
        assert work() == (2, ["b"], True)


def test_patching_inside_a_function_does_not_make_it_read_every_option(load):
    config = load("options", OPTIONS)

    @memoize
    def work():
        with config.patch(workers=2):
            return config.size

    work()
    config.names = ["b"]
    assert work.explain().hit


def test_a_replacement_is_followed_like_any_other_code():
    dump, suffix = memoize(lambda: json.dumps(1)), "!"

    def encode(self, o):
        return applied.original(self, o) + suffix

    with patch(json.JSONEncoder, "encode", encode) as applied:
        assert (dump(), dump.explain().hit) == ("1!", True)
        suffix = "?"
        assert dump() == "1?"
    assert dump() == "1"
