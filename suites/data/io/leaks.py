"""Finding features that would make a score meaningless: copies of the label, and ids."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from suites.core.messages import quoted, some
from suites.data.dataset import NO_LABEL, strata
from suites.data.io.features import Columns
from suites.data.io.questions import Ambiguous
from suites.data.io.reading import Reading, only_name
from suites.data.io.table import Table, fold

SAMPLE_ROWS, SAMPLE_CELLS, MOST_OUTPUTS = 5000, 5_000_000, 16
# So many rows must differ from the commonest label, or a perfect match may be chance.
EVIDENCE = 10
# A copy may be wrong on this share of those rows.
SLIPS = 0.02
# A feature is suspect if the label explains this share of its variance.
SUSPECT = 0.99
_ID = re.compile(r"(^|[\W_])(?i:id|idx|index|key)$|[a-z]I[dD]$")


def check_table(
    table: Table,
    columns: Columns,
    blocks: Sequence[Any],
    labels: np.ndarray,
    reading: Reading,
    rows: np.ndarray | None = None,
) -> None:
    """Ask about the columns that give the label away. Only the `rows` count, if they are given."""
    request, leaking = reading.request, {}
    allowed = set(map(fold, request.allow))
    sample = _sample(labels, len(columns), rows)
    for (place, column), block in zip(columns.items(), blocks, strict=True):
        flag = table.flag_value(place)
        if column.kind not in ("number", "word") or fold(flag) in allowed:
            continue
        is_word = column.kind == "word"
        values = np.where(block.any(1), block.argmax(1), np.nan) if is_word else block[:, 0]
        counts_rows = not is_word and _is_id(values, column.name, len(columns) == 1)
        if cause := _leak(values[sample], labels[sample], is_word, counts_rows):
            leaking[flag] = f"column {quoted(column.name)} {cause}"
        elif counts_rows:
            reading.warn(
                "id_feature",
                f"{quoted(column.name)} looks like an id: --ignore leaves it out",
                column.name,
            )
        elif not is_word and _is_suspect(values[sample], labels[sample]):
            reading.warn(
                "label_leak",
                f"the label can nearly be read off the feature {quoted(column.name)}",
                column.name,
            )
    if leaking:
        causes = ", and ".join(list(leaking.values())[:3])
        raise Ambiguous(
            f"{table.name}: {causes}, so the scores would mean nothing",
            {
                "to train without": {"ignore": [*request.ignore, *leaking]},
                "if new rows will have such values too": {"allow": [*request.allow, *leaking]},
            },
        )


def check_array(x: Any, labels: np.ndarray, reading: Reading) -> None:
    """Warn of features that give the label away.

    Nothing is refused, since an array holds what the user has declared to be features.
    """
    if not isinstance(x, np.ndarray):
        return
    if x.shape[1] == 1 and _is_id(x[:, 0], "", alone=True):
        reading.warn(
            "id_feature", "the only feature looks like an id, which tells nothing of a new row"
        )
    sample = _sample(labels, x.shape[1], None)
    features = enumerate(x[sample].T.astype(np.float64))
    if suspects := [place for place, values in features if _is_suspect(values, labels[sample])]:
        reading.warn(
            "label_leak",
            f"the label can be read off the feature {some(suspects)}, counted from 0",
            only_name(suspects),
        )


def _sample(labels: np.ndarray, width: int, rows: np.ndarray | None) -> np.ndarray:
    labelled = np.flatnonzero(strata(labels) != NO_LABEL)
    labelled = labelled if rows is None else np.intersect1d(labelled, rows)
    size = min(SAMPLE_ROWS, SAMPLE_CELLS // max(width, 1))
    return np.random.default_rng(0).permutation(labelled)[:size]


def _is_id(values: np.ndarray, name: str, alone: bool) -> bool:
    """Say whether a feature looks like an id.

    It must be whole numbers that never repeat, and that count the rows, are named as an id, or are
    the only feature (`alone`).
    """
    count = len(values)
    counting = count >= EVIDENCE and (alone or np.ptp(values) < 1.2 * count)
    likely = count > 2 and (counting or _ID.search(name))
    return bool(likely and not (values % 1).any() and len(np.unique(values)) == count)


def _known_pairs(values: np.ndarray, labels: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the feature with each output, on the rows that have both, if those are enough."""
    if not len(labels):
        return
    for output in labels.reshape(len(labels), -1).T[:MOST_OUTPUTS]:
        known = ~np.isnan(values) & ~np.isnan(output)
        if known.sum() >= max(EVIDENCE, len(known) / 2) and np.ptp(values[known]):
            yield values[known], output[known]


def _leak(values: np.ndarray, labels: np.ndarray, is_word: bool, is_id: bool) -> str:
    """Say how this feature alone gives the label, or return ""."""
    for x, y in _known_pairs(values, labels):
        if _fixes(x, y):
            return "fixes the label"
        if is_word or _unlike_the_commonest(y) < EVIDENCE:
            continue
        if labels.ndim == 2:
            if abs(pd.Series(x).corr(pd.Series(y), method="spearman")) > (0.8 if is_id else 0.9999):
                return "rises or falls with the label"
        elif is_id:
            shares = np.bincount(y) / len(y)
            changes = np.count_nonzero(np.diff(y[x.argsort()]))
            if changes < len(y) * (1 - shares @ shares) / 4:  # of what a random order would give
                return "numbers rows that are sorted by class"
    return ""


def _unlike_the_commonest(values: np.ndarray) -> int:
    return len(values) - int(np.unique(values, return_counts=True)[1].max(initial=0))


def _fixes(x: np.ndarray, y: np.ndarray) -> bool:
    """Say whether the feature's values repeat, and rows with one value have one label."""
    _, group, sizes = np.unique(x, return_inverse=True, return_counts=True)
    if 3 * len(sizes) > len(x):
        return False
    repeated = sizes[group] > 1
    group, y = group[repeated], np.unique(y[repeated], return_inverse=True)[1]
    pairs, counts = np.unique(group * len(x) + y, return_counts=True)
    right = np.zeros(len(sizes), int)
    np.maximum.at(right, pairs // len(x), counts)
    evidence = _unlike_the_commonest(y)
    return evidence >= EVIDENCE and len(y) - right.sum() <= SLIPS * evidence


def _is_suspect(values: np.ndarray, labels: np.ndarray) -> bool:
    """Say whether the label explains nearly all of the feature's variance."""
    for x, y in _known_pairs(values, labels):
        if labels.ndim == 2:
            explained = np.corrcoef(x, y)[0, 1] ** 2 if np.ptp(y) else 0
        else:
            sizes = np.bincount(y)
            if 2 * np.count_nonzero(sizes) > len(y):
                continue
            explained = 1 - (x - (np.bincount(y, x) / sizes.clip(1))[y]).var() / x.var()
        # A value of one or two rows may match a class as small by chance.
        if explained > SUSPECT and _unlike_the_commonest(x) > 2:
            return True
    return False
