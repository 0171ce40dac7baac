"""Reading what earlier releases stored. No other module knows that there were any.

Each function takes something as it was read, with its `format`, and returns it as today's code
would have written it. Nothing on disk is changed. Both earlier releases call themselves 0.1.0.

| Format | Commit | Lacks |
|---|---|---|
| 1 | c7247fa | predictions, effective settings, the origin of the data, and all that 2 lacks |
| 2 | c436838 | dependencies, the list of a trial's files, and the list of the files we wrote |
"""

from __future__ import annotations

import collections
import dataclasses
import functools
import hashlib
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from suites.config.recipes import FOR_LAYER, Recipe
from suites.config.spec import Spec
from suites.core.identity import digest

if TYPE_CHECKING:
    from suites.data.dataset import Dataset
    from suites.data.fitted import Fitted
    from suites.store.records import Record, Results

Plain = dict[str, Any]

# Formats 1 and 2 left these keys out wherever they had these values.
UNWRITTEN_SETTINGS = {
    "pool": "mean",
    "block": "plain",
    "skip": False,
    "linear_input": False,
    "loops": False,
    "raw_features": False,
}
UNWRITTEN_SPEC: Plain = {"options": {}, "modules": {}, "folder": "", "draw": 0}
# Format 1 did not say which class a layer was held to. Its float32 limit was 1e-5 or more.
UNRECORDED_CHECK: Plain = {"reference": "not recorded", "limits": {"float64": 1e-10}}
# So many ways of reading a trial's files are tried.
MOST_READINGS = 32
CORRECTIONS = (
    "These results are from thetasx 0.1, some of whose scores and intervals have been corrected "
    "since. Run the same command again: it trains only the trials that were wrong."
)

# How each file began that formats 1 and 2 wrote beside their records.
OUTPUTS = {
    "results.csv": (b"trial_id,dataset,", b"\n"),
    "summary.csv": (b"dataset,model,recipe,control,", b"\n"),
    "paper.tex": (b"% Needs \\usepackage{booktabs,graphicx}.",),
    "tables.tex": (b"% Needs \\usepackage{booktabs,graphicx}.",),
    "tables.md": (b"## ", b"The sweep is unfinished", b"\n"),
    "experiment.toml": (b"format = 1\nsuite = ",),
    "report.html": (b'<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',),
    "predictions-*.csv": (b"id,split,", b"source,target,split,"),
}
# The same for `speed`, and how each of its stored cases began.
SPEED_OUTPUTS = {
    "README.md": b"# Speed\n\n```text\npython -m suites.speed",
    "results.csv": b"case,",
}
SPEED_CASE = b'{\n "format": 1,\n "setting": {'
EDITABLE = (".tex", ".md", ".toml", ".csv")


# Records


def record(body: Plain, format_: int) -> Plain:
    """Return the fields of a record. It keeps its id, and the checksum that MLflow knows it by."""
    if format_ >= 3:
        return body
    unused = [key for key in ("settings", "traceback") if not body.get(key)]
    checksum = digest({key: value for key, value in body.items() if key not in unused})
    spec = _spec(body["spec"])
    migrated = body | {"spec": spec, "migrated_checksum": checksum}
    migrated["environment"] = {"captured": _captured(body)} | body["environment"]
    migrated["settings"] = _effective_settings(migrated)
    migrated["equivalence"] = [UNRECORDED_CHECK | check for check in body["equivalence"]]
    migrated["files"] = _files(migrated)
    return migrated | _divergence(migrated)


def _spec(stored: Plain) -> Plain:
    spec: Plain = UNWRITTEN_SPEC | stored | {"settings": UNWRITTEN_SETTINGS | stored["settings"]}
    if spec["layer"].startswith("python:"):  # format 1 marked an object with a whole UUID
        spec["source"] = "# " + spec["source"].removeprefix("# ").replace("-", "")[:16]
    return Spec.from_plain(spec).plain()


def _captured(body: Plain) -> str:
    """Format 1 did not always say. It captured the built-in layers on a GPU, and no others."""
    spec = body["spec"]
    built_in = spec["implementation"] == "unified" and not spec["source"]
    return "yes" if built_in and spec["device"] == "cuda" and "step_ms" in body["metrics"] else "no"


