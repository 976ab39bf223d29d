"""The names of unsloth's patching helpers. They log and return a flag where `patch` raises."""

import contextlib
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from .._check.annotations import canonical, namespace_of
from .._check.calls import check
from .._check.signatures import as_called, callees
from .._errors import PatchError, caller, describe, warn
from .._libraries.cpython import signature
from .._patch.imports import Missing, load
from .._patch.patches import Patch, active_patches, start, withdraw
from .._patch.plans import Request, Variants

_unstored: weakref.WeakSet[Patch] = weakref.WeakSet()  # applied with `store_original=False`


def _log(message: str) -> None:
    import logging

    logging.getLogger("underlay_patching").warning("%s", message, stacklevel=caller()[1])


def _is_strict(match_level: str) -> bool:
    if match_level not in ("strict", "relaxed"):
        raise ValueError(f'match_level must be "strict" or "relaxed", got {match_level!r}')
    return match_level == "strict"


def _key(owner: object, name: str) -> str:
    title = owner if isinstance(owner, str) else getattr(owner, "__name__", type(owner).__name__)
    return f"{title.rpartition(':')[2]}.{name}"


def _attempt(
    target: object,
    name: str,
    replacement: Variants,
    force: bool,
    match_level: str,
    fullgraph: bool | None,
    dynamic: bool | None,
) -> Patch | None:
    options = {"fullgraph": fullgraph, "dynamic": dynamic} if isinstance(fullgraph, bool) else None
    try:
        strict = _is_strict(match_level)
        asked = Request(target, name, replacement, compile=options, force=force, annotations=strict)
        return start(asked, wait=False)
    except (PatchError, TypeError, ValueError) as error:
        _log(f"not patching {_key(target, name)}: {error}")
        return None


def patch_function(
    target_obj: object,
    attr_name: str,
    new_func: Variants,
    force: bool = False,
    store_original: bool = True,
    match_level: str = "strict",
    fullgraph: bool | None = None,
    dynamic: bool | None = True,
) -> bool:
    """Patch as `patch` does, and say whether it worked; a refusal is logged, not raised.

    Args:
        store_original: Whether `restore_original` and `list_stored_originals` know of it.
        match_level: `"strict"` compares annotations too, and `"relaxed"` does not.
        fullgraph: A boolean passes the replacement through `torch.compile`, with `dynamic`.

    >>> class Scale:
    ...     def apply(self, x): return x
    >>> patch_function(Scale, "apply", lambda self, x: 2 * x), Scale().apply(4)
    (True, 8)
    >>> restore_original(Scale, "apply"), Scale().apply(4)
    (True, 4)
    """
    handle = _attempt(target_obj, attr_name, new_func, force, match_level, fullgraph, dynamic)
    if handle and not store_original:
        _unstored.add(handle)
    return handle is not None


def patch_function_past_key_values(
    target_obj: object,
    attr_name: str,
    new_functions: Variants,
    force: bool = False,
    store_original: bool = True,
    match_level: str = "strict",
    fullgraph: bool | None = None,
    dynamic: bool | None = True,
) -> bool:
    """`patch_function` with the first that fits of one or more variants.

    Write a variant for each name that the cache parameter has had; none is renamed for you.
    """
    return patch_function(
        target_obj, attr_name, new_functions, force, store_original, match_level, fullgraph, dynamic
    )


def patch_multiple(
    patches: Iterable[tuple[object, str, Variants]],
    force: bool = False,
    fail_fast: bool = True,
    match_level: str = "strict",
    fullgraph: bool | None = None,
    dynamic: bool | None = True,
) -> dict[str, bool]:
    """Patch each `(target, name, replacement)`, and say by `"Owner.name"` which are in force.

    With `fail_fast`, the first refusal undoes those before it, and every flag is `False`.
    """
    triples = [(target, name, replacement) for target, name, replacement in patches]
    results = {_key(target, name): True for target, name, _ in triples}
    with contextlib.ExitStack() as rollback:  # on an error or an interrupt too
        for target, name, replacement in triples:
            handle = _attempt(target, name, replacement, force, match_level, fullgraph, dynamic)
            if fail_fast and handle is None:
                return dict.fromkeys(results, False)
            if fail_fast and handle:
                rollback.enter_context(handle)
            results[_key(target, name)] &= handle is not None
        rollback.pop_all()
    return results


def can_safely_patch(
    original_func: Callable[..., Any], new_func: Callable[..., Any], match_level: str = "strict"
) -> tuple[bool, str]:
    """The verdict of `check`, and its reason: empty if there is nothing wrong.

    >>> can_safely_patch(lambda a, b=1: 0, lambda a, b=1, c=2: 0)
    (True, '')
    """
    try:
        verdict = check(original_func, new_func, annotations=_is_strict(match_level))
    except ValueError as error:
        return False, str(error)
    return verdict.ok, "" if verdict.ok else str(verdict)


