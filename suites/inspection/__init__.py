"""What `verify` and `show` look at: each layer's routes, and pictures of its S."""
