"""What `show`, `verify` and `predict` look at: layers, and trained networks."""
