"""Any module is a model."""

import functools
from pathlib import Path

import pandas as pd
import pytest
import torch
import torch_geometric.nn as pyg

import suites
from suites import cli
from suites.data.io.load import in_memory
from suites.models import pickled_code
from suites.networks import parts
from suites.store.results import Results
from suites.train.setup import Setup
from tests.suites import toys, user_modules
from tests.suites.toys import communities, images, module, plan, pyg_data

pytestmark = pytest.mark.usefixtures("scratch", "no_workers")
QUICK = {"seeds": 1, "epochs": 3, "width": 8, "threads": 1, "device": "cpu"}


def built(data, model, **asked):
    (spec,) = plan(data, models=[model], **asked).specs
    return Setup(spec, data).network().eval()


def test_a_module_learns_is_timed_and_says_that_it_is_not_verified():
    models = [module("Blend"), module("gin"), "pyg:GraphConv", "gcn"]
    data = pyg_data(communities(signal=3.0))
    table = suites.compare(data, models, out="out", **QUICK | {"epochs": 60, "width": 16})
    assert (table.test_accuracy > 0.9).all()
    assert (table[["step_ms", "inference_ms", "peak_mib"]] > 0).all(axis=None)
    assert list(table.verified) == [False, False, False, True]
    codes = [{note.code for note in record.notes} for record in Results(Path("out")).asked()]
    assert ["not_verified" in of_record for of_record in codes] == [*~table.verified]
    lines = Path("out/tables.md").read_text("utf-8").splitlines()
    assert next(line for line in lines if "pyg:GraphConv" in line and "|" in line).endswith(
        "not verified |"
    )


@pytest.mark.parametrize(
    "name",
    [
        "GCNConv", "SAGEConv", "GATConv", "GATv2Conv", "TransformerConv", "TAGConv", "ARMAConv",
        "SGConv", "LEConv", "MFConv", "FeaStConv", "GENConv", "ResGatedGraphConv", "GeneralConv",
    ],
)  # fmt: skip
@pytest.mark.parametrize("data", [communities(), images()], ids=["vertices", "signals"])
def test_pygs_layers_give_an_output_for_each_row(name, data):
    network, x = built(data, f"pyg:{name}", width=8, heads=2), torch.from_numpy(data.features)
    assert network(x, data.graph).shape == (len(x), len(data.classes))


def test_each_signal_is_a_graph_of_its_own():
    data = images()
    network, x = built(data, module("Blend")), torch.from_numpy(data.features)
    torch.testing.assert_close(network(x, data.graph)[3:5], network(x[3:5], data.graph))


@pytest.mark.parametrize(
    ("name", "argument"), [("GCNConv", "edge_weight"), ("TransformerConv", "edge_attr")]
)
def test_weights_and_features_reach_their_own_arcs(name, argument):
    torch.manual_seed(0)
    graph = pyg_data()
    graph.edge_index = graph.edge_index[:, torch.randperm(graph.num_edges)]
    graph[argument] = torch.rand(graph.num_edges, *[3] * (argument == "edge_attr")) + 0.1
    data = in_memory(graph)
    (spec,) = plan(data, models=[f"pyg:{name}"], depth=1).specs
    network, task = Setup(spec, data).network(), Setup(spec, data).task()
    (part,) = parts.placed(network)
    expected = part.module(graph.x, graph.edge_index, graph[argument])
    torch.testing.assert_close(task.predict(network, torch.arange(60)), expected)


def test_edge_features_enter_the_id_of_every_trial_on_the_data():
    def ids(scale):
        graph = pyg_data()
        graph.edge_attr = scale * torch.ones(graph.num_edges, 2)
        specs = plan(in_memory(graph), models=["gcn", "pyg:GATConv"]).specs
        return [spec.trial_id for spec in specs]

    assert ids(1) == ids(1)
    assert len({*ids(1), *ids(2)}) == 4


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (module("NoGraph"), r"whole network must be built as Class\(data, \*\*options\)"),
        (module("NeedsPositions"), r"forward takes \(x, edge_index, pos\)"),
        (module("OneSize"), r"built as Class\(in_channels, out_channels, \*\*options\)"),
        ("pyg:GINConv", r"GINConv starts with \(nn, eps\): give in its place a function"),
        ("pyg:ChebConv", r"'K'; --set NAME.K=… gives it"),
        ("pyg:GraphConvv", "did you mean 'GraphConv'"),
        (lambda p, q: 3, "returned a int"),
    ],
)
def test_another_signature_is_told_what_is_expected(model, message):
    with pytest.raises(ValueError, match=message):
        suites.compare(pyg_data(), [model], **QUICK)


