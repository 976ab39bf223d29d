"""Patches that are checked, applied and undone together."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self, Unpack

from .._apply.slots import Journal, lock
from .._errors import PatchError
from .._verify.recorder import VerifyReport, recording
from .._verify.tolerance import Tolerance
from .patches import ItemOptions, Patch, activate, deactivate, item_request, overrides_of
from .pickling import portable
from .plans import Examples, Plan, Request, Variants, approved, plan_all
from .reports import PatchSetReport

_UNAPPLIED = {"_patches": (), "_blocks": 0, "_kept": False}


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
        return PatchSetReport(self.name, tuple(plan.report for plan in plan_all(self._requests[:])))

    def apply(self) -> Self:
        """Import the targets and patch them all, until `undo`.

        A second call only puts back a patch of the set that has been undone alone.

        Raises:
            PatchError: One was refused, and none is applied. The message is the whole report.
        """
        self._hold(Journal(), is_block=False)
        return self

    def undo(self) -> None:
        """Undo every patch of the set, if it is applied."""
        Journal().insist(self._release)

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
        with self, recording(self.name, overrides_of(self._patches), tolerance, calls) as report:
            yield report

    def _hold(self, journal: Journal, is_block: bool) -> None:
        """Apply the set, for one `with` block or else until `undo`."""
        plans: list[Plan] = []

        def change(journal: Journal) -> bool:
            # One may have been undone alone, or added by another thread since the planning.
            live = {i: held for i, held in enumerate(self._patches) if held.state == "active"}
            if len(self._requests) not in (len(live), len(plans)):
                return False
            fresh = {i: Patch(r, self.name) for i, r in enumerate(self._requests) if i not in live}
            activate(journal, {handle: plans[i] for i, handle in fresh.items()})
            journal.assign(self, _patches=tuple(held for _, held in sorted((live | fresh).items())))
            journal.assign(self, _blocks=self._blocks + is_block, _kept=self._kept or not is_block)
            return True

        while not journal.commit(change):
            plans = approved(self._requests[:], self.name)  # imports, so not under the lock

    def _release(self, journal: Journal) -> list[str]:
        patches = self._patches
        journal.assign(self, **_UNAPPLIED)
        return deactivate(journal, patches)

    def _leave_block(self, journal: Journal) -> list[str]:
        journal.assign(self, _blocks=max(self._blocks - 1, 0))
        return [] if self._blocks or self._kept else self._release(journal)

    def __enter__(self) -> Self:
        journal = Journal()
        try:
            self._hold(journal, is_block=True)
            return self
        except BaseException:
            if journal:  # Ctrl-C came after the commit, and the block would never be left
                self.__exit__()
            raise

    def __exit__(self, *exc_info: object) -> None:
        journal = Journal()
        try:
            journal.insist(self._leave_block)
        except KeyboardInterrupt:  # which may have come before `insist` began
            journal.insist(self._leave_block)
            raise

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | _UNAPPLIED | {"_requests": [portable(r) for r in self._requests]}

    def __repr__(self) -> str:
        state = "applied" if self._patches else "not applied"
        return f"<PatchSet {self.name!r} of {len(self._requests)}, {state}>"
