"""How a sweep groups its trials into stacks."""

import pytest

from suites.execute import stacking, sweep
from suites.store import experiment_files
from suites.store.results import Results
from suites.train.stacked import trainer
from tests.suites import toys
from tests.suites.sweeping import layer, plan

pytestmark = pytest.mark.usefixtures("untimed", "unchecked")


def swept(folder, **asked):
    return sweep.Sweep(plan(**asked), Results(folder)).run()


def sizes(records):
    return [record.stack for record in records]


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
    assert experiment_files.read(tmp_path / "experiment.toml").stack == 4


def test_only_trials_of_one_network_and_one_split_share_a_stack(tmp_path):
    records = swept(tmp_path, seeds=2, splits=2, rate=[0.1, 0.2], width=[4, 8], stack=99)
    assert sizes(records) == [4] * 16


@pytest.mark.needs("igraph")
def test_what_cannot_be_stacked_trains_singly_with_a_note(tmp_path, no_workers):
    asked = {"models": ["gcn", layer("Noisy"), "svm"], "seeds": 2, "controls": True}
    records = swept(tmp_path / "stacked", stack=2, **asked)
    for record, alone in zip(records, swept(tmp_path / "alone", **asked), strict=True):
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
