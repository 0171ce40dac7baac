"""A whole network trains as it is written, sees no held-out label, and gets what a layer gets."""

import dataclasses
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn import functional as F

import suites
from suites import cli
from suites.data import generated, links
from suites.networks import parts
from suites.train import checkpoints, trial
from suites.train.setup import Setup, seeded
from tests.suites import toys, user_networks
from tests.suites.toys import communities, images, pyg_data, pyg_graphs

QUICK = {"seeds": 1, "epochs": 6, "threads": 1, "device": "cpu"}
DATA = {
    "vertices": communities,
    "graphs": lambda: generated.colourings("toy", None, 30),
    "numbers": lambda: generated.compounds("toy", None, 30),
    "links": lambda: links.as_link_task(communities()),
}
pytestmark = pytest.mark.usefixtures("scratch", "no_workers", "untimed")


def network(name, row="net"):
    return f"{row}={user_networks.__file__}:{name}"


def plan(name, data=None, **asked):
    return toys.plan(data or communities(), models=[network(name)], **{"epochs": 6, **asked})


def record_of(name, data=None, **asked):
    data = data or communities()
    (spec,) = plan(name, data, **asked).specs
    return trial.run_trial(spec, data).record


@pytest.mark.parametrize("name", ["Net", "Penalised", "Scheduled", "with_arguments"])
def test_it_trains_to_the_losses_of_its_authors_own_script(name):
    data = communities()
    (spec,) = plan(name, data).specs
    train = torch.tensor(data.split(0).train)
    graph = pyg_data(data, num_classes=3)
    with seeded(spec):
        module = getattr(user_networks, name)(graph)
        optimiser = torch.optim.Adam(module.parameters(), 0.01, weight_decay=5e-4)
        if name == "Scheduled":
            optimiser = module.optimizer(spec.settings.training)
        losses = []
        for epoch in range(6):
            getattr(module, "on_epoch", lambda epoch: None)(epoch)
            optimiser.zero_grad()
            loss = F.cross_entropy(module(graph.clone())[train], graph.y[train])
            loss = loss + getattr(module, "extra_loss", lambda: 0)()
            loss.backward()
            optimiser.step()
            losses.append(loss.item())
    record = trial.run_trial(spec, data).record
    assert record.curves["train_loss"] == pytest.approx(losses, rel=1e-6)
    assert record.metrics["parameters"] == parts.count(module)
    assert (record.network.kind, record.network.wrapped) == ("whole", False)


@pytest.mark.parametrize("task", DATA)
def test_no_held_out_label_or_link_reaches_it(task):
    data = DATA[task]()
    (spec,) = plan("Net", data).specs
    setup = Setup(spec, data)
    feeder, split = setup.task(), setup.data.split(0)
    given = [setup.training_data()]
    for rows in feeder.rows.values():
        given += [feeder.pyg_data(feeder.batch(piece), piece) for piece in feeder.pieces(rows)]
    for graph in given:
        hidden = graph.y[~graph.train_mask]
        assert (hidden.isnan() if hidden.is_floating_point() else hidden == -1).all()
    if task == "links":
        arcs = set(map(tuple, given[0].edge_index.T.tolist()))
        held_out = setup.data.pairs[np.concatenate([split.validation, split.test])]
        assert arcs
        assert arcs.isdisjoint(map(tuple, [*held_out.tolist(), *held_out[:, ::-1].tolist()]))
        return
    assert given[0].train_mask.sum() == len(split.train)
    assert sum(int(graph.train_mask.sum()) for graph in given[1:]) == len(split.train) * (
        3 if task == "vertices" else 1
    )
    known = given[0].y[given[0].train_mask]
    if task == "numbers":
        assert (known.mean(), known.std(correction=0)) == pytest.approx((0, 1), abs=1e-5)
    else:
        assert known.tolist() == data.labels[split.train].tolist()


@pytest.mark.parametrize("task", ["vertices", "graphs"])
def test_one_that_reads_the_labels_is_perfect_in_training_and_no_use_after(task):
    record = record_of("Cheat", DATA[task]())
    assert record.curves["train_loss"][0] < 1e-3
    assert record.metrics["test_balanced_accuracy"] <= 0.5


