"""Entries that someone else has planted: none may run code, or crash or hang the reader."""

import os
import pickle
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st
from xxhash import xxh3_64_digest

from tests.support import ROOT, run_code
from underlay_diskcache import Cache
from underlay_diskcache._entry.pickling import dump
from underlay_diskcache._entry.secret import secret_path

from .support import (
    ARRAY,
    LARGE,
    OBJECT,
    PLAIN,
    as_stranger,
    entry_files,
    flip,
    forge,
    plant,
    root,
    row_id,
    sql,
    stored,
)

np = pytest.importorskip("numpy")


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_forged_plain_entry_is_read(cache):
    """So the misses below are refusals, and not faults of the forgery."""
    plant(cache, "key", forge("key", PLAIN, pickle.dumps({"a": [1]}, 5)))
    assert cache["key"] == {"a": [1]}


@pytest.mark.parametrize("protocol", range(6))
def test_a_planted_pickle_does_not_run(cache, tmp_path, protocol):
    body = pickle.dumps(MakesFolder(tmp_path / "ran"), protocol)
    cache["key"] = Fraction(1, 2)
    stolen = stored(cache, "key")[16:32]
    forgeries = [
        forge("key", kind, body, signature=signature)
        for kind in (PLAIN, OBJECT, ARRAY, 9)
        for signature in (bytes(16), stolen)
    ]
    for entry in [body, *forgeries]:
        plant(cache, "key", entry)
        assert cache.get("key") is None
    assert not (tmp_path / "ran").exists()
    pickle.loads(body)
    assert (tmp_path / "ran").exists()


