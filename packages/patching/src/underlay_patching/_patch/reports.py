"""What a dry run found. `PatchError` gives the same text."""

from dataclasses import dataclass
from textwrap import indent

from .._check.calls import Call


@dataclass(frozen=True)
class PatchVariantReport:
    """How one candidate replacement fared.

    Attributes:
        name: The name of the function.
        problems: A sentence for each reason to refuse it.
        example: The `(args, kwargs)` of a call that would break, as in `Verdict`, or `None`.
        call: That call as text, or `None`.
    """

    name: str
    problems: tuple[str, ...] = ()
    example: Call | None = None
    call: str | None = None

    @property
    def ok(self) -> bool:
        """Whether there is no problem."""
        return not self.problems

    def __str__(self) -> str:
        lines = [f"{self.name}: {'fits' if self.ok else 'refused'}"]
        lines += [f"  - {problem}" for problem in self.problems]
        lines += [f"  breaking call: {self.call}"] if self.call else []
        return "\n".join(lines)


@dataclass(frozen=True)
class PatchTargetReport:
    """What would happen to one attribute.

    Attributes:
        target: The module, class or instance, as text.
        name: The attribute, or a registry's key in brackets.
        chosen: The name of the variant that would be used, or `None` for a refusal.
        problems: What rules out every variant: a missing target, `requires` or `pin`.
        variants: Each variant, in the order given.
        notes: What is worth knowing and is no reason to refuse.
    """

    target: str
    name: str
    chosen: str | None = None
    problems: tuple[str, ...] = ()
    variants: tuple[PatchVariantReport, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether it would be patched."""
        return self.chosen is not None

    @property
    def title(self) -> str:
        """The target and the attribute, or the registry and the key."""
        return f"{self.target}{'' if self.name.startswith('[') else '.'}{self.name}"

    def __str__(self) -> str:
        head = f"{self.title}: {f'uses {self.chosen}' if self.ok else 'REFUSED'}"
        lines = [f"- {problem}" for problem in self.problems]
        lines += [str(variant) for variant in self.variants if not (self.ok or variant.ok)]
        lines += [f"note: {note}" for note in self.notes]
        return "\n".join([head, *(indent(line, "  ") for line in lines)])


@dataclass(frozen=True)
class PatchSetReport:
    """The answer of `PatchSet.check`; true when the whole set would apply.

    It holds only text, so `dataclasses.asdict` gives something that `json` can write.

    Attributes:
        name: The name of the set.
        targets: One report for each `add`, in order.
    """

    name: str
    targets: tuple[PatchTargetReport, ...]

    @property
    def ok(self) -> bool:
        """Whether every target would be patched."""
        return all(target.ok for target in self.targets)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        fit = sum(target.ok for target in self.targets)
        head = f"{self.name}: {fit} of {len(self.targets)} patches fit"
        return "\n".join([head, *(indent(str(target), "  ") for target in self.targets)])
