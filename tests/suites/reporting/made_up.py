"""Records with chosen scores, so that reporting is tested without training."""

import dataclasses
import tempfile
from pathlib import Path

import numpy as np

from suites.config.recipes import Recipe
from suites.config.spec import Spec
from suites.reporting.comparison import compare
from suites.store.manifests import DatasetSummary, Manifest
from suites.store.records import NetworkFacts, Record
from suites.store.results import Results

AWKWARD = ["<b>", "a_b & c", "=1+1", r"$\x^$ 5% #{|}", "_under", "<script>alert(1)</script>"]
MACHINE = {"thetasx": "1", "commit": "abc123", "python": "3.12.0", "cpu": "Abacus, 2 cores"}
CHECK = {
    "layer": "GCN(8, 4)",
    "routes": ["dense", "optimised", "reference"],
    "float64": 3e-16,
    "float32": 2e-7,
    "notes": [],
    "limits": {"float64": 1e-10, "float32": 1e-5},
    "reference": "GCNConv",
}
LAYER, EDGELESS = NetworkFacts(), NetworkFacts(edgeless=True)
SUMMARY_FIELDS = {member.name for member in dataclasses.fields(DatasetSummary)}


def trial(
    model, score=80.0, *, status="ok", reason="", metrics=(), shared=False, network=LAYER, **spec
):
    """Return one record with this test accuracy, in %. Other keywords go to its spec."""
    spec = {"dataset": "cora", "layer": model, "recipe": "paper", "settings": Recipe(), **spec}
    spec = Spec(data="made up", model=model, **spec)
    machine = MACHINE | ({"gpu": "Loom 9"} if spec.device == "cuda" else {})
    around = {"environment": machine, "started": 1.7e9, "ended": 1.7e9 + 5}
    if status != "ok":
        return Record(spec.trial_id, spec, status, reason, **around)
    measured = {
        "test_accuracy": score / 100, "validation_accuracy": score / 100 - 0.01,
        "parameters": 1100, "layer_parameters": 1000, "slices": 1, "epochs": 20, "kept_epoch": 20,
        "step_ms": 2.0, "pyg_step_ms": 6.0, "equivalence_error": 2e-7, "equivalence_passed": 1,
        "train_rows": 600, "validation_rows": 200, "test_rows": 1000, **dict(metrics),
    }  # fmt: skip
    left = np.exp(-np.arange(20) / 5)
    curves = {
        "train_loss": (left + 1 - score / 100).tolist(),
        "validation_loss": (left + 1.2 - score / 100).tolist(),
        "validation_accuracy": ((1 - 0.8 * left) * score / 100).tolist(),
    }
    return Record(
        spec.trial_id,
        spec,
        "ok",
        metrics={name: value for name, value in measured.items() if value is not None},
        curves=curves,
        equivalence=[CHECK],
        network=network,
        shared_hardware=shared,
        **around,
    )


def seeds(model, scores, **options):
    return [trial(model, score, seed=seed, **options) for seed, score in enumerate(scores)]


def at(**point):
    """Return the keywords of a trial at this point of a sweep."""
    return {"point": point, "settings": Recipe.of(**point)}


def manifest(records, **fields):
    """Return the records' manifest. A field of `DatasetSummary` goes to each of their data sets."""
    summary = DatasetSummary(**{key: fields.pop(key) for key in SUMMARY_FIELDS & fields.keys()})
    usual = Manifest(
        "citation",
        "python -m suites.run",
        [record.trial_id for record in records],
        datasets={record.spec.dataset: summary for record in records},
    )
    return dataclasses.replace(usual, **fields)


def compared(records, predicted=True, **fields):
    (comparison,) = every(records, predicted, **fields)
    return comparison


def every(records, predicted=True, **fields):
    """Return each comparison of the records. Only their predictions are stored."""
    with tempfile.TemporaryDirectory() as folder:
        results = Results(Path(folder))
        for record in records:
            if predicted and record.status == "ok":
                store_predictions(results, record)
        return compare(records, manifest(records, **fields), results)


def store_predictions(results, record):
    """Store predictions of the record's accuracy. All models find about the same rows hard."""
    arrays, spec = {}, record.spec
    for part in ("test", "validation"):
        if (accuracy := record.metrics.get(f"{part}_accuracy")) is None:
            continue
        rows = record.metrics[f"{part}_rows"]
        noise = np.random.default_rng([spec.split, *spec.model.encode()]).normal(0, 0.1, rows)
        right = (np.linspace(0, 1, rows) + noise).argsort().argsort() < round(accuracy * rows)
        arrays[f"{part}_rows"] = np.arange(rows) + rows // 2 * spec.split
        arrays[f"{part}_target"] = np.ones(rows, int)
        arrays[f"{part}_predicted"] = 1 * right
    path = results.predictions_path(record.trial_id)
    path.parent.mkdir(exist_ok=True)
    np.savez(path, **arrays)


def saved(folder, records, predicted=True, **fields):
    results = Results(folder)
    for record in records:
        results.save(record)
        if predicted and record.status == "ok":
            store_predictions(results, record)
    results.save_manifest(manifest(records, **fields))
    return results


def sweep():
    """Return a winner, a tie, controls, and a skipped and a diverged trial."""
    sizes = {"parameters": 9000, "layer_parameters": 8900, "slices": 4, "step_ms": 5.0}
    return [
        *seeds("fc", [55, 56.2, 54.1], layer="linear", metrics={"step_ms": 1.0}, network=EDGELESS),
        trial("conv", status="skipped", reason="this graph has no grid", skip_reason="no grid"),
        *seeds("gcn", [81, 82, 80.3]),
        *seeds("gcn", [55.5, 55, 54], control="no-edges"),
        *seeds("gat", [82, 81, 82.4], metrics=sizes),
        trial("gat", control="rewired", status="diverged", reason="the loss was not finite"),
    ]


def widths(**options):
    """Return a sweep whose best point on the test is not its best on validation data."""
    return [
        record
        for width, test, validation in ((8, 70, 0.7), (16, 78, 0.8), (128, 85, 0.75))
        for record in seeds(
            "gcn",
            [test - 0.5, test, test + 0.5],
            metrics={"validation_accuracy": validation},
            **at(width=width),
            **options,
        )
    ]


def awkward():
    """Return names that mean something to HTML, LaTeX, Markdown, Matplotlib or a spreadsheet."""
    names = {"dataset": "<i>$x_^$ & y", "layer": "gcn"}
    rows = [seeds(model, [70 + n, 71.5 + n], **names) for n, model in enumerate(AWKWARD)]
    broken = trial("broken", status="failed", reason="=HYPERLINK(1) <img src=x>", **names)
    return [*(record for row in rows for record in row), broken]
