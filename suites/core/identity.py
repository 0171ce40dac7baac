"""Hashes that outlive releases: a trial's id, and a record's checksum.

The keys of format 1 are always hashed. A later key is hashed only where it differs from its
default, so a new field must default to what the code did before it existed.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
from typing import Any

# Stands in a trial's id for every version.
VERSION = "0.1.0"
# By class. Never edit these: every stored result would get another id.
FORMAT_1 = {
    "Spec": (
        "dataset", "data", "model", "layer", "recipe", "settings", "source", "control",
        "implementation", "split", "seed", "test", "device", "threads", "version", "skip",
    ),
    "Recipe": (
        "network", "depth", "width", "residual", "norm", "activation", "dropout", "input_dropout",
        "graph_layers", "start", "bias", "terms", "hops", "heads", "kernel_size", "alpha",
        "lambda_max", "attention_dropout", "feature_dropout", "optimiser", "rate", "momentum",
        "rate_decay", "weight_decay", "decay_on", "epochs", "batch", "keep", "patience", "refit",
    ),
    "Record": (
        "trial_id", "spec", "status", "reason", "metrics", "curves", "equivalence", "notes",
        "environment", "shared_hardware", "started", "ended",
    ),
}  # fmt: skip


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def lasting(value: Any) -> Any:
    """A dataclass as plain data, without the later keys that are at their defaults."""
    if not dataclasses.is_dataclass(value):
        return value
    always = {key for kind in type(value).__mro__ for key in FORMAT_1.get(kind.__name__, ())}
    return {
        field.name: lasting(getattr(value, field.name))
        for field in dataclasses.fields(value)
        if field.name in always or getattr(value, field.name) != _default(field)
    }


def _default(field: dataclasses.Field[Any]) -> Any:
    return (
        field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
    )