def _effective_settings(body: Plain) -> Plain:
    spec, metrics = body["spec"], body["metrics"]
    if "epochs" not in metrics:
        return dict(body.get("settings", {}))
    if settings := body.get("settings"):
        # Format 2 listed these three only where a recipe had turned them on.
        if "batch" not in settings:
            unlisted = ["block", "loops", "raw_features"]
        else:
            unlisted = ["block"] if "pool" in settings else []
        return {key: spec["settings"][key] for key in unlisted} | settings

    from suites.models.registry import BUILT_IN

    # Format 1 had vertices and signals, and its plain networks for vertices had no head.
    recipe = Recipe(**spec["settings"])
    headless = metrics.get("parameters") == metrics.get("layer_parameters")
    readout = "vertex" if headless or recipe.residual or recipe.norm != "none" else "flatten"
    if spec["layer"] in BUILT_IN:
        return BUILT_IN[spec["layer"]].settings(recipe, readout, spec["implementation"])
    # Only running a user's code would tell which of the layer's options it took.
    settings = BUILT_IN["gcn"].settings(recipe, readout, spec["implementation"])
    return {key: value for key, value in settings.items() if key not in FOR_LAYER}


def _files(body: Plain) -> list[str]:
    """Format 1 kept no predictions. They count as lost, so that a rerun makes them."""
    if body["status"] != "ok" or "pairs_left" in body["metrics"]:
        return []
    return ["predictions", "weights"] if body["spec"]["test"] else ["predictions"]


def _divergence(body: Plain) -> Plain:
    """Outputs that were not finite were scored. Their loss, which was NaN, is the one absent."""
    part = "test" if body["spec"]["test"] else "validation"
    metrics = body["metrics"]
    if body["status"] != "ok" or "epochs" not in metrics or f"{part}_loss" in metrics:
        return {}
    scores = [key for key in metrics if key.startswith(("test_", "validation_"))]
    return {
        "status": "diverged",
        "reason": f"its outputs on the {part} rows were not finite",
        "metrics": {k: v for k, v in metrics.items() if k not in scores or k.endswith("_rows")},
        "files": [],
    }


# Manifests, experiment files and weights


def manifest(body: Plain, format_: int, folder: Path) -> Plain:
    """Return the fields of a manifest. Its experiment was kept in a file beside it."""
    if format_ >= 3:
        return body
    path = folder / "experiment.toml"
    rerunnable = path.exists() and not body.get("assessed")
    config = path.read_text("utf-8", "replace") if rerunnable else ""
    return body | {"config": config, "notes": [*body.get("notes", []), CORRECTIONS]}


def experiment(values: Plain, path: Path) -> Plain:
    """Return the keys of an experiment file."""
    if not isinstance(values.get("data"), dict) or "literal" not in values["data"]:
        return values
    print(
        f"{path}: literal is left out, since files now have one reading. If yours read "
        "differently, the trials are trained again.",
        file=sys.stderr,
    )
    return values | {"data": request(values["data"])}


def request(flags: Plain) -> Plain:
    """Return the flags that read a user's files."""
    return {key: value for key, value in flags.items() if key != "literal"}


def origin(results: Results, record: Record) -> tuple[Plain, str]:
    """Return the flags that read a trial's files, and the folder of its public data.

    Format 1 kept those only in its experiment file, whose text stays in the command's manifest.
    """
    from suites.config import experiments
    from suites.data.catalogue import LOADERS

    manifests = [manifest for manifest in results.manifests() if manifest.config]
    # The last command stands in for one whose manifest format 1 had replaced.
    manifests.sort(key=lambda manifest: record.trial_id not in manifest.trials)
    if not (record.migrated_checksum and manifests):
        return {}, ""
    asked = experiments.from_toml(manifests[0].config, results.folder / "experiment.toml")
    return {} if record.spec["dataset"] in LOADERS else asked.data, asked.data_dir


def fitted(saved: Plain, fit_again: Callable[[], Fitted]) -> Fitted:
    """Return what a trial fitted. Earlier weights have at most the scaling, so its data is read."""
    import numpy as np

    from suites.data.fitted import Fitted
    from suites.data.scaling import Scaling

    if "fitted" in saved:
        return Fitted.from_json(saved["fitted"])
    try:
        return fit_again()
    except ValueError:
        if "scaling" not in saved:
            raise
    if saved["scaling"] is None:
        return Fitted(complete=False)
    centre, unit = np.asarray(saved["scaling"])
    return Fitted(scaling=Scaling(centre, centre, unit), complete=False)


