import gc
import mmap
import sys
import warnings

import ml_dtypes
import numpy as np
import pyarrow as pa
import pytest

from tests.support import run_code
from underlay_bufferview import _core, view
from underlay_bufferview._libraries import torch_internals
from underlay_bufferview._libraries.torch import _OnDevice, start_short_cut

from .arrays import FLOAT8, STANDARD, same
from .producers import Producer, contents
from .test_array_interface import offering

torch = pytest.importorskip("torch")

TYPES = [name for name in (*STANDARD, "bfloat16", "complex32", *FLOAT8) if hasattr(torch, name)]


class Subclass(torch.Tensor):
    """Takes the general path, as any tensor does in a torch without DLPack's C interface."""


@pytest.fixture(params=["plain", "unknown internals", "subclass"])
def wrap(request):
    view(torch.ones(1))  # the first tensor teaches the core its short cut
    if request.param == "unknown internals":
        _core.learn_tensor_type(torch.Tensor, torch.UntypedStorage, None)
    yield (lambda t: t.as_subclass(Subclass)) if request.param == "subclass" else (lambda t: t)
    start_short_cut.cache_clear()
    start_short_cut()


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("name", TYPES)
def test_every_type_goes_to_numpy_and_back_at_one_address(wrap, name):
    if name not in STANDARD and not hasattr(ml_dtypes, name):
        pytest.skip(f"needs an ml_dtypes that has {name}")
    t = (torch.arange(24).reshape(4, 6) % 3 + 1).to(getattr(torch, name))[1:, ::2].T
    a = view(wrap(t)).numpy()
    back = view(a).torch()
    assert a.dtype.name == view(t).dtype == name and a.ctypes.data == t.data_ptr()
    assert (back.dtype, back.data_ptr(), back.stride()) == (t.dtype, t.data_ptr(), t.stride())
    assert same(view(t).tolist(), t.tolist()) and a.tolist() == t.tolist()


def test_writes_show_on_both_sides():
    t = torch.zeros(2, 3)
    memoryview(view(t.T))[2, 1] = 5
    view(t).torch()[0, 0] = 7
    assert t.tolist() == [[7, 0, 0], [0, 0, 5]]
    assert view(t).cast(torch.int32).dtype == "int32"


