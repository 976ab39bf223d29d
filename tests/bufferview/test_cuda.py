"""Real CUDA tensors."""

import pytest

from underlay_bufferview import summarize, view

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.gpu

BUSY_CYCLES = 500_000_000  # a few tenths of a second, so that a missing wait shows


class CudaArray:
    """Offers a tensor through the CUDA array interface alone."""

    def __init__(self, tensor, stream=None):
        self.tensor = tensor
        self.__cuda_array_interface__ = tensor.__cuda_array_interface__ | {
            "version": 3,
            "stream": stream,
        }


@pytest.mark.parametrize(
    "name", ["bool", "int64", "float32", "bfloat16", "float8_e4m3fn", "complex64"]
)
def test_a_cuda_tensor_comes_back_at_the_same_address(name):
    t = (torch.arange(24.0).reshape(4, 6) % 3).to(getattr(torch, name)).cuda().T
    v = view(t)
    assert (v.device, v.dtype, v.shape, v.address) == (str(t.device), name, (6, 4), t.data_ptr())
    back, expected = v[1:, ::2].torch(), t[1:, ::2]
    assert (back.data_ptr(), back.stride(), back.dtype) == (
        expected.data_ptr(),
        expected.stride(),
        t.dtype,
    )
    assert back.cpu().tolist() == expected.cpu().tolist()


def test_the_host_never_reads_it():
    v = view(torch.ones(3, device="cuda"))
    assert repr(v) == f"<BufferView float32[3] cuda:{torch.cuda.current_device()}>"
    for read in (v.tolist, v.stats, v.copy, v.numpy, v.arrow, lambda: memoryview(v)):
        with pytest.raises(BufferError, match="host cannot read"):
            read()


def test_a_copy_stays_on_the_device():
    t = torch.arange(3, device="cuda")
    copy = view(t).torch(copy=True)
    assert copy.device == t.device and copy.data_ptr() != t.data_ptr() and torch.equal(copy, t)


def test_the_cuda_array_interface_works_in_both_directions():
    t = torch.arange(6.0, device="cuda").reshape(2, 3).T
    for back in (view(CudaArray(t)).torch(), torch.as_tensor(view(t), device="cuda")):
        assert back.data_ptr() == t.data_ptr() and torch.equal(back, t)


@pytest.mark.parametrize("protocol", ["dlpack", "cuda array"])
def test_a_consumer_on_another_stream_sees_the_producers_work(protocol):
    t = torch.zeros(1 << 20, device="cuda")
    producer, consumer = torch.cuda.Stream(), torch.cuda.Stream()
    for stream in (producer, consumer):  # loading a kernel or allocating would itself wait
        with torch.cuda.stream(stream):
            torch.cuda._sleep(1)
            t.fill_(0).sum()
    torch.cuda.synchronize()
    with torch.cuda.stream(producer):
        v = view(t if protocol == "dlpack" else CudaArray(t, producer.cuda_stream))
        torch.cuda._sleep(BUSY_CYCLES)
        t.fill_(1)
        capsule = v.__dlpack__(stream=consumer.cuda_stream)
    with torch.cuda.stream(consumer):
        assert torch.from_dlpack(capsule).sum().item() == t.numel()


def test_the_per_thread_stream_is_accepted():
    t = torch.ones(2, device="cuda")
    assert torch.from_dlpack(view(t).__dlpack__(stream=2)).data_ptr() == t.data_ptr()


def test_a_tensor_that_reaches_outside_its_storage_is_refused():
    t = torch.ones(1000, device="cuda")
    t.untyped_storage().resize_(8)
    with pytest.raises(BufferError, match="outside its storage"):
        view(t)


def test_every_device_works_whichever_is_current():
    for index in range(torch.cuda.device_count()):
        t = torch.ones(2, device=f"cuda:{index}")
        for v in (view(t), view(CudaArray(t))):
            assert v.device == f"cuda:{index}" and v.torch().device == t.device


def test_a_resize_is_caught_before_the_next_export():
    t = torch.ones(4, device="cuda")
    v = view(t)
    t.resize_(1 << 22)
    with pytest.raises(BufferError, match="has moved"):
        v.torch()


def test_pinned_memory_is_host_memory():
    assert view(torch.ones(2).pin_memory()).numpy().tolist() == [1, 1]


@pytest.mark.parametrize(
    "name", ["bool", "uint16", "int64", "float8_e5m2", "bfloat16", "float32", "complex64"]
)
def test_a_summary_on_the_device_is_the_hosts(name):
    t = (torch.arange(1000) % 7).to(getattr(torch, name))
    if t.is_floating_point():
        t = torch.cat([t.float(), torch.tensor([torch.nan, torch.inf])]).to(t.dtype)
    there, here = summarize(t.cuda()), summarize(t)
    assert there.device.startswith("cuda")
    for field in ("count", "min", "max", "mean", "std", "nan", "posinf", "neginf", "zeros"):
        assert getattr(there, field) == pytest.approx(getattr(here, field))
