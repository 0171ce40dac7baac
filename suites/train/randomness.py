"""The global generators of torch, NumPy and Python. A user's layer may draw from any of them."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch


def state(device: str) -> dict[str, Any]:
    """Return every generator's state as tensors and plain data, which a checkpoint can hold."""
    algorithm, key, *rest = np.random.get_state()
    return {
        "random": torch.get_rng_state(),
        "gpu_random": torch.cuda.get_rng_state() if device == "cuda" else None,
        "numpy_random": (algorithm, np.asarray(key).tolist(), *rest),
        "python_random": random.getstate(),
    }


def restore(saved: dict[str, Any]) -> None:
    torch.set_rng_state(saved["random"].cpu())
    if saved["gpu_random"] is not None:
        torch.cuda.set_rng_state(saved["gpu_random"].cpu())
    if "numpy_random" in saved:
        np.random.set_state(saved["numpy_random"])
        random.setstate(saved["python_random"])


@contextlib.contextmanager
def seeded(seed: int, device: str) -> Iterator[None]:
    """Start every generator from the seed, and put its earlier state back after the block."""
    before = state(device)
    torch.manual_seed(seed)
    np.random.seed(seed % 2**32)
    random.seed(seed)
    try:
        yield
    finally:
        restore(before)
