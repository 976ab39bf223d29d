"""The search's settings. Each is also an environment variable, such as SEARCH_MAX_LENGTH."""

import sys

from underlay.config import Option, install_config_module

model: str = Option(
    "sentence-transformers/all-MiniLM-L6-v2",
    doc="A model's name on Hugging Face, or a local folder.",
)
max_length: int = Option(128, validate=lambda n: n > 2, doc="Tokens kept of each text.")
top: int = Option(5, validate=lambda n: n > 0, hashed=False, doc="Matches to print.")

install_config_module(sys.modules[__name__], env_prefix="SEARCH")