def test_a_wrong_output_fails_its_row_and_says_what_came():
    table = suites.compare(pyg_data(), [module("Pair"), module("TooWide"), "gcn"], **QUICK)
    assert list(table.status) == ["failed", "failed", "ok"]
    assert "must return a tensor [60, 8], and returned a tuple" in table.reason[0]
    assert "and returned [60, 16]" in table.reason[1]


@pytest.mark.needs("igraph")
@pytest.mark.usefixtures("untimed")
def test_a_module_gets_budgets_tuning_and_controls():
    asked = QUICK | {"budget": 600, "tune": 2, "controls": True}
    table = suites.compare(pyg_data(), [module("Blend")], **asked)
    assert list(table.control) == ["", "no-edges", "rewired", "shuffled"]
    assert table.parameters.between(570, 630).all()
    assert table.test_loss.nunique() == 4
    assert table[["rate", "weight_decay", "dropout"]].notna().all(axis=None)


@pytest.mark.usefixtures("untimed")
def test_a_class_a_factory_a_partial_and_a_file_are_one_model():
    models = {
        "file": module("Blend"),
        "class": user_modules.Blend,
        "partial": functools.partial(user_modules.Blend, eps=2),
        "factory": lambda p, q: user_modules.Blend(p, q, eps=2),
        "plain": user_modules.Blend,
    }
    options = {"file": {"eps": 2}, "class": {"eps": 2}}
    table = suites.compare(pyg_data(), models, **QUICK, **options)
    assert list(table.model) == list(models)
    assert list(table.test_loss == table.test_loss[0]) == [True, True, True, True, False]


def test_an_option_is_swept_from_flags_and_the_saved_file_reruns_it(monkeypatch, capsys):
    monkeypatch.delenv("THETASX_WORKER")  # only a trial from a worker is reused
    words = ["--datasets", "digits_knn", "--models", f"a={module('Blend')},b={module('Blend')}"]
    words += ["--set", "a.eps=[0, 0.5]", "--set", "b.layer.dropout=[0.1, 0.2]", "--set=b.eps=3"]
    assert cli.main(["run", *words, *toys.QUICK, "--out", "out"]) == 0
    table = pd.read_csv("out/results.csv")
    assert table[["model", "eps"]].to_numpy().tolist() == [["a", 0], ["a", 0.5], ["b", 3], ["b", 3]]
    assert list(table["layer.dropout"]) == [0, 0, 0.1, 0.2]
    assert "a eps=0.5" in capsys.readouterr().out
    assert cli.main(["run", "--config", "out/experiment.toml", "--no-tracking", "--out=out"]) == 0
    assert "4 of 4 trials are already" in capsys.readouterr().err


def test_an_option_reaches_the_constructor_whatever_its_type():
    asked = {"pyg:GraphConv": {"aggr": "max"}, "mine": {"normalization": "None", "K": 2}}
    data = communities()
    specs = plan(data, models=["pyg:GraphConv", "mine=pyg:ChebConv"], **asked).specs
    first, second = (parts.placed(Setup(spec, data).network())[0].module for spec in specs)
    assert (first.aggr, second.normalization, len(second.lins)) == ("max", None, 2)
    table = suites.compare(pyg_data(), {"m": pyg.LEConv}, m={"aggr": pyg.MaxAggregation()}, **QUICK)
    assert set(table.status) == {"ok"}


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"models": ["gat"], "gat": {"head": 2}}, "gat: unknown key 'head'.*did you mean 'heads'"),
        ({"models": [f"a={module('Blend')}"], "a": {"epss": 1}}, "did you mean 'eps'"),
        ({"models": ["a=gcn", "a=gat"]}, "two models are called a"),
        ({"models": ["width=gcn"]}, "'width' can't name a row"),
        ({"models": ["=gcn"]}, "expected NAME=MODEL"),
        ({"eps": 1}, "a layer's own option is MODEL.eps"),
    ],
)
def test_a_mistaken_name_or_option_is_refused_before_training(asked, message):
    with pytest.raises(ValueError, match=message):
        plan(communities(), **asked)


