"""A finished trial, back from its results folder: its network, and its own data."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from suites.config import requests
from suites.core import storage
from suites.core.messages import listed
from suites.data import catalogue, origins
from suites.data.dataset import Dataset
from suites.data.fitted import Fitted
from suites.models import pickled_code, registry
from suites.models.model import Blueprint, NeedsData
from suites.networks.batch import Layout
from suites.networks.parts import Trainable
from suites.runtime import dependencies
from suites.store import migrate
from suites.store.records import Record
from suites.store.results import Results
from suites.tasks import TASKS, Task, preparation
from suites.train import checkpoints, scoring, trial
from suites.train.setup import Setup, seeded
from unified import Graph


class StoredTrial:
    """A trial that is rebuilt on the CPU from its record and its weights.

    Its data is read only when it is needed. `request` and `data_dir` say where that data is now, if
    it has moved.
    """

    def __init__(
        self,
        results: Results,
        record: Record,
        trust: bool,
        request: Mapping[str, Any] | None = None,
        data_dir: str | None = None,
    ) -> None:
        self.record = record
        self.spec = dataclasses.replace(record.spec, device="cpu")
        self._results = results
        self._moved_request = request or {}
        self._moved_data_dir = data_dir
        if pickled_code.is_users(self.spec) and not trust:
            raise ValueError(
                f"trial {record.trial_id} is built of a user's code, stored with the results: "
                "if you trust their author, pass trust=True (or --trust) to run it"
            )
        pickled_code.recall(results.folder / "code")
        self._model = registry.model_of(self.spec)
        self._saved = self._read_weights_file()
        if self._model.is_pickled and not trust:
            raise ValueError(
                f"trial {record.trial_id} is stored as a pickle, which can run any code: if you "
                "trust its author, pass trust=True (or --trust) to load it"
            )
        self._data_as_read: Dataset | None = None
        self._loss_was_checked = False

    def __repr__(self) -> str:
        return f"Trained({self.spec.model} on {self.spec.dataset}, trial {self.record.trial_id})"

    def _read_weights_file(self) -> dict[str, Any]:
        """Return the weights with what was saved beside them, or {} if an estimator has none."""
        path = self._results.weights_path(self.record.trial_id)
        if storage.sound_zip(path):
            return checkpoints.restored(path.read_bytes(), "cpu", str(path))
        if not self._model.stepped:  # it is solved again from its data
            return {}
        why = f"{path} is {'damaged' if path.exists() else 'gone'}"
        if not self.spec.test:
            why = "it ran with --no-test, which keeps none"
        elif "epochs" not in self.record.metrics:
            why = f"nothing is trained on {self.spec.dataset}"
        raise ValueError(f"the weights of trial {self.record.trial_id} are missing: {why}")

    # Its data

    @cached_property
    def data(self) -> Dataset:
        """The trial's data, as its split saw it, and under its control if it had one."""
        return self._setup.data

    def require_data(self) -> None:
        """Read the trial's data now, or raise a `ValueError` that says why it is missing."""
        _ = self.data

    @cached_property
    def _setup(self) -> Setup:
        missing = f"the data of trial {self.record.trial_id} is missing"
        try:
            if self._data_as_read is None and not self.takes_as_own(self._read(self.request)):
                raise ValueError(migrate.why_other(self.record))
        except (ValueError, OSError) as error:
            raise ValueError(f"{missing}: {error}") from error
        assert self._data_as_read is not None
        return Setup(self.spec, self._data_as_read)

    def _read(self, request: dict[str, Any]) -> Dataset:
        """Return the copy that is stored with the results, or else read the data again."""
        stored_copy = origins.load_copy(self._results.folder / "data", self.spec.data)
        if stored_copy:
            return stored_copy
        if not request and not catalogue.has(self.spec.dataset):
            raise ValueError(
                f"the results say nothing of {self.spec.dataset!r}, which may have been in memory "
                "alone: pass it to predict"
            )
        return migrate.read_as_trained(self.record, request, self._load)

    def _load(self, request: dict[str, Any]) -> Dataset:
        task = "link" if self._predicts_links else ""
        return origins.as_task(origins.load(self.spec.dataset, request, self.data_dir, task), task)

    def takes_as_own(self, data: Dataset) -> bool:
        """Say whether this is the data that the trial was trained on, and if so keep it."""
        data = origins.as_task(data, "link") if self._predicts_links else data
        as_trained = migrate.data_of(self.record, data, self._saved)
        self._data_as_read = as_trained or self._data_as_read
        return as_trained is not None

    def has_moved_to(self, files: Mapping[str, Any]) -> bool:
        """Say whether the trial's own data is read with these flags in place of its own."""
        paths = [files[key] for key in files.keys() & requests.FILES]
        if not self.request or not all(isinstance(path, str | Path) for path in paths):
            return False
        with contextlib.suppress(ValueError, OSError):
            return self.takes_as_own(self._read(self.request | dict(files)))
        return False

    @cached_property
    def _origin(self) -> tuple[dict[str, Any], str]:
        """The flags that read the data in training, and the folder of public data then."""
        origin = origins.recorded_source(self._results.folder / "data", self.spec.data)
        return origin or migrate.origin(self._results, self.record)

    @property
    def request(self) -> dict[str, Any]:
        """The flags that read the trial's files. It is empty for other data."""
        request, _ = self._origin
        return migrate.request(request) | dict(self._moved_request)

    @property
    def data_dir(self) -> str:
        return self._moved_data_dir or self._origin[1]

    @property
    def was_in_memory(self) -> bool:
        return not self.request and not catalogue.has(self.spec.dataset)

    @cached_property
    def fitted(self) -> Fitted:
        """The scaling, filling and categories that were fitted to the training data."""
        return migrate.fitted(self._saved, lambda: self._setup.fitted)

    # Its network

    @cached_property
    def _saved_layout(self) -> Layout | None:
        """The sizes in the weights' file. Its graph has the right vertices, and no arcs."""
        if "layout" not in self._saved:
            return None
        saved = migrate.layout(self._saved["layout"])
        saved["graph"] = Graph([[], []], saved["graph"])
        return Layout(**saved)

    @property
    def _predicts_links(self) -> bool:
        return self._saved_layout is not None and self._saved_layout.task == "link"

    @property
    def task_name(self) -> str:
        return (self._saved_layout or self._setup.layout).task

    @cached_property
    def _needs_data(self) -> bool:
        """Whether building its network takes more than the sizes, such as the graph."""
        layout = self._saved_layout or self._setup.layout
        try:
            with seeded(self.spec):
                self._model.build(self._blueprint(layout))
        except NeedsData:
            return True
        return False

    @property
    def is_tied(self) -> bool:
        """Whether it was built for its own graph, and takes no other."""
        return TASKS[self.task_name].has_one_graph and self._needs_data

    @cached_property
    def layout(self) -> Layout:
        """The sizes that the network was built for.

        They come from the weights' file where that is enough, so the data need not be at hand.
        """
        saved = self._saved_layout
        if saved and not self._needs_data:
            return saved
        if saved and self.fitted.arcs:
            return saved._replace(graph=self.fitted.signal_graph(saved.graph.num_vertices)[0])
        return self._setup.layout

    def _blueprint(self, layout: Layout) -> Blueprint:
        spec = self.spec
        return Blueprint(TASKS[layout.task], spec.settings, layout, spec.seed, spec.implementation)

    @property
    def classes(self) -> tuple[str, ...]:
        """The name of each column of `predict`."""
        return tuple(self._saved.get("names") or self.data.classes)

    @cached_property
    def network(self) -> Trainable:
        """The trained network. An estimator without saved weights is fitted again."""
        if self._saved:
            return self._built(migrate.weights(self.record, self._saved["network"]))
        with seeded(self.spec):
            return trial.solved(self._setup)[0].eval()

    def _built(self, state: dict[str, Tensor]) -> Trainable:
        """Build the network, bring it to the phase of its weights, and give it those."""
        blueprint = self._blueprint(self.layout)
        if self._needs_data:
            blueprint = blueprint._replace(training_data=lambda: self._setup.training_data())
        with seeded(self.spec):
            network = self._model.build(blueprint)
            network = self._model.implemented(network, blueprint.implementation)
            network.replay_epochs(int(self.record.metrics.get("kept_epoch", 0)))
        network.load_state_dict(state)
        return network.eval()

    def as_input(self, data: Dataset) -> Dataset:
        """Return the data with the encoding and the virtual nodes that training had."""
        return preparation.as_input(data, self.spec, for_network=self._model.stepped)

    def task(self, data: Dataset) -> Task:
        """Return a task that feeds the network this data, with no labels."""
        batch = self.spec.settings.training.batch
        feed = self._model.feed(self.spec.implementation)
        return TASKS[data.task](self.as_input(data), None, "cpu", batch=batch, feed=feed)

    @property
    def own_task(self) -> Task:
        """The task that feeds the trial's data. A whole network may read the training labels."""
        return self._setup.task() if self._model.is_whole else self.task(self.data)

    def own_outputs(self) -> Tensor:
        """Return the outputs for every row of the trial's data."""
        with seeded(self.spec):
            outputs = self.own_task.predict(self.network, torch.arange(len(self.data.labels)))
        self._require_recorded_loss(outputs)
        self._loss_was_checked = True
        return outputs

    def outputs(self, data: Dataset) -> Tensor:
        """Return the outputs for every row of other data."""
        if pickled_code.is_users(self.spec) and not self._loss_was_checked:
            self._check_on_own_data()
        # A user's module may keep something of the first graph that it met.
        network = self._built(self.network.state_dict()) if self._model.stepped else self.network
        with seeded(self.spec):
            return self.task(data).predict(network, torch.arange(len(data.labels)))

    def _check_on_own_data(self) -> None:
        """Check that a user's code still gives the recorded loss, if the data is at hand.

        A file may have been edited, or this process may hold an older copy of a module. If a file
        is known to have changed, missing data is an error too.
        """
        try:
            self.require_data()
        except ValueError:
            if not self._edited_files:
                return
        self.own_outputs()

    @property
    def _edited_files(self) -> list[str]:
        """The files that the user's layer loaded or read in training, and that differ now."""
        stored = self.record.dependencies
        changed = dependencies.changed_files(stored, self.spec.folder) if stored else []
        return [path for path in changed if Path(path).exists()]

    def _require_recorded_loss(self, outputs: Tensor) -> None:
        """Refuse a network that no longer computes what was tested."""
        rows = self.data.split(self.spec.split).test
        if not len(rows) or "test_loss" not in self.record.metrics:
            return
        target, labels = self._setup.target, torch.tensor(self.data.labels[rows])
        recorded = self.record.metrics["test_loss"]
        if scoring.is_same_loss(float(target.loss(outputs[rows], labels)), recorded):
            return
        # A graph's outputs may depend on the others in its batch, so the batches are the test's.
        with seeded(self.spec):
            as_tested = self._setup.task().predict(self.network, torch.tensor(rows))
        loss = float(target.loss(as_tested, labels))
        if scoring.is_same_loss(loss, recorded) or self._draws_in_eval_mode():
            return
        cause = "it may keep a state outside its weights, or its code may have changed"
        if self._edited_files:
            cause = f"it reads {listed(self._edited_files)}, which changed after it was trained"
        raise ValueError(
            f"{self} now has a test loss of {loss:.5g}, and its record has {recorded:.5g}: {cause}"
        )

    def _draws_in_eval_mode(self) -> bool:
        """Say whether the network is random even in eval mode.

        Such a network has another loss at each call, and no call is the wrong one.
        """
        task, rows = self.own_task, torch.arange(len(self.data.labels))
        with seeded(self.spec):
            first, second = (task.predict(self.network, rows) for _ in range(2))
        return not first.allclose(second, equal_nan=True)