def test_it_is_tested_and_loaded_in_the_phase_of_its_weights():
    table = suites.compare(pyg_data(), [network("Phased")], out="out", **QUICK)
    (row,) = table.itertuples()
    assert (row.epochs, row.kept_epoch) == (6, 4)
    unruined = suites.compare(pyg_data(), [network("Net")], **QUICK | {"epochs": 4})
    assert row.test_loss == pytest.approx(unruined.test_loss[0])
    trained = suites.load("out", row.trial_id, trust=True)
    assert not trained.network.module.ruined
    torch.testing.assert_close(trained.network(pyg_data()), trained.predict())


def test_a_phase_that_cant_be_had_again_fails_the_trial():
    record = record_of("Forgetful")
    assert record.status == "failed"
    assert "buffers" in record.reason


def test_a_resumed_run_is_in_its_phase_and_equals_an_unbroken_one():
    data, saved = communities(), []
    (spec,) = plan("Scheduled", data).specs
    unbroken = trial.run_trial(spec, data, checkpoints.Checkpoint(bytes, saved.append, 0)).record
    resumed = trial.run_trial(spec, data, checkpoints.Checkpoint(lambda: saved[3], len, 99)).record
    assert resumed.curves == unbroken.curves
    assert resumed.metrics["test_loss"] == unbroken.metrics["test_loss"]


def test_it_keeps_its_defaults_and_takes_what_is_set():
    own = record_of("Net").settings
    assert (own["hidden"], own["layer.dropout"], own["rate"]) == (8, 0.25, 0.01)
    assert own.keys().isdisjoint(["depth", "width", "dropout", "input_dropout", "heads"])
    specs = plan("Net", dropout=0.5, width=[4, 6], net={"scale": 2.0}, rate=0.1).specs
    assert [spec.options for spec in specs] == [
        {"dropout": 0.5, "hidden": width, "scale": 2.0} for width in (4, 6)
    ]
    assert [spec.point for spec in specs] == [{"width": 4}, {"width": 6}]
    notes = plan("Scheduled", depth=3, weight_decay=0.1, rate=0.1).notes
    assert [(note.code, note.subject) for note in notes] == [
        ("unused_setting", "depth"),
        ("unused_setting", "weight_decay"),
    ]


def test_a_search_and_tuning_vary_only_what_it_reads():
    searched = plan("Net", search=4)
    assert set(searched.searched) == {"rate", "layer.dropout", "scale"}
    (selection,) = searched.selections.values()
    assert len(selection.candidates) == 4
    assert selection.candidates[0] == searched.specs[0]
    assert set(plan("Net", tune=3).searched) == {"rate", "weight_decay", "layer.dropout"}
    assert set(plan("Scheduled", tune=3).searched) == {"rate", "layer.dropout"}


@pytest.mark.parametrize(
    ("asked", "options"),
    [
        ({"budget": 1000}, {"hidden": 100}),
        ({"budget": 1000, "net": {"width_option": "nhid"}}, {"nhid": 100}),
        ({"budget": 85}, {}),
    ],
)
def test_a_budget_sets_the_option_that_is_its_width(asked, options):
    (spec,) = plan("Net", **asked).specs
    assert (spec.options, spec.skip_reason) == (options, "")


def test_a_budget_names_the_flag_if_it_knows_no_width():
    (spec,) = plan("Lazy", budget=1000).specs
    assert "width_option" in spec.skip_reason


@pytest.mark.parametrize(
    ("name", "reason"),
    [("Probabilities", "log-probabilities"), ("Pair", "extra_loss"), ("Narrow", r"[60, 3]")],
)
def test_outputs_that_would_be_scored_wrongly_fail_it(name, reason):
    record = record_of(name)
    assert record.status == "failed"
    assert reason in record.reason


def test_it_cant_change_the_data_of_other_trials():
    data = communities()
    before = data.features.copy()
    assert record_of("Scribbler", data).status == "ok"
    assert np.array_equal(data.features, before)


def test_it_is_skipped_on_signals():
    (spec,) = plan("Net", images()).specs
    assert spec.skip_reason


