"""Load MNIST (LeCun, Cortes and Burges) as signals. Each pixel is joined to its 8 nearest."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from suites.data import copies, files
from suites.data.dataset import Dataset, Split
from unified import Graph

URL = "https://ossci-datasets.s3.amazonaws.com/mnist"
NAMES = [
    "train-images-idx3-ubyte.gz",
    "t10k-images-idx3-ubyte.gz",
    "train-labels-idx1-ubyte.gz",
    "t10k-labels-idx1-ubyte.gz",
]


def _read_idx(path: Path) -> np.ndarray:
    """Read an IDX file, whose fourth byte counts the dimensions. Their sizes follow it."""
    content = files.contents(path)
    shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def load(name: str, data_dir: Path | None) -> Dataset:
    paths = files.fetch({f"MNIST/raw/{file}": f"{URL}/{file}" for file in NAMES}, data_dir)
    train_images, test_images, *labels = map(_read_idx, paths)
    images = np.concatenate([train_images, test_images])
    shape = images.shape[1:]
    x = images.reshape(len(images), -1) / np.float32(255)
    y = np.concatenate(labels).astype(np.int64)
    # The first 5,000 of the 60,000 are for validation.
    cuts = [len(train_images) // 12, len(train_images)]
    validation, train, test = np.split(np.arange(len(images)), cuts)
    graph = Graph.knn(np.indices(shape).reshape(2, -1).T, 8)
    classes, splits = tuple("0123456789"), (Split(train, validation, test),)
    return copies.marked(Dataset(name, "signal", graph, x, y, classes, splits, shape))
