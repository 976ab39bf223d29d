"""An option's declaration and type; checking, hashing and printing a value."""
