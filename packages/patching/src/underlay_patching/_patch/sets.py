"""Patches that are checked, applied and undone together."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from .._apply.slots import lock
from .._errors import PatchError
from .._verify.examples import Example
from .patch import Patch, commit, withdraw
from .plans import Plan, Request, Variants, examine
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
        examples: Iterable[Example] | None = None,
        allow: str | Iterable[str] = (),
        aliases: bool = True,
        compile: Mapping[str, Any] | bool | None = None,
        force: bool = False,
    ) -> None:
        """Add a patch to a set that is not applied. The arguments are those of `patch`."""
        asked = Request(
            target, name, replacement, requires, pin, examples, allow, aliases, compile, force
        )
        with lock():
            if self._patches:
                raise PatchError(f"the set {self.name!r} is applied; undo it before adding to it")
            self._requests.append(asked)

    def check(self) -> PatchSetReport:
        """Import the targets and report what `apply` would do, without patching anything."""
        return PatchSetReport(self.name, tuple(examine(asked)[0] for asked in self._requests))

    def apply(self) -> Self:
        """Import the targets and patch them all, until `undo`.

        A second call only puts back a patch of the set that has been undone alone.

        Raises:
            PatchError: One was refused, and none is applied. The message is the whole report.
        """
        self._hold(block=False)
        return self

    def undo(self) -> None:
        """Undo every patch of the set, if it is applied."""
        with lock():
            patches, self._patches = self._patches, ()
            self._blocks, self._kept = 0, False
            withdraw(patches)

    def _hold(self, block: bool) -> None:
        planned: list[tuple[Patch, Plan]] = []
        while True:
            with lock():
                # One may have been undone alone, or added by another thread since the planning.
                live = {i: held for i, held in enumerate(self._patches) if held.state == "active"}
                if len(self._requests) in (len(live), len(planned)):
                    fresh = {i: pair for i, pair in enumerate(planned) if i not in live}
                    commit(list(fresh.values()))
                    live |= {i: handle for i, (handle, _) in fresh.items()}
                    self._patches = tuple(live[i] for i in sorted(live))
                    self._blocks += block
                    self._kept |= not block
                    return
            planned = self._planned()  # imports, so not under the lock

    def _planned(self) -> list[tuple[Patch, Plan]]:
        findings = [examine(asked) for asked in self._requests]
        report = PatchSetReport(self.name, tuple(report for report, _, _ in findings))
        if not report.ok:
            cause = next((error for _, _, error in findings if error), None)
            raise PatchError(f"nothing was applied; {report}") from cause
        return [(Patch(plan.request, self.name), plan) for _, plan, _ in findings if plan]

    def __enter__(self) -> Self:
        self._hold(block=True)
        return self

    def __exit__(self, *exc_info: object) -> None:
        with lock():
            self._blocks = max(self._blocks - 1, 0)
            if not self._blocks and not self._kept:
                self.undo()

    def __getstate__(self) -> dict[str, Any]:
        from .pickling import portable

        unapplied = {"_patches": (), "_blocks": 0, "_kept": False}
        return vars(self) | unapplied | {"_requests": [portable(r) for r in self._requests]}

    def __repr__(self) -> str:
        state = "applied" if self._patches else "not applied"
        return f"<PatchSet {self.name!r} of {len(self._requests)}, {state}>"
