"""Data-parallel training that prepares its data once, checks its settings and names a slow rank.

    torchrun --standalone --nproc-per-node 4 train.py --slow-rank 2

On several nodes, set UNDERLAY_CACHE_REMOTE on each, and give --profile a folder that they share.
"""

import argparse
import os
import time
from pathlib import Path

import settings
import torch
import torch.distributed as dist

from underlay_config import assert_same_config
from underlay_diskcache import memoize
from underlay_profiling import ProfileSession, load_report, span


@memoize
def prepare(seed):
    """Stands for tokenizing a corpus. One rank runs it; the others wait, and map its result."""
    print("preparing the data\n", end="", flush=True)
    generator = torch.Generator().manual_seed(seed)
    inputs = torch.randn(settings.samples, settings.features, generator=generator)
    return inputs, inputs @ torch.randn(settings.features, 1, generator=generator)


def train(inputs, targets, delay):
    torch.manual_seed(0)
    model = torch.nn.Linear(settings.features, 1)
    for step in range(settings.steps):
        with span("load"):
            rows = torch.arange(settings.batch_size) + step * settings.batch_size
            batch, wanted = inputs[rows % len(inputs)], targets[rows % len(inputs)]
            time.sleep(delay)
        with span("forward and backward"):
            loss = torch.nn.functional.mse_loss(model(batch), wanted)
            gradients = torch.autograd.grad(loss, list(model.parameters()))
        with span("all_reduce"):
            for gradient in gradients:
                dist.all_reduce(gradient)
        with span("update"), torch.no_grad():
            for parameter, gradient in zip(model.parameters(), gradients, strict=True):
                parameter -= settings.learning_rate * gradient / dist.get_world_size()
    return loss.item()


def main():
    parser = argparse.ArgumentParser(description="Train a linear model on every rank.")
    parser.add_argument("--profile", type=Path, default="profile", help="a new, shared folder")
    parser.add_argument("--slow-rank", type=int, help="give this rank a slow disk")
    parser.add_argument("--init-method", default="env://", help="where the ranks meet")
    options = parser.parse_args()

    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    dist.init_process_group("gloo", options.init_method, rank=rank, world_size=ranks)
    try:
        assert_same_config()
        inputs, targets = prepare(seed=0)
        dist.barrier()
        with ProfileSession(options.profile, quiet=True):
            delay = 0.2 if rank == options.slow_rank else 0
            loss = train(inputs[rank::ranks], targets[rank::ranks], delay)
        dist.barrier()  # every rank's profile is now complete
    finally:
        dist.destroy_process_group()

    if rank == 0:
        report = load_report(options.profile)
        print(report.table())
        print(f"loss {loss:.4f}")
        for straggler in report.stragglers():
            print(straggler)


if __name__ == "__main__":
    main()
