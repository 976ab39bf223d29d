import collections
import copy
import dataclasses
import gc
import pickle
import threading
import time
import warnings
import weakref

import pytest

from underlay_profiling import ProfileSession, instrument, span

torch = pytest.importorskip("torch")
nn = torch.nn
checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint


class Apply(nn.Module):
    def __init__(self, function, **children):
        super().__init__()
        self.function = function
        for name, child in children.items():
            self.add_module(name, child)

    def forward(self, *args):
        return self.function(self, *args)


def mlp():
    inner = nn.Sequential(nn.Linear(4, 4), nn.ReLU(inplace=True))
    return nn.Sequential(collections.OrderedDict(body=inner, head=nn.Linear(4, 1)))


def paths(report):
    rows = report._profile().sections[0].rows
    return {" / ".join(row.path): row.stats.count for row in rows}


def profiled_alike(model, run, **options):
    """Return the report of `run(model)`, having checked its results against a plain run."""
    results = []
    for watched in (nn.Identity(), model):
        torch.manual_seed(0)
        model.zero_grad()
        with ProfileSession(quiet=True) as report, instrument(watched, **options):
            loss = run(model)
            loss.backward()
        results.append([loss, *(p.grad for p in model.parameters() if p.grad is not None)])
    assert len(results[0]) > 1
    torch.testing.assert_close(*results, rtol=0, atol=0)
    return report


def test_each_submodule_gets_nested_spans_though_the_input_needs_no_gradient():
    report = profiled_alike(mlp(), lambda model: model(torch.randn(3, 4)).sum())
    tree = [[], ["body"], ["body", "body.0"], ["body", "body.1"], ["head"]]
    assert paths(report) == {
        " / ".join(f"{name} {way}" for name in ["Sequential", *path]): 1
        for way in ("forward", "backward")
        for path in tree
    }


def test_time_goes_to_the_module_that_spent_it(clock, report):
    class Costly(torch.autograd.Function):
        @staticmethod
        def forward(context, x, seconds):
            context.seconds = seconds
            clock.advance(seconds)
            return x.clone()

        @staticmethod
        def backward(context, gradient):
            clock.advance(10 * context.seconds)
            return gradient, None

    def branches(self, x):
        x = Costly.apply(x, 4)
        return self.a(x) + Costly.apply(self.b(x), 8)

    a, b = Apply(lambda _, x: Costly.apply(x, 1)), Apply(lambda _, x: Costly.apply(x, 2))
    model = Apply(branches, a=a, b=b)
    with instrument(model), span("step"):
        x = Costly.apply(torch.ones(1, requires_grad=True), 100)
        Costly.apply(model(x), 200).backward()
    assert {name: stats.self_time for name, stats in report.stats.items()} == {
        "a forward": 1, "b forward": 2, "Apply forward": 12,
        "a backward": 10, "b backward": 20, "Apply backward": 120, "step": 3300,
    }  # fmt: skip


@dataclasses.dataclass
class Output:
    value: object


@pytest.mark.parametrize(
    ("pack", "unpack"),
    [
        (lambda y: (None, y, 3), lambda out: out[1]),
        (lambda y: {"a": [y]}, lambda out: out["a"][0]),
        (Output, lambda out: out.value),
        (lambda y: y[:, :2], lambda out: out.mul_(2)),
        (lambda y: y.chunk(2, 1), lambda out: out[1]),
    ],
)
def test_outputs_of_any_form_get_a_backward_span(pack, unpack):
    model = Apply(lambda self, x: pack(self.fc(x).tanh() * 2), fc=nn.Linear(4, 4))
    report = profiled_alike(model, lambda model: unpack(model(torch.randn(3, 4))).sum())
    assert paths(report)["Apply backward / fc backward"] == 1


def test_a_shared_module_has_one_name_and_a_span_for_each_call():
    shared = nn.Linear(4, 4)
    model = nn.Sequential(shared, nn.Identity(), shared)
    stats = profiled_alike(model, lambda model: model(model(torch.randn(4))).sum()).stats
    assert {name: each.count for name, each in stats.items()} == {
        "Sequential forward": 2, "0 forward": 4, "1 forward": 2,
        "Sequential backward": 2, "0 backward": 4,
    }  # fmt: skip


@pytest.mark.parametrize(
    ("depth", "names"),
    [(0, {"Apply"}), (1, {"Apply", "layers.0"}), (2, {"Apply", "layers.0", "layers.0.0"})],
)
def test_depth_counts_the_levels_that_are_called(depth, names):
    layers = nn.ModuleList([nn.Sequential(nn.Linear(1, 1))])
    model = Apply(lambda self, x: self.layers[0](x), layers=layers)
    report = profiled_alike(model, lambda model: model(torch.ones(1)).sum(), depth=depth)
    assert set(report.stats) == {f"{n} {way}" for n in names for way in ("forward", "backward")}


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpointed_block_shows_its_recomputation_inside_the_backward_pass(reentrant):
    model = Apply(lambda self, x: checkpoint(self.mlp, x, use_reentrant=reentrant), mlp=mlp())
    report = profiled_alike(model, lambda model: model(torch.randn(4, requires_grad=True)).sum())
    again = [path for path in paths(report) if path.endswith("/ mlp forward")]
    assert sorted(path.split(" / ")[0] for path in again) == ["Apply backward", "Apply forward"]
    assert report.stats["mlp.head backward"].count == 1
    assert not any(stats.errors for stats in report.stats.values())


