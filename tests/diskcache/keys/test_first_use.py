"""What fills itself in on first use, or differs by process, and must cause no lasting miss."""

import contextlib
import functools
import http.server
import random
import threading
import typing
from unittest import mock

import pytest

from tests.support import run_code, run_python, write
from underlay_diskcache import Cache, memoize

pytestmark = pytest.mark.filterwarnings("error")


class Corpus:
    def __init__(self, text):
        self.text = text

    @functools.cached_property
    def words(self):
        return self.text.split()


@memoize
def count(corpus):
    return len(corpus.words)


def test_a_call_that_fills_a_cached_property_is_stored_once_and_hits_either_way(cache):
    corpus = Corpus("a b")
    assert count(corpus) == 2
    assert count.explain(corpus).hit and count.explain(Corpus("a b")).hit
    assert len(cache) == 1


def test_a_cached_property_that_holds_something_else_counts():
    corpus = Corpus("a b")
    count(corpus)
    corpus.words.append("c")
    assert count(corpus) == 3
    corpus.text = "d"
    assert (count(corpus), count(Corpus("d"))) == (3, 1)


def test_filling_a_cached_property_does_not_hide_another_change(cache):
    @memoize
    def consume(corpus):
        corpus.text = corpus.words[0]

    with pytest.warns(RuntimeWarning, match="corpus.text"):
        consume(Corpus("a b"))
    assert len(cache) == 0


def test_items_can_fill_their_cached_properties():
    counts = memoize(lambda corpora: [len(each.words) for each in corpora], each="corpora")
    assert counts([Corpus("a"), Corpus("a b")]) == [1, 2]
    assert counts.explain([Corpus("a b")]).hit


LAZY = """
from underlay_diskcache import memoize

model = None

@memoize(each="items", batch_size=2)
def embed(items):
    global model
    if model is None:
        model = {"scale": 10}
    print(items)
    return [item * model["scale"] for item in items]
"""


def test_a_model_that_the_first_batch_loads_costs_that_batch_alone(load, capsys):
    for batches in (["[0, 1]", "[2, 3]", "[4]"], ["[0, 1]"]):
        with pytest.warns(RuntimeWarning, match="global `model` changed"):
            assert load("lazy", LAZY).embed([0, 1, 2, 0, 3, 4]) == [0, 10, 20, 0, 30, 40]
        assert capsys.readouterr().out.splitlines() == batches


def test_the_first_instance_of_a_protocols_subclass_changes_no_key():
    class Sized(typing.Protocol):
        def size(self): ...

    class One(Sized):
        def size(self):
            return 1

    size = memoize(lambda: One().size())
    assert size() == 1 and size.explain().hit


def test_a_cache_inside_a_folder_is_no_part_of_its_key(tmp_path):
    with Cache(tmp_path / "cache") as cache:
        names = cache.memoize(lambda folder: [path.name for path in folder.glob("*.txt")])
        assert names(tmp_path) == [] and names.explain(tmp_path).hit
        (tmp_path / "a.txt").touch()
        assert names(tmp_path) == ["a.txt"]


def test_a_frozen_attrs_class_has_one_key_under_every_hash_seed():
    pytest.importorskip("attrs")
    script = """
        import attrs
        from underlay_diskcache import memoize

        @attrs.frozen
        class Options:
            size: int = 1

        print(memoize(lambda options: None).key(Options()))
    """
    assert len({run_code(script, env={"PYTHONHASHSEED": seed}).stdout for seed in "12"}) == 1


def test_loading_torchs_compiler_changes_no_key(tmp_path):
    """Making an optimizer imports Dynamo, which puts wrappers around torch's own functions."""
    pytest.importorskip("torch")
    program = """
        import sys, torch
        if sys.argv[1:]:
            import torch._dynamo
        from torch import manual_seed
        from underlay_diskcache import memoize

        @memoize
        def train():
            print("computed")
            torch.manual_seed(0), manual_seed(0), torch.jit.trace
            torch.optim.SGD(torch.nn.Linear(1, 1).parameters())

        train(), train()
    """
    script, env = write(tmp_path / "train.py", program), {"UNDERLAY_CACHE_DIR": tmp_path / "cache"}
    assert run_python(script, env=env).stdout == "computed\n"
    assert run_python(script, "with Dynamo loaded first", env=env).stdout == ""


def test_an_edit_shows_through_a_wrapper_that_turns_the_compiler_off(cache):
    torch = pytest.importorskip("torch")
    apply = cache.memoize(lambda function: function())
    assert apply(torch.compiler.disable(lambda: 1)) == 1
    assert apply(torch.compiler.disable(lambda: 2)) == 2


@pytest.mark.parametrize("draws", [0, 1])
def test_a_cached_property_that_the_call_goes_on_to_change_is_state(draws):
    class Sampler:
        @functools.cached_property
        def source(self):
            return random.Random(0)

    draw = memoize(
        lambda sampler: [sampler.source.random() for _ in range(draws)] or sampler.source.getstate()
    )
    cached, plain = Sampler(), Sampler()
    with pytest.warns(RuntimeWarning, match="own key") if draws else contextlib.nullcontext():
        assert [draw(cached) for _ in range(3)] == [draw.__wrapped__(plain) for _ in range(3)]
    assert draw.explain(Sampler()).hit == (not draws)


@pytest.mark.parametrize("exists", [False, True])
def test_a_shared_tier_inside_a_folder_is_no_part_of_its_key(tmp_path, exists):
    data = write(tmp_path / "data" / "a.txt", "").parent
    if exists:
        (data / "team" / "shared").mkdir(parents=True)
    hits = []
    for node in "12":
        with Cache(tmp_path / node, remote=data / "team" / "shared") as cache:
            names = cache.memoize(lambda folder: (folder / "a.txt").read_text())
            hits.append(names.explain(data).hit)
            names(data)
    assert hits == [False, True]


def test_a_session_that_is_given_a_cookie_is_stored():
    requests = pytest.importorskip("requests")

    class Answer(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(204)
            self.send_header("Set-Cookie", "id=1")
            self.end_headers()

    status = memoize(lambda session, url: session.get(url).status_code)
    with http.server.HTTPServer(("127.0.0.1", 0), Answer) as server, requests.Session() as session:
        threading.Thread(target=server.handle_request).start()
        url, session.trust_env = f"http://127.0.0.1:{server.server_port}", False
        assert status(session, url) == 204 and session.cookies["id"] == "1"
    assert status.explain(requests.Session(), url).hit


def test_a_mock_in_place_of_a_helper_is_called_each_time(load):
    program = load("mocked", "def helper(): return 0\ndef f(): return helper()")
    cached = memoize(program.f)
    with mock.patch("mocked.helper", return_value=1) as helper:
        with pytest.warns(RuntimeWarning, match="MagicMock name='helper'"):
            assert cached() == 1
        assert (cached(), helper.call_count) == (1, 2)
    assert cached() == 0
