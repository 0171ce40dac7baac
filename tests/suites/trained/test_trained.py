"""Loading a finished trial again, and predicting with it."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch_geometric.data import Data

import suites
from suites.models import pickled_code
from suites.runtime import isolation
from suites.store.results import Results
from tests.suites import toys
from tests.suites.toys import communities, module, pyg_data

pytestmark = pytest.mark.usefixtures("scratch", "untimed", "unchecked")
QUICK = {"seeds": 1, "epochs": 5, "width": 8, "threads": 1, "device": "cpu", "out": "out"}


def train(model, data=None, **asked):
    """Train one trial into the folder "out", and return its id."""
    data = pyg_data() if data is None else data
    return suites.compare(data, [model], **QUICK | asked).trial_id[0]


@pytest.mark.parametrize(
    ("data", "asked"),
    [
        (pyg_data(), {"models": ["gat", "learned", "svm", module("gin"), "pyg:GraphConv"]}),
        pytest.param(
            pyg_data(),
            {"models": ["gcn"], "controls": True, "splits": 2, "norm": "batch"},
            marks=pytest.mark.needs("igraph"),
        ),
        (pyg_data(), {"models": ["gcn", "appnp"], "implementation": "pyg"}),
        ("digits", {"models": ["chebnet", "conv"], "network": "GC2-P4-FC8", "epochs": 1}),
    ],
    ids=["models", "controls", "twins", "signals"],
)
def test_load_gives_the_recorded_score_and_the_stored_predictions(data, asked):
    table = suites.compare(data, **QUICK | asked)
    shutil.move("out", "moved")
    for row in table.itertuples():
        trained = suites.load("moved", row.trial_id, trust=True)
        stored, predicted = np.load(f"moved/predictions/{row.trial_id}.npz"), trained.predict()
        for part in ("validation", "test"):
            rows = getattr(trained.data.split(row.split), part)
            classes = predicted[rows].argmax(1).numpy()
            assert (classes == trained.data.labels[rows]).mean() == getattr(row, f"{part}_accuracy")
            assert stored[f"{part}_rows"].tolist() == rows.tolist()
            assert stored[f"{part}_predicted"].tolist() == classes.tolist()


def test_the_stored_predictions_give_the_auc_and_an_svm_has_one():
    table = suites.compare(pyg_data(communities(classes=2)), ["gcn", "svm"], **QUICK)
    for row in table.itertuples():
        stored = np.load(f"out/predictions/{row.trial_id}.npz")
        assert roc_auc_score(stored["test_target"], stored["test_margin"]) == pytest.approx(
            row.test_auc
        )
    assert "| svm | " in Path("out/tables.md").read_text("utf-8").partition("ROC AUC %")[2]


def test_without_the_test_only_validation_predictions_are_kept():
    stored = np.load(f"out/predictions/{train('gcn', test=False)}.npz")
    assert {key.partition("_")[0] for key in stored} == {"validation"}


@pytest.mark.parametrize("model", ["gcn", "pyg:GCNConv"])
def test_new_data_needs_neither_labels_nor_the_trials_own_data(model):
    trial_id = train(model, **({model: {"cached": True}} if "pyg" in model else {}))
    expected = suites.load("out", trial_id).predict()
    shutil.rmtree("out/data")
    trained, new, order = suites.load("out", trial_id), pyg_data(), torch.randperm(60)
    new.x, new.edge_index, new.y = new.x[order], order.argsort()[new.edge_index], None
    torch.testing.assert_close(trained.predict(new), expected[order])
    torch.testing.assert_close(trained.network(new.x, new.edge_index), expected[order])
    assert trained.predict(pyg_data(communities(count=30))).shape == (30, 3)
    assert trained.classes == ("0", "1", "2")


def test_new_signals_are_an_array():
    trained = suites.load("out", train("gcn", "digits", epochs=1))
    torch.testing.assert_close(trained.predict(trained.data.features[:3]), trained.predict()[:3])


def test_data_that_does_not_suit_is_refused():
    narrow = pyg_data()
    narrow.x = narrow.x[:, :4]
    with pytest.raises(ValueError, match="takes 6 features, got 4"):
        suites.load("out", train("gcn")).predict(narrow)
    with pytest.raises(ValueError, match="learned has parameters for its own graph"):
        suites.load("out", train("learned")).predict(pyg_data(communities(count=30)))


def test_a_users_code_runs_only_with_trust():
    Path("mine.py").write_text(f"open('ran', 'w').close()\n{toys.HEAT}", "utf-8")
    trial_id = train("mine.py:Heat")
    for name in [name for name in sys.modules if name.startswith("thetasx_user_")]:
        del sys.modules[name]
    Path("ran").unlink()
    Path("mine.py").unlink()
    with pytest.raises(ValueError, match="trust=True"):
        suites.load("out", trial_id)
    assert not Path("ran").exists()
    assert suites.load("out", trial_id, trust=True).predict().shape == (60, 3)
    assert Path("ran").exists()


def test_what_is_missing_is_named():
    with pytest.raises(ValueError, match=r"weights of trial .* are missing: it ran with --no-test"):
        suites.load("out", train("gcn", test=False))
    with pytest.raises(ValueError, match="is skipped, so it has no weights: a convolution"):
        suites.load("out", train("conv"))
    shutil.rmtree("out/data")
    with pytest.raises(ValueError, match="0 trials in out begin with 'xyz'"):
        suites.load("out", "xyz")
    trial_id = train("gcn")
    shutil.rmtree("out/data")
    with pytest.raises(ValueError, match=r"the data of trial \w+ is missing: .*in memory"):
        suites.load("out", trial_id).predict()
    Results(Path("out")).weights_path(trial_id).write_bytes(b"cut short")
    with pytest.raises(ValueError, match=r"\.pt is damaged"):
        suites.load("out", trial_id)


def test_files_that_have_changed_are_not_taken_for_the_trials(scratch):
    toys.write_tables(scratch)
    (trial_id,) = toys.run(*toys.OWN, "--models", "gcn").trial_id
    Path("edges.csv").write_text(Path("edges.csv").read_text() + "\nv0,v1")
    with pytest.raises(ValueError, match="has changed since it was trained on"):
        suites.load("out", trial_id).predict()


NOTEBOOK = """
import pathlib, torch, suites
from suites.reporting import output
from torch_geometric.nn import MessagePassing

