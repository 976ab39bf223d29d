"""Where did the step go? Trains a small network on pictures of stripes, with a slow transform.

    python docs/examples/training/train.py [FOLDER]

It prints the table, and saves `run.html` and `run.json` in FOLDER (by default `out/training`).
"""

import itertools
import math
import random
import statistics
import sys
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

from underlay_profiling import ProfileSession, counter, instrument, profile_marker, span

SIZE, ANGLES, BATCH, EPOCHS = 32, 4, 32, 3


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
        return 8 * BATCH

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        with span("load sample", index=index):
            label = index % ANGLES
            return denoise(draw(label, index))[None], label


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 3, padding=1)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return nn.functional.avg_pool2d(self.norm(self.conv(x)).relu_(), 2)


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.block1 = Block(1, 16)
        self.block2 = Block(16, 32)
        self.head = nn.Linear(32, ANGLES)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.block2(self.block1(x)).mean((2, 3)))


def main(folder: Path) -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)  # Leave the other cores to the workers.
    model = Net()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    loader = DataLoader(Stripes(), BATCH, shuffle=True, num_workers=2, persistent_workers=True)
    batches = itertools.chain.from_iterable([loader] * EPOCHS)

    with ProfileSession() as report, instrument(model):
        for step in range(EPOCHS * len(loader)):
            if step % len(loader) == 0:
                profile_marker(f"epoch {step // len(loader) + 1}", color="darkorange")
            with span("step", step=step):
                with span("wait for batch"):
                    images, labels = next(batches)
                loss = nn.functional.cross_entropy(model(images), labels)
                loss.backward()
                with span("optimizer"):
                    optimizer.step()
                    optimizer.zero_grad()
                counter("loss", loss.item())

    folder.mkdir(parents=True, exist_ok=True)
    report.save(folder / "run.html")
    report.save(folder / "run.json")
    waiting = report.stats["wait for batch"].total / report.stats["step"].total
    print(f"\nFinal loss {loss.item():.3f}. The steps spent {waiting:.0%} of their time waiting.")
    print(f"Open {folder / 'run.html'} to see the timeline.")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "out/training"))
