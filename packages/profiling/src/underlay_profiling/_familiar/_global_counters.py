"""Running totals that any part of a program may add to."""

from typing import ClassVar


class GlobalCounters:
    """Totals of work for the whole process. Your code adds to them; nothing here does.

    >>> GlobalCounters.global_ops += 2 * 64**3
    >>> GlobalCounters.reset()
    >>> GlobalCounters.global_ops
    0
    """

    global_ops: ClassVar[int] = 0
    global_mem: ClassVar[int] = 0
    time_sum_s: ClassVar[float] = 0.0
    kernel_count: ClassVar[int] = 0
    mem_used: ClassVar[int] = 0

    @staticmethod
    def reset() -> None:
        """Zero every total but `mem_used`, which is a level: that memory is still in use."""
        GlobalCounters.global_ops = GlobalCounters.global_mem = GlobalCounters.kernel_count = 0
        GlobalCounters.time_sum_s = 0.0
