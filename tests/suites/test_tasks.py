"""All that the harness does, on each task and target."""

from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Batch, Data
from torch_geometric.utils import from_smiles

import suites
from suites import cli
from suites.core.metrics import METRICS
from suites.data import catalogue, structure
from suites.reporting import output
from suites.reporting.report import Report
from suites.store.results import Results
from suites.tracking import stores, summary
from suites.train import checkpoints
from suites.train.trial import run_trial
from tests.suites import toys
from tests.suites.sweeping import layer, result

RANKED = {
    "warmth": "rmse", "tags": "auc", "waves": "rmse", "colourings": "auc", "compounds": "rmse",
    "friends": "auc",
}  # fmt: skip
SMALL = {"seeds": 1, "epochs": 3, "depth": 2, "threads": 1, "device": "cpu"}
each = pytest.mark.parametrize("name", catalogue.suites()["generated"])
pytestmark = pytest.mark.usefixtures("scratch", "untimed")


def trained_on(data, model, **settings):
    """Return the last trial's row, and that trial as it loads. No report is written."""
    with mock.patch.object(output, "write"):
        row = suites.compare(data, model, out="out", **SMALL | settings).iloc[-1]
    return row, suites.load("out", row.trial_id)


@each
@pytest.mark.usefixtures("unchecked")
def test_a_graph_layer_beats_the_trivial_row_and_the_model_without_edges(name):
    model, blind = {"waves": "gat", "compounds": "gine"}.get(name, "sage"), name != "waves"
    epochs = {"colourings": 15, "compounds": 10, "waves": 20}.get(name, 100)
    models = [model, "fc"] if blind else [model]
    table = suites.compare(name, models, seeds=1, epochs=epochs, threads=1, test=False)
    (metric,) = set(table.metric)
    assert metric == RANKED[name]
    trivial = [
        splits[0][f"validation_{metric}"] for splits in table.attrs["trivial"][name].values()
    ]
    ours, *others = METRICS[metric].sign * np.array([*table.validation_score, *trivial])
    assert ours > max(others) + 0.02 * abs(ours)


@each
def test_pygs_twin_follows_the_same_curve_and_both_are_checked(name):
    asked = SMALL | {"width": 8, "dropout": 0, "input_dropout": 0, "test": False}
    ours, theirs = (
        suites.compare(name, "gcn,gat", implementation=whose, **asked)
        for whose in ("unified", "pyg")
    )
    assert list(ours.validation_loss) == pytest.approx(list(theirs.validation_loss), rel=5e-3)
    assert ours.verified.all()
    assert (ours.equivalence_error < 1e-5).all()


@pytest.mark.parametrize("name", ["compounds", "friends"])
def test_a_wrong_layer_stops_the_run(name, capsys):
    Path("wrong.py").write_text(
        "import unified\nclass Wrong(unified.layers.GCN):\n"
        "    def allocation(self, x, graph):\n        return 2 * super().allocation(x, graph)\n"
    )
    assert cli.main(["run", "--datasets", name, "--models", "wrong.py:Wrong", *toys.QUICK]) == 1
    assert "Nothing was trained" in capsys.readouterr().err


@each
def test_a_resumed_trial_equals_an_unbroken_one(name):
    planned = toys.plan(datasets=[name], models=["gat"], width=8, dropout=0.2, **SMALL)
    spec, data, saved = planned.specs[0], planned.datasets[name], []
    unbroken = run_trial(spec, data, checkpoints.Checkpoint(bytes, saved.append, 0))
    resumed = run_trial(spec, data, checkpoints.Checkpoint(lambda: saved[0], len, 60))
    assert unbroken.record.status == "ok"
    assert result(resumed.record) == result(unbroken.record)


@each
@pytest.mark.needs("igraph", "mlflow")
@pytest.mark.usefixtures("unchecked")
def test_a_budget_tuning_controls_the_report_and_mlflow(name):
    asked = SMALL | {"budget": 3000, "tune": 2, "controls": True, "seeds": 2, "epochs": 1}
    table, metric = suites.compare(name, "gcn", out="out", **asked), METRICS[RANKED[name]]
    assert list(table.status) == ["ok"] * 8
    assert (abs(table.parameters - 3000) <= 150).all()
    assert table.groupby("control").test_loss.first().nunique() == 4
    assert len(Results(Path("out/tuning")).trial_ids()) == 2

    page = Path("out/report.html").read_text("utf-8")
    assert "for a control, from the same model on the real graph" in page
    assert "the seeds and the sample of test rows" in page
    assert ("links of" in page) == (name == "friends")
    assert all(f"({trivial})" in page for trivial in table.attrs["trivial"][name])
    assert f"test {metric.title}" in Path("out/tables.md").read_text("utf-8")

    if name in ("compounds", "friends"):  # a store takes seconds to make
        results = Results(Path("out"))
        tracker = stores.Tracker("", results.folder, "generated")
        assert all(map(tracker.log, results.asked()))
        summary.log(tracker, Report(results))
        runs = list(tracker.runs("tags.kind = 'trial'"))
        assert {run.data.metrics[f"test_{metric.name}"] for run in runs} == set(table.test_score)


