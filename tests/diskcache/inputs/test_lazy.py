"""Attributes that are computed on first use."""

import threading
from concurrent.futures import ThreadPoolExecutor

from underlay_diskcache._runtime.forks import lazy_property


def test_two_instances_compute_at_once_and_each_only_once():
    together = threading.Barrier(2, timeout=30)

    class Meeting:
        @lazy_property
        def place(self):
            return together.wait()

    meetings = [Meeting(), Meeting()]
    with ThreadPoolExecutor(2) as pool:
        places = list(pool.map(lambda each: each.place, meetings))
    assert [each.place for each in meetings] == places and sorted(places) == [0, 1]
