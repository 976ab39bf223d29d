"""Whose `with` block a patch belongs to, and whether that code can pause with the patch active."""

from types import CodeType, FrameType

_GENERATORS = 0x20 | 0x200  # CO_GENERATOR and CO_ASYNC_GENERATOR; `inspect` is slow to import.
_COROUTINE = 0x80
_METHODS = frozenset({"__enter__", "__exit__", "__aenter__", "__aexit__"})
_WITH_STACKS = _METHODS | {"enter_context"}

# By id, the code that is known to own the patches that it begins, and not to be a generator.
plain: dict[int, CodeType] = {}


def owner(caller: FrameType) -> FrameType:
    """The nearest frame that does not begin or end a patch on behalf of its own caller."""
    if _is_wrapper(caller, _METHODS):
        while caller.f_back and _is_wrapper(caller, _WITH_STACKS):
            caller = caller.f_back
    elif not caller.f_code.co_flags & _GENERATORS:
        if len(plain) > 1024:
            plain.clear()
        plain[id(caller.f_code)] = caller.f_code
    return caller


def can_pause(caller: FrameType) -> bool:
    """Whether this is a generator. One under `@contextmanager` counts as the code that uses it."""
    while caller.f_code.co_flags & _GENERATORS:
        if caller.f_back is None or not _is_contextlib(caller.f_back):
            return True
        caller = owner(caller.f_back)
    return False


def _is_wrapper(frame: FrameType, calls: frozenset[str]) -> bool:
    """Whether this is a context manager's method, or a function that makes one of these calls."""
    code = frame.f_code
    if code.co_flags & _GENERATORS:
        return False
    by_hand = not code.co_flags & _COROUTINE and not calls.isdisjoint(code.co_names)
    return by_hand or code.co_name in _METHODS or _is_contextlib(frame)


def _is_contextlib(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") == "contextlib"
