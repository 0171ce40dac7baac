"""A setting is shown if, and only if, it changes what is learnt."""

from pathlib import Path

import pytest

import suites
from suites.config.recipes import SETTINGS
from suites.data import generated, links
from suites.train import trial
from suites.train.setup import Setup
from tests.suites.toys import communities, images, module, plan

pytestmark = pytest.mark.usefixtures("unchecked", "no_workers")
OTHER = {
    "depth": 3, "width": 8, "norm": "layer", "activation": "elu", "dropout": 0.7,
    "input_dropout": 0.4, "graph_layers": "last", "start": "normal", "bias": False, "terms": 5,
    "hops": 1, "heads": 4, "kernel_size": 2, "alpha": 0.6, "lambda_max": 1.3,
    "attention_dropout": 0.5, "feature_dropout": 0.5, "optimiser": "sgd", "rate": 0.1,
    "momentum": 0.5, "rate_decay": 0.5, "weight_decay": 0.3, "decay_on": "first", "epochs": 4,
    "batch": 7, "pool": "max", "skip": True, "linear_input": True, "feed_forward": True,
    "head_layers": 1, "head_halves": False, "head_dropout": 0.5, "decoder": "mlp",
    "schedule": "cosine", "warm_up": 3, "encoding": "laplacian", "encoding_size": 2,
    "virtual_node": True, "label_rate": 0.5, "edge_noise": 0.5, "plain_last": True,
}  # fmt: skip
# These choose the model, the skeleton, the data, or which epoch's weights count.
UNTRIED = {"whole", "width_option", "network", "residual", "block", "loops", "raw_features"}
UNTRIED |= {"keep", "patience", "refit"}
# Three epochs on balanced classes don't show these. They have tests of their own.
UNTRIED |= {"plateau_epochs", "least_rate", "loss", "negatives"}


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
        (communities(), "gcn", {"block": "plus", "head_layers": 2, "width": 12}),
        (communities(), "gcn", {"encoding": "rwse", "schedule": "cosine"}),
        (generated.compounds("toy", None, 20), "gcn", {"block": "plus", "head_layers": 2}),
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

    def shown(spec):
        setup = Setup(spec, data)
        return setup.model.settings(setup.blueprint)

    usual = {"width": 4, "heads": 2, "epochs": 3, "weight_decay": 0.05, "test": False}
    usual |= {"decay_on": "all", "dropout": 0.2, "warm_up": 2}
    (spec,) = plan(data, models=[model], **usual | settings).specs
    listed, before, wrong = shown(spec), losses(spec), []
    for key, value in OTHER.items():
        refused = data.task == "signal" and key in ("norm", "graph_layers")
        # A single layer is both "first" and "all". Blend takes a dropout, and ignores it.
        same = value == spec.settings[key] or (key == "decay_on" and spec.settings["depth"] < 2)
        # The noise is the whole table's, and stands with a row that ignores the edges too.
        same |= key == "edge_noise" and model in ("conv", "fc", "head")
        if refused or same or (key, model) == ("attention_dropout", module("Blend")):
            continue
        changed = spec.changed({key: value})
        either = key in listed or key in shown(changed)
        if (losses(changed) != before) != either:
            wrong.append(key)
    assert wrong == []


def test_the_report_of_digits_has_no_dropout_and_has_the_layers_own_defaults(scratch):
    asked = {"seeds": 1, "epochs": 1, "test": False, "dropout": 0.9, "width": 2}
    table = suites.compare("digits", ["tagcn", "chebnet", "conv"], out="out", **asked)
    appendix = (
        Path("out/tables.md").read_text("utf-8").partition("settings\n")[2].partition("##")[0]
    )
    assert " dropout" not in appendix
    assert "| model | terms | hops | kernel\\_size |" in appendix
    assert "dropout does nothing for tagcn, chebnet, conv" in table.attrs["notes"][-1]


@pytest.mark.parametrize(
    ("asked", "code", "subject"),
    [
        ({"keep": "last", "patience": 5}, "unused_setting", "patience"),
        ({"decay_on": "dense", "weight_decay": 0.1}, "unused_setting", "decay_on"),
        ({"momentum": 0.9}, "unused_setting", "momentum"),
        ({"gcn": {"hops": 5}}, "unused_setting", "hops"),
        ({"budget": 500, "width": 8}, "unused_setting", "width"),
        ({"gat": {"heads": 2}}, "no_such_row", "gat"),
    ],
)
def test_a_setting_that_does_nothing_gets_a_note(asked, code, subject):
    notes = plan(communities(), models=["gcn"], **asked).notes
    assert (code, subject) in [(note.code, note.subject) for note in notes]


def test_a_setting_that_counts_in_part_of_a_sweep_gets_none():
    asked = {"optimiser": ["adam", "sgd"], "momentum": 0.9}
    assert plan(communities(), models=["gcn"], **asked).notes == []
