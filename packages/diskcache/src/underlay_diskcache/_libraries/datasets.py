"""Hugging Face datasets. The files behind them are recorded when a call reads them."""

from .protocol import Noise

_PROGRESS = {"_state_dict": "how far the last pass got; each pass starts it afresh"}
NOISE: Noise = {
    "datasets.IterableDataset": {
        **_PROGRESS,
        "_IterableDataset__hffs_cache": "this process's connections to the hub, for its workers",
    },
    "datasets._BaseExamplesIterable": _PROGRESS,
}
