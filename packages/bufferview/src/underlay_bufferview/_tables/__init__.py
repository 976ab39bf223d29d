"""Tables: their columns, and batches gathered from them."""
