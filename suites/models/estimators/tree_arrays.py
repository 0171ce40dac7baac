"""Fitted trees as plain arrays, which load without a pickle and without scikit-learn."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch

from suites.models.estimators.base import LEAST_SHARE

LEAF = -1


class Tree(NamedTuple):
    """A row goes `left` where its `feature` is at most the `threshold`. A leaf has no children.

    `values` is [nodes, outputs], and counts at the leaves alone.
    """

    feature: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    values: Any


@dataclass
class Trees:
    """The `baseline` plus the sum of all trees' leaves. With `are_shares`, those are probabilities.

    The nodes of all trees are numbered as one, and each tree begins at one of the `roots`.
    """

    roots: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    children: np.ndarray
    values: sp.csr_array
    baseline: np.ndarray
    classes: np.ndarray
    are_shares: bool
    gives_probabilities = True

    @classmethod
    def of(
        cls, trees: Sequence[Tree], baseline: np.ndarray, classes: np.ndarray, are_shares: bool
    ) -> Trees:
        sizes = np.array([len(tree.feature) for tree in trees])
        roots = sizes.cumsum() - sizes
        children = np.concatenate([np.column_stack([tree.left, tree.right]) for tree in trees])
        is_leaf = children[:, :1] == LEAF
        values = sp.vstack([sp.csr_array(tree.values) for tree in trees], "csr")
        exact = np.concatenate([tree.threshold for tree in trees])
        # The features are float32, so the nearest one below a threshold splits them alike.
        rounded = exact.astype(np.float32)
        return cls(
            roots,
            np.concatenate([tree.feature for tree in trees]).astype(np.int32),
            np.where(rounded > exact, np.nextafter(rounded, -np.inf), rounded),
            np.where(is_leaf, LEAF, children + roots.repeat(sizes)[:, None]).astype(np.int32),
            sp.csr_array(sp.diags_array(is_leaf[:, 0] * 1.0) @ values),
            np.asarray(baseline, np.float64),
            np.asarray(classes, np.int64),
            are_shares,
        )

    @classmethod
    def constant(cls, classes: np.ndarray) -> Trees:
        """Return what is fitted to rows that all have one class."""
        leaf = Tree(np.zeros(1), np.zeros(1), np.array([LEAF]), np.array([LEAF]), np.ones((1, 1)))
        return cls.of([leaf], np.zeros(1), classes, are_shares=True)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        count = len(self.roots)
        nodes = np.tile(self.roots, len(x))  # each row's place in each tree
        moving = np.arange(len(nodes))
        while len(moving := moving[self.children[nodes[moving], 0] != LEAF]):
            at = nodes[moving]
            goes_right = x[moving // count, self.feature[at]] > self.threshold[at]
            nodes[moving] = self.children[at, goes_right.view(np.int8)]
        starts, shape = np.arange(0, len(nodes) + 1, count), (len(x), len(self.feature))
        leaves = sp.csr_array((np.ones(len(nodes)), nodes, starts), shape)
        total = self.baseline + (leaves @ self.values).toarray()
        return np.asarray(np.log(total + LEAST_SHARE) if self.are_shares else total)

    def stored(self) -> dict[str, Any]:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        values = arrays.pop("values")
        arrays |= {"data": values.data, "indices": values.indices, "indptr": values.indptr}
        return {name: torch.as_tensor(array) for name, array in arrays.items()}

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Trees:
        arrays = {name: tensor.numpy() for name, tensor in stored.items()}
        parts = tuple(arrays.pop(name) for name in ("data", "indices", "indptr"))
        values = sp.csr_array(parts, (len(arrays["feature"]), len(arrays["baseline"])))
        return cls(**arrays, values=values)
