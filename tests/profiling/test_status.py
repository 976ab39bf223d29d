"""What a job is doing during a hang, and after it is killed."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time

import pytest

from tests.cli.conftest import COMMAND
from tests.support import run, write
from underlay_profiling import ProfileSession, profile_environment, profile_status, span

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc and signals")

STUCK_JOB = """
    import time, torch, torch.distributed as dist

    def read_shard():
        time.sleep(3000)

    class Rows:
        def __len__(self):
            return 100

        def __getitem__(self, index):
            if index == 3 and dist.get_rank() == 2:
                read_shard()
            return torch.ones(4)

    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for batch in torch.utils.data.DataLoader(Rows(), num_workers=1, multiprocessing_context="fork"):
        model(batch).sum().backward()
        optimizer.step()
"""


def wait_for(folder, ready):
    deadline, status = time.monotonic() + 280, None
    while time.monotonic() < deadline:
        with contextlib.suppress(ValueError, OSError):  # no records yet
            if ready(status := profile_status(folder)):
                return status
        time.sleep(0.3)
    raise AssertionError(str(status))


def kill(pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def names(process):
    return [name for name, _ in process.open_spans]


def test_a_stuck_rank_of_four_is_named_live_and_after_a_kill(tmp_path):
    pytest.importorskip("torch")
    folder = tmp_path / "records"
    command = [
        *(COMMAND, "profile", "run", "--records", folder, "--", sys.executable),
        *("-m", "torch.distributed.run", "--nproc-per-node=4", "--rdzv-backend=c10d"),
        *("--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"),
        write(tmp_path / "train.py", STUCK_JOB),
    ]

    def hangs(status):
        waiting = [each for each in status.processes if "dist.all_reduce_gradients" in names(each)]
        reading = any(
            each.stack[-1].function == "read_shard" for each in status.processes if each.stack
        )
        return (
            len(waiting) == 3
            and reading
            and all(each.open_spans[-1][1] > 2 for each in waiting)
            and status.waiting_for
        )

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
        try:
            live = wait_for(folder, hangs)
            assert live.waiting_for == (2,)
            assert [each.label for each in live.processes] == [
                f"rank {rank}{worker}"
                for rank in range(4)
                for worker in ("", ", DataLoader worker 0")
            ]
            assert all(each.alive and each.memory > 50e6 for each in live.processes)
            stuck, worker = live.processes[4:6]
            assert (names(stuck), names(worker)) == (["train.step", "data.wait"], ["data.fetch"])
            assert worker.stack[-1][:3] == ("read_shard", str(tmp_path / "train.py"), 5)
            text = run(COMMAND, "profile", "status", folder).stdout
            assert text.startswith(
                "Ranks 0, 1, 3 are waiting for rank 2 in dist.all_reduce_gradients"
            )
            assert "Rank 2 is alive, in data.wait" in text and "read_shard" in text

            kill([stuck.pid, worker.pid])  # The others then fail, or torchrun ends them.
            job.wait(280)
        finally:
            job.terminate()
            kill(each.pid for each in profile_status(folder).processes if each.alive)
    after = json.loads(run(COMMAND, "profile", "status", folder, "--json").stdout)
    assert after["waiting_for"] == [2] and "Rank 2 is dead, in data.wait" in after["diagnosis"]
    worker = after["processes"][5]
    assert (worker["state"], worker["stack"][-1][0]) == ("dead", "read_shard")
    assert worker["open_spans"][0][1] > 1 and worker["memory"] > 50e6


def test_a_span_that_never_lets_go_of_the_gil_is_seen_and_outlives_the_process(tmp_path):
    code = "from underlay_profiling import span\nwith span('match'): sum(range(10**15))"
    environment = os.environ | profile_environment(tmp_path)
    with subprocess.Popen([sys.executable, "-c", code], env=environment) as child:
        try:
            wait_for(tmp_path, lambda status: names(status.processes[0]) == ["match"])
            child.send_signal(signal.SIGSTOP)
            wait_for(tmp_path, lambda status: status.processes[0].state == "stopped")
        finally:
            child.kill()
        # Nobody has waited for it yet, so its pid is still in use.
        [process] = wait_for(tmp_path, lambda status: not status.processes[0].alive).processes
    assert (process.state, names(process)) == ("dead", ["match"])


@pytest.fixture
def play(tmp_path, monkeypatch, clock):
    """Leaves each rank inside its last span, and gives the job's status `later` seconds on."""

    def play(*ranks, later=60, size=None):
        monkeypatch.setattr(time, "time_ns", clock)
        for rank, (*finished, last) in enumerate(ranks):
            monkeypatch.setenv("RANK", str(rank))
            monkeypatch.setenv("WORLD_SIZE", str(size or len(ranks)))
            with ProfileSession(tmp_path / "live", quiet=True, auto=True):
                for name in finished:
                    with span(name):
                        pass
                with span(last):
                    [file] = (tmp_path / "live").iterdir()
                    (tmp_path / file.name).write_bytes(file.read_bytes())
            file.unlink()
        clock.advance(later)
        return profile_status(tmp_path)

    return play


def test_a_short_wait_in_a_collective_blames_nobody(play):
    assert play(["dist.all_reduce"], ["model.forward"], later=0.1).diagnosis == ""


def test_ranks_that_wait_in_different_collectives_are_said_to(play):
    status = play(["dist.all_reduce"], ["dist.barrier"])
    assert status.waiting_for == ()
    assert status.diagnosis == "Every rank is in a collective: dist.all_reduce, dist.barrier."


def test_where_collectives_do_not_wait_the_rank_that_has_begun_fewest_is_named(play):
    status = play(["dist.all_reduce", "train.step"], ["data.wait"])
    assert status.waiting_for == (1,) and "probably" in status.diagnosis


def test_a_rank_that_never_came_is_named(play):
    assert play(["dist.init_process_group"], ["dist.init_process_group"], size=3).waiting_for == (
        2,
    )
