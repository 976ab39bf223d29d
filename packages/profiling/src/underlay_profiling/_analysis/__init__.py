"""From recordings to statistics, a timeline, aligned clocks and stragglers."""
