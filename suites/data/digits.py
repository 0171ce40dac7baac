"""The handwritten digits that scikit-learn bundles (Alpaydin and Kaynak, UCI)."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from threadpoolctl import threadpool_limits

from suites.data import copies
from suites.data.dataset import Dataset, stratified
from unified import Graph

CLASSES = tuple("0123456789")
# How many images each set uses (None for all), and their shares for validation and for test.
SAMPLES = {"digits_knn": (None, (0.15, 0.8)), "digits_500": (500, (0.15, 0.75))}


def _images() -> tuple[np.ndarray, np.ndarray]:
    pixels, labels = load_digits(return_X_y=True)
    return (pixels / 16).astype(np.float32), labels


def signals(name: str, data_dir: Path | None) -> Dataset:
    """Load the images as signals on the 8 × 8 grid."""
    graph = Graph.grid(8, 8, neighbours=8)
    return copies.marked(Dataset(name, "signal", graph, *_images(), CLASSES, shape=(8, 8)))


def samples(name: str, data_dir: Path | None) -> Dataset:
    """Load the images as the vertices of one graph, each joined to its 10 nearest."""
    count, held_out = SAMPLES[name]
    pixels, labels = (values[:count] for values in _images())
    splits = tuple(stratified(labels, seed, held_out) for seed in range(10))
    # Many distances tie, and which neighbour wins would depend on the number of threads.
    with threadpool_limits(1):
        graph = Graph.knn(pixels, 10)
    return Dataset(name, "vertex", graph, pixels, labels, CLASSES, splits)
