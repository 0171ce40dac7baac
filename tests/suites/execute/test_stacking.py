"""How a sweep groups its trials into stacks."""

import dataclasses

import pytest

from suites.config import experiments
from suites.execute import executor, sweep, tuning
from suites.store.results import Results
from suites.train.stacked import trainer
from tests.suites import toys
from tests.suites.sweeping import layer, plan


def swept(folder, **asked):
    return sweep.Sweep(plan(**asked), Results(folder)).run()


def sizes(records):
    return [int(record.environment["stack"]) for record in records]


def test_the_stack_is_in_the_record_and_not_in_the_id(tmp_path, monkeypatch):
    together = swept(tmp_path, models=["gcn", "gat"], seeds=5, stack=4)
    assert sizes(together) == [2, 2, 3, 3, 3] * 2
    assert {record.status for record in together} == {"ok"}
    assert not list(tmp_path.glob("checkpoints/*"))
    monkeypatch.delattr(executor, "run_stack")
    assert swept(tmp_path, models=["gcn", "gat"], seeds=5) == together
    assert sizes(swept(tmp_path, seeds=6, stack=8)) == [2, 2, 3, 3, 3, 1]


def test_the_saved_experiment_keeps_the_stack(tmp_path):
    planned = toys.plan(datasets=["digits_knn"], models=["gcn"], epochs=1, stack=4)
    sweep.Sweep(planned, Results(tmp_path)).run()
    assert experiments.read(tmp_path / "experiment.toml").stack == 4


def test_only_trials_of_one_network_and_one_split_share_a_stack(tmp_path):
    records = swept(tmp_path, seeds=2, splits=2, rate=[0.1, 0.2], width=[4, 8], stack=99)
    assert sizes(records) == [4] * 16


@pytest.mark.needs("igraph")
def test_what_cannot_be_stacked_trains_singly_with_a_note(tmp_path):
    asked = {"models": ["gcn", layer("Noisy"), "svm"], "seeds": 2, "controls": True}
    records = swept(tmp_path / "stacked", stack=2, **asked)
    for record, alone in zip(records, swept(tmp_path / "alone", **asked), strict=True):
        spec, notes = record.spec, [note for note in record.notes if "trained singly" in note]
        if spec.model == "gcn" and spec.control in ("", "no-edges"):
            assert (sizes([record]), notes) == ([2], [])
        elif spec.model != "svm":
            assert (sizes([record]), len(notes), record.curves) == ([1], 1, alone.curves)


def test_a_layer_that_raises_fails_with_its_own_reason(tmp_path):
    for record in swept(tmp_path, models=[layer("Raises")], seeds=2, stack=2):
        assert record.reason.startswith("RuntimeError: no luck (sweep_layers.py")


def test_a_stack_too_large_for_memory_is_split(tmp_path, monkeypatch):
    def cramped(self, *given, run=trainer.StackedTrainer.run):
        if len(self.members) > 2:
            raise RuntimeError("DefaultCPUAllocator: can't allocate memory")
        run(self, *given)

    monkeypatch.setattr(trainer.StackedTrainer, "run", cramped)
    records = swept(tmp_path, seeds=8, stack=8)
    assert sizes(records) == [2] * 8
    assert all("its stack was split to fit in memory" in record.notes for record in records)


@pytest.mark.needs("optuna")
def test_a_search_stacks_its_first_trials_and_tries_what_it_would_one_by_one(tmp_path):
    swept(tmp_path, tune=tuning.BLIND + 1, stack=16, epochs=2)
    studies = Results(tmp_path / "tuning")
    records = sorted(map(studies.load, studies.trial_ids()), key=lambda record: record.ended)
    assert sizes(records) == [tuning.BLIND] * tuning.BLIND + [1]
    by_id = {record.trial_id: record for record in records}
    study = tuning._study(subject := dataclasses.replace(plan(epochs=2).specs[0], test=False))
    for _ in records:
        proposal = tuning._proposal(subject, trial := study.ask())
        study.tell(trial, tuning.score(by_id.pop(proposal.trial_id)))


def test_the_flag(scratch):
    toys.write_tables(scratch)
    table = toys.run(*toys.OWN, "--models", "gcn", "--seeds", "3", "--stack", "8")
    assert list(table["stack"]) == [3, 3, 3]