@pytest.mark.parametrize("name", ["Net", "Lazy", "OnItsGraph"])
def test_it_predicts_on_another_graph_unless_it_was_built_for_its_own(name):
    table = suites.compare(pyg_data(), [network(name)], out="out", **QUICK)
    trained = suites.load("out", table.trial_id[0], trust=True)
    other = pyg_data(communities(count=30))
    if name == "OnItsGraph":
        assert trained.predict().shape == (60, 3)
        with pytest.raises(ValueError, match="its own graph"):
            trained.predict(other)
    else:
        torch.testing.assert_close(trained.predict(other), trained.network.module(other))


def test_it_predicts_new_graphs_in_the_users_units_without_its_data():
    graphs = pyg_graphs(30)
    for graph in graphs:
        graph.y = graph.y + 1000
    table = suites.compare(graphs, [network("Net")], out="out", **QUICK)
    own = suites.load("out", table.trial_id[0], trust=True).predict()
    for copy in Path("out/data").iterdir():
        copy.unlink()
    new = suites.load("out", table.trial_id[0], trust=True).predict(graphs[:5])
    torch.testing.assert_close(new, own[:5])
    assert new.min() > 900


@pytest.mark.parametrize("model", ["pyg:GCN", network("TwoSizes"), network("two_sizes")])
def test_a_module_that_may_be_a_whole_network_is_asked_about(model):
    with pytest.raises(ValueError, match=r"whole=true.*whole=false"):
        toys.plan(communities(), models=[model])


def test_a_function_that_returns_a_layer_is_not_asked_about():
    assert not plan("inner_width").specs[0].settings.network.whole


def test_no_table_gives_a_networks_name_to_one_that_was_wrapped():
    models = {"Poly": user_networks.TwoSizes, "gcn": "gcn"}
    table = suites.compare(pyg_data(), models, out="out", Poly={"whole": True}, **QUICK)
    assert table.parameters[0] == parts.count(user_networks.TwoSizes(6, 64, 3))
    assert "\nPoly & " in Path("out/paper.tex").read_text()
    table = suites.compare(pyg_data(), models, out="out", Poly={"whole": False}, **QUICK)
    assert table.description[0].startswith("2 TwoSizes layers of width 64")
    for name in ("paper.tex", "tables.tex"):
        assert "\nPoly (as a layer) & " in Path("out", name).read_text()
        assert "\nPoly & " not in Path("out", name).read_text()


def test_a_keyword_that_a_layer_needs_is_given_under_a_settings_name():
    (spec,) = plan("NeedsDropout", net={"dropout": 0.125}).specs
    assert spec.options == {"dropout": 0.125}
    assert spec.settings.network.dropout == 0.5


@pytest.mark.parametrize(
    ("name", "call", "glue"),
    [
        ("OnMatrix", "module(x, edge_index)", "def forward(self, x, edge_index)"),
        ("Prop", "Prop(K=in_channels, alpha=out_channels)", "def model(in_channels, out_channels)"),
    ],
)
def test_a_failure_shows_the_call_and_the_glue(name, call, glue):
    reason = record_of(name).reason
    assert call in reason
    assert glue in reason


def test_every_bad_model_is_named_at_once(capsys):
    names = {"a": "WithArguments", "b": "TwoSizes", "c": "Absent", "d": "Net"}
    models = ",".join(network(name, row) for row, name in names.items())
    words = ["--datasets", "warmth", "--models", f"gcn,{models}", "--set", "d.hiden=4"]
    assert cli.main(["run", *words, *toys.QUICK]) == 2
    message = capsys.readouterr().err
    for part in ("4 models", "def model(data)", "b.whole=true", "'Absent'", "'hidden'"):
        assert part in message


def test_assess_compares_it_and_says_which_questions_dont_apply(capsys):
    words = ["--datasets", "warmth", "--set", "net.hidden=100", "--tune", "2", "--out", "out"]
    assert cli.main(["assess", network("Net"), *words, *toys.QUICK]) == 0
    answers = " ".join(capsys.readouterr().out.split())
    assert answers.partition("Is it better")[0].count("? Not shown:") == 3
    assert "Is it better, and at what cost? Not shown: on warmth" in answers
    sizes = pd.read_csv("out/summary.csv").dropna(subset="parameters").set_index("model").parameters
    assert set(sizes.index) == {"net", "gcn", "gat", "sage", "boosting"}
    assert (sizes.drop("boosting") / sizes["net"]).between(0.95, 1.05).all()
    assert json.loads(Path("out/manifest.json").read_text())["against"] == "net"


