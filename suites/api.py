"""The harness from Python: a data set in, a table of trials out."""

from __future__ import annotations

import contextlib
import functools
import tempfile
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from suites.config import assignments, model_names
from suites.config.experiments import Experiment
from suites.config.recipes import FOR_LAYER, OPTION
from suites.config.requests import Request
from suites.data import origins
from suites.data.io.load import in_memory
from suites.data.io.reading import Reading
from suites.execute import sweep
from suites.models import pickled_code, registry
from suites.plan import planner, suite_lookup
from suites.reporting import output, trials
from suites.reporting.report import Report
from suites.store.results import Results
from suites.trained.predictions import load

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["compare", "load"]

Model = str | Callable[..., torch.nn.Module]


def compare(
    data: Any,
    models: Model | Iterable[Model] | Mapping[str, Model] = "all",
    *,
    out: Path | str | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Check and train the models on a PyG `Data`, on a list or a `Dataset` of graphs, or on
    built-in data sets given by their names.

    The result has one row for each trial, with the columns of `results.csv`. A model is anything
    that `--models` takes, a class, or a function that returns a module: a layer or a whole
    network. A dict names the rows.
    `settings` are the keys of an experiment file, as in `seeds=5, width=[16, 64],
    task="link", mine={"eps": [0.1, 0.5]}`. The records and the report are kept only if `out` names
    a folder, and `thetasx sync` logs them to MLflow.

    A `Data` has `edge_index` or `adj_t`, `y`, and perhaps `x`, `edge_weight`, `edge_attr`,
    `edge_type` (of up to 256 types), `ids`, and a split such as `train_mask` or `train_idx`. Arcs
    keep their direction, repeated ones add their weights, and x is not scaled. Many graphs may come
    as a dict with `train`, `validation` and `test`. `missing` lists the values of y that mean no
    label. The result's `attrs` have the `notes` and the `trivial` scores, and a note that is a
    warning is also raised as one.

    With `out`, a class or function is pickled with the code that it refers to, and its trials are
    reused while that stays the same. One that can't be pickled trains, but is never reused.
    """
    listed = isinstance(data, list | tuple) and data and all(isinstance(d, str) for d in data)
    named = listed or isinstance(data, str)
    entries, presets = _entries(models)
    assignments.require_shallow(settings)
    if out:
        Results(Path(out)).require_writable()
    missing = tuple(map(str, np.atleast_1d(settings.pop("missing", []))))
    asked = {**_plain(settings), "models": entries, **({"datasets": data} if named else {})}
    experiment = _with_presets(Experiment().changed(asked, _option), presets)
    if named and missing:
        raise ValueError("missing is for your own data")
    request = Request(target=experiment.target or None, missing=missing)
    reading = Reading(request, for_links=experiment.task == "link")
    plan = planner.plan(experiment, None if named else in_memory(data, reading, experiment.task))
    for note in plan.notes:
        if note.warning:
            warnings.warn(f"{note.dataset}: {note.text}", stacklevel=2)
    with contextlib.ExitStack() as stack:
        results = Results(Path(out or stack.enter_context(tempfile.TemporaryDirectory())))
        results.folder.mkdir(parents=True, exist_ok=True)
        for fingerprint in {spec.data for spec in plan.specs} if out and not named else ():
            origins.store_copy(results.folder / "data", fingerprint, *plan.datasets.values())
        driver = sweep.Sweep(plan, results)
        records = driver.run()
        if out:
            with driver.reporting():
                output.write(Report(results))
    table = trials.frame(records, plan.searched)
    table.attrs["notes"] = list(map(str, plan.notes))
    table.attrs["trivial"] = {name: summary.trivial for name, summary in plan.summaries.items()}
    return table


def _entries(models: Any) -> tuple[list[str], dict[str, dict[str, Any]]]:
    """As `--models` has them; and by row, the keywords that a `functools.partial` had fixed."""
    if isinstance(models, str):
        models = [name.strip() for name in models.split(",")]
    many = isinstance(models, Iterable) and not isinstance(models, torch.nn.Module)
    named = models.items() if isinstance(models, Mapping) else None
    entries, presets = [], dict[str, dict[str, Any]]()
    for name, model in named or [(None, one) for one in (models if many else [models])]:
        keywords: dict[str, Any] = {}
        if isinstance(model, functools.partial) and not model.args:
            keywords, model = model.keywords, model.func
        target = model if isinstance(model, str) else registry.target_of(model)
        entries.append(target if name is None else f"{name}={target}")
        if name is not None and model_names.split(entries[-1]) != (name, target):
            raise ValueError(f"a row's name is text without '=' or '/', got {name!r}")
        key = name or target.partition("#")[0]
        if presets.setdefault(key, keywords) is not keywords and (keywords or presets[key]):
            raise ValueError(f"two models are called {key}: name them, as in {{'a': …, 'b': …}}")
    return entries, presets


def _with_presets(experiment: Experiment, presets: dict[str, dict[str, Any]]) -> Experiment:
    """A partial's keyword is an option of its row, unless the settings give that one too."""
    for row, keywords in presets.items():
        asked = experiment.settings_for(row)
        taken = {FOR_LAYER.get(key) or key.partition(OPTION)[2] for key in asked}
        fixed = {f"{row}.{OPTION}{k}": [v] for k, v in keywords.items() if k not in taken}
        experiment = experiment.changed(fixed, _option)
    return experiment


def _option(value: Any) -> Any:
    """A constructor's option as text, if a file could not hold it."""
    return "None" if value is None else pickled_code.hold(value)


def _plain(value: Any) -> Any:
    """As an experiment file would hold it."""
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, range) and len(value) > suite_lookup.MAX_TRIALS:
        raise ValueError(
            f"{value} has over {suite_lookup.MAX_TRIALS:,} values to sweep: split it up"
        )
    if isinstance(value, list | tuple | range):
        return list(map(_plain, value))
    if isinstance(value, torch.device):
        return str(value)
    return value.tolist() if hasattr(value, "tolist") else value
