"""New data gets the features that training had, from files and from Python alike."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

import suites
from suites import cli
from tests.suites import toys

pytestmark = pytest.mark.usefixtures("scratch", "untimed", "unchecked")


def trained(flags, model="gcn"):
    (trial_id,) = toys.run(*flags.split(), "--models", model, "--splits", "1").trial_id
    return suites.load("out", trial_id)


def predict(flags):
    Path("p.csv").unlink(missing_ok=True)
    assert cli.main(["predict", "--results", "out", "--out", "p.csv", *flags.split()]) == 0
    return pd.read_csv("p.csv", dtype={"id": str}).fillna({"note": ""})


def assert_same_outputs(new, own):
    """Compare two tables of predictions, which have the same ids in any order."""
    new, own = (
        table.set_index("id").filter(regex="^(probability|predicted_)") for table in (new, own)
    )
    assert len(new.columns)
    np.testing.assert_allclose(new, own.loc[new.index], atol=1e-5)


def people(count=40):
    """Return a table of vertices, with gaps, categories and lists, and a table of edges."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"id": [f"v{n}" for n in range(count)], "label": ["a", "b"] * (count // 2)}
    )
    table["age"] = random.normal(40, 9, count).round(1)
    table["town"] = random.choice(["Oslo", "Rome", "Lyon"], count)
    table["words"] = [f"{n % 5};{7 + n % 3}" + ";12" * (n % 4 == 0) for n in range(count)]
    table.loc[3, "age"], table.loc[4, "age"] = np.nan, -999
    ends = random.integers(count, size=(2, 90))
    edges = pd.DataFrame(
        {"source": table.id.to_numpy()[ends[0]], "target": table.id.to_numpy()[ends[1]]}
    )
    return table, edges.assign(metres=random.uniform(100, 9000, 90).round())


def test_vertices_are_matched_by_name_and_scaled_as_in_training():
    nodes, edges = people()
    nodes.to_csv("nodes.csv", index=False)
    edges.to_csv("edges.csv", index=False)
    network = trained("--nodes nodes.csv --edges edges.csv --edge-features metres", "gine")
    own = network.predictions()
    Path("nodes.csv").unlink()
    Path("edges.csv").unlink()

    # An outlier that no edge reaches would change any scaling that was fitted again.
    extra = pd.DataFrame([{"id": "new", "age": 900, "town": "Kyiv", "words": "99"}])
    new = pd.concat([nodes.drop(columns="label"), extra]).iloc[::-1, ::-1]
    new.to_csv("new.csv", index=False, sep=";")
    edges.iloc[::-1, ::-1].to_csv("e.csv", index=False)
    table = predict("--nodes new.csv --edges e.csv")
    assert list(table.columns) == ["id", "predicted", "probability_a", "probability_b", "note"]
    assert list(table.id) == list(new.id)
    assert_same_outputs(table[1:], own)
    assert list(table.note[:2]) == ["training never saw 'Kyiv' in 'town'", ""]
    assert_same_outputs(network.predictions(nodes=new, edges=edges), table)
    with pytest.raises(ValueError, match="lacks the column 'age'"):
        network.predict(nodes=new.drop(columns="age"), edges=edges)


def test_a_graph_without_features_is_matched_by_id():
    nodes, edges = people()
    nodes[["id", "label"]].to_csv("nodes.csv", index=False)
    edges[["source", "target"]].to_csv("edges.csv", index=False)
    network = trained("--nodes nodes.csv --edges edges.csv")
    pd.DataFrame({"id": ["new", *nodes.id[::-1]]}).to_csv("more.csv", index=False)
    table = predict("--nodes more.csv")
    assert_same_outputs(table[1:], network.predictions())

    order = torch.randperm(40)
    renumbered = Data(edge_index=order.argsort()[network.data.graph.edge_index], num_nodes=40)
    with pytest.raises(ValueError, match="knows each vertex by its id, and this graph has no ids"):
        network.predict(renumbered)
    renumbered.ids = list(nodes.id[order.numpy()])
    torch.testing.assert_close(network.predict(renumbered), network.predict()[order])


@pytest.mark.parametrize("model", ["chebnet", "svm"])
def test_signals_are_matched_by_name(model):
    x = np.random.default_rng(0).normal([0, 10, 20, 30], 1, (40, 4))
    table = pd.DataFrame(x, columns=list("abcd")).assign(
        id=[f"s{n}" for n in range(40)], label=["u", "v"] * 20
    )
    table.to_csv("signals.csv", index=False)
    network = trained("--signals signals.csv", model)
    own = network.predict()
    if model != "svm":  # which is solved again from its data
        Path("signals.csv").unlink()
    network = suites.load("out", network.record.trial_id)
    new = table.drop(columns="label").iloc[:3, ::-1]
    torch.testing.assert_close(network.predict(new), own[:3])
    torch.testing.assert_close(network.predict(x[:1]), own[:1])
    new.to_csv("new.csv", index=False)
    assert list(predict("--signals new.csv").id) == ["s0", "s1", "s2"]


