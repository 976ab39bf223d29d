"""Automatic spans: what they find in real loops, and that they change nothing."""

import functools
import gc
import sys
import threading
import warnings

import pytest

from tests.support import run_code
from underlay_profiling import ProfileSession, span

from .spans import tree

torch = pytest.importorskip("torch")
nn = torch.nn
DataLoader = torch.utils.data.DataLoader


def counts(report, workers=False):
    """The tree, without what may or may not turn up anywhere."""
    rows = tree(report, workers=workers).items()
    return {path: n for path, n in rows if "gc.collect" not in path and "python.import" not in path}


def automatic(**options):
    return ProfileSession(quiet=True, auto=True, **options)


class Job:
    def __init__(self, **loader):
        torch.manual_seed(0)
        self.model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(), nn.LazyBatchNorm1d()).to("cpu")
        self.model(torch.ones(2, 4))
        self.optimizer = torch.optim.Adam(self.model.parameters())
        self.loader = DataLoader(torch.randn(12, 4), batch_size=4, shuffle=True, **loader)

    def learn(self, batch):
        self.model(batch).square().mean().backward()

    def step(self, batch):
        self.optimizer.zero_grad()
        self.learn(batch)
        self.optimizer.step()


def parts(step, count, *names):
    return {step: count} | {f"{step}/{name}": count for name in names}


PASSES = "model.forward", "model.backward", "optimizer.step"
LOADING = "data.wait", "data.wait/data.fetch", "data.wait/data.fetch/data.collate"


def test_a_plain_loop_has_steps_within_the_users_spans_and_the_same_results():
    def train():
        job = Job()
        for _ in range(2):
            with span("epoch"):
                for batch in job.loader:
                    job.step(batch)
                    with span("log"):
                        pass
        return [*job.model.state_dict().values(), torch.get_rng_state()]

    expected = train()
    with automatic() as report:
        assert all(map(torch.equal, train(), expected))
    found = {path: n for path, n in counts(report).items() if path.startswith("epoch")}
    assert found == {"epoch": 2, "epoch/data.start": 2, "epoch/data.wait": 2} | parts(
        "epoch/train.step", 6, *PASSES, *LOADING, "log"
    )
    assert not any(stats.errors for stats in report.stats.values())
    assert report.notes == []


def test_a_step_is_found_inside_or_across_the_users_own_spans():
    job, batch = Job(), torch.ones(2, 4)
    with automatic() as report:
        for _ in range(3):
            with span("step"):
                job.step(batch)
    assert counts(report) == {"step": 3} | parts("step/train.step", 3, *PASSES)
    with automatic() as report:
        for _ in range(3):
            with span("forward"):
                loss = job.model(batch).sum()
            with span("rest"):
                loss.backward()
                job.optimizer.step()
    expected = parts("forward", 3, PASSES[0]) | parts("rest", 3, *PASSES[1:])
    assert counts(report) == expected | {"train.step": 3}


def test_accumulation_is_one_step_and_evaluation_is_another_kind():
    job = Job()
    with automatic() as report:
        for _ in range(2):
            for batch in job.loader:
                job.learn(batch)
            job.optimizer.step()
            with torch.no_grad():
                for batch in job.loader:
                    job.model(batch)
    found = counts(report)
    assert (found["train.step"], found["train.step/model.backward"]) == (2, 6)
    assert found["eval.step"] == found["eval.step/model.forward"] == 6


def test_a_teacher_before_the_model_and_a_metric_after_it_belong_to_the_step():
    job, teacher, metric = Job(), nn.Linear(4, 4), nn.Softmax(1)
    with automatic() as report:
        for batch in job.loader:
            with torch.no_grad():
                target = teacher(batch) + teacher(-batch)
            job.step(target)
            metric(batch)
    assert counts(report)["train.step/model.forward"] == 4 * 3
    assert report.stats["train.step"].count == 3 and "eval.step" not in report.stats


@pytest.mark.filterwarnings("ignore")
def test_a_distributed_checkpoint_is_one_save(tmp_path):
    checkpoint = pytest.importorskip("torch.distributed.checkpoint")
    with automatic() as report:
        checkpoint.save(nn.Linear(2, 2).state_dict(), checkpoint_id=tmp_path)
    assert counts(report) == {"checkpoint.save": 1}


