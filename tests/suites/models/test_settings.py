"""A setting is shown if, and only if, it changes what is learnt."""

import dataclasses
from pathlib import Path

import pytest

import suites
from suites.config.recipes import SETTINGS
from suites.data import generated, links
from suites.train import trial
from suites.train.setup import Setup
from tests.suites.toys import communities, images, module, plan

OTHER = {
    "depth": 3, "width": 8, "norm": "layer", "activation": "elu", "dropout": 0.7,
    "input_dropout": 0.4, "graph_layers": "last", "start": "normal", "bias": False, "terms": 5,
    "hops": 1, "heads": 4, "kernel_size": 2, "alpha": 0.6, "lambda_max": 1.3,
    "attention_dropout": 0.5, "feature_dropout": 0.5, "optimiser": "sgd", "rate": 0.1,
    "momentum": 0.5, "rate_decay": 0.5, "weight_decay": 0.3, "decay_on": "first", "epochs": 4,
    "batch": 7, "pool": "max", "skip": True, "linear_input": True,
}  # fmt: skip
# These choose the skeleton, the data, or which epoch's weights count.
UNTRIED = {"network", "residual", "block", "loops", "raw_features", "keep", "patience", "refit"}


def test_every_setting_is_tried():
    assert {*OTHER, *UNTRIED} == set(SETTINGS)


@pytest.mark.parametrize(
    ("data", "model", "settings"),
    [
        (communities(), "gcn", {}),
        (communities(), "gat", {"residual": True, "optimiser": "sgd"}),
        (communities(), "appnp", {"depth": 1}),
        (communities(), "chebnet", {"decay_on": "dense"}),
        (communities(), "gat", {"implementation": "pyg"}),
        (communities(), module("Blend"), {"weight_decay": 0}),
        (communities(), "gat", {"block": "classic", "residual": True, "depth": 1}),
        (communities(), "agnn", {"block": "classic"}),
        (generated.colourings("toy", None, 20), "gcn", {"block": "classic", "norm": "none"}),
        (images(), "tagcn", {"block": "classic"}),
        (images(), "tagcn", {}),
        (images(), "conv", {"network": "C2-P4-FC4"}),
        (images(), "fc", {}),
        (images(), "head", {}),
        (generated.compounds("toy", None, 20), "gat", {"depth": 2}),
        (generated.colourings("toy", None, 20), "gcn", {"depth": 1, "norm": "none"}),
        (links.as_link_task(communities()), "gat", {}),
        (links.as_link_task(communities()), "gcn", {"depth": 1}),
    ],
)
def test_a_setting_is_listed_where_it_changes_the_losses(data, model, settings):
    def losses(spec):
        return trial.run_trial(spec, data).record.curves["train_loss"]

    usual = {"width": 4, "heads": 2, "epochs": 3, "weight_decay": 0.05, "test": False}
    usual |= {"decay_on": "all", "dropout": 0.2}
    (spec,) = plan(data, models=[model], **usual | settings).specs
    listed, before, wrong = Setup(spec, data).settings, losses(spec), []
    for key, value in OTHER.items():
        refused = data.task == "signal" and key in ("norm", "graph_layers")
        # A single layer is both "first" and "all". Blend takes a dropout, and ignores it.
        same = value == getattr(spec.settings, key) or (
            key == "decay_on" and spec.settings.depth < 2
        )
        if refused or same or (key, model) == ("attention_dropout", module("Blend")):
            continue
        changed = dataclasses.replace(spec, settings=spec.settings.changed({key: value}))
        either = key in listed or key in Setup(changed, data).settings
        if (losses(changed) != before) != either:
            wrong.append(key)
    assert wrong == []


def test_the_report_of_digits_has_no_dropout_and_has_the_layers_own_defaults(scratch):
    asked = {"seeds": 1, "epochs": 1, "test": False, "dropout": 0.9, "width": 2}
    table = suites.compare("digits", ["tagcn", "chebnet", "conv"], out="out", **asked)
    said = Path("out/tables.md").read_text("utf-8").partition("settings\n")[2].partition("##")[0]
    assert " dropout" not in said
    assert "| model | terms | hops | kernel\\_size |" in said
    assert "dropout does nothing for tagcn, chebnet, conv" in table.attrs["notes"][-1]


@pytest.mark.parametrize(
    ("asked", "note"),
    [
        ({"keep": "last", "patience": 5}, "patience does nothing for gcn: with keep='last'"),
        ({"decay_on": "dense", "weight_decay": 0.1}, "decay_on does nothing for gcn"),
        ({"momentum": 0.9}, "momentum does nothing for gcn: only the optimiser sgd"),
        ({"gcn": {"hops": 5}}, "hops does nothing for gcn: the layer has no such option"),
        ({"budget": 500, "width": 8}, "width does nothing for gcn: --budget sets it"),
        ({"gat": {"heads": 2}}, "the settings of gat do nothing"),
    ],
)
def test_a_setting_that_does_nothing_gets_a_note(asked, note):
    assert any(note in one for one in plan(communities(), models=["gcn"], **asked).notes)


def test_a_setting_that_counts_in_part_of_a_sweep_gets_none():
    asked = {"optimiser": ["adam", "sgd"], "momentum": 0.9}
    assert plan(communities(), models=["gcn"], **asked).notes == []
