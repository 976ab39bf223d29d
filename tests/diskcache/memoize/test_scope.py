"""A hit acts as the call would, with the caller's own objects and streams."""

import dataclasses
import io
import json

import pytest

from tests.support import run_python, write
from underlay_diskcache import Cache, freeze, memoize

pytestmark = pytest.mark.filterwarnings("error")

NOT_FOUND = object()


class Token:
    def __init__(self, name, *parts):
        self.name, self.parts = name, list(parts)


@dataclasses.dataclass(frozen=True)
class Box:
    content: object


NOTHING = Box(None)
TOKENS = {"a": Token("a", 1), "b": Token("b", 2)}


class Markers:
    ABSENT = object()


def closed_over():
    marker = object()
    return lambda: marker


@pytest.mark.parametrize(
    "function",
    [
        lambda: NOT_FOUND,
        lambda: NOTHING,
        lambda: TOKENS["b"],
        lambda: Markers.ABSENT,
        lambda: dataclasses.MISSING,
        lambda: dataclasses.fields(Box)[0].default,
        closed_over(),
    ],
)
def test_a_sentinel_comes_back_as_itself_from_anywhere_in_a_result(function):
    find = memoize(lambda: (function(), {"in": [Box(function())]}))
    find()
    first, rest = find()
    assert first is rest["in"][0].content is function()
    assert find.cache_info().hits == 1


def test_an_argument_in_the_result_is_that_of_the_present_call():
    second = memoize(lambda first, second: [second])
    second(object(), object()), second(Token("a"), Token("a"))
    for a, b in (object(), object()), (Token("a"), Token("a")):
        assert second(a, b)[0] is b
    assert second.cache_info().hits == 2


def test_an_object_that_the_call_made_is_a_new_one_each_time():
    make = memoize(lambda: (object(), Token("new")))
    results = [make(), make(), make()]
    assert len({id(part) for result in results for part in result}) == 6


def test_a_member_of_a_set_is_found_whatever_order_the_set_has():
    pick = memoize(lambda tokens: next(t for t in tokens if t.parts == [3]))
    for _ in range(10):
        tokens = {Token("same", number) for number in range(6)}
        assert pick(tokens).parts == [3] and pick(tokens) in tokens


def test_a_result_may_hold_an_argument_that_is_a_cycle_or_cannot_be_pickled():
    class Local:
        pass

    wrap, ring = memoize(lambda value: Box(value)), Token("ring")
    ring.parts.append(ring)
    for value in ring, Local(), lambda: 0:
        assert wrap(value).content is wrap(value).content is value
    assert wrap.cache_info().hits == 3


def test_many_records_that_compare_by_value_are_stored_as_data():
    odd, rows = (
        memoize(lambda rows: rows[1::2]),
        [Box((number, bytes(20_000))) for number in range(200)],
    )
    assert odd(rows) == odd.entries()[0].load() == rows[1::2]


def test_a_frozen_argument_comes_back_as_itself():
    token, wrap = freeze(Token("a", 1)), memoize(lambda value: Box(value))
    assert wrap(token).content is wrap(token).content is token


class Estimator(Token):
    def __cache_key__(self):
        return self.name


def test_an_object_that_may_have_changed_behind_a_custom_key_is_copied():
    @memoize
    def fit(holder):
        holder.parts[0].parts.append("fitted")
        return holder

    for _ in range(2):
        assert fit(Token("holder", Estimator("tree"))).parts[0].parts == ["fitted"]
    assert fit.cache_info().hits == 1


def test_an_array_is_never_the_argument_itself_as_strides_are_not_in_the_key():
    np = pytest.importorskip("numpy")
    compact = memoize(np.ascontiguousarray)
    compact(np.zeros(3))
    assert compact(np.zeros(6)[::2]).flags.c_contiguous


def test_an_entry_loads_a_copy_of_a_small_argument_and_says_when_it_has_none():
    wrap = memoize(lambda value: Box(value))
    wrap(Token("small")), wrap(Token("large", bytes(2_000_000)))
    large, small = wrap.entries()
    assert small.load().content.name == "small" and large.size < 10_000
    with pytest.raises(KeyError, match="large argument"):
        large.load()


def test_a_sentinel_survives_set_and_get(cache):
    cache["key"] = [NOT_FOUND, dataclasses.MISSING]
    assert cache["key"] == [NOT_FOUND, dataclasses.MISSING]


@pytest.mark.parametrize("make", [lambda: io.BytesIO(b"a\nb\nc"), lambda: io.StringIO("a\nb\nc")])
def test_a_hit_leaves_a_stream_where_the_call_did(make):
    line = memoize(lambda request: request["upload"].readline())
    for _ in range(2):
        upload, plain = make(), make()
        for _ in range(4):
            assert (line({"upload": upload}), upload.tell()) == (plain.readline(), plain.tell())
    assert line.cache_info().hits == 4


