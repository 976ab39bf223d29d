"""Where did the step go? Trains a small network on pictures of stripes, with a slow transform.

    python train.py [FOLDER]
    python train.py --config parquet.yaml --train.epochs 5 model.widths=8,16
    python train.py --config parquet.yaml --sweep

It prints the table, and saves `run.html`, `run.json` and `config.yaml` in FOLDER (by default
`out/training`). A sweep has a folder in there for each run. `--help` lists the options.
"""

import argparse
import itertools
import math
import random
import statistics
from pathlib import Path

import settings
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

from underlay_bufferview import view_table
from underlay_profiling import ProfileSession, counter, instrument, profile_marker, span

SIZE, ANGLES, PICTURES = 32, 4, 256


@span("draw")
def draw(label: int, seed: int) -> torch.Tensor:
    """Return noisy stripes at one of four angles."""
    angle, phase = math.pi * label / ANGLES, random.Random(seed).uniform(0, math.tau)
    y, x = torch.meshgrid(torch.arange(SIZE), torch.arange(SIZE), indexing="ij")
    noise = torch.randn(SIZE, SIZE, generator=torch.Generator().manual_seed(seed))
    return torch.sin(0.7 * (x * math.cos(angle) + y * math.sin(angle)) + phase) + noise


@span("denoise")
def denoise(image: torch.Tensor) -> torch.Tensor:
    """A median filter, pixel by pixel in Python: the slow transform that the profile finds."""
    rows = nn.functional.pad(image, (1, 1, 1, 1)).tolist()

    def median(y: int, x: int) -> float:
        return statistics.median(value for row in rows[y : y + 3] for value in row[x : x + 3])

    return torch.tensor([[median(y, x) for x in range(SIZE)] for y in range(SIZE)])


class Stripes(Dataset):
    def __len__(self) -> int:
        return PICTURES

    def __getitem__(self, index: int) -> dict:
        with span("load sample", index=index):
            label = index % ANGLES
            return {"image": denoise(draw(label, index)), "label": label}


def prepare(path: Path) -> Dataset:
    """Run the slow transform once, into a Parquet file, and return that file's batches."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    rows = [Stripes()[index] for index in range(PICTURES)]
    pixels = pa.array([row["image"].flatten().numpy() for row in rows], pa.list_(pa.float32()))
    pq.write_table(pa.table({"image": pixels, "label": [row["label"] for row in rows]}), path)
    return view_table(pq.read_table(path)).dataset()


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 3, padding=1)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return nn.functional.avg_pool2d(self.norm(self.conv(x)).relu_(), 2)


class Net(nn.Module):
    def __init__(self, widths: tuple[int, int]) -> None:
        super().__init__()
        self.block1 = Block(1, widths[0])
        self.block2 = Block(*widths)
        self.head = nn.Linear(widths[1], ANGLES)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.block2(self.block1(x)).mean((2, 3)))


def train(dataset: Dataset, folder: Path) -> None:
    settings.save_file(folder / "config.yaml")  # `--config` with this file repeats the run.
    torch.manual_seed(settings.seed)
    model = Net(**settings.model)
    optimizer = torch.optim.Adam(model.parameters(), lr=settings.train.lr)
    loader = DataLoader(
        dataset,
        settings.train.batch_size,
        shuffle=True,
        num_workers=settings.data.workers,
        persistent_workers=settings.data.workers > 0,
        collate_fn=None if isinstance(dataset, Stripes) else dict,  # A table gives whole batches.
    )
    batches = itertools.chain.from_iterable([loader] * settings.train.epochs)

    with ProfileSession() as report, instrument(model):
        for step in range(settings.train.epochs * len(loader)):
            if step % len(loader) == 0:
                profile_marker(f"epoch {step // len(loader) + 1}", color="darkorange")
            with span("step", step=step):
                with span("wait for batch"):
                    batch = next(batches)
                images = batch["image"].reshape(-1, 1, SIZE, SIZE)
                loss = nn.functional.cross_entropy(model(images), batch["label"])
                loss.backward()
                with span("optimizer"):
                    optimizer.step()
                    optimizer.zero_grad()
                counter("loss", loss.item())

    report.save(folder / "run.html")
    report.save(folder / "run.json")
    waiting = report.stats["wait for batch"].total / report.stats["step"].total
    print(f"\nFinal loss {loss.item():.3f}. The steps spent {waiting:.0%} of their time waiting.")
    print(f"Open {folder / 'run.html'} to see the timeline.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=Path("out/training"))
    parser.add_argument("--sweep", action="store_true", help="try two learning rates and two seeds")
    settings.add_arguments(parser)
    arguments = parser.parse_args()

    torch.set_num_threads(1)  # Leave the other cores to the workers.
    arguments.folder.mkdir(parents=True, exist_ok=True)
    is_prepared = settings.data.source == "parquet"
    dataset = prepare(arguments.folder / "stripes.parquet") if is_prepared else Stripes()
    if not arguments.sweep:
        return train(dataset, arguments.folder)
    for run in settings.sweep({"train.lr": [3e-3, 3e-2], "seed": range(2)}):
        print(f"\nRun {run.name}")
        with run:
            train(dataset, arguments.folder / run.name)


if __name__ == "__main__":
    main()
