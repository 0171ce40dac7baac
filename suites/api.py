"""The harness from Python: a data set in, a table of trials out."""

from __future__ import annotations

import dataclasses
import functools
import tempfile
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from suites.config import assignments, model_names, parts
from suites.config.experiments import Experiment
from suites.config.recipes import FOR_LAYER, OPTION
from suites.config.requests import Request
from suites.data import origins
from suites.data.dataset import Dataset
from suites.data.io.load import in_memory
from suites.data.io.reading import Reading
from suites.data.io.splits import part_of
from suites.execute.sweep import Sweep, sweeps_of
from suites.models import pickled_code, registry
from suites.plan import planner, suite_lookup
from suites.reporting import output, trials
from suites.reporting.report import Report
from suites.store.records import Record
from suites.store.results import Results
from suites.trained.predictions import load

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["compare", "load"]

Model = str | Callable[..., torch.nn.Module]
# By row, the keywords that a `functools.partial` had fixed.
Presets = dict[str, dict[str, Any]]


def compare(
    data: Any,
    models: Model | Iterable[Model] | Mapping[str, Model] = "all",
    *,
    out: Path | str | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Check and train the models on a PyG `Data`, on a list or a `Dataset` of graphs, or on
    built-in data sets given by their names. A dict, as in `{"towns": towns, "roads": roads}`, gives
    several of your own, each with its name.

    The result has one row for each trial, with the columns of `results.csv`. A model is anything
    that `--models` takes, a class, or a function that returns a module: a layer or a whole
    network. It may also be an estimator of scikit-learn's. A dict names the rows.
    `settings` are the keys of an experiment file, as in `seeds=5, width=[16, 64],
    task="link", mine={"eps": [0.1, 0.5]}` or `parts=[{"label_rate": [0.1, 1.0]}]`. The records and
    the report are kept only if `out` names a folder, and `thetasx sync` logs them to MLflow.

    A `Data` has `edge_index` or `adj_t`, `y`, and perhaps `x`, `edge_weight`, `edge_attr`,
    `edge_type` (of up to 256 types), `ids`, an encoding such as `pe`, and a split such as
    `train_mask` or `train_idx`. Arcs keep their direction, repeated ones add their weights, and x
    is not scaled. Many graphs may come as a dict with `train`, `validation` and `test`. `missing`
    lists the values of y that mean no label. The result's `attrs` have the `notes` and the
    `trivial` scores, and a note that is a warning is also raised as one.

    With `out`, a class or function is pickled with the code that it refers to, and its trials are
    reused while that stays the same. One that can't be pickled trains, but is never reused.
    """
    assignments.require_shallow(settings)
    if out:
        Results(Path(out)).require_writable()
    missing = tuple(map(str, np.atleast_1d(settings.pop("missing", []))))
    further = parts.taken_from(settings)
    by_name = _names_datasets(data)
    if by_name and missing:
        raise ValueError("missing is for your own data")
    first = _experiment(Experiment(), settings | {"models": models})
    if by_name:
        first = first.changed({"datasets": data})
    plans = []
    for experiment in [first, *(_experiment(first, part) for part in further)]:
        own_data = [] if by_name else _read(data, experiment, missing)
        plans.append(planner.plan(experiment, *own_data))

    notes = list(dict.fromkeys(note for plan in plans for note in plan.notes))
    for note in notes:
        if note.warning:
            warnings.warn(f"{note.dataset}: {note.text}", stacklevel=2)
    if out:
        records = _run_and_keep(plans, Results(Path(out)), store_data=not by_name)
    else:
        with tempfile.TemporaryDirectory() as folder:
            records = _run(sweeps_of(plans, Results(Path(folder))))
    table = trials.frame(records, [key for plan in plans for key in plan.searched])
    summaries = {name: summary for plan in plans for name, summary in plan.summaries.items()}
    table.attrs["notes"] = list(map(str, notes))
    table.attrs["trivial"] = {name: summary.trivial for name, summary in summaries.items()}
    return table


def _experiment(start: Experiment, settings: Mapping[str, Any]) -> Experiment:
    """Change an experiment by these keywords, among which the `models` may be objects."""
    keys = _plain({key: value for key, value in settings.items() if key != "models"})
    presets: Presets = {}
    if "models" in settings:
        keys["models"], presets = _entries(settings["models"])
    return _with_presets(parts.changed(start, keys, _option_text), presets)


def _names_datasets(data: Any) -> bool:
    """Say whether `data` is the name of a built-in data set, or a list of such names."""
    if isinstance(data, list | tuple):
        return bool(data) and all(isinstance(item, str) for item in data)
    return isinstance(data, str)


def _read(data: Any, experiment: Experiment, missing: tuple[str, ...]) -> list[Dataset]:
    """Read one data set, or each of a dict by its name. A dict of a split's parts is one."""

    def read(graphs: Any) -> Dataset:
        request = Request(target=experiment.target or None, missing=missing)
        reading = Reading(request, for_links=experiment.task == "link")
        return in_memory(graphs, reading, experiment.task)

    if not isinstance(data, Mapping) or any(part_of(name) is not None for name in data) or not data:
        return [read(data)]
    datasets = []
    for name, graphs in data.items():
        if not (isinstance(name, str) and name.strip()):
            raise ValueError(f"a data set's name is text, got {name!r}")
        try:
            datasets.append(dataclasses.replace(read(graphs), name=name))
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from error
    return datasets


def _run(sweeps: list[Sweep]) -> list[Record]:
    """Return the record of each trial once, though several parts may ask for it."""
    return list({record.trial_id: record for sweep in sweeps for record in sweep.run()}.values())


def _run_and_keep(plans: list[planner.Plan], results: Results, store_data: bool) -> list[Record]:
    """Run the trials and write the report. Data from memory is stored too, for `load`."""
    results.folder.mkdir(parents=True, exist_ok=True)
    if store_data:
        for data in (data for plan in plans for data in plan.datasets.values()):
            origins.store_copy(results.folder / "data", data.fingerprint, data)
    sweeps = sweeps_of(plans, results)
    records = _run(sweeps)
    with sweeps[-1].reporting():
        output.write(Report(results))
    return records


def _entries(models: Any) -> tuple[list[str], Presets]:
    """Return the models as `--models` has them, and the keywords that partials had fixed."""
    entries: list[str] = []
    presets: Presets = {}
    for name, model in _with_row_names(models):
        keywords: dict[str, Any] = {}
        if isinstance(model, functools.partial) and not model.args:
            keywords, model = model.keywords, model.func
        target = model if isinstance(model, str) else registry.target_of(model)
        entry = target if name is None else f"{name}={target}"
        if name is not None and model_names.split(entry) != (name, target):
            raise ValueError(f"a row's name is text without '=' or '/', got {name!r}")
        row = name or target.partition("#")[0]
        earlier = presets.setdefault(row, keywords)
        if earlier is not keywords and (keywords or earlier):
            raise ValueError(f"two models are called {row}: name them, as in {{'a': …, 'b': …}}")
        entries.append(entry)
    return entries, presets


def _with_row_names(models: Any) -> list[tuple[str | None, Any]]:
    """Return each model with the name that was given to its row, or with None."""
    if isinstance(models, str):
        return [(None, name.strip()) for name in models.split(",")]
    if isinstance(models, Mapping):
        return list(models.items())
    is_one = isinstance(models, torch.nn.Module) or registry.is_estimator(models)
    if isinstance(models, Iterable) and not is_one:
        return [(None, model) for model in models]
    return [(None, models)]


def _with_presets(experiment: Experiment, presets: Presets) -> Experiment:
    """Make each keyword of a partial an option of its row, unless the settings give that one."""
    for row, keywords in presets.items():
        keys = experiment.settings_for(row)
        overridden = {FOR_LAYER.get(key) or key.partition(OPTION)[2] for key in keys}
        options = {
            f"{row}.{OPTION}{keyword}": [value]
            for keyword, value in keywords.items()
            if keyword not in overridden
        }
        experiment = experiment.changed(options, _option_text)
    return experiment


def _option_text(value: Any) -> str:
    """Return the text that stands for an option which a TOML file could not hold."""
    return "None" if value is None else pickled_code.hold(value)


def _plain(value: Any) -> Any:
    """Return a setting with NumPy's and torch's values as an experiment file would hold them."""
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
