"""Where torch keeps the few facts that `view` checks, so that it can read them in place.

These offsets are private to torch, and tested on 2.10, 2.13 and 2.14. They make a view about three
times faster, and a first view more, since `Tensor.numpy()` is the only public way to forbid
resizing. Each is checked on objects made for the purpose. If any check fails, as it may in a later
release, `view` makes the public calls instead.
"""

from contextlib import suppress
from typing import Any, NamedTuple

from .. import _core
from .._core import dtypes


class Offsets(NamedTuple):
    impl: int = 16  # in a tensor or storage object, the pointer to its C++ object
    autograd: int = 24  # in `c10::TensorImpl`, a pointer that is null unless autograd has a record
    keys: int = 168  # there too, the dispatch keys, which include the lazy sign and conjugation
    address: int = 16  # in `c10::StorageImpl`, as are the rest
    nbytes: int = 48
    resizable: int = 57


KNOWN = [Offsets(), Offsets(keys=176)]


def find(torch: Any) -> tuple[Offsets, int] | None:
    """The offsets in this torch, and the dispatch keys of an ordinary tensor."""
    with suppress(AttributeError, RuntimeError, TypeError), torch.inference_mode(False):
        plain = torch.empty(77, dtype=torch.float32, device="cpu")
        for at in KNOWN if type(plain) is torch.Tensor else ():
            if _fit_tensors(torch, plain, at) and _fit_storages(torch, at):
                return at, _read(plain._cdata + at.keys)
    return None


def _at(address: int, dtype: str) -> _core.BufferView:
    return _core.describe(address, (1,), None, dtypes.named(dtype), None, False)


def _read(address: int, dtype: str = "uint64") -> int:
    return int(_at(address, dtype)[0])


def _fit_tensors(torch: Any, plain: Any, at: Offsets) -> bool:
    negated, tracked = plain._neg_view(), plain.detach().requires_grad_()
    return (
        all(
            _read(id(tensor) + at.impl) == tensor._cdata
            and _read(tensor._cdata + at.keys) == torch._C._dispatch_keys(tensor).raw_repr()
            for tensor in (plain, negated)
        )
        and _read(plain._cdata + at.keys) != _read(negated._cdata + at.keys)
        and _read(plain._cdata + at.autograd) == 0 != _read(tracked._cdata + at.autograd)
    )


def _fit_storages(torch: Any, at: Offsets) -> bool:
    def agrees(storage: Any, resizable: bool) -> bool:
        return bool(
            _read(id(storage) + at.impl) == (impl := storage._cdata)
            and _read(impl + at.address) == storage.data_ptr()
            and _read(impl + at.nbytes) == storage.nbytes()
            and _read(impl + at.resizable, "uint8") == storage.resizable() == resizable
        )

    whole = torch.UntypedStorage(77, device="cpu")
    if not (agrees(whole, True) and agrees(whole[3:], False)):
        return False
    memoryview(_at(whole._cdata + at.resizable, "uint8"))[0] = 0
    return agrees(whole, False)
