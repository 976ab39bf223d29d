import ctypes
import sys
import threading
import weakref

import numpy as np
import pytest
from hypothesis import given

from tests.support import ROOT, run_code
from underlay_bufferview import view

from .arrays import FLOAT8, arrays, native_bytes, numpy_type
from .producers import LegacyProducer, Producer, consume, contents, name_of

DATA = np.arange(8, dtype="f4")
ADDRESS = DATA.ctypes.data


@given(arrays(most=100))
def test_numpy_gets_the_same_memory_or_a_reason(a):
    versioned = np.lib.NumpyVersion(np.__version__) >= "2.1.0"
    try:
        out = np.from_dlpack(view(a))
    except BufferError as error:
        assert "copy=True" in str(error)
        plain = a.dtype.isnative and a.flags.aligned and min(a.strides, default=0) >= 0
        assert not plain or a.ctypes.data % a.itemsize or not (versioned or a.flags.writeable)
    else:
        assert out.ctypes.data == a.ctypes.data
        assert out.flags.writeable == (a.flags.writeable and versioned)
        assert (out.shape, out.tobytes()) == (a.shape, native_bytes(a))
    if versioned:
        assert np.from_dlpack(view(a), copy=True).tobytes() == native_bytes(a)


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("int8", 0),
        ("uint16", 1),
        ("float16", 2),
        ("bfloat16", 4),
        ("complex128", 5),
        ("bool", 6),
        *zip(FLOAT8, range(7, 15), strict=True),
    ],
)
def test_type_codes_and_strides_are_as_dlpack_defines_them(name, code):
    a = np.zeros((4, 6), numpy_type(name))[::2, ::3]
    capsule = view(a).__dlpack__(max_version=(1, 0))
    managed = contents(capsule)
    t = managed.tensor
    assert (managed.major, managed.flags, t.device_type, t.device_id) == (1, 0, 1, 0)
    assert (t.code, t.bits, t.lanes, t.shape[:2], t.strides[:2]) == (
        code,
        8 * a.itemsize,
        1,
        [2, 2],
        [12, 3],
    )
    back = view(capsule)
    assert (back.dtype, back.strides, back.address) == (name, a.strides, a.ctypes.data)


@pytest.mark.parametrize(
    ("max_version", "name"),
    [
        (None, b"dltensor"),
        ((0, 8), b"dltensor"),
        ((1, 0), b"dltensor_versioned"),
        ((2, 0), b"dltensor_versioned"),
    ],
)
def test_max_version_picks_the_capsule(max_version, name):
    assert name_of(view(DATA).__dlpack__(max_version=max_version)) == name


def test_read_only_is_flagged_or_refused():
    v = view(b"abc")
    assert contents(v.__dlpack__(max_version=(1, 0))).flags == 1
    assert view(v.__dlpack__(max_version=(1, 0))).readonly
    with pytest.raises(BufferError, match="read-only"):
        v.__dlpack__()
    assert view(v.__dlpack__(copy=True)).address != v.address


def test_memory_from_before_dlpack_had_a_read_only_flag_is_read_only():
    for source in (LegacyProducer(ADDRESS), Producer(ADDRESS).capsule(versioned=False)):
        v = view(source)
        assert v.readonly and not v.numpy().flags.writeable
    assert not view(Producer(ADDRESS)).readonly


def test_a_copy_is_flagged_and_writable():
    managed = contents(view(b"abc").__dlpack__(max_version=(1, 0), copy=True))
    assert managed.flags == 2 and ctypes.string_at(managed.tensor.data, 3) == b"abc"


@pytest.mark.parametrize("copy", [None, False])
@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (DATA[::-1], "negative"),
        (DATA.astype(">f4"), "native order"),
        (DATA.view("u1")[1:5].view("f4"), "aligned"),
        (np.zeros(3, "f4,u1")["f0"], "multiple of the item"),
        (view(DATA).cast("bit"), "packed"),
    ],
)
def test_what_dlpack_cannot_say_is_refused_unless_copied(source, reason, copy):
    with pytest.raises(BufferError, match=reason):
        view(source).__dlpack__(max_version=(1, 0), copy=copy)
    assert view(view(source).__dlpack__(copy=True)).tolist() == source.tolist()


