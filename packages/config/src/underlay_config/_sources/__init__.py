"""Text from outside the program, turned into checked changes and back."""