def test_read_only_memory_needs_a_copy_or_a_promise(tmp_path):
    (tmp_path / "file").write_bytes(b"abc")
    with open(tmp_path / "file", "rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    for source in (b"abc", mapped, pa.array([97, 98, 99], pa.uint8())):
        v = view(source)
        with pytest.raises(BufferError, match=r"read-only.*allow_readonly=True.*copy=None"):
            v.torch()
        assert v.torch(allow_readonly=True).data_ptr() == v.address
        assert v.torch(copy=None).zero_().tolist() == [0, 0, 0]
        assert v.tolist() == [97, 98, 99]


def test_negative_strides_abort_torch_but_not_through_a_view():
    code = """
        import numpy as np, pytest, resource, torch
        from underlay_bufferview import view

        a = np.arange(3.0)[::-1]
        for convert in (torch.from_dlpack, type(view(a)).torch):
            with pytest.raises(BufferError, match="negative"):
                convert(view(a))
        assert view(a).torch(copy=None).tolist() == [2, 1, 0]
        assert torch.from_dlpack(view(a).__dlpack__(copy=True)).tolist() == [2, 1, 0]
        assert view(np.ones((2, 2))[::-1][:1]).torch().tolist() == [[1, 1]]
        assert view(np.ones((2, 2))[::-1, :0]).torch().shape == (2, 0)
        print("survived", flush=True)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        torch.from_dlpack(a)
    """
    result = run_code(code, check=False)
    assert result.stdout == "survived\n", result.stderr
    assert result.returncode < 0 if torch.__version__ < "2.14" else "strides" in result.stderr


def unusual_tensors():
    z = torch.tensor([1 + 2j, 3j])
    with warnings.catch_warnings(action="ignore"):
        return [
            (z.conj(), "resolve_conj"),
            (z.conj().imag, "resolve_neg"),
            (z.to(torch.complex32).conj(), "resolve_conj"),
            (torch.ones(2, dtype=torch.bfloat16)._neg_view(), "resolve_neg"),
            (torch.ones(2, requires_grad=True), "detach"),
            (torch.nn.Parameter(torch.ones(2)), "detach"),
            (torch.eye(2).to_sparse(), "to_dense"),
            (torch.eye(2).to_sparse_csr(), "to_dense"),
            (torch.eye(2).to_mkldnn(), "to_dense"),
            (torch.empty(2, device="meta"), "no memory"),
            (torch.quantize_per_tensor(torch.ones(2), 0.5, 0, torch.qint8), "dequantize"),
            (torch.nested.nested_tensor([torch.ones(1), torch.ones(2)]), "unbind"),
            (
                torch.nested.nested_tensor([torch.ones(1), torch.ones(2)], layout=torch.jagged),
                "unbind",
            ),
            (torch.zeros(2, dtype=torch.uint8).view(torch.bits8), "not supported"),
            (torch._efficientzerotensor(2), "no memory"),
        ]


@pytest.mark.parametrize("gradients", [True, False])
def test_a_tensor_that_is_more_than_its_memory_is_refused_by_name(wrap, gradients):
    for tensor, way_out in unusual_tensors():
        with torch.set_grad_enabled(gradients), pytest.raises(BufferError, match=way_out):
            view(tensor)


def test_lazy_bits_are_seen_on_a_storage_that_was_viewed_before(wrap):
    z = torch.tensor([1 + 2j])
    view(z), view(z)
    for lazy in (z.conj(), z.conj().imag):
        with pytest.raises(BufferError, match="resolve_"):
            view(lazy)


def test_a_tensor_inside_vmap_is_refused():
    with pytest.raises(BufferError, match="no memory of its own"):
        torch.vmap(view)(torch.ones(2, 2))


@pytest.mark.parametrize("nbytes", [0, 8])
def test_a_tensor_whose_storage_has_shrunk_is_refused(wrap, nbytes):
    t = wrap(torch.ones(100)[1:])
    t.untyped_storage().resize_(nbytes)
    with pytest.raises(BufferError, match="outside its storage" if nbytes else "no memory"):
        view(t)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float8_e5m2])
def test_resize_cannot_free_the_memory_under_a_view(wrap, dtype):
    t = torch.ones(1000).to(dtype)
    a = view(wrap(t[1:])).numpy()
    with pytest.raises(RuntimeError, match="not resizable"):
        t.resize_(10**6)
    assert (a == 1).all()


def test_an_empty_tensor_can_still_grow():
    out = torch.empty(0)
    assert view(out).tolist() == []
    assert torch.ones(3, out=out).tolist() == [1, 1, 1]


def test_a_view_holds_the_storage_when_the_tensor_lets_go(wrap):
    t = wrap(torch.ones(10**5))
    v = view(t)
    t.set_(torch.zeros(1))
    del t
    gc.collect()
    assert v.stats().mean == 1


def test_memory_that_torch_moves_even_so_is_never_read(wrap):
    t = torch.ones(10**5)
    v = view(wrap(t))[1:]
    t.share_memory_()
    for use in (v.tolist, v.stats, v.numpy, v.torch, v.arrow, v.__dlpack__, lambda: v[0]):
        with pytest.raises(BufferError, match="has moved"):
            use()
    assert repr(v) == "<BufferView float32[99999] cpu>" and view(t)[0] == 1


def test_an_array_interface_on_a_tensor_sees_its_memory_move():
    t = torch.ones(4)
    v = view(offering(shape=(4,), typestr="<f4", data=t))
    t.share_memory_()
    with pytest.raises(BufferError, match="has moved"):
        v.tolist()


