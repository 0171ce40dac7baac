"""A finished trial's network, and its predictions for its own data or for new data."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from suites.store.results import Results
from suites.tasks.targets import TARGETS
from suites.trained import new_data
from suites.trained.new_data import NewRows
from suites.trained.stored_trial import StoredTrial


def load(out: Path | str, trial_id: str, trust: bool = False) -> Trained:
    """Return the trial of that id, or of the one id that begins so, in the results folder `out`.

    A model that is not built in or PyG's is the user's stored code, and runs only with `trust`.
    """
    results = Results(Path(out))
    return Trained(results, results.finished(trial_id), trust)


class Trained(StoredTrial):
    """A finished trial, loaded so that it can predict.

    `network` is on the CPU and in eval mode, and is called as `network(x, edge_index)`. A whole
    network is called as `network(data)`, and `network.module` is yours. `classes` names the columns
    of `predict`, and `data` and `record` are the trial's. `network` never scales its input. One
    that pools, or has parameters on the vertices or arcs, takes no other graph.
    """

    def predict(self, data: Any = None, pairs: Any = None, **files: Any) -> Tensor:
        """Return the network's outputs [rows, outputs], for the trial's data or for new data.

        `data` is a built-in data set's name, or what the network was trained on: a PyG `Data`, a
        list of graphs or of SMILES, an array [signals, vertices], or a DataFrame, whose columns are
        matched by name. `files` are the flags of `thetasx predict`, as in `smiles="new.csv"`, and a
        table may be a DataFrame. Values and codes are those of the training files.

        A network for links scores `pairs` [rows, 2], or else those of the trial's split. Where the
        data has ids, a pair is two of those; else it is two vertices' numbers. A row that can't be
        read raises a `ValueError`.
        """
        rows = new_data.read(self, data, pairs, files)
        if rows is None:
            return self.own_outputs()
        if rows.faults:
            row, fault = min(rows.faults.items())
            raise ValueError(f"row {row}, counted from 0: {fault}")
        if rows.cautions:
            row, caution = min(rows.cautions.items())
            count = f"{len(rows.cautions):,} of {len(rows.data.labels):,} rows"
            message = (
                f"{self} never saw some of these categories, in {count}; in row {row}, {caution}"
            )
            warnings.warn(message, stacklevel=2)
        return self.outputs(rows.data)

    def predictions(self, data: Any = None, pairs: Any = None, **files: Any) -> pd.DataFrame:
        """Return the table that `thetasx predict` writes, for the arguments of `predict`.

        Each row has its id, its prediction in the user's units or class names, and its classes'
        probabilities. For new data, `note` says why a row has no prediction, or a doubtful one.
        """
        rows = new_data.read(self, data, pairs, files)
        if rows is None:
            return self._own_table()
        table = pd.DataFrame(self._predicted_columns(self.outputs(rows.data)))
        table = table.mask(pd.Series(table.index.isin(rows.faults)), axis=0)
        notes = pd.Series(rows.cautions | rows.faults, table.index, object).fillna("")
        return pd.concat([_ids(rows), table, notes.rename("note")], axis=1)

    def _own_table(self) -> pd.DataFrame:
        """Return a line for each row of the data, labelled or not, with its part of the split."""
        data, spec = self.data, self.spec
        parts = np.full(len(data.labels), "", object)
        for name, rows in data.split(spec.split)._asdict().items():
            was_trained_on = name == "validation" and spec.settings.training.refit
            parts[rows] = "train" if was_trained_on else name
        truth = TARGETS[data.target].truth_columns(self.classes, data.labels)
        columns = {"split": parts, **truth, **self._predicted_columns(self.own_outputs())}
        return pd.concat([_ids(NewRows(data)), pd.DataFrame(columns)], axis=1)

    def _predicted_columns(self, outputs: Tensor) -> dict[str, np.ndarray]:
        target, are_logits = TARGETS[self.layout.target], self.network.gives_probabilities
        return target.predicted_columns(self.classes, outputs, are_logits)


def _ids(rows: NewRows) -> pd.DataFrame:
    """Return the columns that identify each row. Rows without ids are numbered from 0."""
    data = rows.data
    ids = data.ids
    if ids is None:
        ids = np.arange(max(len(data.labels), data.graph.num_vertices))
    if data.pairs is None:
        return pd.DataFrame({"id": ids[: len(data.labels)]})
    pairs = ids[data.pairs] if rows.pair_ids is None else rows.pair_ids
    return pd.DataFrame(pairs, columns=["source", "target"])
