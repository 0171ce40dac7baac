"""The settings of a trial that were swept."""

from __future__ import annotations

from typing import Any

from suites.config.recipes import shown
from suites.store.records import Record


def swept(record: Record) -> dict[str, Any]:
    """The values that its row's label names."""
    spec = record.spec
    options = {shown(key): value for key, value in spec["options"].items()}
    values, label = spec["settings"] | options, spec["recipe"]
    found = sorted((label.find(f" {key}="), key) for key in values if f" {key}=" in label)
    return {key: values[key] for _, key in found}