def test_without_numpy_a_resize_is_caught_and_torch_still_works():
    code = """
        import sys
        sys.modules["numpy"] = None
        import torch
        from underlay_bufferview import view
        from underlay_bufferview._libraries import torch_internals

        torch_internals.KNOWN.clear()  # which leaves only numpy() to fix a storage's size
        for t in (torch.ones(3), torch.ones(3)):
            v = view(t)
            assert v.torch().data_ptr() == t.data_ptr()
            t.resize_(10**6)
            try:
                v.tolist()
            except BufferError as error:
                print(error)
    """
    assert run_code(code).stdout.count("has moved") == 2


def test_a_type_that_torch_lacks_is_refused():
    with pytest.raises(BufferError, match="torch has no float8_e3m4"):
        view(b"a").cast("float8_e3m4").torch(copy=True)


def test_torchs_stream_reaches_a_device_producer_even_for_read_only_memory(monkeypatch):
    producer, taken = Producer(device_type=2, flags=1), []

    def from_dlpack(source):
        taken.append(contents(source.__dlpack__(stream=77, max_version=(1, 0))))
        return torch.ones(1)

    monkeypatch.setattr(torch, "from_dlpack", from_dlpack)
    view(producer).torch(allow_readonly=True)
    assert producer.streams == [None, 77] and taken[0].tensor.device_type == 2
    assert taken[0].flags == 0  # an older torch cannot be told of read-only memory
    with pytest.raises(BufferError, match=r"negative.*cuda:0"):
        view(producer)[::-1].torch(copy=True)


def test_managed_memory_is_given_to_torch_as_cuda_memory(monkeypatch):
    v, taken = view(Producer(device_type=13)), []
    if not torch.cuda.is_available():
        with pytest.raises(BufferError, match="this torch cannot use memory on cuda_managed:0"):
            v.torch()

    def from_dlpack(source):
        taken.extend(
            [source.__dlpack_device__()[0], contents(source.__dlpack__()).tensor.device_type]
        )
        return torch.ones(1)

    monkeypatch.setattr(torch, "from_dlpack", from_dlpack)
    v.torch()
    assert taken == [2, 2] and v.device == "cuda_managed:0"


def test_a_lazy_clone_gets_its_own_memory_before_it_is_viewed(wrap):
    t = torch.zeros(3)
    clone = torch._lazy_clone(t)
    memoryview(view(wrap(clone)))[0] = 1
    assert (t.tolist(), clone.tolist()) == ([0, 0, 0], [1, 0, 0])


@pytest.mark.skipif(
    not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"), reason="needs torch 2.10 or later"
)
def test_torchs_internals_are_used_only_if_every_offset_is_right(monkeypatch):
    right, _ = torch_internals.find(torch)
    for field, offset in right._asdict().items():
        monkeypatch.setattr(torch_internals, "KNOWN", [right._replace(**{field: offset - 8})])
        assert torch_internals.find(torch) is None, field
    monkeypatch.setattr(torch_internals, "KNOWN", [right])
    monkeypatch.delattr(torch._C, "_dispatch_keys")
    assert torch_internals.find(torch) is None


def test_the_wrapper_for_device_tensors_passes_options_on():
    t = torch.ones(2)
    assert _core.view(_OnDevice(t)).address == t.data_ptr()


def test_torch_is_given_the_legacy_stream_for_the_per_thread_one_that_it_refuses():
    tensor = Producer(device_type=2)
    tensor.is_cuda = False  # so that torch selects no device
    v = view(_OnDevice(tensor))
    for stream in (2, 77):
        v.__dlpack__(stream=stream)
    assert tensor.streams == [None, 1, 77]


def test_round_trips_leave_reference_counts_flat():
    t, a = torch.ones(4, 4), np.ones((4, 4))
    storage = t.untyped_storage()
    before = [sys.getrefcount(x) for x in (t, a, storage)]
    for _ in range(1000):
        view(view(view(t).numpy()).torch())
        view(view(a).torch()).arrow()
    assert [sys.getrefcount(x) for x in (t, a, storage)] == before
