"""Where entries are kept: the local tier, the shared ones, and the order of asking."""