def test_a_module_with_torchs_own_draws_resumes_to_the_same_result():
    from suites.train import checkpoints, trial

    (spec,), saved = plan(communities(), models=[module("gin")], epochs=6).specs, []
    unbroken = trial.run_trial(spec, communities(), checkpoints.Checkpoint(bytes, saved.append, 0))
    resumed = trial.run_trial(spec, communities(), checkpoints.Checkpoint(lambda: saved[2], len, 9))
    assert resumed.record.curves == unbroken.record.curves
    assert resumed.predictions == unbroken.predictions


def test_a_network_used_as_a_layer_gets_the_width_inside_and_the_classes_at_its_end():
    def sizes(**options):
        network = built(
            communities(),
            "a=pyg:GAT",
            depth=1,
            width=16,
            a={"num_layers": 2, "whole": False} | options,
        )
        (part,) = parts.placed(network)
        return part.module.hidden_channels, part.module.out_channels, part.module.convs[0].heads

    assert sizes() == (16, 3, 1)
    assert sizes(**{"hidden_channels": 8, "layer.heads": 2}) == (8, 3, 2)
    asked = plan(
        communities(),
        models=["a=pyg:GCN"],
        depth=1,
        budget=500,
        a={"num_layers": 2, "whole": False},
    )
    setup = Setup(*asked.specs, communities())
    assert setup.model.settings(setup.blueprint)["hidden_channels"] == 50


def test_heads_that_pass_through_kwargs_share_the_width():
    class Mine(pyg.GATConv):
        def __init__(self, in_channels, out_channels, **options):
            super().__init__(in_channels, out_channels, **options)

    table = suites.compare(pyg_data(), functools.partial(Mine, heads=2), **QUICK)
    assert list(table.status) == ["ok"]
    assert table.attrs["notes"] == []


@pytest.mark.parametrize(
    ("model", "settings", "expected"),
    [
        (module("Blend"), {"dropout": 0.1}, ("setting_not_passed", "dropout")),
        ("pyg:GAT", {"heads": 2, "num_layers": 1, "whole": False}, ("setting_not_passed", "heads")),
        ("pyg:GATConv", {}, ("default_replaced", "m")),
    ],
)
def test_a_keyword_with_a_settings_name_gets_a_note(model, settings, expected):
    notes = plan(communities(), models=[f"m={model}"], m=settings).notes
    assert expected in [(note.code, note.subject) for note in notes]
    with pytest.raises(ValueError, match=r"of that name is m\.layer\.norm"):
        plan(communities(), models=[f"m={model}"], m={"norm": False})


@pytest.mark.needs("igraph")
@pytest.mark.usefixtures("untimed")
def test_a_module_that_reads_weights_as_features_keeps_them_under_every_control():
    data = pyg_data()
    data.edge_weight = 1 + data.edge_index.sum(0) / 100
    models = {"gine": lambda p, q: pyg.GINEConv(torch.nn.Linear(p, q), edge_dim=1)}
    table = suites.compare(data, models | {"gat": "pyg:GATConv"}, controls=True, **QUICK)
    assert list(table.status) == ["ok"] * 8
    assert table.parameters.nunique() == 2


def test_a_class_keeps_its_mark_once_pyg_has_compiled_methods_into_it():
    cls = user_modules.Gated
    mark = pickled_code.hold(cls)
    assert "collect" not in vars(cls)
    cls(2, 2)
    assert {"propagate", "collect", "edge_updater", "edge_collect"} <= vars(cls).keys()
    assert pickled_code.hold(cls) == mark


def test_the_file_that_compare_saves_reruns_a_class(monkeypatch, capsys):
    monkeypatch.delenv("THETASX_WORKER")  # only a trial from a worker is reused
    suites.compare("digits_knn", {"mine": user_modules.Blend}, out="out", **QUICK)
    for name in ("_OBJECTS", "_PICKLES"):  # as in another process
        monkeypatch.setattr(f"suites.models.pickled_code.{name}", {})
    words = ["--config", "out/experiment.toml", "--seeds=2", "--no-tracking", "--out=out"]
    assert cli.main(["run", *words]) == 0
    assert "1 of 2 trials are already" in capsys.readouterr().err
