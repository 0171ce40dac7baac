"""The candidates that `--search` draws, and the ranges that a user gives it."""

import itertools

import pytest

from suites.config import spaces
from suites.config.experiments import Experiment
from suites.config.recipes import OPTION
from suites.config.spec import Code
from suites.models import registry
from suites.models.model import Blueprint
from suites.networks import parts
from suites.store import experiment_files
from suites.tasks import TASKS
from suites.train.setup import Setup
from tests.suites import toys
from tests.suites.toys import communities, plan
from unified import layers


def candidates(data=None, **asked):
    planned = plan(data or communities(), **{"models": "gcn", "search": 13, **asked})
    return planned.selections[planned.specs[0]].candidates


def test_the_space_has_the_skeleton_and_the_layers_own_options():
    def varied(model, data=None):
        _, *drawn = (spec.settings.flat() | spec.options for spec in candidates(data, models=model))
        return {key for key in drawn[0] if len({values[key] for values in drawn}) > 1}

    skeleton = {"depth", "width", "norm", "skip", "dropout", "rate"}
    assert varied("gcn") == skeleton
    assert varied("chebnet") == skeleton | {"terms"}
    assert varied("fagcn") == skeleton | {"eps"}
    assert varied("gcn", toys.images()) == {"depth", "width", "rate"}


def test_each_range_that_a_layer_declares_is_of_an_option_that_it_uses():
    data, task = communities(), TASKS["vertex"]
    (usual,) = plan(data, models="gcn").specs
    for name, cls in layers.REGISTRY.items():
        model = registry.resolve(Code(name))
        assert cls.search_ranges.keys() <= model.layer.keywords.keys(), name
        point = next(spaces.points(model.search_ranges({})))
        settings = {key for key in point if not key.startswith(OPTION)}
        blueprint = Blueprint(task, usual.changed(point).settings, task.layout(data))
        assert not settings & model.unused(blueprint).keys(), name


def test_the_draws_are_those_that_stored_searches_replay():
    first = list(itertools.islice(spaces.points(spaces.USUAL | {"depth": "1..4"}), 11))
    network = {"depth": 2, "width": 256, "norm": "none", "skip": True}
    assert network | {"dropout": 0.7, "rate": 0.012} in first
    assert candidates(search=5) == candidates(search=13)[:5]


def test_a_users_ranges_replace_and_extend_the_space_and_a_set_key_stays():
    ranges = {"depth": "3..4", "norm": ["batch"], "gat": {"negative_slope": "0.0..0.5"}}
    _, *drawn = candidates(models="gat", ranges=ranges, width=16)
    networks = {tuple(spec.settings[key] for key in ("depth", "norm", "width")) for spec in drawn}
    assert networks == {(3, "batch", 16), (4, "batch", 16)}
    slopes = [spec.options["negative_slope"] for spec in drawn]
    assert 0 <= min(slopes) < 0.05
    assert 0.45 < max(slopes) <= 0.5


def test_a_range_that_is_not_searched_is_noted():
    asked = {"ranges": {"width": [8], "momentum": "0.1..0.9"}, "width": 4, "search": 2}
    notes = plan(communities(), models="gcn", **asked).notes
    subjects = [note.subject for note in notes if note.code == "unsearched_range"]
    assert subjects == ["width", "momentum"]


@pytest.mark.parametrize("model", ["gcn", "gat", "chebnet"])
def test_the_budget_holds_for_every_candidate(model):
    data = communities()
    drawn = candidates(data, models=model, budget=20_000, search=8)
    assert len(drawn) == 8
    assert len({spec.settings["depth"] for spec in drawn}) > 2
    for spec in drawn:
        assert parts.count(Setup(spec, data).network()) == pytest.approx(20_000, rel=0.05)


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"ranges": {"depth": "4..2"}}, "no lower"),
        ({"ranges": {"depth": "1.5..3"}}, "whole number"),
        ({"ranges": {"depth": 3}}, "a list, or LOW..HIGH"),
        ({"ranges": {"depth": "deep"}}, "a list, or LOW..HIGH"),
        ({"ranges": {"depth": []}}, "empty list"),
        ({"ranges": {"dropout": "0..1"}}, "below 1"),
        ({"ranges": {"dept": [1]}}, "did you mean 'depth'"),
        ({"ranges": {"seeds": [1]}}, "can't have a range"),
        ({"ranges": {"gcn": {"eps": [1]}}}, "unknown key 'eps'"),
        ({"ranges": {"depth": [1]}, "search": 0}, "add --search"),
        ({"search": 10**6}, "the limit is 1,000"),
        ({"against": "gnc"}, "unknown row for --against 'gnc'"),
    ],
)
def test_bad_requests_are_refused_with_their_cause(asked, words):
    with pytest.raises(ValueError, match=words):
        plan(communities(), **{"models": "gcn", "search": 2, **asked})


def test_ranges_come_back_from_an_experiment_file(tmp_path):
    ranges = {"dropout": "0..0.5", "gat": {"heads": [2], "layer": {"dropout": "0.1..0.2"}}}
    asked = Experiment().changed({"search": 3, "against": "gat", "ranges": ranges})
    assert asked.ranges_for("gat") == {
        "dropout": "0.0..0.5", "heads": [2], "layer.dropout": "0.1..0.2",
    }  # fmt: skip
    (tmp_path / "e.toml").write_text(experiment_files.as_toml(asked))
    assert experiment_files.read(tmp_path / "e.toml")[0] == asked