def test_partial_repeated_and_double_backward_passes_close_their_spans(report):
    model = mlp()
    with instrument(model):
        loss = model(torch.randn(4)).sum() ** 2
        (gradient,) = torch.autograd.grad(loss, model.head.weight, create_graph=True)
        with span("after"):
            pass
        assert "body backward" not in report.stats
        gradient.sum().backward()
    assert paths(report)["after"] == 1
    assert report.stats["head backward"].count == 2
    assert not any(stats.errors for stats in report.stats.values())


class Stop(BaseException):
    """Like KeyboardInterrupt, for which torch calls no hook."""


@pytest.mark.parametrize("error", [KeyError, Stop])
def test_a_forward_pass_that_raises_is_marked_and_the_next_is_unharmed(report, error):
    def fail(self, x):
        if x is None:
            raise error

    model = nn.Sequential(Apply(fail))
    with instrument(model):
        with pytest.raises(error):
            model(None)
        model(1)
        with pytest.raises(error):
            model(None)
    assert paths(report) == {"Sequential forward": 3, "Sequential forward / 0 forward": 3}
    assert [stats.errors for stats in report.stats.values()] == [2, 2]


def test_a_backward_pass_that_raises_is_marked_and_leaves_no_span_open(report):
    model = nn.Sequential(nn.Linear(1, 1), nn.Sigmoid())
    with instrument(model):
        output = model(torch.ones(1)).mul_(2)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            output.backward()
        with span("after"):
            pass
    assert (report.stats["1 backward"].errors, paths(report)["after"]) == (1, 1)


def test_no_hook_is_left_on_the_model_its_copies_torch_or_a_live_graph(report):
    model = mlp()
    with instrument(model):
        output = model(torch.randn(4))
        models = [model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    report.clear()
    output.backward()
    for each in models:
        each(torch.randn(4))
        for module in each.modules():
            assert not any(value for name, value in vars(module).items() if "_hooks" in name)
    assert not report.stats
    hooks = [value for name, value in vars(nn.modules.module).items() if "_global_" in name]
    assert not any(hook for hook in hooks if isinstance(hook, dict))


def test_a_finished_step_is_freed_without_the_garbage_collector(report):
    model, x = nn.Sequential(nn.Linear(4, 4)), torch.randn(3, 4)
    saved = weakref.ref(x)
    gc.disable()
    try:
        with instrument(model):
            model(x)
            del x
            assert saved() is None
    finally:
        gc.enable()


def test_threads_that_share_a_model_keep_their_own_nesting(report):
    model = nn.Sequential(Apply(lambda _, x: time.sleep(0.001) or x * 2))

    def train():
        for _ in range(5):
            model(torch.ones(1, requires_grad=True)).backward()

    threads = [threading.Thread(target=train) for _ in range(4)]
    with instrument(model):
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert list(paths(report).values()) == [20] * 4


def test_a_compiled_part_is_one_span_and_makes_no_graph_break():
    body = mlp()
    model = nn.Sequential(torch.compile(body, backend="aot_eager", fullgraph=True))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*global hooks")  # which newer releases of torch give
        report = profiled_alike(model, lambda model: model(torch.randn(4)).sum())
    assert set(report.stats) == {
        "Sequential forward",
        "Sequential backward",
        "0 forward",
        "0 backward",
    }


def test_a_transformers_model_is_unchanged_and_each_layer_has_both_spans():
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(n_layer=2, n_head=2, n_embd=16, vocab_size=50)
    tokens = torch.arange(12).reshape(2, 6)
    model = transformers.GPT2LMHeadModel(config)
    report = profiled_alike(model, lambda model: model(input_ids=tokens, labels=tokens).loss)
    for name, module in model.named_modules():
        if list(module.parameters(recurse=False)):
            assert report.stats[f"{name} forward"].count == 1
            assert report.stats[f"{name} backward"].count == 1
    names = ["GPT2LMHeadModel", "transformer", "transformer.h.1", "transformer.h.1.mlp"]
    assert paths(report)[" / ".join(f"{name} backward" for name in names)] == 1


@pytest.mark.parametrize("where", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_spans_can_be_timed_by_the_gpu_if_there_is_one(where):
    model, x = mlp().to(where), torch.ones(4, device=where)
    report = profiled_alike(model, lambda model: model(x).sum(), device="cuda")
    assert [stats.count for stats in report.stats.values()] == [1] * 10
    kinds = {lane.kind for lane in report._profile().timeline.lanes if lane.spans}
    assert kinds == {"device" if torch.cuda.is_available() else "thread"}


def test_mistakes_are_refused():
    with pytest.raises(ValueError, match="got 'gpu'"):
        instrument(mlp(), device="gpu")
    with pytest.raises(TypeError, match=r"instrument\(\) takes a torch.nn.Module, got function"):
        instrument(mlp)
    with pytest.raises(ValueError, match="got -1"):
        instrument(mlp(), depth=-1)
    with instrument(mlp()) as once, pytest.raises(RuntimeError, match="already in use"), once:
        pass
