"""The experiments section of a paper: its tables, its text and its references."""