@each
@pytest.mark.parametrize("model", ["gcn", "pyg:SAGEConv"])
@pytest.mark.usefixtures("unchecked")
def test_a_loaded_trial_and_its_stored_predictions_score_as_its_record(name, model):
    row, trained = trained_on(name, model, width=8, splits=2, epochs=1)
    score = METRICS[row.metric].score
    rows = trained.data.split(1).test
    truth = torch.tensor(trained.data.labels[rows])
    assert score(trained.predict()[rows], truth) == pytest.approx(row.test_score, rel=1e-5)
    with np.load(f"out/predictions/{row.trial_id}.npz") as stored:
        assert stored["test_rows"].tolist() == rows.tolist()
        if "test_outputs" in stored:
            tensors = (torch.tensor(stored[f"test_{key}"]) for key in ("outputs", "target"))
            assert score(*tensors) == pytest.approx(row.test_score)


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("compounds", ["id", "split", "value_energy", "predicted_energy"]),
        ("friends", ["source", "target", "split", "label_link", "probability_link"]),
        ("tags", ["id", "split", "label_red", "label_green", "label_blue", "probability_red"]),
    ],
)
def test_predictions_as_a_table_and_pictures_of_the_trained_layers(name, columns):
    toys.run("--datasets", name, "--models", "gcn", "--set", "depth=1")
    assert cli.main(["predict", "--results", "out", "--out", "outputs.csv"]) == 0
    table = pd.read_csv("outputs.csv")
    assert list(table)[: len(columns)] == columns
    assert {"train", "validation", "test"} <= set(table.split)
    assert cli.main(["show", "--results", "out", "--figures", "slices", "--out", "shown"]) == 0
    assert list(Path("shown").glob("*.png"))


def test_a_network_of_graphs_takes_new_ones_as_a_list_or_as_pygs_batch():
    graphs = toys.pyg_graphs(20)
    _, trained = trained_on(graphs, "gine", width=8)
    expected = trained.predict()
    assert expected.shape == (20, 1)
    assert 100 < expected.mean() < 400, "in the target's units"
    torch.testing.assert_close(trained.predict(graphs[5:8]), expected[5:8])
    torch.testing.assert_close(trained.predict(graphs[3]), expected[3:4])
    batch = Batch.from_data_list(graphs[:4])
    outputs = trained.network(batch.x, batch.edge_index, batch.edge_attr, batch=batch.batch)
    torch.testing.assert_close(outputs.detach(), expected[:4])

    plain = graphs[0].clone().update({"edge_attr": torch.zeros_like(graphs[0].edge_attr)})
    torch.testing.assert_close(trained.predict([plain]), trained.predict([plain, graphs[1]])[:1])
    with pytest.raises(
        ValueError, match=r"can't predict for vertex data: give .* a list of PyG's Data"
    ):
        trained.predict("warmth")


@pytest.mark.usefixtures("unchecked")
def test_a_network_of_links_scores_any_pairs():
    data = toys.pyg_data()
    _, trained = trained_on(data, "gcn", task="link")
    pairs = trained.data.pairs[[4, 0, 9]]
    torch.testing.assert_close(trained.predict(pairs=pairs[:, ::-1]), trained.predict()[[4, 0, 9]])
    codes = trained.network(data.x, data.edge_index).detach()
    with_every_edge = (codes[pairs[:, 0]] * codes[pairs[:, 1]]).sum(1, keepdim=True)
    torch.testing.assert_close(trained.predict(data, pairs), with_every_edge)
    with pytest.raises(ValueError, match="'60' is no vertex: those are 0 to 59"):
        trained.predict(pairs=[[0, 60]])


@pytest.mark.parametrize("name", ["compounds", "friends"])
@pytest.mark.usefixtures("no_workers")
def test_a_users_layer_with_only_a_dense_s_trains(name):
    assert list(suites.compare(name, layer("Plain"), width=8, **SMALL).status) == ["ok"]