def test_signals_without_a_header_are_matched_by_position():
    x = np.random.default_rng(0).normal(size=(30, 4))
    np.savetxt("signals.txt", np.column_stack([np.arange(30) % 2, x]))
    np.savetxt("new.txt", x[:2])
    network = trained("--signals signals.txt --label 1")
    torch.testing.assert_close(network.predict(signals="new.txt"), network.predict()[:2])


@pytest.mark.parametrize("names", [range(4), range(1, 5), range(400, 800, 100)])
def test_columns_that_are_named_by_numbers_are_matched_by_name(names):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 4)), columns=list(names))
    table.assign(label=["u", "v"] * 15).to_csv("signals.csv", index=False)
    network, new = trained("--signals signals.csv"), table.iloc[:3, ::-1]
    new.to_csv("new.csv", index=False)
    for outputs in (network.predict(signals="new.csv"), network.predict(new)):
        torch.testing.assert_close(outputs, network.predict()[:3])
    new.to_csv("new.csv", index=False, header=False)
    with pytest.raises(ValueError, match="seems to have no header"):
        network.predict(signals="new.csv")


def test_ends_are_matched_by_name_and_a_new_file_has_its_own_decimal_mark():
    nodes, edges = people()
    nodes, edges = (
        nodes[["id", "label", "age"]],
        edges.set_axis(["payer", "payee", "weight"], axis=1),
    )
    nodes.to_csv("nodes.csv", index=False, sep=";", decimal=",")
    edges.to_csv("edges.csv", index=False, sep=";", decimal=",")
    network = trained("--nodes nodes.csv --edges edges.csv --directed --decimal comma")
    nodes.drop(columns="label").to_csv("n.csv", index=False, float_format="%.3f")
    edges[["payee", "payer", "weight"]].to_csv("e.csv", index=False)
    torch.testing.assert_close(network.predict(nodes="n.csv", edges="e.csv"), network.predict())
    with pytest.raises(ValueError, match="has no edge_weight"):
        network.predict(Data(x=torch.ones(40, 1), edge_index=network.data.graph.edge_index))


def test_degrees_never_stand_in_for_features_nor_features_for_degrees():
    write_tu("old", [1] * 30, np.arange(30) % 2)
    Path("old/T_node_labels.txt").unlink()
    write_tu("new", [5, 7])
    network = trained("--graphs old")
    torch.testing.assert_close(network.predict(graphs="new"), network.predict()[:2])
    write_tu("coded", np.arange(30) % 3, np.arange(30) % 2)
    with pytest.raises(ValueError, match="has no features of vertices"):
        trained("--graphs coded").predict(graphs="old")


def test_graphs_in_tables_need_no_labels():
    random, graph = np.random.default_rng(0), np.arange(20)
    nodes = pd.DataFrame(
        {"g": graph.repeat(2), "id": [0, 1] * 20, "mass": random.normal(50, 9, 40)}
    )
    edges = pd.DataFrame({"g": graph, "source": 0, "target": 1})
    nodes.to_csv("nodes.csv", index=False)
    edges.to_csv("edges.csv", index=False)
    pd.DataFrame({"g": graph, "y": random.normal(300, 9, 20)}).to_csv("y.csv", index=False)
    own = trained(
        "--nodes nodes.csv --edges edges.csv --graph-id g --graph-labels y.csv --label y"
    ).predictions()
    nodes[-4:].to_csv("n.csv", index=False)
    edges[-2:].to_csv("e.csv", index=False)
    table = predict("--nodes n.csv --edges e.csv")
    assert_same_outputs(table, own)
    assert list(table.id) == ["18", "19"]
    assert table.predicted_y.between(250, 350).all()


def write_tu(folder, codes, labels=None):
    """Write graphs in TU's format. Each is one edge, whose two ends have the same code."""
    Path(folder).mkdir()
    files = {
        "A": np.arange(1, 2 * len(codes) + 1).reshape(-1, 2),
        "node_labels": np.repeat(codes, 2),
    }
    files |= {"graph_indicator": np.arange(1, len(codes) + 1).repeat(2), "graph_labels": labels}
    for name, values in files.items():
        if values is not None:
            np.savetxt(f"{folder}/T_{name}.txt", values, "%d", ",")


def test_tu_codes_mean_what_they_did_in_training():
    write_tu("old", np.arange(30) % 3 + 1, np.arange(30) % 3)
    write_tu("new", [3, 2, 9])
    network = trained("--graphs old")
    own = network.predict()
    shutil.rmtree("old")
    table = predict("--graphs new")
    np.testing.assert_allclose(
        table.filter(like="probability")[:2], own[[2, 1]].softmax(1), atol=1e-6
    )
    assert list(table.note != "") == [False, False, True]

    def graphs(*codes):
        return [
            Data(x=torch.tensor([[c], [c]]), edge_index=torch.tensor([[0, 1], [1, 0]]))
            for c in codes
        ]

    torch.testing.assert_close(network.predict(graphs(3, 2, 1)), own[[2, 1, 0]])
    with pytest.raises(ValueError, match=r"numbered from 0, .* from 1 to 3"):
        network.predict(graphs(2, 1, 0))