# Data


def still_holds(record: Record, data: Dataset) -> bool:
    """Say whether an earlier release's trial saw this data, and as a trial would see it today."""
    if not record.migrated_checksum:
        return False
    draws_rows = not data.stored_splits or any(not len(s.validation) for s in data.stored_splits)
    corrected = (
        (data.copy_groups is not None and draws_rows)
        or data.measurements is not None
        or (data.task == "link" and not (data.sides is None and data.given_pairs is None))
        # A replay could read memory that the module's cache had freed.
        or (record.captured and record.spec["layer"].startswith("pyg:"))
        # Its typical degree was counted on the test graphs too.
        or (data.task == "graph" and record.spec["layer"] == "pna")
    )
    return not corrected and record.spec["data"] in _fingerprints(_uncorrected(data))


def read_as_trained(record: Record, flags: Plain, read: Callable[[Plain], Dataset]) -> Dataset:
    """Read a trial's files. Formats 1 and 2 dropped a file's direction, and asked no question.

    So each answer to a question is tried, until the data is that which the trial saw.
    """
    from suites.data.io.questions import Ambiguous

    if not record.migrated_checksum:
        return read(flags)
    if flags.keys() & {"edges", "graph"} and not flags.get("directed"):
        flags = flags | {"undirected": True}
    waiting, tried, data = collections.deque([flags]), 0, None
    while waiting and tried < MOST_READINGS:
        reading, tried = waiting.popleft(), tried + 1
        try:
            data = read(reading)
        except Ambiguous as question:
            waiting.extend(reading | answer for answer in question.answers.values())
            continue
        except ValueError:
            if tried == 1:
                raise
            continue
        # A split under another name than "split" was dropped, or was a feature.
        for candidate in (data, dataclasses.replace(data, stored_splits=())):
            if record.spec["data"] in _fingerprints(_uncorrected(candidate)):
                return candidate
        if data.schema and data.schema.split_names:
            waiting.append(
                reading | {"allow": [*reading.get("allow", ()), *data.schema.split_names]}
            )
    if data is None:
        raise ValueError(why_other(record))
    return data


def data_of(record: Record, data: Dataset, saved: Plain) -> Dataset | None:
    """Return the data as this trial saw it, or None if it saw other data."""
    import numpy as np

    if not record.migrated_checksum:
        return data if data.fingerprint == record.spec["data"] else None
    uncorrected = _uncorrected(data)
    plain, *with_edge_features = _fingerprints(uncorrected)
    if record.spec["data"] == plain and data.schema and data.schema.edge_columns:
        # It read no edge features, and a column of types may not have counted as any.
        schema = dataclasses.replace(data.schema, edge_columns=())
        return dataclasses.replace(uncorrected, edge_attr=None, schema=schema)
    if record.spec["data"] in (plain, *with_edge_features):
        return uncorrected
    # The fingerprint covered a graph of nearest neighbours, which each processor rounds its own
    # way. The mean and spread of every column tell the data too.
    if data.measurements and data.measurements.neighbours and saved.get("scaling") is not None:
        assert data.scaling is not None
        same = np.array_equal(saved["scaling"], data.scaling[1:]) and len(data.classes) > 0
        return uncorrected if same else None
    return None


@functools.lru_cache(maxsize=1)
def _uncorrected(data: Dataset) -> Dataset:
    """Undo what formats 1 and 2 did not do.

    They split copies apart, scaled by all rows, left edge features in their units, drew pairs
    within a side, and ignored a split of the edges.
    """
    import numpy as np

    replace, measured = dataclasses.replace, data.measurements
    if measured and measured.edge_attr is not None and data.arc_scaling:
        filled = np.where(np.isnan(measured.edge_attr), data.arc_scaling.fill, measured.edge_attr)
        data = replace(data, edge_attr=filled.astype(np.float32), arc_scaling=None)
    if measured and measured.scale == "pixels" and data.scaling:  # they divided in float32
        x = np.where(np.isnan(measured.features), data.scaling.fill, measured.features)
        data = replace(data, features=x.astype(np.float32) / np.float32(data.scaling.unit[0]))
    return replace(data, copy_groups=None, measurements=None, sides=None, given_pairs=None)


