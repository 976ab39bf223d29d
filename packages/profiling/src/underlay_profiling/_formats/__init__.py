"""Record files and Chrome traces, read into recordings and written from a profile."""