@pytest.mark.needs("rdkit")
def test_each_molecule_gets_a_line_or_a_reason(capsys):
    smiles = [f"{'C' * n}{end}" for n in range(1, 11) for end in ("O", "N", "c1ccccc1")]
    pd.DataFrame({"smiles": smiles, "logS": np.linspace(-5, 1.5, 30)}).to_csv(
        "old.csv", index=False
    )
    network = trained("--smiles old.csv --label logS")
    own = network.predictions()
    Path("old.csv").unlink()
    Path("new.csv").write_text("SMILES\nCCO\nNA\nC[Se]C\nC(C)(C)(C)(C)C\nCN\n")
    table = predict("--smiles new.csv")
    assert list(table.columns) == ["id", "predicted_logS", "note"]
    assert_same_outputs(table.iloc[[0, 4]], own)
    assert list(table.predicted_logS.isna()) == [False, True, False, True, False]
    for note, reason in zip(
        table.note, ["", "no valid SMILES", "atoms (Se)", "valence", ""], strict=True
    ):
        assert (reason in note, bool(note)) == (True, bool(reason))
    assert "note on 3 rows" in capsys.readouterr().out

    assert network.predict(["CCO", "CN"])[:, 0].tolist() == pytest.approx(
        table.predicted_logS[[0, 4]]
    )
    with pytest.raises(ValueError, match="row 1, counted from 0: RDKit can't read 'C1CC'"):
        network.predict(["CCO", "C1CC"])
    with pytest.warns(UserWarning, match=r"atoms \(Se\)"):
        network.predict(["C[Se]C"])


@pytest.mark.parametrize("flag", ["--edges", "--pairs"])
def test_pairs_are_scored_on_the_trials_graph(flag):
    people()[1][["source", "target"]].to_csv("edges.csv", index=False)
    network = trained("--edges edges.csv --task link")
    Path("pairs.csv").write_text("target,source\nv2,v1\nnobody,v1\nv5,v7\n")
    table = predict(f"{flag} pairs.csv")
    assert (list(table.source), list(table.note)) == (
        ["v1", "v1", "v7"],
        ["", "the graph has no vertex 'nobody'", ""],
    )
    expected = network.predict(pairs=[["v1", "v2"], ["v7", "v5"]]).sigmoid()[:, 0]
    np.testing.assert_allclose(
        table.probability_link, [expected[0], np.nan, expected[1]], atol=1e-6
    )


def test_pairs_on_a_new_graph_with_two_sides():
    ratings = [(user, item) for user in range(12) for item in range(9) if (user + item) % 3]
    pd.DataFrame(ratings, columns=["user", "item"]).to_csv("edges.csv", index=False)
    network = trained("--edges edges.csv --task link --two-sided", "fc")
    Path("more.csv").write_text(Path("edges.csv").read_text() + "77,1\n")
    Path("pairs.csv").write_text("user,item\n1,1\n77,2\n2,77\n")
    table = predict("--edges more.csv --pairs pairs.csv")
    assert list(table.probability_link.isna()) == [False, False, True]
    assert table.probability_link[0] == pytest.approx(
        float(network.predict(pairs=[[1, 1]]).sigmoid()), abs=0.05
    )


def test_edge_types_keep_their_columns_where_new_data_lacks_one():
    data = toys.pyg_data()
    data.edge_type = torch.arange(data.num_edges) % 3
    quick = {"seeds": 1, "epochs": 2, "threads": 1, "device": "cpu", "out": "out"}
    network = suites.load("out", suites.compare(data, "rgcn", **quick).trial_id[0])
    lacking = data.edge_subgraph(data.edge_type > 0)
    one_hot = torch.eye(3)[lacking.edge_type]
    expected = network.predict(Data(x=data.x, edge_index=lacking.edge_index, edge_attr=one_hot))
    torch.testing.assert_close(network.predict(lacking), expected)


def test_the_default_file_is_named_after_the_new_data():
    toys.write_tables(Path())
    trial_id = trained(" ".join(toys.OWN)).record.trial_id
    pd.read_csv("nodes.csv").drop(columns="kind").to_csv("unseen.csv", index=False)
    for flags in ([], ["--nodes", "unseen.csv"]):
        assert cli.main(["predict", "--results", "out", *flags]) == 0
    names = {path.name for path in Path("out").glob("predictions-*.csv")}
    assert names == {f"predictions-{trial_id}.csv", f"predictions-unseen-{trial_id}.csv"}
