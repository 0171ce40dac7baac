from pathlib import Path

import pandas as pd
import pytest

from suites import cli
from tests.suites import toys


@pytest.fixture(autouse=True)
def _files(scratch, untimed, unchecked, no_workers):
    toys.write_tables(scratch)
    nodes = Path("nodes.csv")
    text = nodes.read_text().replace("v0,a,", "v0,,").replace(",b,", ",=b,")
    nodes.write_text(text.replace(",c,", ",Zoë,"), "utf-8")


def predict(*words):
    return cli.main(["predict", "--results", "out", "--out", "p.csv", *words])


def test_the_csv_has_the_users_ids_and_classes_of_the_best_trial_on_validation(capsys):
    trials = toys.run(*toys.OWN, "--models", "gcn,fc", "--set", "rate=[1e-6, 0.1]")
    best = trials.loc[trials.validation_accuracy.idxmax()]
    assert predict() == 0
    assert best.trial_id in capsys.readouterr().out
    table, nodes = pd.read_csv("p.csv", index_col="id"), pd.read_csv("nodes.csv", index_col="id")
    assert table.label.str.lstrip("'").equals(nodes.kind.reindex(table.index))
    assert set(table.predicted) == {"a", "'=b", "Zoë"}
    test = table[table.split == "test"]
    assert (test.label == test.predicted).mean() == best.test_accuracy
    assert pd.isna(table.split["v0"])
    assert table.filter(like="probability_").sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-5)


def test_a_users_code_needs_the_flag(capsys):
    toys.run(*toys.OWN, "--models", toys.module("Blend"))
    assert (predict(), Path("p.csv").exists()) == (2, False)
    assert "--trust" in capsys.readouterr().err
    assert predict("--trust") == 0


def test_scores_that_are_no_probabilities_are_not_called_so():
    toys.run(*toys.OWN, "--models", "svm")
    assert predict() == 0
    assert "score_a" in pd.read_csv("p.csv")


def test_only_the_file_that_moved_is_named_again(capsys):
    toys.run(*toys.OWN, "--models", "gcn")
    Path("nodes.csv").rename("moved.csv")
    assert predict() == 2
    assert "nodes.csv does not exist" in capsys.readouterr().err
    assert predict("--nodes", "moved.csv") == 0
    assert "leading ': '=b'" in capsys.readouterr().out
