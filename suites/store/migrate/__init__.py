"""Reading what earlier releases stored. No other package knows that there were any.

Each function takes something as it was read, with its `format`, and returns it as today's code
would have written it. Nothing on disk is changed. Both earlier releases call themselves 0.1.0.

| Format | Commit | Lacks |
|---|---|---|
| 1 | c7247fa | predictions, effective settings, the origin of the data, and all that 2 lacks |
| 2 | c436838 | typed notes and points, dependencies, and the lists of the files we wrote |
"""

from suites.store.migrate.code import unpickled
from suites.store.migrate.data import data_of, fitted, read_as_trained, still_holds, why_other
from suites.store.migrate.experiments import experiment, origin, request
from suites.store.migrate.manifests import manifest
from suites.store.migrate.output_files import outputs
from suites.store.migrate.records import layout, record, was_pygs_module, weights

__all__ = [
    "data_of",
    "experiment",
    "fitted",
    "layout",
    "manifest",
    "origin",
    "outputs",
    "read_as_trained",
    "record",
    "request",
    "still_holds",
    "unpickled",
    "was_pygs_module",
    "weights",
    "why_other",
]
