"""Inspecting a layer for `relate` and `assess`, so that one that crashes fails alone.

An inspection is plain data, and is stored with the results. It has the layer's profile under
"portrait", and the results of its checks under "soundness".
"""

from __future__ import annotations

import importlib.metadata
from collections.abc import Mapping
from typing import Any

from suites import VERSION
from suites.config.spec import Code
from suites.core.identity import digest
from suites.models import registry
from suites.relations import profile, soundness
from suites.relations.probes import NotFinite
from suites.runtime import dependencies, faults, isolation, memory
from suites.store.results import Results


class Failed(Exception):
    """The layer crashed, ran out of memory or gave no finite output. The message says which."""


def inspect(code: Code, options: Mapping[str, Any], checked: bool) -> dict[str, Any]:
    """Return the layer's "portrait" and, if it is `checked`, its "soundness".

    A user's code runs in another process.
    """
    if not code.source:
        return _inspect_here(code, options, checked)
    try:
        with isolation.Worker() as worker:
            return worker.call(code.layer, _inspect_here, code, options, checked)
    except isolation.Crashed as crash:
        raise Failed(str(crash)) from None


def _inspect_here(code: Code, options: Mapping[str, Any], checked: bool) -> dict[str, Any]:
    try:
        with memory.bounded("cpu"):
            constructor = registry.resolve(code, options).layer
            assert constructor is not None
            inspection = {"portrait": profile.of_layer(constructor)}
            if checked:
                inspection["soundness"] = soundness.of_layer(constructor, inspection["portrait"])
    except faults.ANY as error:
        is_bad_input = isinstance(error, ValueError) and not isinstance(error, NotFinite)
        if is_bad_input and not memory.ran_out(error):
            raise
        raise Failed(faults.reason(error)) from None
    if code.source:
        inspection["dependencies"] = dependencies.observed(code.folder)
    return inspection


def stored(results: Results, code: Code, options: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return an earlier inspection of this layer, unless it has changed since."""
    inspection = results.inspection(_key(code, options))
    if inspection is None or not code.source:
        return inspection
    return inspection if dependencies.unchanged(inspection["dependencies"], code.folder) else None


def assessed(results: Results, code: Code, options: Mapping[str, Any]) -> dict[str, Any]:
    """Inspect the layer for `assess`, and store that. A failure is not stored."""
    try:
        inspection = inspect(code, options, checked=True)
    except Failed as failure:
        return {"portrait": profile.of_failure(), "soundness": soundness.of_failure(str(failure))}
    results.save_inspection(_key(code, options), inspection)
    return inspection


def _key(code: Code, options: Mapping[str, Any]) -> str:
    pyg_version = importlib.metadata.version("torch-geometric")
    return digest([VERSION, pyg_version, code.layer, code.source, code.modules, dict(options)])[:16]
