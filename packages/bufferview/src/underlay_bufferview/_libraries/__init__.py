"""What is known of each library and protocol: how its memory comes in, and how it goes out."""
