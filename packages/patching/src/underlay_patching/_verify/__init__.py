"""Running both versions of a function, and comparing them."""
