"""Making and reading profiles in tests."""

import os
from unittest import mock

from underlay_profiling import ProfileSession, span


def work(clock, name, seconds, /, **args):
    with span(name, **args):
        clock.advance(seconds)


def tree(report, field="count", workers=False):
    """One statistic for each path of the table, as in {"step/load": 2}."""
    rows = [row for row in report.rows() if row["count"] and row["workers"] == workers]
    return {"/".join(row["path"]): row[field] for row in rows}


def uncovered(report):
    return next(row["total"] for row in report.rows() if row["name"] == "(no span)")


def timeline_args(report):
    timeline = report._profile().timeline
    return [timeline.args.get(index) for index in range(len(timeline.start))]


def record_job(folder, clock, steps, hosts=None, skews=None, collective="all_reduce"):
    """Play each rank of a job in turn, over the same stretch of the injected clock.

    `steps` has, for each step and rank, the seconds of each span before the collective. A rank's
    host has a wall clock that is ahead by its skew.
    """
    begin, count = clock.nanoseconds, len(steps[0])
    for rank in range(count):
        clock.nanoseconds = begin
        epoch = 1_800_000_000 * 10**9 + round((skews[rank] if skews else 0) * 1e9)
        with (
            mock.patch.dict(os.environ, RANK=str(rank), WORLD_SIZE=str(count)),
            mock.patch("platform.node", return_value=hosts[rank] if hosts else "node"),
            mock.patch("time.time_ns", return_value=epoch),
            ProfileSession(folder, quiet=True),
        ):
            for step in steps:
                busy = [sum(spans.values()) for spans in step]
                with span("step"):
                    for name, seconds in step[rank].items():
                        work(clock, name, seconds)
                    work(clock, collective, max(busy) - busy[rank] + 0.001)
