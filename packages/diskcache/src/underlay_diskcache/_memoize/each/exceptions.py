"""Bringing exceptions back from an executor's worker.

Pickle rebuilds an exception by calling its class with its `args`, which fails for many, such as
openai's. In a process pool that breaks the pool, and loses every batch in flight.
"""

import copyreg
import pickle
from typing import Any


def make_picklable(error: BaseException) -> None:
    """If it does not survive pickling, have this process pickle its class another way."""
    if not _survives(error):
        copyreg.pickle(type(error), _reduce)


def _survives(value: object) -> bool:
    try:
        pickle.loads(pickle.dumps(value))
    except Exception:
        return False
    return True


def _reduce(error: BaseException) -> Any:
    args = tuple(each if _survives(each) else repr(each) for each in error.args)
    state = {name: each if _survives(each) else None for name, each in vars(error).items()}
    return _rebuild, (type(error), args), state


def _rebuild(cls: type[BaseException], args: tuple[Any, ...]) -> BaseException:
    error = cls.__new__(cls)
    error.args = args
    return error
