"""How a sweep groups its trials into stacks."""

import contextlib
import dataclasses

import numpy as np
import pytest

from suites.data import generated
from suites.data.dataset import Measurements
from suites.execute import stacking, sweep
from suites.store import experiment_files
from suites.store.results import Results
from suites.train import checkpoints
from suites.train.stacked import trainer
from tests.suites import toys
from tests.suites.sweeping import layer, plan, result, toy, with_splits

pytestmark = pytest.mark.usefixtures("untimed", "unchecked")


def swept(folder, **asked):
    return sweep.Sweep(plan(**asked), Results(folder)).run()


def sizes(records):
    return [record.stack for record in records]


def planned_sizes(data=None, **asked):
    planned = plan(data, **asked)
    stacker = stacking.Stacker(planned.experiment.stack, planned.datasets)
    return [len(stack) for stack in stacker.stacks(planned.specs)]


def test_seeds_and_folds_stack_by_default_and_a_stack_of_1_turns_that_off(tmp_path):
    assert sizes(swept(tmp_path / "default", seeds=2, splits=2)) == [4] * 4
    assert sizes(swept(tmp_path / "off", seeds=2, splits=2, stack=1)) == [1] * 4


def test_by_default_only_small_steps_and_enough_trials_stack():
    assert planned_sizes(seeds=2) == [1, 1]
    assert planned_sizes(seeds=200) == [100, 100]
    assert planned_sizes(seeds=4, width=20_000) == [1] * 4
    assert planned_sizes(seeds=4, width=20_000, stack=4) == [4]
    trees = generated.colourings("toy", None)
    assert planned_sizes(trees, seeds=4, width=256, batch=8) == [4]
    assert planned_sizes(trees, seeds=4, width=256, batch=200) == [1] * 4


def test_by_default_a_deeper_network_gets_a_smaller_stack():
    (shallow, *_), (deep, *_) = (planned_sizes(seeds=128, width=1024, depth=n) for n in (2, 40))
    assert shallow > deep > 1


def test_folds_share_a_stack_only_with_those_of_their_shape_and_their_graph():
    uneven = [(20, 5), (21, 5), (20, 5), (20, 6), (28, 5)]
    assert planned_sizes(with_splits(toy(), uneven), splits=5, stack=8) == [2, 1, 1, 1]
    trees = with_splits(generated.colourings("toy", None, 40), uneven)
    assert planned_sizes(trees, splits=5, stack=8, batch=5) == [4, 1]
    assert planned_sizes(trees, splits=5, stack=8, batch=10) == [2, 1, 1, 1]
    assert planned_sizes(generated.friends("toy", None), seeds=3, splits=2) == [3, 3]


@pytest.mark.parametrize(("features", "expected"), [(2, [6]), (2000, [3, 3])])
def test_folds_that_scale_many_features_each_stack_only_their_own_seeds(features, expected):
    trees = with_splits(generated.colourings("toy", None, 80), [(20, 5)] * 2)
    x = np.ones((len(trees.features), features), "f4")
    trees = dataclasses.replace(trees, features=x, categories=(), measurements=Measurements(x))
    assert planned_sizes(trees, splits=2, seeds=3, stack=8) == expected


def test_by_default_what_cannot_be_stacked_gets_no_note(tmp_path, no_workers):
    asked = {"models": [layer("Noisy"), "svm"], "seeds": 3}
    records, alone = swept(tmp_path / "default", **asked), swept(tmp_path, stack=1, **asked)
    assert [(r.stack, r.notes, r.curves) for r in records] == [
        (1, r.notes, r.curves) for r in alone
    ]


def stopped_after_each_write(planned, folder, seconds, monkeypatch):
    """Run the plan again and again until it ends, and return its records."""

    def stop(*_):
        raise KeyboardInterrupt

    def in_file(path, real=checkpoints.in_file):
        """Return a checkpoint that stops the run after its own write, unless that is a repeat."""
        file = real(path)

        def save(content):
            file.save(content)
            write = path.name, checkpoints.restored(content, "cpu")["epoch"]
            if write not in writes:
                writes.add(write)
                stop()

        return checkpoints.Checkpoint(file.load, save, seconds)

    def log(record):
        if record.trial_id not in writes:
            writes.add(record.trial_id)
            stop()

    writes, records = set(), None
    monkeypatch.setattr(checkpoints, "in_file", in_file)
    while records is None:
        with contextlib.suppress(KeyboardInterrupt):
            records = sweep.Sweep(planned, Results(folder), log).run()
    assert len(writes) >= 2 * len(records)
    return records


