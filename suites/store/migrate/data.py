"""The data as the trials of formats 1 and 2 saw it, and whether their results still hold."""

from __future__ import annotations

import collections
import dataclasses
import functools
import hashlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from suites.data.dataset import Dataset
    from suites.data.fitted import Fitted
    from suites.store.records import Record

Plain = dict[str, Any]

# So many ways of reading a trial's files are tried.
MOST_READINGS = 32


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


def still_holds(record: Record, data: Dataset) -> bool:
    """Say whether an earlier release's trial saw this data, and as a trial would see it today."""
    if not record.migrated_checksum:
        return False
    splits = data.stored_splits
    draws_rows = not splits or any(not len(split.validation) for split in splits)
    corrected = (
        (data.copy_groups is not None and draws_rows)
        or data.measurements is not None
        or (data.task == "link" and not (data.sides is None and data.given_pairs is None))
        # A replay could read memory that the module's cache had freed.
        or (record.captured and record.spec.layer.startswith("pyg:"))
        # Its typical degree was counted on the test graphs too.
        or (data.task == "graph" and record.spec.layer == "pna")
    )
    return not corrected and record.spec.data in _fingerprints(_uncorrected(data))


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
            if record.spec.data in _fingerprints(_uncorrected(candidate)):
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
        return data if data.fingerprint == record.spec.data else None
    uncorrected = _uncorrected(data)
    plain, *with_edge_features = _fingerprints(uncorrected)
    if record.spec.data == plain and data.schema and data.schema.edge_columns:
        # It read no edge features, and a column of types may not have counted as any.
        schema = dataclasses.replace(data.schema, edge_columns=())
        return dataclasses.replace(uncorrected, edge_attr=None, schema=schema)
    if record.spec.data in (plain, *with_edge_features):
        return uncorrected
    if data.name in ("digits_knn", "digits_500"):  # their ties fell as the threads had it
        from unified import Graph

        threaded = dataclasses.replace(uncorrected, graph=Graph.knn(data.features, 10))
        return threaded if record.spec.data in _fingerprints(threaded) else None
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

    measured = data.measurements
    if measured and measured.edge_attr is not None and data.arc_scaling:
        filled = np.where(np.isnan(measured.edge_attr), data.arc_scaling.fill, measured.edge_attr)
        data = dataclasses.replace(data, edge_attr=filled.astype(np.float32), arc_scaling=None)
    if measured and measured.scale == "pixels" and data.scaling:  # they divided in float32
        x = np.where(np.isnan(measured.features), data.scaling.fill, measured.features)
        data = dataclasses.replace(
            data, features=x.astype(np.float32) / np.float32(data.scaling.unit[0])
        )
    return dataclasses.replace(
        data, copy_groups=None, measurements=None, sides=None, given_pairs=None
    )


def why_other(record: Record) -> str:
    """Say why the data is not what this trial saw."""
    changed = f"{record.spec.dataset} has changed since it was trained on"
    if not record.migrated_checksum:
        return changed
    return (
        f"{changed}, or is no longer read as thetasx 0.1 read it: run the same command again, to "
        "train on it as it is read now"
    )


@functools.lru_cache(maxsize=1)
def _fingerprints(data: Dataset) -> tuple[str, ...]:
    """Return the fingerprint that formats 1 and 2 gave the data.

    Data with features on its arcs had a second one too, for the models that read those.
    """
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
        float_type = "<f8" if array is data.labels else "<f4"
        dtype = float_type if array.dtype.kind == "f" else "<i8"
        hashed.update(np.ascontiguousarray(array, dtype).data)
    plain = hashed.hexdigest()
    if data.edge_attr is None:
        return (plain,)
    on_arcs = np.ascontiguousarray(data.edge_attr, "<f4").tobytes()
    return plain, hashlib.sha256(plain.encode() + on_arcs).hexdigest()
