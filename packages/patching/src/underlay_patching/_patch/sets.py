"""Patches that are checked, applied and undone together."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self, Unpack

from .._apply.slots import Journal, atomically, lock
from .._errors import PatchError, warn
from .._verify.block import recording
from .._verify.comparison import Examples
from .._verify.recorder import VerifyReport
from .._verify.tolerance import Tolerance
from .patch import ItemOptions, Patch, activate, deactivate, entries_of, item_request
from .pickling import portable
from .plans import Plan, Request, Variants, plan_all
from .reports import PatchSetReport


class PatchSet:
    """A named group of patches that applies wholly or not at all.

    Making one and adding to it imports and changes nothing. A `with` block applies it until the
    last such block, in any thread, has ended. It pickles, unapplied, so `patches.apply` can be
    the initializer of a pool of workers.

    >>> patches = PatchSet("quiet")
    >>> patches.add("textwrap", "dedent", [lambda lines: lines, lambda text: text])
    >>> print(patches.check())
    quiet: 1 of 1 patches fit
      textwrap.dedent: uses <lambda>
    >>> import textwrap
    >>> with patches:
    ...     textwrap.dedent("  as it was")
    '  as it was'
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self._requests: list[Request] = []
        self._patches: tuple[Patch, ...] = ()
        self._blocks = 0  # `with` blocks that are open
        self._kept = False  # by `apply`, which outlasts them

    @property
    def patches(self) -> tuple[Patch, ...]:
        """A `Patch` for each `add`, in order, while the set is applied; otherwise empty."""
        return self._patches

    def add(
        self,
        target: object,
        name: str,
        replacement: Variants,
        *,
        requires: str | Iterable[str] | None = None,
        pin: str | Iterable[str] | None = None,
        examples: Examples | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        allow: str | Iterable[str] = (),
        aliases: bool = True,
        compile: Mapping[str, Any] | bool | None = None,
        force: bool = False,
    ) -> None:
        """Add a patch to a set that is not applied. The arguments are those of `patch`."""
        options = requires, pin, examples, allow, aliases, compile, force
        self._add(Request(target, name, replacement, *options, tolerance=Tolerance(rtol, atol)))

    def add_item(
        self, mapping: object, key: object, replacement: Variants, **options: Unpack[ItemOptions]
    ) -> None:
        """Add a patch of one entry of a registry. The arguments are those of `patch_item`."""
        self._add(item_request(mapping, key, replacement, options))

    def _add(self, asked: Request) -> None:
        with lock():
            if self._patches:
                raise PatchError(f"the set {self.name!r} is applied; undo it before adding to it")
            self._requests.append(asked)

    def check(self) -> PatchSetReport:
        """Import the targets and report what `apply` would do, without patching anything."""
        return PatchSetReport(
            self.name, tuple(plan.report for plan in plan_all(self._requests[:])[0])
        )

    def apply(self) -> Self:
        """Import the targets and patch them all, until `undo`.

        A second call only puts back a patch of the set that has been undone alone.

        Raises:
            PatchError: One was refused, and none is applied. The message is the whole report.
        """
        self._hold(None)
        return self

    def undo(self) -> None:
        """Undo every patch of the set, if it is applied."""
        self._release(everything=True)

    @contextlib.contextmanager
    def verify(
        self, rtol: float | None = None, atol: float | None = None, *, calls: int = 3
    ) -> Iterator[VerifyReport]:
        """`Patch.verify` for every patch of the set, which is applied for the block.

        >>> import statistics
        >>> patches = PatchSet("fast")
        >>> patches.add(statistics, "mean", lambda data: sum(data) / len(data))
        >>> with patches.verify() as report:
        ...     statistics.mean([0.1, 0.2, 0.7])
        0.333...
        >>> report.ok, report.patches[0].calls
        (True, 1)
        """
        tolerance = Tolerance(rtol, atol)
        with self, recording(self.name, entries_of(self._patches), tolerance, calls) as report:
            yield report

    def _hold(self, block: list[bool] | None) -> None:
        """Apply the set, until `undo` or else for one block, which is told once it counts."""
        plans: list[Plan] = []
        late: dict[Any, Any] = {}

        def change(journal: Journal) -> bool:
            # One may have been undone alone, or added by another thread since the planning.
            live = {i: held for i, held in enumerate(self._patches) if held.state == "active"}
            if len(self._requests) not in (len(live), len(plans)):
                return False
            fresh = {i: Patch(p.request, self.name) for i, p in enumerate(plans) if i not in live}
            activate(journal, [(handle, plans[i]) for i, handle in fresh.items()], late)
            journal.assign(self, _patches=tuple(held for _, held in sorted((live | fresh).items())))
            if block is None:
                journal.assign(self, _kept=True)
            else:
                journal.assign(self, _blocks=self._blocks + 1)
                journal.put(block, 0, True)
            return True

        while not atomically(change):
            plans, late = plan_all(self._requests[:])  # imports, so not under the lock
            report = PatchSetReport(self.name, tuple(plan.report for plan in plans))
            if not report.ok:
                cause = next((plan.cause for plan in plans if plan.cause), None)
                raise PatchError(f"nothing was applied; {report}") from cause
            for message in [message for plan in plans for message in plan.warnings]:
                warn(message)  # first, as a filter may turn it into an error

    def _release(self, everything: bool, done: list[bool] | None = None) -> None:
        def change(journal: Journal) -> list[str]:
            journal.put(done or [False], 0, True)
            journal.assign(self, _blocks=0 if everything else max(self._blocks - 1, 0))
            if not everything and (self._blocks or self._kept):
                return []
            patches = self._patches
            journal.assign(self, _patches=(), _kept=False)
            return deactivate(journal, patches)

        for message in atomically(change, insist=True):
            warn(message)

    def __enter__(self) -> Self:
        counts = [False]
        try:
            self._hold(counts)
            return self
        except BaseException:  # Ctrl-C, when the block would never be left
            if counts[0]:
                self._release(everything=False)
            raise

    def __exit__(self, *exc_info: object) -> None:
        done = [False]
        try:
            self._release(everything=False, done=done)
        except KeyboardInterrupt:
            if not done[0]:
                self._release(everything=False)
            raise

    def __getstate__(self) -> dict[str, Any]:
        unapplied = {"_patches": (), "_blocks": 0, "_kept": False}
        return vars(self) | unapplied | {"_requests": [portable(r) for r in self._requests]}

    def __repr__(self) -> str:
        state = "applied" if self._patches else "not applied"
        return f"<PatchSet {self.name!r} of {len(self._requests)}, {state}>"