def test_steps_are_found_with_no_optimizer_and_in_a_thread():
    model = nn.Linear(2, 2)

    def train():
        for _ in range(4):
            model(torch.ones(2)).sum().backward()
            with torch.no_grad():
                model.weight -= model.weight.grad

    with automatic() as report:
        train()
    assert report.stats["train.step"].count == 4
    job = Job()
    with automatic() as report:
        thread = threading.Thread(target=lambda: [job.step(batch) for batch in job.loader])
        thread.start()
        thread.join()
    assert report.stats["train.step"].count == 3


def test_a_closure_copies_saves_losses_and_collections_have_spans(tmp_path):
    job, batch = Job(), torch.ones(2, 4)
    with automatic() as report:
        job.optimizer.step(functools.partial(job.learn, batch))
        nn.MSELoss()(batch, batch)
        batch.to("cpu").to(torch.float64).to("meta")
        torch.save(batch, tmp_path / "batch.pt")
        gc.collect()
    closure = "optimizer.step/optimizer.closure"
    inside = "optimizer.step", closure, f"{closure}/model.forward", f"{closure}/model.backward"
    assert counts(report) == parts(
        "train.step", 1, *inside, "model.loss", "device.copy", "torch.save"
    )
    assert report.stats["gc.collect"].count >= 1


def test_what_raises_is_counted_and_the_loop_goes_on():
    job, batch = Job(), torch.ones(2, 4)
    with automatic() as report:
        with pytest.raises(RuntimeError):
            job.model(torch.ones(2, 5))
        with pytest.raises(ZeroDivisionError):
            job.optimizer.step(lambda: 1 / 0)
        for _ in range(2):
            job.step(batch)
    assert report.stats["model.forward"].errors == report.stats["optimizer.step"].errors == 1
    assert counts(report)["train.step/model.backward"] == report.stats["train.step"].count == 2


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_fetch_and_collate_and_are_sampled(method):
    with automatic() as report:
        assert (
            len(list(DataLoader(range(8), 2, num_workers=1, multiprocessing_context=method))) == 4
        )
    assert counts(report, workers=True) == parts("data.fetch", 4, "data.collate")
    [worker] = [each for each in report._profile().recordings if each.worker]
    assert worker.name == "DataLoader worker 0" and worker.counter("memory (MB)")


def test_persistent_workers_are_automatic_only_while_their_session_is():
    loader = DataLoader(
        range(4), num_workers=1, persistent_workers=True, multiprocessing_context="fork"
    )
    for auto in True, False, True:
        with ProfileSession(quiet=True, auto=auto) as report:
            list(loader)
        assert counts(report, workers=True).get("data.fetch", 0) == 4 * auto


def test_workers_that_began_before_the_session_are_noted():
    loader = DataLoader(
        range(4), num_workers=1, persistent_workers=True, multiprocessing_context="fork"
    )
    list(loader)
    with automatic() as report:
        list(loader)
    assert "workers that began before the session were not recorded" in report.notes[0]


def test_compiled_code_has_the_same_graphs_and_compiling_has_a_span():
    class Block(nn.Linear):
        def __call__(self, x):
            return super().__call__(torch.Tensor.to(x.to(torch.float64), torch.float32))

    def broken(model, x):
        y = model(x).sin()
        torch._dynamo.graph_break()
        loss = model(y).sum()
        loss.backward()
        return loss + 1

    def graphs():
        found = []

        def backend(graph, inputs):
            found.append([node.op for node in graph.graph.nodes])
            return graph.forward

        torch.compiler.reset()
        torch._dynamo.utils.counters.clear()
        torch.manual_seed(0)
        model = nn.Sequential(Block(2, 2), nn.ReLU(), Block(2, 2))
        model[1].register_forward_hook(lambda *args: None)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        whole = torch.compile(model, fullgraph=True, backend=backend)
        parts = torch.compile(broken, backend=backend)
        update = torch.compile(optimizer.step, backend=backend)
        for _ in range(3):
            whole(torch.ones(2)).sum().backward()
            parts(model, torch.ones(2))
            update()
        breaks = sum(torch._dynamo.utils.counters["graph_break"].values())
        return found, model[0].weight.tolist(), breaks

    *expected, breaks = graphs()
    with automatic() as report:
        *found, our_breaks = graphs()
    assert found == expected and our_breaks <= breaks
    assert report.stats["torch.compile"].count >= 3
    assert report.stats["model.backward"].count == 6