def why_other(record: Record) -> str:
    """Say why the data is not what this trial saw."""
    changed = f"{record.spec['dataset']} has changed since it was trained on"
    if not record.migrated_checksum:
        return changed
    return (
        f"{changed}, or is no longer read as thetasx 0.1 read it: run the same command again, to "
        "train on it as it is read now"
    )


@functools.lru_cache(maxsize=1)
def _fingerprints(data: Dataset) -> tuple[str, ...]:
    """The second also covered the features of the arcs, for the models that read those."""
    import numpy as np

    x = data.features
    arrays = [x] if isinstance(x, np.ndarray) else [x.indptr, x.indices, x.data]
    splits = map(data.stored_split, range(len(data.stored_splits)))
    arrays += [data.labels, *(rows for split in splits for rows in split)]
    if data.parts is not None:
        arrays.append(data.parts)
    head = (data.task, data.graph.fingerprint, x.shape, data.shape, len(data.classes))
    hashed = hashlib.sha256(repr(head).encode())
    since_format_2 = data.categories, data.arc_categories, data.by_accuracy
    if data.target != "classes" or any(since_format_2):
        hashed.update(repr((data.target, *since_format_2)).encode())
    for array in arrays:
        hashed.update(repr(array.shape).encode())
        dtype = "<i8" if array.dtype.kind != "f" else "<f8" if array is data.labels else "<f4"
        hashed.update(np.ascontiguousarray(array, dtype).data)
    plain = hashed.hexdigest()
    if data.edge_attr is None:
        return (plain,)
    on_arcs = np.ascontiguousarray(data.edge_attr, "<f4").tobytes()
    return plain, hashlib.sha256(plain.encode() + on_arcs).hexdigest()


# Tables, pages and pictures


def outputs(folder: Path) -> list[Path]:
    """Return the files that an earlier release wrote in this folder, which kept no list of them.

    Nothing says whether the user has edited one since, so the tables are copied to `earlier/`.
    """
    if folder.absolute().parts[-2:] == ("runs", "show"):
        return [path for path in folder.glob("*.png") if _is_picture_of_show(path.read_bytes())]
    paths = [*_outputs_of_run(folder), *_outputs_of_speed(folder)]
    for path in paths:
        if path.suffix in EDITABLE and os.access(folder, os.W_OK):
            (folder / "earlier").mkdir(exist_ok=True)
            shutil.copy2(path, folder / "earlier")
    return paths


def _is_picture_of_show(png: bytes) -> bool:
    """It told Matplotlib to leave out its name, so nothing lay between the size and the pixels."""
    return (png[12:16], png[37:41], png[58:62]) == (b"IHDR", b"pHYs", b"IDAT")


def _outputs_of_run(folder: Path) -> list[Path]:
    if not _has_earlier_results(folder):
        return []
    paths = [
        path
        for pattern, beginnings in OUTPUTS.items()
        for path in folder.glob(pattern)
        if path.is_file() and path.read_bytes().startswith(beginnings)
    ]
    figures = [*folder.glob("figures/*.svg"), *folder.glob("figures/*.pdf")]
    return paths + [path for path in figures if b"thetasx report" in path.read_bytes()]


def _outputs_of_speed(folder: Path) -> list[Path]:
    cases = folder.glob("cases/[!.]*.json")
    if not any(path.read_bytes().startswith(SPEED_CASE) for path in cases):
        return []
    paths = [folder / name for name in SPEED_OUTPUTS if (folder / name).is_file()]
    paths = [path for path in paths if path.read_bytes().startswith(SPEED_OUTPUTS[path.name])]
    page = (folder / "README.md").read_bytes() if folder / "README.md" in paths else b""
    plots = [folder / name for name in ("arcs.png", "terms.png") if f"]({name})".encode() in page]
    return paths + [path for path in plots if path.is_file()]


def _has_earlier_results(folder: Path) -> bool:
    for path in folder.glob("records/[!.]*.json"):
        with path.open("rb") as file:
            if file.read(12) in (b'{"format": 1', b'{"format": 2'):
                return True
    return False
