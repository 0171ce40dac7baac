"""A trained trial's predictions, as a table in the user's own terms."""

from __future__ import annotations

import numpy as np
import pandas as pd

from suites.inspection.trained import Trained


def frame(trained: Trained) -> pd.DataFrame:
    """A line for each row of the data, labelled or not. Rows without ids are numbered from 0.

    Of links, the rows are the split's pairs.
    """
    data, record = trained.data, trained.record
    part = np.full(len(data.labels), "", object)
    for name, rows in data.split(record.spec["split"])._asdict().items():
        part[rows] = "train" if name == "validation" and record.spec["settings"]["refit"] else name
    fitted = "epochs" in record.metrics
    columns = trained.target.columns(trained.predict(), data.labels, fitted)
    ids = np.arange(max(len(part), data.graph.num_vertices)) if data.ids is None else data.ids
    if data.pairs is None:
        return pd.DataFrame({"id": ids[: len(part)], "split": part, **columns})
    source, target = ids[data.pairs.T]
    return pd.DataFrame({"source": source, "target": target, "split": part, **columns})
