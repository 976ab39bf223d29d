"""DataLoader workers, torch.compile, torch.profiler and torchrun, all real."""

import functools
import json
import warnings

import pytest

from tests.support import run_python, write
from underlay_profiling import (
    ProfileSession,
    counter,
    is_recording,
    load_report,
    profile_marker,
    span,
)

from . import perfetto
from .spans import timeline_args, tree

torch = pytest.importorskip("torch")


class Items:
    def __len__(self):
        return 8

    @span("item")
    def __getitem__(self, index):
        return index


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_persistent_loader_workers_record_in_each_session(method):
    loader = torch.utils.data.DataLoader(
        Items(), num_workers=2, persistent_workers=True, multiprocessing_context=method
    )
    for _ in range(2):
        with ProfileSession(quiet=True) as report, span("epoch"):
            assert len(list(loader)) == 8
        assert (tree(report), tree(report, workers=True)) == ({"epoch": 1}, {"item": 8})
        assert "2 workers" in str(report)
        labels = [process.label for process in report._profile().timeline.processes]
        assert labels == ["main", "DataLoader worker 0", "DataLoader worker 1"]
        list(loader)


def test_tensors_as_arguments_and_counters(report):
    loss = torch.ones((), requires_grad=True) * 2
    with warnings.catch_warnings(action="error"), span("step", loss=loss, device=loss.device):
        counter("loss", loss)
    assert timeline_args(report) == [{"loss": "Tensor[]"}]
    assert report._profile().timeline.points[0].value == 2


@pytest.fixture
def backend():
    """A backend for torch.compile that keeps the graphs that it is given."""

    def backend(graph, inputs):
        backend.graphs.append(graph)
        return graph.forward

    backend.graphs = []
    torch.compiler.reset()
    return backend


def test_spans_break_no_graph_and_cause_no_recompile(backend):
    @span
    def helper(x):
        return x.sin()

    def negate(x):
        return -x

    @span("rows", kind="generator")
    def rows(x):
        yield x
        yield x + 1

    @span("hidden")
    @functools.wraps(rows)
    def hidden_rows(x):
        return rows(x)

    @torch.compile(fullgraph=True, backend=backend)
    def model(x):
        with span("block", size=x.shape[0]), span("gpu", device="cuda"):
            counter("sum", x.sum())
            profile_marker("inside")
            x = span(torch.neg)(span("in place")(negate)(x))
            return sum(hidden_rows(helper(x))) + is_recording()

    x = torch.arange(3.0)
    model(x)
    with ProfileSession(quiet=True) as report, span("outside"):
        assert torch.equal(model(x), x.sin() + (x.sin() + 1))
    assert len(backend.graphs) == 1
    assert tree(report) == {"outside": 1}


def test_the_twentieth_decorated_function_compiles_like_the_first(backend):
    for index in range(20):
        namespace = {}
        exec(f"def layer(x): return x + {index}", namespace)
        layer = span(f"layer {index}")(namespace["layer"])
        compiled = torch.compile(layer, fullgraph=True, backend=backend)
        assert compiled(torch.zeros(1)).item() == index
    assert len(backend.graphs) == 20


def test_a_decorated_forward_compiles_and_a_span_survives_a_graph_break(report):
    class Model(torch.nn.Linear):
        @span("forward")
        def forward(self, x):
            return super().forward(x)

    def broken(x):
        with span("around a break"):
            x = x + 1
            torch._dynamo.graph_break()
            return x + 1

    model, x = Model(2, 2), torch.ones(2)
    assert torch.equal(torch.compile(model, fullgraph=True, backend="eager")(x), model(x))
    assert torch.compile(broken, backend="eager")(x).tolist() == [3, 3]
    assert tree(report)["forward"] == 1


def test_perfetto_reads_a_merged_trace_whole_and_on_one_clock(tmp_path):
    traces = [tmp_path / "first.json", tmp_path / "second.json.gz"]
    weight = torch.ones(64, 64, requires_grad=True)
    with ProfileSession(quiet=True) as report:
        for trace in traces:
            with torch.profiler.profile() as profiler, span("step"):
                torch.mm(weight, weight).sum().backward()
            profiler.export_chrome_trace(str(trace))
    merged = report.save(tmp_path / "merged.json", merge=traces)
    assert load_report(merged).stats == report.stats
    events = json.loads(merged.read_text())["traceEvents"]
    problems, [(count,)], [(flows,)], steps, products = perfetto.query(
        merged,
        perfetto.PROBLEMS,
        "count(*) from slice",
        "count(*) from flow",
        "ts, ts + dur from slice where name = 'step' order by ts",
        "ts, ts + dur from slice where name = 'aten::mm'",
    )
    assert problems == []
    assert count == sum(event["ph"] in "Xi" for event in events)
    ids = [event["id"] for event in events if event["ph"] == "s"]
    assert flows == len(ids) == len(set(ids)) > 0
    slack = 2_000_000  # torch converts from the CPU's cycle counter
    assert len(products) == 6
    for start, end in products:
        assert any(first - slack <= start and end <= last + slack for first, last in steps)


def test_torchrun_names_the_planted_slow_rank(tmp_path):
    script = """
        import os, time
        import torch, torch.distributed as dist
        from underlay_profiling import span

        dist.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
        dist.barrier()
        for _ in range(8):
            with span("forward"):
                loss = model(torch.ones(4)).sum()
            with span("augment"):
                time.sleep(0.3 * dist.get_rank())
            with span("backward"):
                loss.backward()
        dist.barrier()
        os._exit(0)  # gloo's threads may abort a Python that is shutting down
    """
    run_python(
        *("-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"),
        *("--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"),
        write(tmp_path / "train.py", script),
        env={"UNDERLAY_PROFILE": tmp_path / "run"},
    )
    report = load_report(tmp_path / "run")
    [straggler] = report.stragglers()
    assert (straggler.rank, straggler.span, straggler.collective) == (1, "augment", "backward")
    assert report.stats["backward"].count == 16
    assert report.notes == []