def test_pairs_are_the_files_ids_and_degrees_keep_their_columns_on_the_whole_graph():
    ends = [(0, leaf) for leaf in range(1, 16)] + [(15, 16), (16, 17)]
    Path("star.csv").write_text("source,target\n" + "".join(f"{a + 1},{b + 1}\n" for a, b in ends))
    table = toys.run("--edges", "star.csv", "--task", "link", "--models", "fc")
    trained = suites.load("out", table.trial_id[0])
    listed = trained.predictions()
    pairs = listed[["source", "target"]].astype(int).to_numpy()
    assert trained.predict(pairs=pairs).sigmoid().ravel().tolist() == [*listed.probability_link]

    # Without edges in its network, a pair whose degrees are as in training scores as it did.
    whole = trained._data_as_read.graph
    same = np.flatnonzero(structure.degrees(whole) == structure.degrees(trained.data.graph))[:2]
    assert structure.degrees(trained.data.graph).min() == 0, "a bin that the whole graph lacks"
    outputs = trained.predict(Data(edge_index=whole.edge_index, num_nodes=18), [same])
    torch.testing.assert_close(outputs, trained.predict(pairs=[trained.data.ids[same]]))


@pytest.mark.parametrize("model", ["gcn", "gine"])
def test_new_graphs_whose_edges_or_categories_differ(model):
    graphs = toys.pyg_graphs(20)
    _, trained = trained_on(graphs, model)
    atom = graphs[0].subgraph(torch.tensor([0]))
    torch.testing.assert_close(trained.predict([atom]), trained.predict([atom, graphs[1]])[:1])
    with pytest.warns(UserWarning, match="never saw some of these categories"):
        trained.predict([atom.update({"x": atom.x + 9})])
    wide = graphs[0].clone().update({"edge_attr": graphs[0].edge_attr.repeat(1, 2)})
    if model == "gcn":
        torch.testing.assert_close(trained.predict([wide]), trained.predict(graphs[:1]))
    else:
        with pytest.raises(ValueError, match="takes 1 features on each arc, got 2"):
            trained.predict([wide])


@pytest.mark.needs("rdkit")
def test_smiles_are_refused_by_a_network_that_learnt_other_codes():
    graphs = [from_smiles("C" * n + "O").update({"y": torch.tensor([n / 3])}) for n in range(1, 11)]
    _, trained = trained_on(graphs, "gine")
    with pytest.raises(ValueError, match="OGB's codes"):
        trained.predict(["CCO"])


@pytest.mark.usefixtures("no_workers")
def test_a_module_gets_the_edges_codes_unless_it_takes_their_number():
    """In a worker, the module would fill another copy of `seen`."""
    seen = set()

    class Coded(torch.nn.Linear):
        def forward(self, x, edge_index, edge_attr):
            seen.add((type(self).__name__, edge_attr.dtype, edge_attr.shape[1]))
            return super().forward(x)

    class Sized(Coded):
        def __init__(self, in_channels, out_channels, edge_dim):
            super().__init__(in_channels, out_channels)

    suites.compare("compounds", [Coded, Sized], **SMALL | {"epochs": 1})
    assert seen == {("Coded", torch.int64, 1), ("Sized", torch.float32, 3)}


def test_graphs_bring_their_own_split():
    graphs = toys.pyg_graphs(20)
    parts = {"test": graphs[:3], "train": graphs[3:15], "val": graphs[15:]}
    _, trained = trained_on(parts, "gcn")
    assert [*map(list, trained.data.split(0))] == [[*range(3, 15)], [*range(15, 20)], [0, 1, 2]]
    with pytest.raises(ValueError, match="train, validation and test: 'all'"):
        suites.compare({"train": graphs, "all": graphs})


def test_whole_numbers_that_may_be_amounts_or_classes_are_asked_about():
    data = toys.pyg_data()
    with pytest.raises(ValueError, match="60 classes are amounts, pass --target numbers"):
        suites.compare(data.update({"y": torch.arange(60.0)}), "gcn")
    for y in (3 * torch.arange(60.0), torch.arange(60) % 6 - 3):
        with pytest.raises(ValueError, match="target='numbers' if they are amounts"):
            suites.compare(data.update({"y": y}), "gcn")
    assert suites.compare(data, "gcn", target="numbers", **SMALL).metric[0] == "rmse"


def test_labels_that_no_score_is_defined_on_are_not_said_to_lack_an_accuracy():
    data = toys.pyg_data().update({"y": torch.zeros(60, 2)})
    suites.compare(data, "gcn", out="out", **SMALL)
    assert "No model has a test ROC AUC" in Path("out/tables.md").read_text("utf-8")
