"""Producers that claim to be on a GPU. Their address is unmapped, so any read of it crashes."""

import ctypes
import types

import numpy as np
import pyarrow as pa
import pytest

from underlay_bufferview import BufferBuilder, pack_bits, summarize, view
from underlay_bufferview._libraries import cuda_driver

from .producers import UNMAPPED, LegacyProducer, Producer, contents

CUDA, METAL, ROCM = 2, 8, 10


class CudaArray:
    def __init__(self, **fields):
        plain = {"shape": (2, 3), "typestr": "<f4", "data": (UNMAPPED, False), "version": 3}
        self.__cuda_array_interface__ = plain | fields


@pytest.fixture(autouse=True)
def no_driver(monkeypatch):
    monkeypatch.setattr(cuda_driver, "_load", lambda: None)


@pytest.fixture
def driver(monkeypatch):
    """A driver that records its calls, and says that all memory is on device 1."""

    class Driver:
        def __init__(self):
            self.calls, self.failing = [], None

        def __getattr__(self, name):
            def call(*args):
                self.calls.append((name, args[0].value) if "Stream" in name else name)
                if name == "cuPointerGetAttribute":
                    ctypes.cast(args[0], ctypes.POINTER(ctypes.c_int))[0] = 1
                return 700 if name == self.failing else 0

            return call

    made = Driver()
    monkeypatch.setattr(cuda_driver, "_load", lambda: made)
    return made


def test_facts_slices_and_repr_work_on_a_device():
    v = view(Producer(device_type=CUDA, device_id=1))
    assert (v.device, v.__dlpack_device__(), v.nbytes) == ("cuda:1", (CUDA, 1), 24)
    part = v.reshape(3, 2)[1:, 1].cast("int32")
    assert (part.address, part.strides, part.device) == (UNMAPPED + 12, (8,), "cuda:1")
    assert repr(v) == "<BufferView float32[2, 3] cuda:1>"
    assert str(summarize(v)) == "float32[2, 3] cuda:1 (no statistics)"
    t = contents(part.__dlpack__()).tensor
    assert (t.data, t.device_type, t.device_id, t.strides[0]) == (UNMAPPED + 12, CUDA, 1, 2)


HOST_READS = {
    "index": lambda v: v[0, 0],
    "row": lambda v: v[0][0],
    "iterate": lambda v: list(v[0]),
    "tolist": lambda v: v.tolist(),
    "element": lambda v: v.element(0),
    "elements": lambda v: list(v.elements()),
    "copy": lambda v: v.copy(),
    "copy from": lambda v: v.copy_into(bytearray(24)),
    "copy to": lambda v: view(np.zeros((2, 3), "f4")).copy_into(v),
    "stats": lambda v: v.stats(),
    "unpack": lambda v: v.cast("uint8").unpack_bits(),
    "unpack to": lambda v: view(b"a").unpack_bits_into(v.cast("uint8")),
    "pack": lambda v: pack_bits(v.cast("uint8")),
    "build": lambda v: BufferBuilder("float32").write(v),
    "memoryview": memoryview,
    "asarray": np.asarray,
    "numpy": lambda v: v.numpy(copy=True),
    "arrow": lambda v: v.arrow(copy=True),
    "arrow protocol": pa.array,
    "dlpack copy": lambda v: v.__dlpack__(copy=True),
    "cache key": lambda v: v.__cache_key__(),
}


@pytest.mark.parametrize("read", HOST_READS.values(), ids=HOST_READS)
@pytest.mark.parametrize(
    "source", [Producer(device_type=CUDA), CudaArray()], ids=["dlpack", "cuda"]
)
def test_nothing_reads_device_memory_on_the_host(source, read):
    with pytest.raises(BufferError, match="cuda:0, which the host cannot read"):
        read(view(source))


@pytest.mark.parametrize("kind", [Producer, LegacyProducer])
@pytest.mark.parametrize("stream", [None, 1, 2, -1, 0x7F00AB])
def test_the_consumers_stream_reaches_the_producer(kind, stream):
    producer = kind(device_type=CUDA)
    part = view(producer)[1:]
    assert producer.streams == [None]  # the one value that every producer takes
    part.__dlpack__(stream=stream, dl_device=(CUDA, 0), max_version=(1, 0))
    assert producer.streams == [None, stream]


