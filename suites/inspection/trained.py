"""A finished trial's network, back from its results folder."""

from __future__ import annotations

import dataclasses
import math
import warnings
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from suites.core import dependencies, migrate, storage
from suites.core.batch import Layout
from suites.core.messages import listed
from suites.core.records import Record, Results
from suites.core.spec import Spec
from suites.data import kept, links
from suites.data.catalogue import LOADERS
from suites.data.dataset import NO_LABEL, Dataset
from suites.data.own import collection
from suites.data.own.arrays import checked_features
from suites.data.own.folders import ATOMS
from suites.models import held, registry, twins
from suites.models.parts import Network, placed
from suites.tasks import TASKS, Task
from suites.tasks.targets import Target
from suites.tasks.task import tensor
from suites.trials import checkpoints, trial
from suites.trials.setup import Setup, seeded
from unified import Graph

# What `predict` takes, by the network's readout.
WANTED = {"flatten": "an array [signals, vertices]", "pool": "a list of PyG's Data"}


def load(out: Path | str, trial_id: str, trust: bool = False) -> Trained:
    """The trial of that id, or of the one id that begins so, in the results folder `out`.

    A model that is not built in or PyG's is the user's stored code, and runs only with `trust`.
    """
    results = Results(Path(out))
    return Trained(results, results.finished(trial_id), trust)


