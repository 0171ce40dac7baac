"""An experiment as a TOML file."""

from __future__ import annotations

import dataclasses
import importlib.util
from pathlib import Path
from typing import Any

from suites.config import assignments, model_names, requests
from suites.config.experiments import TABLES, Experiment
from suites.store import migrate

FORMAT = 2
# These keys are written only where they have a value.
OPTIONAL = ("data", *TABLES, "task", "target", "metric", "stack", "search", "against")


def as_toml(experiment: Experiment) -> str:
    """Return the text of its file, or "" on a machine that only trains and lacks the writer."""
    if importlib.util.find_spec("tomli_w") is None:
        return ""
    import tomli_w

    values = dataclasses.asdict(experiment)
    written = {key: value for key, value in values.items() if value or key not in OPTIONAL}
    return tomli_w.dumps({"format": FORMAT, **written})


def read(path: Path) -> Experiment:
    if not path.is_file():
        raise ValueError(f"no such experiment file: {path}")
    try:
        return from_toml(path.read_text(encoding="utf-8-sig"), path)
    except UnicodeError as error:
        raise ValueError(f"{path} is not UTF-8 text, as TOML must be: save it as UTF-8") from error


def from_toml(text: str, path: Path) -> Experiment:
    """Return the experiment of a file's text. Its relative paths start from the file's folder."""
    try:
        values = assignments.parse_toml(text)
        version = values.pop("format", FORMAT)
        if version not in range(1, FORMAT + 1):
            raise ValueError(
                f"it has format {version}, and this thetasx reads up to {FORMAT}: upgrade it"
            )
        experiment = Experiment().changed(migrate.experiment(values, version, path))
        return _with_paths_from(path.absolute().parent, experiment)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _with_paths_from(folder: Path, experiment: Experiment) -> Experiment:
    def absolute(path: Any) -> Any:
        return str(folder / Path(path).expanduser()) if path and isinstance(path, str) else path

    models = [model_names.absolute(name, folder) for name in experiment.models]

    def by_model(table: dict[str, Any]) -> dict[str, Any]:
        """Make a key absolute only if it is the relative path of one of the models."""
        renamed = {}
        for key, value in table.items():
            path = model_names.absolute(key, folder)
            renamed[path if path in models else key] = value
        return renamed

    files = {key: absolute(path) for key, path in experiment.data.items() if key in requests.FILES}
    return dataclasses.replace(
        experiment,
        models=models,
        data_dir=absolute(experiment.data_dir),
        data=experiment.data | files,
        settings=by_model(experiment.settings),
        ranges=by_model(experiment.ranges),
    )