def test_a_device_array_that_also_has_a_buffer_is_viewed_on_its_device():
    class Unified(Producer, bytearray):
        pass

    assert view(Unified(device_type=CUDA)).device == "cuda:0"


@pytest.mark.parametrize(
    ("device", "stream", "error"),
    [(CUDA, 0, ValueError), (CUDA, -2, ValueError), (CUDA, 1.0, TypeError), (ROCM, 1, ValueError)],
)
def test_an_invalid_stream_never_reaches_the_producer(device, stream, error):
    producer = Producer(device_type=device)
    with pytest.raises(error, match="stream"):
        view(producer).__dlpack__(stream=stream)
    assert producer.streams == [None]


def test_a_view_does_not_move_between_devices():
    with pytest.raises(BufferError, match="cannot move it to cpu"):
        view(Producer(device_type=CUDA)).__dlpack__(dl_device=(1, 0))


def test_a_handle_that_is_no_address_is_passed_on_with_an_offset():
    v = view(Producer(device_type=METAL, byte_offset=4))
    managed = contents(v[1].__dlpack__())
    assert (v.device, managed.tensor.data, managed.tensor.byte_offset) == ("metal:0", UNMAPPED, 16)


def test_the_cuda_interface_is_exported_after_ordering_the_default_stream():
    producer = Producer(device_type=CUDA, flags=1)
    assert view(producer)[:, 1].__cuda_array_interface__ == {
        "version": 3, "shape": (2,), "typestr": "<f4", "strides": (12,),
        "data": (UNMAPPED + 4, True), "stream": 1,
    }  # fmt: skip
    assert producer.streams == [None, 1]
    assert not hasattr(view(b""), "__cuda_array_interface__")
    with pytest.raises(BufferError, match="no bfloat16"):
        view(producer).cast("bfloat16").__cuda_array_interface__  # noqa: B018


def test_a_cuda_arrays_current_stream_is_passed_on():
    source = CudaArray(stream=7)
    v = view(source)
    source.__cuda_array_interface__ = source.__cuda_array_interface__ | {"stream": 9}
    assert v.__cuda_array_interface__["stream"] == 9


@pytest.mark.parametrize(
    ("theirs", "ours", "waits"),
    [
        (7, 9, True),
        (7, None, True),
        (7, 7, False),
        (1, None, False),
        (7, -1, False),
        (None, 9, False),
    ],
)
def test_a_consumer_on_another_stream_waits_for_a_cuda_array(driver, theirs, ours, waits):
    v = view(CudaArray(stream=theirs))
    assert v.device == "cuda:1"
    v.__dlpack__(stream=ours)
    assert (("cuStreamSynchronize", theirs) in driver.calls) == waits


def test_a_driver_error_is_reported_and_the_context_is_restored(driver):
    driver.failing = "cuStreamSynchronize"
    with pytest.raises(BufferError, match="error 700"):
        view(CudaArray(stream=7)).__dlpack__()
    assert driver.calls[-2:] == ["cuCtxPopCurrent_v2", "cuDevicePrimaryCtxRelease_v2"]


def test_a_traceback_can_show_a_view_whose_device_was_not_found(driver):
    driver.failing = "cuPointerGetAttribute"
    with pytest.raises(BufferError, match="error 700") as caught:
        view(CudaArray())
    assert "<BufferView float32[2, 3] cuda:0>" in str(caught.getrepr(showlocals=True))


def test_with_no_driver_a_wait_is_refused_not_skipped():
    with pytest.raises(BufferError, match="stream 7"):
        view(CudaArray(stream=7)).__dlpack__(stream=9)


@pytest.mark.parametrize("fields", [{"stream": 0}, {"mask": types.SimpleNamespace()}])
def test_a_cuda_array_with_a_mask_or_stream_0_is_refused(fields):
    with pytest.raises(BufferError, match=next(iter(fields))):
        view(CudaArray(**fields))
