"""`each=`: a function of many items, whose result has a row for each and is stored by rows.

`items` takes the argument apart. A `part` gathers the rows that are stored, and `schedule` cuts
the rest into batches. Each `batch` is claimed, run by `workers`, and saved to its key's `scope`.
`rows` cuts results up and joins them.
"""

from .calls import digest, explain, forget, peek, run, run_async, stream, stream_async

__all__ = ["digest", "explain", "forget", "peek", "run", "run_async", "stream", "stream_async"]
