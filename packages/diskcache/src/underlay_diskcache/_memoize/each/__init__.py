"""`each=`: a function of many items, whose result has a row for each and is stored by rows.

The files, in the order of a `call`:

- `items` takes the argument apart, and keys each item.
- `part` gathers the rows of those items, first from the tiers. `legacy` reads those of version 0.1.
- `schedule` cuts the missing items into batches, and decides which runs next.
- `batch` claims one and computes it, in one of the `workers`.
- `stored` adds its rows to the others of their key.

`rows` cuts results up and joins them, for all of these. The flow is written once, as coroutines.
For a plain function they block where they would await, and so need no event loop.
"""
