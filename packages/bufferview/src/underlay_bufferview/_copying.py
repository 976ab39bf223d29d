"""What `copy=False`, `None` and `True` mean, for every export."""


def must_copy(copy: object, obstacle: str | None, target: str, way_out: str = "copy=None") -> bool:
    """Whether to copy, given what stands in the way of sharing."""
    if copy is not None and not isinstance(copy, bool):
        raise TypeError(f"copy must be False, None or True, not {copy!r}")
    if copy is False and obstacle:
        raise BufferError(
            f"cannot share this memory with {target}: {obstacle}; pass {way_out} to allow a copy"
        )
    return bool(copy or obstacle)
