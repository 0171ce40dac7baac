"""Private sparse operators with gradients, over three back ends: torch, Numba and Triton."""
