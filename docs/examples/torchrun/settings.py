"""The job's settings. Each can be set from the environment, as in TRAIN_LEARNING_RATE=0.01."""

import sys

from underlay_config import install_config_module

samples = 4096
features = 32
batch_size = 32
steps = 20
learning_rate = 0.1

install_config_module(sys.modules[__name__], env_prefix="TRAIN")
