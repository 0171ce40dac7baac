"""An experiment as a TOML file."""

from __future__ import annotations

import dataclasses
import importlib.util
from pathlib import Path
from typing import Any

from suites.config import assignments, model_names, parts, requests
from suites.config.experiments import TABLES, Experiment
from suites.store import migrate

FORMAT = 2
# These keys are written only where they have a value.
OPTIONAL = ("data", *TABLES, "task", "target", "metric", "stack", "search", "against")


def as_toml(experiment: Experiment, *further: Experiment) -> str:
    """Return the text of its file, or "" on a machine that only trains and lacks the writer."""
    if importlib.util.find_spec("tomli_w") is None:
        return ""
    import tomli_w

    values = dataclasses.asdict(experiment)
    written = {key: value for key, value in values.items() if value or key not in OPTIONAL}
    if further:
        written[parts.KEY] = [
            {key: value for key, value in dataclasses.asdict(part).items() if value != values[key]}
            for part in further
        ]
    return tomli_w.dumps({"format": FORMAT, **written})


def read(path: Path) -> list[Experiment]:
    """Return the file's experiment, and then its further parts."""
    if not path.is_file():
        raise ValueError(f"no such experiment file: {path}")
    try:
        return from_toml(path.read_text(encoding="utf-8-sig"), path)
    except UnicodeError as error:
        raise ValueError(f"{path} is not UTF-8 text, as TOML must be: save it as UTF-8") from error


def from_toml(text: str, path: Path) -> list[Experiment]:
    """Return the experiments of a file's text. Its relative paths start from the file's folder."""
    place = str(path)
    try:
        values = assignments.parse_toml(text)
        version, further = values.pop("format", FORMAT), parts.taken_from(values)
        if version not in range(1, FORMAT + 1):
            raise ValueError(
                f"it has format {version}, and this thetasx reads up to {FORMAT}: upgrade it"
            )
        experiments = [Experiment().changed(migrate.experiment(values, version, path))]
        for number, table in enumerate(further, 1):
            place = f"{path}, in [[{parts.KEY}]] number {number}"
            experiments.append(parts.changed(experiments[0], table))
        return [_with_paths_from(path.absolute().parent, each) for each in experiments]
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from error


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
