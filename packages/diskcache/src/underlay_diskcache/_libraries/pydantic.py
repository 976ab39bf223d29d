"""pydantic."""

import operator
from typing import Any


def reduce(value: Any) -> tuple[Any, ...] | None:
    """Pickle `Model[T]`, as in the result of OpenAI's `parse()`, which no module has by name."""
    generic = vars(value).get("__pydantic_generic_metadata__") if isinstance(value, type) else None
    if generic and generic["origin"]:
        return operator.getitem, (generic["origin"], generic["args"])
    return None
