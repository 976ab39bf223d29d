"""`each=`: a function of many items, whose result has a row for each and is stored by rows.

`items` takes the argument apart. A `stored.Part` finds the rows that are stored, and `schedule`
has the rest computed in batches, which `workers` run. `rows` cuts results up and joins them.
"""

from .calls import digest, explain, forget, peek, run, run_async, stream, stream_async

__all__ = ["digest", "explain", "forget", "peek", "run", "run_async", "stream", "stream_async"]
