"""The local tier: an SQLite index that holds small entries, and a file for each large one."""
