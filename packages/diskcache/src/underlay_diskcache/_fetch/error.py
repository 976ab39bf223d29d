"""How `fetch` fails."""


class FetchError(OSError):
    """`fetch` could not deliver the whole, right file. The destination is as it was before."""