output.write = lambda report: ""
SCALE = 2

class Mine(MessagePassing):
    def __init__(self, in_channels, out_channels):
        super().__init__(aggr="mean")
        self.linear = torch.nn.Linear(in_channels, out_channels)

    def forward(self, x, edge_index):
        return SCALE * self.linear(self.propagate(edge_index, x=x))

asked = dict(seeds=1, epochs=2, threads=1, device="cpu", out="out")
first, again = (suites.compare("digits_500", Mine, **asked).trial_id[0] for _ in range(2))
SCALE = 3
changed = suites.compare("digits_500", Mine, **asked).trial_id[0]
pathlib.Path("ids.txt").write_text(f"{first} {again} {changed}")
"""


@pytest.mark.system
def test_a_notebooks_class_is_reused_until_it_changes_and_loads_in_another_process():
    with isolation.Worker() as worker:
        worker.call("notebook", exec, f"import __main__; exec({NOTEBOOK!r}, vars(__main__))", {})
    first, again, changed = Path("ids.txt").read_text().split()
    assert first == again != changed

    trained = suites.load("out", first, trust=True)
    rows = trained.data.split(0).test
    right = trained.predict()[rows].argmax(1).numpy() == trained.data.labels[rows]
    assert right.mean() == trained.record.metrics["test_accuracy"]
    shutil.rmtree("out/code")
    pickled_code._PICKLES.clear()
    with pytest.raises(ValueError, match="the code of python:Mine is missing"):
        suites.load("out", changed, trust=True)


@pytest.mark.parametrize(
    "flags", ["--signals", "--shape 2x3 --signals", "--edges edges.csv --nodes"]
)
def test_new_values_are_scaled_as_the_tables_were(scratch, flags):
    toys.write_tables(scratch)
    table = pd.read_csv("nodes.csv").assign(f1=lambda t: 100 + 10 * t.f1, f2=7, f3=[0, 1] * 30)
    table.to_csv("nodes.csv", index=False)
    (trial_id,) = toys.run(*flags.split(), "nodes.csv", "--label=kind", "--models=gcn").trial_id
    trained, new = suites.load("out", trial_id), table.filter(like="f").to_numpy()
    if "--nodes" in flags:
        new = Data(x=torch.tensor(new), edge_index=trained.data.graph.edge_index)
    torch.testing.assert_close(trained.predict(new), trained.predict())


def test_a_network_that_no_longer_gives_its_recorded_loss_says_so():
    source = toys.HEAT.replace("graph.dense()", "graph.dense() * float(Path('a.txt').read_text())")
    Path("mine.py").write_text(f"from pathlib import Path\n{source}", "utf-8")
    Path("a.txt").write_text("1")
    trial_id = train("mine.py:Heat")
    suites.load("out", trial_id, trust=True).predict()
    Path("a.txt").write_text("0")
    with pytest.raises(ValueError, match=r"now has a test loss of .* it reads a\.txt"):
        suites.load("out", trial_id, trust=True).predict()
