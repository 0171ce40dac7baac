"""Settings that must be in place before any test imports the library."""

import os

import torch

# Triton reads this when a kernel is defined.
if not torch.cuda.is_available():
    os.environ.setdefault("TRITON_INTERPRET", "1")
