"""Looking inside: `peek`, `entries`, and the tables of a notebook."""

import argparse
import collections
import dataclasses
import pickle
from pathlib import Path

import pytest

from tests.support import run_python, write
from underlay_diskcache import Cache, memoize
from underlay_diskcache._memoize.summary import is_credential, summarize


@dataclasses.dataclass
class Settings:
    rate: float
    step: int = 0
    hf_token: str = "hunter2"
    hidden: str = dataclasses.field(default="hunter2", repr=False)


class Loud:
    def __repr__(self):
        return "hunter2"


def test_peek_gives_a_stored_result_and_never_computes(runs):
    square = memoize(lambda x: print("ran") or x * x)
    square(2)
    with pytest.raises(KeyError, match="argument `x` changed from 2 to 3"):
        square.peek(3)
    assert (square.peek(2), runs()) == (4, 1)


def test_cache_if_keeps_out_what_it_refuses_and_says_nothing(runs, recwarn):
    ask = memoize(lambda status: print("ran") or status, cache_if=lambda status: status != 429)
    assert ([ask(status) for status in (429, 429, 200, 200)], runs()) == ([429, 429, 200, 200], 3)
    assert not recwarn


def test_entries_name_their_arguments_and_load_without_counting_a_hit(cache):
    @memoize(ignore=("verbose", "settings.step", "color"))
    def train(settings, *names, verbose=True, api_key=None, **more):
        return settings.rate

    train(Settings(0.1), api_key="hunter2", color="hunter2", max_tokens=5, password="hunter2")
    train(Settings(0.2), "a", headers={"Authorization": "hunter2", "Accept": "json"})
    assert [(entry.arguments, entry.load()) for entry in train.entries()] == [
        ("settings=Settings(rate=0.2), names=('a'), headers={'Accept': 'json'}", 0.2),
        ("settings=Settings(rate=0.1), max_tokens=5", 0.1),
    ]
    assert (cache.entries(), train.cache_info().hits) == (train.entries(), 0)
    entry = train.entries()[0]
    assert pickle.loads(pickle.dumps(entry)) == entry
    assert dataclasses.asdict(entry)["key"] == entry.digest
    train.clear()
    with pytest.raises(KeyError, match="is gone"):
        entry.load()
    assert cache._store.local.index.rows("SELECT * FROM summaries") == []


def test_a_call_that_read_a_file_is_one_entry_with_the_calls_key(cache, tmp_path):
    read = memoize(lambda name: Path(name).read_text())
    read(name := str(write(tmp_path / "data", "text")))
    (entry,) = cache.entries()
    assert (entry.key, entry.load(), len(cache), cache.clear()) == (read.key(name), "text", 1, 1)


def test_a_pack_says_how_many_items_it_has():
    scaled = memoize(lambda items, scale: [scale * item for item in items], each="items")
    scaled([1, 2], 3)
    assert [(e.arguments, e.load()) for e in scaled.entries()] == [
        ("items=<2 items>, scale=3", [3, 6])
    ]


def test_summaries_stay_on_the_machine_that_made_them(tmp_path):
    def length(text):
        return len(text)

    first, second = (Cache(tmp_path / name, remote=tmp_path / "remote") for name in "ab")
    first.memoize(length)("a private prompt"), second.memoize(length)("a private prompt")
    assert [cache.entries()[0].arguments for cache in (first, second)] == [
        "text='a private prompt'",
        None,
    ]
    shared = [path for path in (tmp_path / "remote").rglob("*") if path.is_file()]
    assert shared and not any(b"private" in path.read_bytes() for path in shared)


@pytest.mark.parametrize(
    ("value", "summary"),
    [
        (list(range(1000)), "[0, 1, 2, 3, 4, 5, ... 1,000 in all]"),
        ("x" * 1000, f"'{'x' * 57}...'"),
        ([[[1]]], "[[[...]]]"),
        (b"abc", "3 bytes"),
        (Loud(), "Loud"),
        (Loud, "Loud"),
        (10**5000, "int"),
        (Path("a.txt"), "'a.txt'"),
        (argparse.Namespace(lr=1, wandb_key="hunter2"), "Namespace(lr=1)"),
        (collections.namedtuple("Login", "user pwd")("me", "hunter2"), "Login(user='me')"),
        ([("X-Api-Key", "hunter2")], "[('X-Api-Key', ***)]"),
        ("postgres://me:hunter2@host/db?sig=hunter2", "'postgres://***@host/db?***'"),
        ("Why? Use sk-hunter2hunter2", "'Why? Use ***'"),
    ],
    ids=range(13),
)
def test_a_summary_is_short_and_holds_no_secret(value, summary):
    assert summarize(value) == summary


def test_an_array_is_summarized_by_its_shape():
    np = pytest.importorskip("numpy")
    assert summarize([np.ones((2, 3), "float32"), np.int8(4)]) == "[ndarray(2x3, float32), 4]"


def test_credentials_are_told_from_names_that_only_look_alike():
    secret = "api_key apiKey OPENAI_API_KEY token hf_token password db_passwd auth client_secret"
    assert all(map(is_credential, [*secret.split(), "aws_secret_access_key", "Authorization"]))
    assert not any(map(is_credential, ["max_tokens", "tokenizer", "author", "keyword", "monkey"]))


def test_explain_shows_no_number_under_the_name_of_a_credential():
    log_in = memoize(lambda pin, auth: 0)
    log_in(1234, {"code": 1})
    assert log_in.explain(4321, {"code": 2}).reasons == [
        "argument `pin` changed",
        "`auth['code']` changed",
    ]


def test_a_notebook_shows_tables_in_which_text_stays_text(cache):
    formatters = pytest.importorskip("IPython.core.formatters")
    echo = memoize(lambda text: text)
    echo("<script>"), echo("<script>")
    for shown in echo.entries(), cache.entries()[0], cache.stats(), echo.cache_info():
        page = formatters.HTMLFormatter()(shown)
        assert page.startswith("<table>") and "&lt;lambda&gt;" in page and "<script>" not in page
    assert "&lt;script&gt;" in echo.entries()._repr_html_() and "50%" in cache.stats()._repr_html_()


def test_each_script_clears_and_counts_its_own_function_even_after_a_move(tmp_path):
    source = """
        import sys
        from underlay_diskcache import memoize
        @memoize
        def main():
            return {}
        main()
        print(main.cache_info().entries, main.clear() if sys.argv[1:] else len(main.entries()))
    """

    def run(path, *args):
        return run_python(path, *args, env={"UNDERLAY_CACHE_DIR": tmp_path / "cache"}).stdout

    first, second = (write(tmp_path / name / "job.py", source.format(ord(name))) for name in "ab")
    assert [run(first), run(second, "clear")] == ["1 1\n", "1 1\n"]
    with Cache(tmp_path / "cache") as cache:
        (entry,) = cache.entries("job.main")
        assert (entry.function, entry.script) == ("__main__.main", str(first.resolve()))
        assert cache.entries("main") == cache.entries("__main__.main") == [entry]
        assert (run(first.rename(tmp_path / "moved.py"), "clear"), len(cache)) == ("1 1\n", 0)
