from underlay_profiling import GlobalCounters


def test_reset_keeps_only_the_memory_in_use(monkeypatch):
    names = ["global_ops", "global_mem", "time_sum_s", "kernel_count", "mem_used"]
    for name in names:
        monkeypatch.setattr(GlobalCounters, name, 5)
    GlobalCounters.reset()
    assert [getattr(GlobalCounters, name) for name in names] == [0, 0, 0, 0, 5]
