"""Waiting for the right to compute an entry, so that callers who miss together compute once."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from .._tiers.store import Store

T = TypeVar("T")

# A call may reach its own key again, as a retry does, and must not wait for itself.
_held: ContextVar[frozenset[bytes]] = ContextVar("underlay_claims", default=frozenset())


def is_held(digest: bytes) -> bool:
    """Tell whether this call, or one further out, holds the claim on `digest`."""
    return digest in _held.get()


@contextmanager
def holding(digest: bytes) -> Iterator[None]:
    """Mark a claim that has been taken by polling as held."""
    token = _held.set(_held.get() | {digest})
    try:
        yield
    finally:
        _held.reset(token)


@contextmanager
def claimed(store: Store, digest: bytes) -> Iterator[None]:
    """Hold the claim on `digest`. Whoever held it before may have stored the entry."""
    outer, claim = _held.get(), store.lock(digest)
    try:
        if digest not in outer:
            claim.__enter__()
        _held.set(outer | {digest})
        yield
    finally:
        _held.set(outer)
        claim.release()


@asynccontextmanager
async def claimed_async(store: Store, digest: bytes) -> AsyncIterator[None]:
    """Do as `claimed` does, and let other tasks run meanwhile."""
    import asyncio

    outer, claim = _held.get(), store.lock(digest)
    try:
        while digest not in outer and not await off_loop(store, claim.poll):
            await asyncio.sleep(claim.pause())
        _held.set(outer | {digest})
        yield
    finally:
        _held.set(outer)
        await off_loop(store, claim.release)


async def off_loop(store: Store, work: Callable[..., T], *args: Any) -> T:
    """Run `work` in a thread if it may wait for a shared tier, and otherwise at once."""
    if not store.shared:
        return work(*args)
    import asyncio

    return await asyncio.to_thread(work, *args)
