"""Ranks: their stragglers, their clocks and their files."""

import random

import pytest

from underlay_profiling import ProfileSession, Straggler, load_report

from .spans import record_job, work


def job(ranks=4, slow=(), steps=30, seed=0):
    noise = random.Random(seed)
    return [
        [
            {
                "load": noise.uniform(0.008, 0.012) + 0.03 * (rank in slow),
                "forward": noise.uniform(0.045, 0.055),
            }
            for rank in range(ranks)
        ]
        for _ in range(steps)
    ]


def found(folder):
    return sorted((each.rank, each.span) for each in load_report(folder).stragglers())


def test_the_slow_rank_is_the_one_that_waits_least(clock, tmp_path):
    record_job(tmp_path, clock, [[{"load": 1}, {"load": 1}, {"load": 3}]] * 2)
    assert load_report(tmp_path).stragglers() == [Straggler(2, "load", 4, "all_reduce")]


@pytest.mark.parametrize("collective", ["all_reduce", "backward"])
@pytest.mark.parametrize(("ranks", "slow"), [(2, [0]), (2, [1]), (4, [2]), (8, [1, 5])])
def test_it_is_found_among_noise_whatever_the_wait_is_called(
    clock, tmp_path, collective, ranks, slow
):
    record_job(tmp_path, clock, job(ranks, slow), collective=collective)
    assert found(tmp_path) == [(rank, "load") for rank in slow]


@pytest.mark.parametrize("seed", range(5))
def test_noise_alone_names_no_one(clock, tmp_path, seed):
    record_job(tmp_path, clock, job(seed=seed))
    assert found(tmp_path) == []


def test_a_slow_start_names_no_one(clock, tmp_path):
    steps = job()
    steps[0][1]["load"] += 0.05
    record_job(tmp_path, clock, steps)
    assert found(tmp_path) == []


def test_ranks_that_never_wait_for_each_other_get_a_warning(clock, tmp_path, monkeypatch):
    for rank in range(2):
        monkeypatch.setenv("RANK", str(rank))
        monkeypatch.setenv("WORLD_SIZE", "2")
        clock.nanoseconds = 10**12
        with ProfileSession(tmp_path, quiet=True) as report:
            for _ in range(5):
                work(clock, "load", 1 + rank)
    with pytest.warns(RuntimeWarning, match="only one rank"):
        assert report.stragglers() == []
    with pytest.warns(RuntimeWarning, match="name it 'all_reduce'"):
        assert found(tmp_path) == []


def collective_ends(report):
    timeline = report._profile().timeline
    return [
        [
            timeline.start[index] + timeline.duration[index]
            for index in lane.spans
            if timeline.names[timeline.name[index]] == "all_reduce"
        ]
        for lane in timeline.lanes
    ]


def test_hosts_with_different_clocks_are_aligned_by_their_collectives(clock, tmp_path):
    record_job(tmp_path, clock, job(slow=[3]), hosts="aabc", skews=[0, 0, 90, -0.03])
    report = load_report(tmp_path)
    for each in report, load_report(report.save(tmp_path / "run.json")):
        first, *others = collective_ends(each)
        assert others == [pytest.approx(first, abs=100)] * 3
        [note] = each.notes
        assert "clocks of b, c are aligned with a's" in note
    assert [process.label for process in report._profile().timeline.processes] == [
        f"rank {rank}" for rank in range(4)
    ]
    assert found(tmp_path) == [(3, "load")]


def test_clocks_that_cannot_be_aligned_are_said_not_to_be(clock, tmp_path):
    record_job(tmp_path, clock, job(2), hosts="ab", skews=[0, 90], collective="backward")
    assert "clocks of b are not aligned" in str(load_report(tmp_path))


def test_no_rank_saves_over_another(clock, tmp_path, monkeypatch):
    (folder := tmp_path / "out").mkdir()
    for rank in range(3):
        monkeypatch.setenv("RANK", str(rank))
        with ProfileSession(quiet=True) as report:
            work(clock, "step", 1)
        report.save(folder / "run.json")
    files = sorted(folder.glob("run*"))
    assert [file.name for file in files] == ["run.json", "run.rank1.json", "run.rank2.json"]
    merged = load_report(*files)
    assert [row["rank"] for row in merged.rows() if row["count"]] == [0, 1, 2]
    assert merged.save(folder / "all.json").name == "all.json"


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("epoch2.json", "epoch2.rank2.json"),
        ("gpt2/run.html", "gpt2/run.rank2.html"),
        ("lora-rank2.json", "lora-rank2.rank2.json"),
        ("run.rank2.json", "run.rank2.json"),
        ("rank2.json", "rank2.json"),
    ],
)
def test_a_number_in_a_name_is_not_taken_for_the_rank(name, saved, tmp_path, monkeypatch):
    monkeypatch.setenv("RANK", "2")
    with ProfileSession(quiet=True) as report:
        pass
    assert report.save(tmp_path / name) == tmp_path / saved
    assert (tmp_path / saved).exists()
