"""`each=`: a function of many items, whose result has a row for each and is stored by rows.

The files, in the order of a call:

- `items` takes the argument apart, and keys each item.
- `part` gathers the rows of those items, first from the tiers. `legacy` reads those of version 0.1.
- `schedule` cuts the missing items into batches, and decides which runs next.
- `batch` claims one and computes it, in one of the `workers`.
- `scope` stores its rows, with the others of their key.

`rows` cuts results up and joins them, for all of these.
"""

from .calls import digest, explain, forget, peek, run, run_async, stream, stream_async

__all__ = ["digest", "explain", "forget", "peek", "run", "run_async", "stream", "stream_async"]
