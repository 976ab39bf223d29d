"""A training script with one planted fault, which it times itself. It knows nothing of underlay.

    python planted.py KIND FOLDER

FOLDER gets a file for each rank, with the share of the time after the first step that KIND took.
"""

import contextlib
import gc
import multiprocessing
import os
import signal
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

STEPS = 24


def decode(index):
    time.sleep(0.01)
    return torch.full((8,), float(index))


def augment():
    time.sleep(0.08)


class Images:
    def __init__(self, slow):
        self.slow = slow

    def __len__(self):
        return STEPS * 8

    def __getitem__(self, index):
        return decode(index) if self.slow else torch.ones(8)


class Model(nn.Linear):
    seconds = 0.02

    def forward(self, x):
        if not torch.compiler.is_compiling():
            time.sleep(self.seconds)
        return super().forward(x)


class SlowOptimizer(torch.optim.SGD):
    def step(self):
        time.sleep(0.03)
        super().step()


class SlowToSave:
    def __reduce__(self):
        time.sleep(0.15)
        return int, ()


def train(kind, folder, rank=0):
    torch.set_num_threads(1)
    spent, began, kept = 0.0, None, []

    @contextlib.contextmanager
    def timed(*kinds):
        nonlocal spent
        start = time.perf_counter()
        yield
        spent += (time.perf_counter() - start) * (kind in kinds and began is not None)

    model = Model(8, 8)
    model.seconds = {"compute": 0.06, "memory": 0.08}.get(kind, 0.02)
    if kind == "straggler":
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = (SlowOptimizer if kind == "optimizer" else torch.optim.SGD)(model.parameters(), 0)
    compiled = torch.compile(lambda x: x.sin(), backend="eager", dynamic=False)
    message = torch.zeros(4_000_000 * (kind == "communication"))
    loader = torch.utils.data.DataLoader(
        Images(kind == "input"),
        batch_size=8,
        num_workers=2 * (kind == "input"),
        multiprocessing_context="fork" if kind == "input" else None,
    )
    batches = iter(loader)
    for step in range(8 if kind in ("compile", "gc") else STEPS):
        with timed("input"):
            batch = next(batches)
        if kind == "straggler" and rank == 1:
            augment()
        with timed("compute"):
            loss = model(batch).sum()
        with timed("compute", "straggler"):
            loss.backward()
        if kind == "compile":
            with timed("compile"):
                compiled(torch.ones(step + 2))
        elif kind == "gc":
            with timed("gc"):
                gc.collect()
        elif kind == "checkpoint" and step % 4 == 3:
            with timed("checkpoint"):
                torch.save([model.state_dict(), SlowToSave()], folder / "model.pt")
        elif kind == "communication":
            with timed("communication"):
                for _ in range(4):
                    dist.all_reduce(message)
        elif kind == "memory":
            kept.append(b"x" * 5_000_000)
        with timed("optimizer"):
            optimizer.step()
        began = began or time.perf_counter()
    share = 1 if kind == "memory" else spent / (time.perf_counter() - began)
    (folder / f"truth-{rank}").write_text(str(share))


def train_rank(kind, folder, rank):
    dist.init_process_group("gloo", f"file://{folder}/rendezvous", rank=rank, world_size=2)
    signal.alarm(280)  # so that a rank that hangs does not outlive the tests
    train(kind, folder, rank)
    # The group is left for the exit to drop: its destructor joins threads that may need the GIL.
    dist.barrier()


if __name__ == "__main__":
    kind, folder = sys.argv[1], Path(sys.argv[2])
    if kind in ("straggler", "communication"):
        os.environ["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
        fork = multiprocessing.get_context("fork")
        ranks = [fork.Process(target=train_rank, args=(kind, folder, rank)) for rank in (0, 1)]
        for each in ranks:
            each.start()
        for each in ranks:
            each.join()
    else:
        train(kind, folder)