@pytest.mark.parametrize(
    ("data", "asked"),
    [
        (toys.communities(), {"seeds": 4, "rate": 0.3}),
        (
            with_splits(generated.colourings("toy", None, 30), [(16, 5), (18, 5)] * 2),
            {"splits": 4, "batch": 4, "depth": 1, "rate": 0.1},
        ),
    ],
    ids=["vertices", "graphs"],
)
@pytest.mark.parametrize("seconds", [0, 60])
def test_a_stack_that_is_stopped_after_any_write_ends_as_an_unbroken_one(
    data, asked, seconds, tmp_path, monkeypatch
):
    planned = plan(data, epochs=7, patience=1, keep="loss", dropout=0.3, **asked)
    unbroken = sweep.Sweep(planned, Results(tmp_path / "unbroken")).run()
    assert len({record.metrics["epochs"] for record in unbroken}) > 1
    assert set(sizes(unbroken)) == {len(unbroken)}
    records = stopped_after_each_write(planned, tmp_path / "stopped", seconds, monkeypatch)
    assert list(map(result, records)) == list(map(result, unbroken))


def test_trials_that_were_refused_a_stack_resume_with_their_own_random_numbers(
    tmp_path, monkeypatch
):
    planned = plan(models=[layer("Noisy")], seeds=3, epochs=3)
    unbroken = sweep.Sweep(planned, Results(tmp_path / "unbroken")).run()
    records = stopped_after_each_write(planned, tmp_path / "stopped", 0, monkeypatch)
    assert list(map(result, records)) == list(map(result, unbroken))


def test_the_stack_is_in_the_record_and_not_in_the_id(tmp_path, monkeypatch):
    together = swept(tmp_path, models=["gcn", "sgc"], seeds=5, stack=4)
    assert sizes(together) == [2, 2, 3, 3, 3] * 2
    assert {record.status for record in together} == {"ok"}
    assert not list(tmp_path.glob("checkpoints/*"))
    monkeypatch.delattr(stacking, "run_stack")
    assert swept(tmp_path, models=["gcn", "sgc"], seeds=5) == together
    assert sizes(swept(tmp_path, seeds=6, stack=8)) == [2, 2, 3, 3, 3, 1]


def test_the_saved_experiment_keeps_the_stack(tmp_path):
    planned = toys.plan(datasets=["digits_500"], models=["gcn"], epochs=1, stack=4)
    sweep.Sweep(planned, Results(tmp_path)).run()
    assert experiment_files.read(tmp_path / "experiment.toml")[0].stack == 4


def test_only_trials_of_one_network_share_a_stack(tmp_path):
    records = swept(tmp_path, seeds=2, splits=2, rate=[0.1, 0.2], width=[4, 8], stack=99)
    assert sizes(records) == [8] * 16


@pytest.mark.needs("igraph")
def test_what_cannot_be_stacked_trains_singly_with_a_note(tmp_path, no_workers):
    asked = {"models": ["gcn", layer("Noisy"), "svm"], "seeds": 2, "controls": True}
    records = swept(tmp_path / "stacked", stack=2, **asked)
    for record, alone in zip(records, swept(tmp_path / "alone", stack=1, **asked), strict=True):
        spec, notes = record.spec, [note for note in record.notes if note.code == "trained_singly"]
        if spec.model == "gcn" and spec.control in ("", "no-edges"):
            assert (sizes([record]), notes) == ([2], [])
        elif spec.model != "svm":
            assert (sizes([record]), len(notes), record.curves) == ([1], 1, alone.curves)


def test_a_layer_that_raises_fails_with_its_own_reason(tmp_path):
    for record in swept(tmp_path, models=[layer("Raises")], seeds=2, stack=2):
        assert record.reason.startswith("RuntimeError: no luck (sweep_layers.py")


def test_a_stack_too_large_for_memory_is_split(tmp_path, monkeypatch):
    def cramped(self, *arguments, train=trainer.StackedTrainer.train_until):
        if len(self.members) > 2:
            raise RuntimeError("DefaultCPUAllocator: can't allocate memory")
        train(self, *arguments)

    monkeypatch.setattr(trainer.StackedTrainer, "train_until", cramped)
    records = swept(tmp_path, seeds=8, stack=8)
    assert sizes(records) == [2] * 8
    assert all(record.has_note("stack_halved") for record in records)


def test_tuning_stacks_the_candidates_of_each_round(tmp_path):
    swept(tmp_path, tune=4, stack=16, epochs=30)
    records = sorted(Results(tmp_path / "tuning").records(), key=lambda record: record.ended)
    rounds = [(record.spec.settings.training.epochs, record.stack) for record in records]
    assert rounds == [(10, 3)] * 3 + [(30, 2)] * 2


def test_the_flag(scratch):
    toys.write_tables(scratch)
    table = toys.run(*toys.OWN, "--models", "gcn", "--seeds", "3", "--stack", "8")
    assert list(table["stack"]) == [3, 3, 3]
