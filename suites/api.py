"""The harness from Python: a data set in, a table of trials out."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from suites.core.records import Results
from suites.data.own import from_pyg
from suites.execution import sweep
from suites.models.registry import named
from suites.planning import planner
from suites.planning.experiments import Experiment
from suites.reporting import output, trials
from unified import Layer

if TYPE_CHECKING:
    import pandas as pd

Model = str | type[Layer]


def compare(
    data: Any,
    models: Model | Iterable[Model] = "all",
    *,
    out: Path | str | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Check and train the models on a PyG `Data`, or on a built-in data set given by its name.

    The result has one row for each trial, with the columns of `results.csv`. A model is a name,
    "FILE.py:CLASS" or a subclass of `Layer`. `settings` are the keys of an experiment file, as
    in `seeds=5, recipe="matched", width=[16, 64], gat={"heads": 2}`. The records and the report
    are kept only if `out` names a folder, and `thetasx sync` logs them to MLflow.
    """
    own = None if isinstance(data, str) else from_pyg(data)
    with contextlib.ExitStack() as stack:
        names = stack.enter_context(named(_listed(models)))
        asked = {**_plain(settings), "models": names, **({} if own else {"datasets": data})}
        plan = planner.plan(Experiment().changed(asked), own)
        results = Results(Path(out or stack.enter_context(tempfile.TemporaryDirectory())))
        results.folder.mkdir(parents=True, exist_ok=True)
        driver = sweep.Sweep(plan, results)
        records = driver.run("suites.compare")
        if out:
            with driver.reporting():
                output.write(results)
    table = trials.frame(records)
    table.attrs["notes"] = plan.notes
    return table


def _listed(models: Model | Iterable[Model]) -> list[Model]:
    if isinstance(models, str):
        return [name.strip() for name in models.split(",")]
    return list(models) if isinstance(models, Iterable) else [models]


def _plain(value: Any) -> Any:
    """As an experiment file would hold it."""
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple | range):
        return list(map(_plain, value))
    if isinstance(value, torch.device):
        return str(value)
    return value.tolist() if hasattr(value, "tolist") else value
