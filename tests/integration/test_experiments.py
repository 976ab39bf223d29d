"""Config in an experiment: sweeps with a cache and with Dask, and real trainers' checkpoints."""

import pytest

from tests.support import run_python, write


@pytest.fixture(autouse=True)
def _settings(tmp_path):
    write(
        tmp_path / "settings.py",
        """
        import sys
        from underlay_config import install_config_module

        def double(x):
            return 2 * x

        seed = 0
        steps = [double]

        class data:
            sizes = [3, 1]

        class train:
            learning_rate = 1e-3
            max_steps = 1
            label_names = ["y"]

        install_config_module(sys.modules[__name__])
        """,
    )


def test_a_sweep_computes_only_new_points_and_shares_the_other_stages(program):
    source = """
        import settings, sys
        from underlay import memoize

        @memoize
        def prepare():
            print("prepare")
            return sum(settings.data.as_dict()["sizes"])

        @memoize
        def train():
            print("train")
            return prepare() * dict(**settings.train)["learning_rate"]

        for run in settings.sweep({"train.learning_rate": map(int, sys.argv[1:])}):
            with run:
                print(train())
    """
    assert program(source, 1, 2) == ["train", "prepare", "4.0", "train", "8.0"]
    assert program(source, 2, 3, 1) == ["8.0", "train", "12.0", "4.0"]


def test_a_cache_sees_an_edit_in_place_and_the_code_of_a_function_option(program, tmp_path):
    source = """
        import heapq, settings
        from underlay import memoize

        @memoize
        def by_name():
            return settings.steps[0](settings.data.sizes[0])

        @memoize
        def whole(config):
            return config.steps[0](config.data.sizes[0])

        for _ in range(3):
            print(by_name(), whole(settings))
            heapq.heapify(settings.data.sizes)
    """
    assert program(source, PYTHONDONTWRITEBYTECODE=1) == list("662222")
    module = tmp_path / "settings.py"
    module.write_text(module.read_text().replace("2 * x", "3 * x"))
    assert program(source) == list("993333")


def test_runs_go_to_dask_workers(tmp_path):
    pytest.importorskip("distributed")
    script = """
        import settings
        from distributed import Client

        def work(run):
            with run:
                return settings.seed, settings.train.max_steps

        if __name__ == "__main__":
            settings.parse_args()
            with Client(n_workers=1, host="127.0.0.1", dashboard_address=None) as client:
                print(client.gather(client.map(work, settings.sweep({"seed": [1, 2]}))))
    """
    result = run_python(write(tmp_path / "main.py", script), "train.max_steps=5", cwd=tmp_path)
    assert result.stdout == "[(1, 5), (2, 5)]\n"


def test_trainer_and_lightning_checkpoints_reload_with_the_values_of_their_run(tmp_path):
    for library in ("transformers", "accelerate", "lightning"):
        pytest.importorskip(library)
    script = """
        import lightning, torch, transformers
        import settings

        class Model(lightning.LightningModule):
            def __init__(self, options):
                super().__init__()
                self.save_hyperparameters()
                self.layer = torch.nn.Linear(1, 1)

            def training_step(self, x):
                return self.layer(x).sum()

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), self.hparams.options.learning_rate)

        class Plain(torch.nn.Linear):
            def forward(self, x, y):
                return {"loss": (super().forward(x) - y).sum()}

        with settings.train.patch(learning_rate=0.5, max_steps=2):
            fitter = lightning.Trainer(max_epochs=1, enable_progress_bar=False, accelerator="cpu")
            fitter.fit(Model(settings.train), torch.utils.data.DataLoader([torch.ones(1)]))

            arguments = transformers.TrainingArguments(
                "out", report_to=[], use_cpu=True, save_steps=2, **settings.train
            )
            arguments.section = settings.train
            rows = [{"x": torch.ones(1), "y": torch.ones(1)}]
            transformers.Trainer(Plain(1, 1), arguments, train_dataset=rows).train()

        assert settings.train.learning_rate == 1e-3
        model = Model.load_from_checkpoint(fitter.checkpoint_callback.best_model_path)
        assert model.configure_optimizers().defaults["lr"] == 0.5
        assert model.hparams.options.label_names == ["y"]

        loaded = torch.load("out/checkpoint-2/training_args.bin", weights_only=False)
        assert loaded.learning_rate == loaded.section.learning_rate == 0.5
        assert loaded.label_names == ["y"]
        print("reloaded")
    """
    result = run_python(write(tmp_path / "main.py", script), cwd=tmp_path)
    assert result.stdout.endswith("reloaded\n")
