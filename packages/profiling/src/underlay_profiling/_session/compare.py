"""`compare`."""

from .._analysis.comparison import ProfileComparison, compare_profiles
from .report import ProfileReport


def compare(old: ProfileReport, new: ProfileReport, threshold: float = 0.1) -> ProfileComparison:
    """Tell which spans of `new` are slower or faster than in `old`, by their median call.

    A span is `"slower"` when its median grew by more than `threshold` (0.1 is 10%), and the samples
    show that this is neither noise nor a busier machine. A change that they cannot vouch for is
    `"unsure"`, and is not among the `regressions`.

    >>> old, new = ProfileReport(), ProfileReport()
    >>> for ms in (10, 11, 10, 10, 11, 10, 10, 11):
    ...     old.record("load", ms / 1000), new.record("load", ms / 1000 * 1.02)
    ...     old.record("step", ms / 1000), new.record("step", ms / 1000 * 1.2)
    (...)
    >>> compare(old, new).regressions
    ['step']
    """
    for report in (old, new):
        if not isinstance(report, ProfileReport):
            raise TypeError(
                f"compare() takes two reports, got {type(report).__name__}; "
                "open a saved profile with load_report(path)"
            )
    return compare_profiles(old._profile(), new._profile(), threshold)
