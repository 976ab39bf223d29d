"""CUDA spans: against a simulated stream, and against a real one where there is a GPU."""

import sys
import threading
from types import SimpleNamespace

import pytest

from underlay_profiling import ProfileSession, span
from underlay_profiling._libraries import cuda as _cuda

from .spans import tree, work


class Gpu:
    """The part of `torch.cuda` that spans use. Kernels queue up and run on the injected clock."""

    device, cuda_stream = "cuda:0", 0

    def __init__(self, clock):
        self.clock, self.busy_until, self.waits, self.capturing = clock, 0, 0, False

        self.captured_elsewhere = False
        gpu = self

        class CUDAGraph:
            def capture_begin(self):
                gpu.captured_elsewhere = True

            def capture_end(self):
                gpu.captured_elsewhere = False

        self.CUDAGraph = CUDAGraph

    def launch(self, seconds):
        self.busy_until = max(self.busy_until, self.clock()) + round(seconds * 1e9)

    def is_available(self):
        return True

    def _is_in_bad_fork(self):
        return False

    def is_current_stream_capturing(self):
        return self.capturing

    def current_stream(self, device):
        return self

    def Event(self, enable_timing):
        return Event(self)


class Event:
    def __init__(self, gpu):
        self.gpu = gpu

    def record(self, stream):
        assert not self.gpu.capturing
        self.time = max(self.gpu.busy_until, self.gpu.clock())

    def query(self):
        assert not self.gpu.capturing and not self.gpu.captured_elsewhere
        return self.time <= self.gpu.clock()

    def synchronize(self):
        if not self.query():
            self.gpu.waits += 1
            self.gpu.clock.nanoseconds = self.time

    def elapsed_time(self, other):
        assert self.query() and other.query()
        return (other.time - self.time) / 1e6


@pytest.fixture
def gpu(clock, monkeypatch):
    gpu = Gpu(clock)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=gpu))
    monkeypatch.setattr(_cuda, "_streams", {})
    return gpu


def test_the_time_is_the_gpus_and_nothing_waits_until_the_end(gpu):
    with ProfileSession(quiet=True) as report:
        for _ in range(3):
            with span("step", device="cuda"):
                gpu.launch(1)
                span("matmul", device="cuda:0")(gpu.launch)(2)
        assert gpu.waits == 0
    assert tree(report, "total") == {"step": 9, "step/matmul": 6}
    assert report.stats["step"].self_time == 3
    timeline = report._profile().timeline
    assert [lane.name for lane in timeline.lanes] == ["cuda:0 stream 0x0"]


def test_queued_spans_follow_each_other_in_the_timeline(gpu):
    with ProfileSession(quiet=True) as report:
        for _ in range(3):
            with span("step", device="cuda"):
                gpu.launch(1)
                with span("matmul", device="cuda"):
                    gpu.launch(2)
    assert [time / 1e9 for time in report._profile().timeline.start] == [0, 1, 3, 4, 6, 7]


def test_a_span_during_graph_capture_is_skipped(gpu):
    with ProfileSession(quiet=True) as report:
        with span("before", device="cuda"):
            gpu.launch(1)
        gpu.capturing = True
        with span("captured", device="cuda"):
            assert list(report) == []
        gpu.capturing = False
    assert list(report) == ["before"]


def test_no_event_is_queried_while_another_thread_captures(gpu, clock, monkeypatch):
    monkeypatch.setattr(_cuda, "MAX_PENDING", 2)
    graph = gpu.CUDAGraph()
    with ProfileSession(quiet=True) as report:
        with span("step", device="cuda"):
            gpu.launch(1)
        thread = threading.Thread(target=graph.capture_begin)
        thread.start()
        thread.join()
        for _ in range(5):
            with span("step", device="cuda"):
                gpu.launch(1)
        assert list(report) == []
        graph.capture_end()
    assert report["step"] == [1] * 6


def test_unread_events_are_bounded(gpu, monkeypatch):
    monkeypatch.setattr(_cuda, "MAX_PENDING", 10)
    with ProfileSession(quiet=True) as report:
        for _ in range(25):
            with span("step", device="cuda"):
                gpu.launch(1)
        assert gpu.waits == 15
    assert report["step"] == [1] * 25


def test_with_no_gpu_the_host_is_timed(gpu, clock, report):
    gpu.is_available = lambda: False
    work(clock, "step", 2, device="cuda")
    work(clock, "step", 3, device="cpu")
    assert report["step"] == [2, 3]


@pytest.mark.gpu
def test_a_real_kernel_is_timed_without_waiting_for_it():
    import torch

    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    stream = torch.cuda.Stream()
    with ProfileSession(quiet=True) as report, torch.cuda.stream(stream):
        torch.cuda._sleep(1)  # loads the kernel
        start.record()
        with span("spin", device="cuda"):
            torch.cuda._sleep(4_000_000_000)  # clock cycles: two seconds or so
        end.record()
        assert not stream.query()
    end.synchronize()
    assert 0.5 < report["spin"][0] <= start.elapsed_time(end) / 1000 + 1e-3


@pytest.mark.gpu
def test_a_real_graph_is_captured_with_a_span_inside():
    import torch

    values, graph = torch.zeros(8, device="cuda"), torch.cuda.CUDAGraph()
    with ProfileSession(quiet=True) as report:
        with span("warm up", device=values.device):
            values += 1
        with torch.cuda.graph(graph), span("captured", device="cuda"):
            values += 1
        with span("replay", device="cuda"):
            graph.replay()
    assert values.tolist() == [2] * 8
    assert sorted(report) == ["replay", "warm up"]