class Trained:
    """`network` is on the CPU and in eval mode, and is called as `network(x, edge_index)`.

    `request` and `data_dir` say where the trial's data is now, if it has moved.

    `classes` names the columns of `predict`, and `data` and `record` are the trial's. `network`
    never scales its input. One that pools, or has parameters on the vertices or arcs, takes no
    other graph.
    """

    def __init__(
        self,
        results: Results,
        record: Record,
        trust: bool,
        request: dict[str, Any] | None = None,
        data_dir: str | None = None,
    ) -> None:
        self.record, self._results, self._moved = record, results, (request, data_dir)
        self._spec = spec = Spec.from_plain({**record.spec, "device": "cpu"})
        self._saved = self._weights()
        if held.is_users(spec) and not trust:
            raise ValueError(
                f"trial {record.trial_id} is built of a user's code, stored with the results: "
                "if you trust their author, pass trust=True (or --trust) to run it"
            )
        held.recall(results.folder / "code")
        self._model = registry.resolve(spec.code, spec.options)
        self._stand_in: Dataset | None = None
        self._checked = False

    def __repr__(self) -> str:
        return f"Trained({self._spec.model} on {self._spec.dataset}, trial {self.record.trial_id})"

    def _weights(self) -> dict[str, Any]:
        path = self._results.weights_path(self.record.trial_id)
        if storage.sound_zip(path):
            return checkpoints.restored(path.read_bytes(), "cpu", str(path))
        if not registry.stepped(self._spec.layer):  # it is solved again from its data
            return {}
        why = f"{path} is {'damaged' if path.exists() else 'gone'}"
        if not self._spec.test:
            why = "it ran with --no-test, which keeps none"
        elif "epochs" not in self.record.metrics:
            why = f"nothing is trained on {self._spec.dataset}"
        raise ValueError(f"the weights of trial {self.record.trial_id} are missing: {why}")

    @cached_property
    def data(self) -> Dataset:
        """The trial's own, under its control if it had one."""
        spec, missing = self._spec, f"the data of trial {self.record.trial_id} is missing"
        try:
            data = self._stand_in or self._found()
            data = links.of(data) if self._of_links else data
        except (ValueError, OSError) as error:
            raise ValueError(f"{missing}: {error}") from error
        if (as_trained := migrate.data_of(self.record, data)) is None:
            raise ValueError(f"{missing}: {migrate.why_other(self.record, data.name)}")
        return Setup(spec, as_trained).data

    @property
    def _of_links(self) -> bool:
        return self._saved.get("layout", {}).get("readout") == "pair"

    def _found(self) -> Dataset:
        spec, folder = self._spec, self._results.folder
        if copied := kept.copied(folder / "data", spec.data):
            return copied
        request, data_dir = self._origin
        if not request and spec.dataset not in LOADERS:
            raise ValueError(
                f"the results say nothing of {spec.dataset!r}, which may have been in memory "
                "alone: pass it to predict"
            )
        return kept.load(spec.dataset, request, data_dir)

    @cached_property
    def _origin(self) -> tuple[dict[str, Any], str]:
        """The flags that read the trial's files, and the folder of the public data."""
        moved, moved_data_dir = self._moved
        origin = kept.origin(self._results.folder / "data", self._spec.data)
        request, data_dir = origin or migrate.origin(self._results, self.record)
        return migrate.request(request) | (moved or {}), moved_data_dir or data_dir

    @cached_property
    def _layout(self) -> Layout:
        """From the weights' file where that is enough, so that the data need not be at hand."""
        saved = self._saved.get("layout")
        if saved and not self._model.tied(self._spec.settings, saved["readout"]):
            return Layout(**saved | {"graph": Graph([[], []], saved["graph"])})
        return TASKS[self.data.task].layout(self.data)

    @property
    def classes(self) -> tuple[str, ...]:
        """The name of each column of `predict`."""
        return tuple(self._saved.get("names") or self.data.classes)

    @cached_property
    def network(self) -> Network:
        if self._saved:
            return self._built(self._saved["network"])
        with seeded(self._spec):
            return trial.solved(Setup(self._spec, self.data))[0].eval()

    def _built(self, state: dict[str, Tensor]) -> Network:
        spec, layout = self._spec, self._layout
        with seeded(spec):
            network = self._model.network(spec.settings, layout, spec.seed)
            if spec.implementation == "pyg" and self._model.stepped:
                network = twins.in_pyg(network)
        network.load_state_dict(state)
        return network.eval()

    def predict(self, data: Any = None, pairs: Any = None) -> Tensor:
        """The network's outputs [rows, outputs], for every row of the trial's data or of `data`.

        That is a built-in data set's name, or what the network was trained on: a PyG `Data`, a
        list of graphs or of SMILES, or an array [signals, vertices]. Values that the trial read
        from a table are given in that table's units, and are scaled as they were. A network for
        links scores `pairs` [rows, 2], or else those of the trial's split. Where the data has ids,
        a pair is two of those; else it is two vertices' numbers.
        """
        given = None if data is None else self._read(data)
        if known := bool(given and migrate.data_of(self.record, given)):
            # With pairs it stands as it is: the trial's graph lacks the held-out edges.
            self._stand_in, given = given, None if pairs is None else given
        # A user's module may keep something of the first graph that it met.
        network = self._built(self.network.state_dict()) if given else self.network
        given = given and self._suited(
            given.unscaled() if self._spec.settings.raw_features else given
        )
        if given and not (known or isinstance(data, str | Dataset)):
            given = self._scaled(given)
        self._warn_of_categories(used := given or self.data)
        if pairs is not None or (given and self._of_links):
            used = links.with_pairs(used, pairs)
        with seeded(self._spec):
            outputs = self.task(used).predict(network, torch.arange(len(used.labels)))
        if given is None and pairs is None:
            self._require_recorded_loss(outputs)
            self._checked = True
        elif held.is_users(self._spec) and not self._checked:
            self._check_on_own_data()
        return outputs

    def _check_on_own_data(self) -> None:
        """A file may have been edited, or this process may hold an older copy of a module."""
        try:
            self.data  # noqa: B018
        except ValueError:
            if not self._edited_files:
                return
        self.predict()

    @cached_property
    def target(self) -> Target:
        return TASKS[self.data.task].target_of(self.data, self.data.split(self._spec.split).train)

    @property
    def _edited_files(self) -> list[str]:
        """What the user's layer loaded or read in training, and would find otherwise here."""
        stored = self.record.dependencies
        changed = dependencies.changed_files(stored, self._spec.folder) if stored else []
        return [path for path in changed if Path(path).exists()]

    def _require_recorded_loss(self, outputs: Tensor) -> None:
        """Refuse a network that no longer computes what was tested."""
        rows = self.data.split(self._spec.split).test
        if not len(rows) or "test_loss" not in self.record.metrics:
            return
        loss = float(self.target.loss(outputs[rows], torch.tensor(self.data.labels[rows])))
        recorded = self.record.metrics["test_loss"]
        if math.isclose(loss, recorded, rel_tol=1e-3, abs_tol=1e-5) or self._draws_in_eval_mode():
            return
        cause = "it may keep a state outside its weights, or its code may have changed"
        if self._edited_files:
            cause = f"it reads {listed(self._edited_files)}, which changed after it was trained"
        raise ValueError(
            f"{self} now has a test loss of {loss:.5g}, and its record has {recorded:.5g}: {cause}"
        )

    def _draws_in_eval_mode(self) -> bool:
        """Such a network has another loss at each call, and no call is the wrong one."""
        task, rows = self.task(self.data), torch.arange(len(self.data.labels))
        with seeded(self._spec):
            first, second = (task.predict(self.network, rows) for _ in range(2))
        return not first.allclose(second, equal_nan=True)

    def _scaled(self, data: Dataset) -> Dataset:
        scaling = migrate.scaling(self._saved, lambda: self._origin[0] and self.data)
        if scaling is None:
            return data
        centre, unit = np.asarray(scaling)
        x = (tensor(data.features, "cpu").numpy() - centre) / unit
        return dataclasses.replace(data, features=x.astype(np.float32))

    def task(self, data: Dataset) -> Task:
        """What feeds the network these data, with no targets."""
        dense = self._spec.implementation == "pyg" or self._model.foreign
        return TASKS[data.task](data, None, "cpu", batch=self._spec.settings.batch, dense=dense)

    def _read(self, data: Any) -> Dataset:
        if isinstance(data, str | Dataset):
            found = kept.load(data, {}, self._moved[1]) if isinstance(data, str) else data
            return links.of(found) if self._of_links else found
        if self._of_links:
            return links.of(collection.either(data, "link"))
        if (readout := self._layout.readout) == "pool":
            return collection.either(data, "graph")
        if not hasattr(data, "shape") or readout != "flatten":
            return collection.either(data)
        if len(data.shape) != 2:
            raise ValueError(f"expected signals [rows, vertices], got {list(data.shape)}")
        x = checked_features(data, data.shape[0], "the signals")
        unknown = np.full((x.shape[0], *self.data.labels.shape[1:]), NO_LABEL)
        return dataclasses.replace(self.data, features=x, labels=unknown)

    def _suited(self, data: Dataset) -> Dataset:
        ours, theirs = self._layout, TASKS[data.task].layout(data)
        if ours.readout != theirs.readout:
            wanted = WANTED.get(ours.readout, "a PyG Data")
            raise ValueError(f"this network can't predict for {data.task} data: give {wanted}")
        if ours.inputs != theirs.inputs:
            raise ValueError(f"this network takes {ours.inputs} features, got {theirs.inputs}")
        if theirs.categories == ATOMS != ours.categories:
            raise ValueError(
                "these molecules have OGB's codes, and this network was not trained on --smiles or "
                "on OGB's files: give graphs that are coded as its own were"
            )
        tied = self._model.tied(self._spec.settings, ours.readout)
        if tied and ours.graph.fingerprint != data.graph.fingerprint:
            raise ValueError(
                f"{self._spec.model} has parameters for its own graph, and for no other"
            )
        if not any(part.reads_arc_features for part in placed(self.network)):
            return dataclasses.replace(data, edge_attr=None)
        needed = len(ours.arc_categories) or ours.arc_features
        if needed and not data.graph.num_arcs:
            return dataclasses.replace(data, edge_attr=np.empty((0, needed), np.float32))
        got = theirs.arc_features if data.edge_attr is None else data.edge_attr.shape[1]
        if max(needed, 1) != max(got, 1) or (ours.arc_categories and data.edge_attr is None):
            raise ValueError(f"this network takes {needed} features on each arc, got {got}")
        return data

    def _warn_of_categories(self, data: Dataset) -> None:
        ours = self._layout
        for x, sizes in ((data.features, ours.categories), (data.edge_attr, ours.arc_categories)):
            codes = np.asarray(x)[:, np.flatnonzero(sizes)] if sizes and x is not None else None
            if codes is not None and ((codes < 0) | (codes >= [*filter(None, sizes)])).any():
                warnings.warn(f"{self} never saw some of these categories", stacklevel=3)