def test_the_cpu_takes_only_its_own_streams_and_device():
    v = view(DATA)
    assert v.__dlpack_device__() == (1, 0)
    assert view(v.__dlpack__(stream=-1, dl_device=(1, 0))).address == ADDRESS
    for stream in (0, 1, 2, -2):
        with pytest.raises(ValueError, match="None or -1"):
            v.__dlpack__(stream=stream)
    with pytest.raises(BufferError, match="cuda:0"):
        v.__dlpack__(dl_device=(2, 0))
    with pytest.raises(TypeError, match="copy must be"):
        v.__dlpack__(copy="no")


@pytest.mark.parametrize("kind", [Producer, LegacyProducer])
def test_null_strides_and_a_byte_offset_give_the_right_elements(kind):
    v = view(kind(ADDRESS, (2, 3), byte_offset=8))
    assert (v.tolist(), v.nbytes, v.address) == ([[2, 3, 4], [5, 6, 7]], 24, ADDRESS + 8)


def test_0d_empty_and_reversed_tensors_come_in():
    assert view(Producer(ADDRESS + 4, None)).tolist() == 1
    assert view(Producer(None, (0, 3))).numpy().shape == (0, 3)
    assert view(Producer(ADDRESS + 8, (3,), (-1,))).tolist() == [2, 1, 0]
    assert view(Producer(ADDRESS, (1,), device_type=3)).device == "cpu"  # pinned


@pytest.mark.parametrize("versioned", [True, False])
def test_a_capsule_works_once_and_is_deleted_once_after_the_last_view(versioned):
    producer = Producer(ADDRESS)
    capsule = producer.capsule(versioned)
    part = view(capsule)[1]
    with pytest.raises(BufferError, match="works once"):
        view(capsule)
    del capsule
    assert producer.deletions == 0
    del part
    assert producer.deletions == 1
    assert view(producer.capsule(versioned, deleter=False))[0, 1] == 1


@pytest.mark.parametrize(
    "fields",
    [
        {"shape": (-1,)},
        {"shape": (2**62, 4)},
        {"shape": (2**32, 2**32), "strides": (0, 0)},
        {"shape": (2,), "strides": (2**62,)},
        {"shape": (2,), "strides": (-(2**63),)},
        {"shape": (2,), "strides": (-(2**40),)},  # below address zero
        {"shape": None, "ndim": 2},
        {"ndim": -1},
        {"ndim": 1000},
        {"byte_offset": 2**64 - 1},
        {"data": None, "byte_offset": 64},
        {"lanes": 4},
        {"code": 17, "bits": 4},
        {"code": 2, "bits": 128},
        {"code": 3, "bits": 64},
        {"major": 2},
    ],
    ids=str,
)
def test_a_bad_tensor_is_refused_and_left_to_its_capsule(fields):
    producer = Producer(**fields)
    capsule = producer.capsule()
    with pytest.raises(BufferError):
        view(capsule)
    assert (name_of(capsule), producer.deletions) == (b"dltensor_versioned", 0)


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_a_capsule_that_is_never_used_lets_go(max_version):
    v = view(DATA)
    before = sys.getrefcount(v)
    capsule = v.__dlpack__(max_version=max_version)
    assert sys.getrefcount(v) == before + 1
    del capsule
    assert sys.getrefcount(v) == before


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_the_deleter_works_from_another_thread_without_the_gil(max_version):
    owner = np.zeros(3)
    alive = weakref.ref(owner)
    deleter, managed = consume(view(owner).__dlpack__(max_version=max_version))
    del owner
    assert alive() is not None
    thread = threading.Thread(target=deleter, args=[managed])
    thread.start()
    thread.join()
    assert alive() is None


@pytest.mark.skipif(sys.platform != "linux", reason="needs glibc")
def test_the_deleter_works_from_a_foreign_thread_and_after_the_interpreter_has_gone():
    code = """
        import ctypes, weakref, array
        from tests.bufferview.producers import consume
        from underlay_bufferview import view

        libc, thread, owner = ctypes.CDLL(None), ctypes.c_void_p(), array.array("b", [1])
        alive = weakref.ref(owner)
        deleter, managed = consume(view(owner).__dlpack__())
        del owner
        argument = ctypes.c_void_p(managed)
        assert libc.pthread_create(ctypes.byref(thread), None, deleter, argument) == 0
        assert libc.pthread_join(thread, None) == 0 and alive() is None

        deleter, managed = consume(view(bytearray(8)).__dlpack__())
        assert libc.__cxa_atexit(deleter, ctypes.c_void_p(managed), None) == 0
        unused = view(bytearray(8)).__dlpack__()
    """
    assert run_code(code, cwd=ROOT).stderr == ""
