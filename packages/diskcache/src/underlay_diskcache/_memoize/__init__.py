"""A memoized call: from its key to a stored result or a new one. It is handed its cache."""