def _patches_on(obj: object) -> list[Patch]:
    try:
        target = load(obj) if isinstance(obj, str) else obj
    except Missing:
        return []
    return [handle for handle in active_patches() if handle.target is target]


def list_stored_originals(obj: object) -> list[str]:
    """The sorted names on `obj` that `restore_original` can put back."""
    return sorted({handle.name for handle in _patches_on(obj) if handle not in _unstored})


def restore_original(obj: object, name: str) -> bool:
    """Undo every patch of `obj.name`, however many, and say whether the original is back."""
    handles = [handle for handle in _patches_on(obj) if handle.name == name]
    if all(handle in _unstored for handle in handles):
        _log(f"not restoring {_key(obj, name)}: no original is stored")
        return False
    return withdraw(handles)


def restore_multiple(pairs: Iterable[tuple[object, str]]) -> dict[str, bool]:
    """`restore_original` for each `(obj, name)`, with the flags by `"Owner.name"`."""
    results: dict[str, bool] = {}
    for obj, name in pairs:
        results[_key(obj, name)] = restore_original(obj, name) & results.get(_key(obj, name), True)
    return results


def raise_error(name: str, exception: BaseException | str | None = None) -> None:
    """Log that patching `name` failed. Despite its own name, it raises nothing."""
    reason = describe(exception) if isinstance(exception, BaseException) else exception
    _log(f"patching {name} failed: {reason}" if reason else f"patching {name} failed")


def get_function_fingerprint(fn: Callable[..., Any]) -> list[dict[str, Any]]:
    """The `name`, `kind`, `is_required` and canonical `annotation` of each parameter.

    This describes the signature; `fingerprint` digests the source. `ValueError` if there is none.

    >>> [(p["name"], p["is_required"]) for p in get_function_fingerprint(lambda a, *b, c=1: 0)]
    [('a', True), ('b', False), ('c', False)]
    """
    callee = as_called(callees(fn))
    return [
        {
            "name": p.name,
            "kind": p.kind,
            "is_required": p.default is p.empty and p.name in callee.named,
            "annotation": canonical(p.annotation, namespace_of(callee.function)),
        }
        for p in callee.parameters
    ]


def removed_flags(
    old_fp: Iterable[Mapping[str, Any]], new_fp: Iterable[Mapping[str, Any]]
) -> list[str]:
    """The sorted names in one `get_function_fingerprint` that a newer one lacks.

    >>> old, new = lambda x, use_cache: 0, lambda x, **kwargs: 0
    >>> removed_flags(get_function_fingerprint(old), get_function_fingerprint(new))
    ['use_cache']
    """
    return sorted({p["name"] for p in old_fp} - {p["name"] for p in new_fp})


_Output = TypeVar("_Output")
_reported: set[tuple[object, frozenset[str]]] = set()


def process_return(output_class: Callable[..., _Output], return_dict: Mapping[str, Any]) -> _Output:
    """Build `output_class(**return_dict)`, less the fields that the class no longer has.

    Dropping gives one `PatchWarning` for a class and its fields. Any other error is raised.

    >>> from collections import namedtuple
    >>> process_return(namedtuple("Output", "loss"), {"loss": 0.5})
    Output(loss=0.5)
    """
    try:
        return output_class(**return_dict)
    except TypeError:
        parameters = signature(output_class).parameters
        dropped = frozenset(return_dict.keys() - parameters.keys())
        if not dropped or any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
            raise
    output = output_class(**{k: v for k, v in return_dict.items() if k not in dropped})
    if (output_class, dropped) not in _reported:
        _reported.add((output_class, dropped))
        warn(f"{type(output).__name__} has no {', '.join(map(repr, sorted(dropped)))}; left out")
    return output


def process_output_options(
    self: Any, locals_items: Mapping[str, Any] | Iterable[tuple[str, Any]], kwargs: dict[str, Any]
) -> dict[str, Any]:
    """Copy `output_attentions` and `output_hidden_states` from `locals()` into `kwargs`.

    One that is in neither is `False`, and `None` is taken from `self.config`. Returns `kwargs`.

    >>> process_output_options(None, {"output_attentions": True}, {})
    {'output_attentions': True, 'output_hidden_states': False}
    """
    given = dict(locals_items)
    for name in "output_attentions", "output_hidden_states":
        value = given.get(name, kwargs.get(name, False))
        kwargs[name] = getattr(self.config, name) if value is None else value
    return kwargs
