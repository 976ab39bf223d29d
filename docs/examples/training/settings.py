"""The options of `train.py`."""

import sys

from underlay_config import Option, install_config_module
from underlay_config.methods import *  # noqa: F403

seed = 0


class data:
    """Where the pictures come from."""

    source = Option("draw", choices=("draw", "parquet"), doc="Draw each time, or prepare once.")
    workers = Option(2, hashed=False, doc="Processes that load batches.")


class model:
    widths: tuple[int, int] = Option((16, 32), doc="Channels of the two blocks.")


class train:
    lr = Option(0.01, validate=lambda lr: lr > 0)
    batch_size = 32
    epochs = Option(3, validate=lambda epochs: epochs > 0)


install_config_module(sys.modules[__name__], env_prefix="STRIPES")
