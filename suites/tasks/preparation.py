"""From the data as it was read to the data that a trial sees. The order keeps it from leaking.

1. The split holds links out, and fits the scaling on its training rows.
2. Labels are dropped, the control is drawn, and edges are moved.
3. Encodings and virtual nodes are made from the graph that is left.
"""

from __future__ import annotations

import functools
from dataclasses import replace

from suites.config.recipes import DataSettings
from suites.config.spec import Spec
from suites.data import controls, transforms
from suites.data.dataset import Dataset
from suites.tasks import TASKS


def with_negatives(whole: Dataset, negatives: str) -> Dataset:
    """Return the data with the kind of negatives that its held-out links are to get."""
    return _with_hard_negatives(whole) if whole.task == "link" and negatives == "hard" else whole


@functools.lru_cache(maxsize=1)  # `Task.at` then knows it again, and draws them once
def _with_hard_negatives(whole: Dataset) -> Dataset:
    return replace(whole, hard_negatives=True)


def labelled(whole: Dataset, split: int, settings: DataSettings) -> Dataset:
    """Return a split's data, with the labels that the settings leave it."""
    data = TASKS[whole.task].at(with_negatives(whole, settings.negatives), split)
    return transforms.with_fewer_labels(data, split, settings.label_rate)


def posed(whole: Dataset, spec: Spec) -> Dataset:
    """Return the problem that a trial is set, after the first two steps."""
    settings = spec.settings.data
    data = labelled(whole, spec.split, settings)
    if settings.raw_features:
        data = data.unscaled()
    data = controls.apply(data, spec.control, spec.draw << 20 | spec.seed)
    if "edge_noise" in spec.condition:  # moved bonds have no SMILES, so no point of the sweep does
        data = replace(data, smiles=None)
    return transforms.with_edge_noise(data, spec.split, settings.edge_noise)


def as_input(data: Dataset, spec: Spec, for_network: bool) -> Dataset:
    """Take the last step, on a trial's own data or on new data. Only networks get virtual nodes."""
    settings = spec.settings.data
    if not for_network:
        settings = replace(settings, virtual_node=False)
    adds_nothing = settings.encoding == "none" and not settings.virtual_node
    if adds_nothing or "encoding" in TASKS[data.task].unused:
        return data
    has_own_edges = not (data.task == "link" or spec.control or settings.edge_noise)
    return transforms.with_added_inputs(data, settings, has_own_edges)
