"""The records and weights of formats 1 and 2."""

from __future__ import annotations

import ast
import re
from typing import TYPE_CHECKING, Any

from suites.config.recipes import FOR_LAYER, shown_option
from suites.config.spec import Spec
from suites.core.identity import digest

if TYPE_CHECKING:
    from suites.store.records import Record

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
# The first of these that a trial had was the one that ranked it.
RANKING = ("skill", "auc", "accuracy", "rmse")
# A note was text alone, and its first words tell its code.
NOTE_CODES = {
    "outside the formalism": "outside_formalism",
    "not verified:": "not_verified",
    "it ignores the edge features": "ignores_edge_features",
    "it can't be stacked": "trained_singly",
    "the step could not be captured": "ran_eagerly",
    "its stack was split": "stack_halved",
    "at least one trial": "learned_nothing",
    "PyG's layer has no feature_dropout": "no_feature_dropout",
}
# A note that begins so says why the record lacks this cost.
UNMEASURED = {
    "the step was not timed": "step_ms",
    "inference was not timed": "inference_ms",
    "memory was not measured": "peak_mib",
    "PyG's step was not timed": "pyg_step_ms",
}
# Reports knew these layers by name.
ESTIMATORS = ("svm", "naive_bayes")
EDGELESS = ("linear", "fc", *ESTIMATORS)
BLURRING = ("gcn", "gat", "gatv2", "sgc", "appnp", "ssg", "lg", "agnn", "feast")
TASK_OF_READOUT = {"vertex": "vertex", "flatten": "signal", "pool": "graph", "pair": "link"}
# `gine` was PyG's module. These are its parts, and the names that our layer has for them.
GINE_PARTS = {"nn.0.": "", "nn.2.": "rest.2.", "lin.": "edge_map.", "eps": "eps"}


def record(body: Plain, format_: int) -> Plain:
    """Return the fields of a record. It keeps its id, and the checksum that MLflow knows it by."""
    if format_ >= 3:
        return body
    unused = [key for key in ("settings", "traceback") if not body.get(key)]
    checksum = digest({key: value for key, value in body.items() if key not in unused})
    environment = dict(body["environment"])
    migrated = body | {
        "spec": _spec(body["spec"], body["metrics"]),
        "notes": list(map(_note, body.get("notes", []))),
        "captured": environment.pop("captured", _captured(body)) == "yes",
        "stack": int(environment.pop("stack", 1)),
        "environment": environment,
        "equivalence": [UNRECORDED_CHECK | check for check in body["equivalence"]],
        "migrated_checksum": checksum,
    }
    migrated["settings"] = _effective_settings(migrated)
    migrated["network"] = _network(migrated)
    migrated["files"] = _files(migrated)
    return migrated | _divergence(migrated)


def layout(saved: Plain) -> Plain:
    """Return the layout that is stored with weights. It named a readout in place of the task."""
    values = dict(saved)
    if "readout" in values:
        values["task"] = TASK_OF_READOUT[values.pop("readout")]
    return values


def was_pygs_module(trial: Record) -> bool:
    """Say whether the trial trained PyG's module, where its spec now names a layer of ours."""
    spec = trial.spec
    return (spec.layer, trial.network.kind, spec.implementation) == ("gine", "outside", "unified")


def weights(trial: Record, state: Plain) -> Plain:
    """Return a trial's state dict, for the network that its spec builds today."""
    if not was_pygs_module(trial):
        return state
    renamed = {}
    for key, values in state.items():
        name = key
        for theirs, ours in GINE_PARTS.items():
            name = name.replace(f".module.{theirs}", f".layer.{ours}")
        renamed[name] = values[:, :, None] if key.endswith(".module.nn.0.weight") else values
    return renamed


def _spec(stored: Plain, metrics: Plain) -> Plain:
    spec: Plain = UNWRITTEN_SPEC | stored | {"settings": UNWRITTEN_SETTINGS | stored["settings"]}
    if spec["layer"].startswith("python:"):  # format 1 marked an object with a whole UUID
        spec["source"] = "# " + spec["source"].removeprefix("# ").replace("-", "")[:16]
    scored = {key.partition("_")[2] for key in metrics}
    spec["metric"] = next((name for name in RANKING if name in scored), "")
    spec["point"] = _point(spec)
    spec["recipe"] = spec["recipe"].partition(" ")[0]
    spec["skip_reason"] = spec.pop("skip")
    return Spec.from_plain(spec).plain()