def test_everything_is_removed_at_the_end():
    def state():
        owners = torch, torch.autograd, torch.Tensor, nn.Module, DataLoader, torch.distributed
        owners += (
            torch._dynamo.callback_handler,
            torch._dynamo.convert_frame,
            sys.modules["_frozen_importlib"],
            torch._dynamo.utils,
        )
        hooks = sys.modules["torch.optim.optimizer"]
        return (
            [
                {name: id(value) for name, value in vars(each).items() if callable(value)}
                for each in owners
            ],
            [id(cell.cell_contents) for cell in torch.distributed.all_reduce.__closure__],
            [len(hooks._global_optimizer_pre_hooks), len(hooks._global_optimizer_post_hooks)],
            [list(gc.callbacks), sys.getswitchinterval()],
            [f for f in sys._current_frames().values() if "_until_stopped" in f.f_code.co_name],
        )

    job = Job()
    before = state()
    with warnings.catch_warnings(action="error"), automatic() as outer:
        with automatic():
            assert state() != before
        job.step(torch.ones(2, 4))
    assert state() == before
    assert outer.stats["train.step"].count == 1


def test_a_missing_private_hook_costs_only_its_own_spans(monkeypatch):
    monkeypatch.delattr(torch.utils.data._utils.fetch, "_IterableDatasetFetcher")
    job = Job()
    with automatic() as report:
        job.step(torch.ones(2, 4))
    assert counts(report) == parts("train.step", 1, *PASSES)
    assert "no spans for a DataLoader" in report.notes[0]


def test_an_imported_modules_warning_still_names_the_importer(tmp_path):
    (tmp_path / "old.py").write_text("import warnings; warnings.warn('old', stacklevel=2)")
    code = """
        from underlay_profiling import ProfileSession
        with ProfileSession(quiet=True, auto=True) as report:
            import old
        assert report.stats["python.import"].count == 1
    """
    assert run_code(code, cwd=tmp_path).stderr.startswith("<string>:4: UserWarning: old")


def assert_has_steps(report, count):
    found = counts(report)
    assert found["train.step"] == count
    for name in "data.wait", *PASSES:
        inside = [
            n for path, n in found.items() if path.startswith("train.step") and path.endswith(name)
        ]
        assert sum(inside) >= count - 1, found


def test_the_steps_of_a_hugging_face_trainer_are_found(tmp_path):
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("accelerate")
    config = transformers.GPT2Config(vocab_size=8, n_embd=8, n_layer=1, n_head=1, n_positions=4)
    rows = [{"input_ids": torch.arange(4), "labels": torch.arange(4)}] * 16
    arguments = transformers.TrainingArguments(
        tmp_path,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=2,
        num_train_epochs=2,
        eval_strategy="epoch",
        save_steps=4,
        use_cpu=True,
        report_to=[],
    )
    model = transformers.GPT2LMHeadModel(config)
    with automatic() as report:
        transformers.Trainer(model, arguments, train_dataset=rows, eval_dataset=rows).train()
    assert_has_steps(report, 8)
    assert report.stats["eval.step"].count == 4
    assert report.stats["safetensors.save"].count == 2


@pytest.mark.filterwarnings("ignore")
def test_the_steps_of_lightning_are_found(tmp_path):
    lightning = pytest.importorskip("lightning")

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(4, 1)

        def training_step(self, batch):
            return self.layer(batch).sum()

        validation_step = training_step

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    trainer = lightning.Trainer(
        max_epochs=2, accelerator="cpu", logger=False, default_root_dir=tmp_path
    )
    loader = DataLoader(torch.ones(12, 4), batch_size=4)
    with automatic() as report:
        trainer.fit(Module(), loader, loader)
    assert_has_steps(report, 6)
    assert report.stats["eval.step"].count == 2 + 6


@pytest.mark.gpu
def test_a_copy_to_the_gpu_has_a_span_and_its_memory_a_counter():
    held = torch.ones(25_000_000, device="cuda")
    with automatic() as report:
        torch.ones(4).cuda(), torch.ones(4).to(held.device)
    assert report.stats["device.copy"].count == 2
    assert report._profile().recordings[0].counter("GPU memory (MB)")[-1][1] >= 100
