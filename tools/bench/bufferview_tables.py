"""A training batch from a table, beside pyarrow with NumPy and beside Hugging Face datasets."""

import itertools

import datasets
import numpy as np
import pyarrow as pa
import torch

from underlay_bufferview import view_table

from .harness import Row, race

RNG = np.random.default_rng(0)
ROWS, CHUNKS, BATCH = 20_000, 100, 256
WORK = "a shuffled, padded batch with its mask: 256 rows of 20 to 512 tokens, from 100 chunks"


def tokens(rows):
    chunks = []
    for _ in range(CHUNKS):
        offsets = np.cumsum([0, *RNG.integers(20, 513, rows // CHUNKS)], dtype="int32")
        values = RNG.integers(0, 50_000, offsets[-1], "int32")
        chunks.append(pa.ListArray.from_arrays(offsets, values))
    return pa.table({"ids": pa.chunked_array(chunks)})


def epoch(rows, collate):
    """Collates the next batch of a shuffled epoch at each call, so that no row is read twice."""
    order = RNG.permutation(rows)[: rows - rows % BATCH]
    batches = itertools.cycle(order.reshape(-1, BATCH).tolist())
    return lambda: collate(next(batches))


def by_view(source):
    table = view_table(source)

    def collate(indices):
        batch = table.take(indices, dtype="int64")
        return batch["ids"].torch(), batch.mask("ids").torch()

    return collate


def by_pyarrow(source):
    column = source["ids"].combine_chunks()

    def collate(indices):
        rows = column.take(indices)
        lengths = np.diff(rows.offsets.to_numpy())
        mask = np.arange(lengths.max(), dtype="int32") < lengths[:, None]
        ids = np.zeros(mask.shape, "int64")
        ids[mask] = rows.values.to_numpy()
        return torch.from_numpy(ids), torch.from_numpy(mask)

    return collate


def by_datasets(source):
    dataset = datasets.Dataset(source).with_format("torch")

    def collate(indices):
        rows = dataset[indices]["ids"]
        ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
        return ids, torch.arange(ids.shape[1]) < torch.tensor(list(map(len, rows)))[:, None]

    return collate


def bench_batch():
    source, indices = tokens(ROWS), RNG.permutation(ROWS)[:BATCH].tolist()
    ours, *peers = [make(source) for make in (by_view, by_pyarrow, by_datasets)]
    for peer in peers:
        for found, wanted in zip(ours(indices), peer(indices), strict=True):
            assert found.dtype == wanted.dtype and found.equal(wanted)
    time, arrow, hugging_face = race(*(epoch(ROWS, collate) for collate in (ours, *peers)))
    yield Row(WORK, "pyarrow's `take` with NumPy, on one chunk", time, arrow, 4)
    yield Row(WORK, "`datasets` in torch format, with `pad_sequence`", time, hugging_face, 50)

    times = race(epoch(10 * ROWS, by_view(tokens(10 * ROWS))), epoch(ROWS, ours))
    yield Row("the same batch from 200,000 rows", "itself from 20,000", *times, 1 / 1.5)
