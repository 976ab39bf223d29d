"""Record real runs for the tests of `compare`: `python -m tests.profiling.record_runs N > FILE`.

Each run is a new process. Every other one does 20% more work in each span.
"""

import hashlib
import json
import random
import sys
import time

from tests.support import run_python


def spin(count):
    return sum(i * i for i in range(int(count)))


def one_run(work):
    data = bytes(int(500_000 * work))
    spans = {
        "loop": lambda: spin(8000 * work),
        "sleep": lambda: time.sleep(0.003 * work),
        "hash": lambda: hashlib.sha256(data).digest(),
        "uneven": lambda: spin(8000 * work * random.uniform(0.8, 1.2)),
        "tiny": lambda: spin(50 * work),
    }
    times = {name: [] for name in spans}
    for _ in range(100):
        for name, function in spans.items():
            start = time.perf_counter()
            function()
            times[name].append(round((time.perf_counter() - start) * 1e6))
    return {"work": work, "microseconds": times}


if __name__ == "__main__":
    if sys.argv[1] == "--work":
        print(json.dumps(one_run(float(sys.argv[2])), separators=(",", ":")))
    else:
        for work in [1, 1.2] * int(sys.argv[1]):
            print(run_python("-m", __spec__.name, "--work", work).stdout, end="")