def test_a_strangers_object_does_not_run_from_a_file_or_a_remote(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("UNDERLAY_CACHE_SECRET", "a stranger's secret")
        stranger = Cache(tmp_path / "a", remote=tmp_path / "remote")
    stranger["key"] = [MakesFolder(tmp_path / "ran"), np.zeros(LARGE, "u1")]
    for folder in "ab":
        assert Cache(tmp_path / folder, remote=tmp_path / "remote").get("key") is None
    assert not (tmp_path / "ran").exists()


def test_a_signed_entry_cannot_be_moved_to_another_key_or_changed(cache):
    cache["a"] = Fraction(1, 2), np.frombuffer(b"original", "u1")
    entry = stored(cache, "a")
    plant(cache, "b", entry)
    assert cache.get("b") is None
    changed = entry[16:].replace(b"original", b"tampered")
    plant(cache, "a", entry[:8] + xxh3_64_digest(changed) + changed)
    assert cache.get("a") is None


def test_a_changed_payload_of_an_object_is_not_downloaded(tmp_path):
    Cache(tmp_path / "a", remote=tmp_path / "remote")["key"] = Fraction(1), np.zeros(LARGE, "u1")
    flip(next(p for p in (tmp_path / "remote").rglob("*") if p.is_file()), -5)
    reader = Cache(tmp_path / "b", remote=tmp_path / "remote")
    with pytest.warns(Warning, match="damaged"):
        assert reader.get("key") is None
    assert entry_files(reader) == []


def call(name, *arguments):
    """The opcodes that call one of our builders, with `arguments` as opcodes."""
    text = [
        b"\x8c" + bytes([len(s)]) + s
        for s in (b"underlay_diskcache._entry._builders", b"build", name)
    ]
    return text[0] + text[1] + b"\x93(" + text[2] + b"".join(arguments) + b"tR"


def array(dtype="<f8", shape=(2,), strides=(8,), offset=0, library="numpy"):
    return [[library, dtype, shape, strides, offset, {}]]


def hostile_entries():
    doubled = b")\x94" + b"".join(b"h%c\x86\x94" % level for level in range(80))
    bodies = {
        "a memo of 64 GB": b"Nr\xff\xff\xff\xff.",
        "a terabyte of bytes": b"\x96" + (1 << 40).to_bytes(8, "little") + b".",
        "a key too deep to hash": b"})" + b"\x85" * 1_000_000 + b"Ns.",
        "a key that takes for ever to hash": b"}" + doubled + b"Ns.",
        "a set of it": b"(" + doubled + b"\x91.",
        "a registered extension": b"\x82\x01.",
        "state for an array": b"\x97(K\x01K\x02tb.",
        "items for an array": b"\x97K\x00K\x01s.",
        "a call of an array": b"\x97)R.",
        "a builder for objects": call(b"numpy.subclass", b"NNN") + b".",
        "a scalar that is a pointer": call(b"numpy.scalar", b'\x8c\x04"|O"', b"C\x08AAAAAAAA")
        + b".",
        "no end": b"]",
    }
    for name, body in bodies.items():
        yield name, forge("key", PLAIN, b"\x80\x05" + body, array(), b"A" * 16)
    fields = {"names": ["a"], "formats": ["<f8"], "offsets": [0], "itemsize": 8, "aligned": False}
    fields["record"] = False
    dtypes = ["|O", "O", "T", "<M8[0s]", "<M8[1s/0]", "ml_dtypes.finfo", ["|O", [1]], ["<f8", [99]]]
    dtypes += [{**fields, "formats": ["|O"]}, {**fields, "offsets": [1 << 20]}]
    tables = [
        *map(array, dtypes),
        *(array(shape=shape) for shape in ([3], [-1])),
        *(array(strides=strides) for strides in ([-8], [1 << 40], [])),
        *(array(offset=offset) for offset in (-8, 9, 0.5)),
        array(shape=[2**61, 2**61], strides=[8, 8]),
        array(shape=[2**61] * 200_000, strides=[0] * 200_000),
        array(library="secret"),
        [],
    ]
    for table in tables:
        yield str(table)[:200], forge("key", ARRAY, table=table, data=b"A" * 16)


def test_entries_made_to_crash_the_reader_are_misses(cache):
    run_code(
        f"""
        from tests.diskcache.store.test_hostile import *

        cache = Cache({str(cache.directory)!r})
        sound = call(b"array", pickle.NEXT_BUFFER) + pickle.STOP
        plant(cache, "key", forge("key", PLAIN, sound, array(), bytes(16)))
        assert cache["key"].tolist() == [0, 0]
        for name, entry in hostile_entries():
            print(name, flush=True)
            plant(cache, "key", entry)
            assert cache.get("key", "miss") == "miss"
        """,
        cwd=ROOT,
        timeout=120,
    )


SOUND = dump([{"a": (1, 2.5, None)}, {3, 4}, frozenset("x"), 1j, np.float32(1), np.ones(2), b"b"])[
    0
]


@given(st.lists(st.tuples(st.integers(0, len(SOUND) - 1), st.binary(max_size=3)), max_size=4))
def test_a_mangled_pickle_imports_nothing_and_raises_nothing(cache, edits):
    body = bytearray(SOUND)
    for position, replacement in edits:
        body[position : position + 1] = replacement
    plant(cache, "key", forge("key", PLAIN, bytes(body), array(), bytes(16)))
    modules = set(sys.modules)
    assert cache.get("key") is not None or edits
    assert set(sys.modules) == modules


def test_a_planted_trigger_does_not_run(cache):
    cache["key"] = 1
    cache.close()
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"
    sql(cache, f"CREATE TRIGGER trap AFTER INSERT ON entries BEGIN {endless}; END")
    code = f"from underlay_diskcache import *; Cache({str(cache.directory)!r})['new'] = 2"
    run_code(code, timeout=120)
    assert cache["new"] == 2


def test_a_link_or_pipe_in_place_of_a_file_is_not_followed(cache, tmp_path):
    (precious := tmp_path / "precious").write_text("mine")
    for make in (lambda path: path.symlink_to(precious), os.mkfifo):
        for name in ("entries/*/*", "index.sqlite", "locks"):
            cache["key"] = bytes(100_000)
            cache.close()
            (path,) = root(cache).glob(name)
            path.unlink()
            make(path)
            assert cache.get("key") == (bytes(100_000) if name == "locks" else None)
            cache["key"] = 1
            assert (cache["key"], cache.clear(), precious.read_text()) == (1, 1, "mine")


def test_a_row_cannot_point_at_another_keys_file(cache):
    cache["a"], cache["b"] = b"a" * 100_000, b"b" * 100_000
    sql(cache, "UPDATE entries SET file = (SELECT file FROM entries WHERE id = ?)", row_id("b"))
    assert (cache.get("a"), cache["b"]) == (None, b"b" * 100_000)


def test_the_secret_is_private_made_once_and_outside_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: Cache(tmp_path / "cache").set(n, Fraction(n)), range(8)))
    assert [Cache(tmp_path / "cache").get(n) for n in range(8)] == list(range(8))
    assert list((tmp_path / "config").rglob("*secret*")) == [secret_path()]
    assert stat.S_IMODE(secret_path().stat().st_mode) == 0o600


def test_a_truncated_secret_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    Cache(tmp_path / "cache")["key"] = Fraction(1)
    secret_path().write_text("a")
    assert Cache(tmp_path / "cache").get("key") is None
    assert len(secret_path().read_text()) == 64


def test_a_team_shares_objects_by_sharing_a_secret(cache):
    as_stranger(cache)["key"] = Fraction(1, 2)
    assert (as_stranger(cache)["key"], cache.get("key")) == (Fraction(1, 2), None)
