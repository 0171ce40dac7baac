"""Data sets: the built-in ones, and the user's own."""