def _point(spec: Plain) -> Plain:
    """Read the point of a sweep out of the recipe's label, such as "paper width=16"."""
    options = {shown_option(keyword): value for keyword, value in spec["options"].items()}
    values = spec["settings"] | options
    keys = "|".join(map(re.escape, values))
    _, *pieces = re.split(f" ({keys})=", spec["recipe"])
    return {
        key: values[key] if str(values[key]) == text else _literal(text)
        for key, text in zip(pieces[::2], pieces[1::2], strict=True)
    }


def _literal(text: str) -> Any:
    """Read a swept value from its text, where the row overruled it, as a head alone does depth."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def _note(text: str) -> Plain:
    # Without the layer's name, a table can give the note once for all the rows that have it.
    text = re.sub(r"(?<=PyG has no counterpart) of \w+$", "", text)
    if metric := UNMEASURED.get(text.partition(":")[0]):
        return {"code": "not_measured", "text": text, "subject": metric}
    code = next((code for start, code in NOTE_CODES.items() if text.startswith(start)), "earlier")
    return {"code": code, "text": text}


def _network(body: Plain) -> Plain:
    layer, settings = body["spec"]["layer"], body["spec"]["settings"]
    codes = {note["code"] for note in body["notes"]}
    kind = "estimator" if layer in ESTIMATORS else "layer"
    if "outside_formalism" in codes:
        kind = "outside"
    elif "not_verified" in codes:
        kind = "module"
    has_skips = settings["skip"] if settings["block"] == "classic" else settings["residual"]
    has_own_sizes = not body["settings"].keys().isdisjoint(("hidden_channels", "num_layers"))
    return {
        "kind": kind,
        "wrapped": kind == "module" and has_own_sizes,
        "edgeless": layer in EDGELESS and "P" not in settings["network"].upper(),
        "blurs": layer in BLURRING and not has_skips,
    }


def _captured(body: Plain) -> str:
    """Infer whether the step was a CUDA graph. Format 1 captured only the built-in layers."""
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

    return _settings_of_format_1(Spec.from_plain(spec), metrics)


def _settings_of_format_1(spec: Spec, metrics: Plain) -> Plain:
    """Work out the settings that took effect, which format 1 did not record.

    Its tasks were vertices and signals, and only its plain networks for vertices had no head.
    """
    from suites.config.spec import Code
    from suites.models import registry
    from suites.models.model import Blueprint
    from suites.networks.batch import Layout
    from suites.tasks import TASKS
    from unified import Graph

    network = spec.settings.network
    headless = metrics.get("parameters") == metrics.get("layer_parameters")
    task = "vertex" if headless or network.residual or network.norm != "none" else "signal"
    any_sizes = Layout(spec.dataset, task, 1, 1, Graph([[], []], 1))
    blueprint = Blueprint(TASKS[task], spec.settings, any_sizes, implementation=spec.implementation)
    if not spec.source:
        return registry.resolve(spec.code).settings(blueprint)
    # Only running a user's code would tell which of the layer's options it took.
    settings = registry.resolve(Code("gcn")).settings(blueprint)
    return {key: value for key, value in settings.items() if key not in FOR_LAYER}


def _files(body: Plain) -> list[str]:
    """Name the trial's files. Format 1's predictions count as lost, so that a rerun makes them."""
    if body["status"] != "ok" or "pairs_left" in body["metrics"]:
        return []
    return ["predictions", "weights"] if body["spec"]["test"] else ["predictions"]


def _divergence(body: Plain) -> Plain:
    """Return the fields that mark a trial as diverged, if its outputs were not finite.

    Such outputs were scored all the same, and only their loss, which was NaN, is absent.
    """
    part = "test" if body["spec"]["test"] else "validation"
    metrics = body["metrics"]
    if body["status"] != "ok" or "epochs" not in metrics or f"{part}_loss" in metrics:
        return {}
    scores = [
        key
        for key in metrics
        if key.startswith(("test_", "validation_")) and not key.endswith("_rows")
    ]
    return {
        "status": "diverged",
        "reason": f"its outputs on the {part} rows were not finite",
        "metrics": {key: value for key, value in metrics.items() if key not in scores},
        "files": [],
    }
