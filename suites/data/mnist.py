"""MNIST (LeCun, Cortes and Burges), as signals on the graph of each pixel's 8 nearest."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from suites.data import copies, files
from suites.data.dataset import Dataset, Split
from unified import Graph

URL = "https://ossci-datasets.s3.amazonaws.com/mnist"
NAMES = [
    f"{part}-{kind}-ubyte.gz"
    for kind in ("images-idx3", "labels-idx1")
    for part in ("train", "t10k")
]


def _read(path: Path) -> np.ndarray:
    content = files.contents(path)
    shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def load(name: str, data_dir: Path | None) -> Dataset:
    paths = files.fetch({f"MNIST/raw/{file}": f"{URL}/{file}" for file in NAMES}, data_dir)
    train, test, *labels = map(_read, paths)
    shape = train.shape[1:]
    pixels = np.concatenate([train, test]).reshape(len(train) + len(test), -1) / np.float32(255)
    # The first 5,000 of the 60,000 are for validation.
    validation, fit, held = np.split(np.arange(len(pixels)), [len(train) // 12, len(train)])
    graph = Graph.knn(np.indices(shape).reshape(2, -1).T, 8)
    classes, splits = tuple("0123456789"), (Split(fit, validation, held),)
    y = np.concatenate(labels).astype(np.int64)
    return copies.marked(Dataset(name, "signal", graph, pixels, y, classes, splits, shape))
