"""The settings of a trial that took effect, and those that were swept."""

from __future__ import annotations

from typing import Any

from suites.core.recipes import FOR_LAYER, Recipe, shown
from suites.core.records import Record


def effective(record: Record) -> dict[str, Any]:
    """Nothing, for a trial that never trained."""
    if record.settings or "epochs" not in record.metrics:
        return record.settings
    # Format 1 doesn't have them. Its plain networks for vertices are those without a head.
    from suites.models.registry import BUILT_IN

    spec, sizes = record.spec, record.metrics
    recipe = Recipe(**spec["settings"])
    headless = sizes.get("parameters") == sizes.get("layer_parameters")
    readout = "vertex" if headless or recipe.residual or recipe.norm != "none" else "flatten"
    model = BUILT_IN.get(spec["layer"], BUILT_IN["gcn"])
    found = model.settings(recipe, readout, spec["implementation"])
    # Only running a user's code would tell which options it took.
    return {k: v for k, v in found.items() if spec["layer"] in BUILT_IN or k not in FOR_LAYER}


def swept(record: Record) -> dict[str, Any]:
    """The values that its row's label names."""
    spec = record.spec
    options = {shown(key): value for key, value in spec.get("options", {}).items()}
    values, label = vars(Recipe(**spec["settings"])) | options, spec["recipe"]
    found = sorted((label.find(f" {key}="), key) for key in values if f" {key}=" in label)
    return {key: values[key] for _, key in found}