def test_streams_move_apart_and_peeking_moves_none():
    read = memoize(lambda first, second: (first.read(1), second.read(2)))
    read(io.BytesIO(b"abc"), io.BytesIO(b"abc"))
    first, second = io.BytesIO(b"abc"), io.BytesIO(b"abc")
    assert (read.peek(first, second), first.tell()) == ((b"a", b"ab"), 0)
    assert (read(first, second), first.tell(), second.tell()) == ((b"a", b"ab"), 1, 2)
    assert read(*[io.BytesIO(b"abc")] * 2) == (b"a", b"bc")


@pytest.mark.parametrize("change", [lambda out: out.write(b"x"), lambda out: out.close()])
def test_a_call_that_writes_or_closes_a_stream_is_not_stored(change):
    with pytest.warns(RuntimeWarning, match="changed its own key"):
        memoize(change)(io.BytesIO())


def test_columns_that_shared_memory_can_be_edited_apart():
    pd = pytest.importorskip("pandas")

    @memoize
    def load():
        frame = pd.DataFrame({"price": [0.0, 1.0], "name": ["a", "b"]})
        frame["clean"], frame["label"] = frame["price"], frame["name"]
        frame.attrs["unit"] = "EUR"
        return frame, frame.copy(deep=False), frame["price"], frame.set_index("price", drop=False)

    def edit(frame, shallow, column, indexed):
        frame.loc[1, ["clean", "label"]] = -1.0, "z"
        shallow.loc[0, "price"] = -2.0
        column.iloc[1] = -3.0
        indexed.iloc[0, 0] = -4.0
        return [(each.to_dict(), each.attrs) for each in (frame, shallow, column, indexed)]

    if pd.__version__ < "3":
        with pd.option_context("mode.copy_on_write", True):
            assert edit(*load()) == edit(*load())
    else:
        assert edit(*load()) == edit(*load())
    assert load.cache_info().hits == 1


def test_a_scripts_classes_pass_between_it_and_its_workers(tmp_path):
    pytest.importorskip("joblib")
    source = """
        import dataclasses, enum, joblib, warnings
        from underlay_diskcache import memoize

        class Grade(enum.Enum):
            GOOD = 1

        @dataclasses.dataclass
        class Score:
            value: int
            grade: Grade

        @memoize
        def score(x):
            print("ran", flush=True)
            return Score(x, Grade.GOOD)

        score(0)
        for _ in range(2):
            found = joblib.Parallel(2)(joblib.delayed(score)(x) for x in range(3))
            assert found == [score(x) for x in range(3)] == [Score(x, Grade.GOOD) for x in range(3)]
        print(len(score.entries()))
    """
    script = write(tmp_path / "job.py", source)
    done = run_python(script, env={"UNDERLAY_CACHE_DIR": tmp_path / "cache"})
    assert (done.stdout.count("ran"), done.stdout.split()[-1], done.stderr) == (3, "3", "")


def test_a_parsed_reply_of_the_openai_client_is_stored():
    openai, pydantic = pytest.importorskip("openai"), pytest.importorskip("pydantic")
    from tests.diskcache.memoize.chat import chat_server

    class Verdict(pydantic.BaseModel):
        score: int

    @memoize(ignore="client")
    def judge(client, text):
        messages = [{"role": "user", "content": text}]
        return client.chat.completions.parse(model="m", messages=messages, response_format=Verdict)

    with chat_server() as url, openai.OpenAI(base_url=url, api_key="none") as client:
        first = judge(client, json.dumps({"score": 3}))
    again = judge(None, json.dumps({"score": 3}))
    assert (again, type(again)) == (first, type(first))
    assert again.choices[0].message.parsed == Verdict(score=3)


def test_positions_that_another_writer_made_up_are_a_miss(cache):
    from underlay_diskcache._entry._builders import Replay

    read = memoize(lambda upload: upload.read())
    digest = bytes.fromhex(read.key(io.BytesIO(b"ab")))
    for positions in (-1,), ("a",), (0, 0), (2**70,):
        cache._store.save_many([digest], [Replay(b"wrong", None, positions)], function="other")
        assert read(io.BytesIO(b"ab")) == b"ab"


def test_a_moved_stream_is_plain_data_that_needs_no_secret(cache, monkeypatch):
    def read(upload):
        return upload.read()

    memoize(read)(io.BytesIO(b"ab"))
    monkeypatch.setenv("UNDERLAY_CACHE_SECRET", "the secret of someone else")
    with Cache(cache.directory) as theirs:
        assert theirs.memoize(read).peek(io.BytesIO(b"ab")) == b"ab"
