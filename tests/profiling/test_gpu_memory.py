import gc
import sys
import types
import weakref

import pytest

from underlay_profiling import clear_cuda_memory, cuda_empty_cache, print_gpu_memory


class ThreeGpus:
    """Stands in for `torch.cuda`, to check the order of calls. Device 1 was never used."""

    def __init__(self):
        self.calls = []
        self.peaks = [2**31, 0, 2**31]

    is_available = is_initialized = staticmethod(lambda: True)
    device_count = staticmethod(lambda: 3)
    current_device = staticmethod(lambda: 0)

    def get_device_properties(self, device):
        return types.SimpleNamespace(name="Card", total_memory=2**33)

    def memory_allocated(self, device):
        return 0 if device == 1 else 2**29

    def max_memory_allocated(self, device):
        return self.peaks[device]

    memory_reserved, max_memory_reserved = memory_allocated, max_memory_allocated

    def empty_cache(self):
        self.calls.append("empty")

    def synchronize(self, device):
        self.calls.append(f"sync {device}")

    def reset_peak_memory_stats(self, device):
        self.peaks[device] = self.memory_allocated(device)


@pytest.fixture
def cuda(monkeypatch):
    cuda = ThreeGpus()
    monkeypatch.setitem(sys.modules, "torch", types.SimpleNamespace(cuda=cuda))
    return cuda


@pytest.mark.parametrize(
    ("when", "peak", "cleared"),
    [("pre", "0.50", True), ("post", "2.00", True), (None, "2.00", False)],
)
def test_every_device_is_printed_and_only_used_ones_are_touched(cuda, capsys, when, peak, cleared):
    print_gpu_memory(when)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 3
    assert lines[2] == (
        f"cuda:2 (Card): 0.50 GiB allocated, {peak} GiB peak, 0.50 GiB reserved, 8.00 GiB total"
    )
    assert cuda.calls == ["empty", "sync 0", "sync 2"] * cleared


def test_the_cache_is_emptied_after_a_call_that_raises_and_peaks_are_kept(cuda):
    @cuda_empty_cache
    def fail():
        cuda.calls.append("call")
        raise KeyError

    with pytest.raises(KeyError):
        fail()
    assert (cuda.calls, cuda.peaks[0]) == (["call", "empty"], 2**31)


def test_a_wrong_moment_is_refused():
    with pytest.raises(ValueError, match="'pre', 'post' or None, got True"):
        print_gpu_memory(True)


@pytest.mark.parametrize("loaded", [True, False])
def test_with_no_gpu_there_is_one_warning_from_the_callers_line(monkeypatch, capsys, loaded):
    if loaded:
        monkeypatch.setattr(pytest.importorskip("torch").cuda, "is_available", lambda: False)
    else:
        monkeypatch.delitem(sys.modules, "torch", raising=False)
    with pytest.warns(RuntimeWarning, match="no CUDA GPU" if loaded else "not imported") as caught:
        print_gpu_memory()
    assert [warning.filename for warning in caught] == [__file__]
    assert capsys.readouterr().out == ""


def test_garbage_is_collected():
    class Cycle:
        def __init__(self):
            self.me = self

    gc.disable()
    try:
        garbage = weakref.ref(Cycle())
        assert garbage() is not None
        clear_cuda_memory()
        assert garbage() is None
    finally:
        gc.enable()


@pytest.mark.gpu
def test_a_real_gpu_gives_its_cache_back(capsys):
    torch = pytest.importorskip("torch")
    torch.empty(2**28, device="cuda")
    held = torch.cuda.memory_reserved()
    print_gpu_memory("post")
    assert "cuda:0" in capsys.readouterr().out
    assert torch.cuda.max_memory_reserved() <= held - 2**30