def test_relate_refuses_it(capsys):
    assert cli.main(["relate", "--models", network("Net")]) == 2
    assert "whole network" in capsys.readouterr().err


def test_a_control_changes_the_graph_that_it_is_given():
    data = communities()
    specs = plan("Net", data, controls=True).specs
    arcs = {spec.control: Setup(spec, data).training_data().num_edges for spec in specs}
    real = data.graph.num_arcs
    assert arcs == {"": real, "no-edges": 0, "rewired": real, "shuffled": real}
    assert dataclasses.replace(specs[1], control="") == specs[0]


@pytest.mark.parametrize("name", ["OptionalGraph", "DataAndEdges", "default_size"])
def test_a_layer_is_not_taken_for_a_whole_network(name):
    record = record_of(name)
    assert (record.status, record.network.kind) == ("ok", "module")


def test_integer_features_stay_so_whatever_their_values():
    graphs = pyg_graphs(30)
    for graph in graphs:
        graph.x, graph.edge_attr = torch.cat([graph.x, graph.x % 2], 1), graph.edge_attr % 2
    table = suites.compare(graphs, [network("Embedded")], out="out", **QUICK)
    assert table.reason[0] == ""
    graphs[0].x = torch.ones_like(graphs[0].x)
    assert suites.load("out", table.trial_id[0], trust=True).predict(graphs[:1]).shape == (1, 1)


@pytest.mark.parametrize("name", ["LossAsValue", "LossAsProperty"])
def test_an_extra_loss_need_not_be_a_method(name):
    record, expected = record_of(name), record_of("Penalised")
    assert record.curves == expected.curves
    assert "extra loss" in record.network.description


@pytest.mark.parametrize(
    ("name", "asked", "advice"),
    [
        ("British", {}, "def optimizer"),
        ("Preparing", {}, "data.x"),
        ("NoOutputs", {"whole": True}, "forward(self, data)"),
        ("Net", {"net": {"hidden": [4, 8]}, "budget": 500}, "can't also be swept"),
        ("Net", {"net": {"hidden": 4}, "width": [4, 8]}, "both set"),
    ],
)
def test_what_would_silently_do_nothing_is_refused(name, asked, advice):
    with pytest.raises(ValueError, match=re.escape(advice)):
        plan(name, **asked)


@pytest.mark.parametrize(("name", "advice"), [("Counting", "buffers"), ("Late", "constructor")])
def test_a_state_outside_its_first_weights_fails_the_trial(name, advice):
    assert advice in record_of(name).reason


def test_parameters_that_never_train_are_named():
    (note,) = (note for note in record_of("Spare").notes if note.code == "untrained_parameters")
    assert note.subject == "decoder.weight"
    assert not record_of("Net").has_note("untrained_parameters")


def test_a_seed_of_its_own_does_not_make_all_seeds_one():
    table = suites.compare(pyg_data(), [network("Seeded")], **QUICK | {"seeds": 3})
    assert table.test_loss.nunique() == 3


def test_a_last_activation_that_cant_reach_the_target_fails_it():
    assert "Sigmoid" in record_of("Squashed", DATA["numbers"]()).reason


def test_with_whole_its_outputs_are_found_by_name_and_its_own_keys_reach_it():
    record = record_of("OtherNames", whole=True)
    assert record.metrics["parameters"] == parts.count(user_networks.TwoSizes(6, 64, 3))
    assert record.network.description.startswith("OtherNames(hidden_channels=64) as it is")
    asked = {"models": "pyg:GAT", "GAT": {"whole": True, "heads": 4}}
    assert toys.plan(communities(), **asked).specs[0].options == {"heads": 4}


def test_assess_keeps_its_size_on_each_data_set():
    words = ["--datasets", "warmth,tags", "--set", "net.hidden=100", "--tune", "1", "--out", "out"]
    assert cli.main(["assess", network("Net"), *words, *toys.QUICK]) == 0
    rows = pd.read_csv("out/summary.csv").query("model == 'net'")
    assert rows.description.str.startswith("Net(hidden=100)").tolist() == [True, True]
