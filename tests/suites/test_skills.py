"""What theory says of each skill, and the map that reports it."""

import csv
import functools
import itertools

import numpy as np
import pytest
import torch

import suites
from suites import cli
from suites.data import catalogue
from suites.plan.skills import LOW, SKILLS, SUCCEEDS
from suites.relations import properties
from suites.relations.probes import SmallLayer
from suites.reporting import answers
from suites.reporting.skills import SkillMap
from suites.store.results import Results
from suites.tasks import TASKS
from suites.tasks.targets import Identities
from tests.suites.relations.constructors import constructor_of, target_of
from tests.suites.reporting import made_up

pytestmark = pytest.mark.usefixtures("untimed", "unchecked", "no_workers")
# These train by the skills' full recipe, for seconds each, so `make test-system` runs them.
full_recipe = pytest.mark.system


@functools.cache
def score(skill, model):
    table = suites.compare(skill, model, device="cpu")
    assert set(table.status) == {"ok"}
    assert set(table.metric) == {"skill"}
    assert table.test_score.between(0, 1).all()
    return table.test_score.mean()


@full_recipe
@pytest.mark.parametrize(
    ("skill", "model"),
    [
        ("smooth", "gcn"),
        ("contrast", "sage"),
        ("degree", "gin"),
        ("lookup", "gatv2"),
        ("range", "tagcn"),
        ("filter", "chebnet-10"),
        ("filter", "bernnet"),
        ("shift", "conv"),
    ],
)
def test_it_succeeds(skill, model):
    assert score(skill, model) > SUCCEEDS == 0.9


@full_recipe
@pytest.mark.parametrize(
    ("skill", "model"),
    [
        ("smooth", "fc"),
        ("degree", "gat"),
        ("lookup", "gcn"),
        *(("range", model) for model in ("gcn", "sage", "gat")),
        ("filter", "gcn"),
        *(("shift", model) for model in ("gcn", "sage", "chebnet")),
    ],
)
def test_it_scores_low(skill, model):
    assert score(skill, model) < LOW == 0.5


@pytest.mark.parametrize(
    ("skill", "behind", "ahead"),
    [("contrast", "gcn", "sage"), pytest.param("lookup", "gat", "gatv2", marks=full_recipe)],
)
def test_it_trails(skill, behind, ahead):
    assert score(skill, behind) < score(skill, ahead) - 0.3


OF_GCN = dict.fromkeys(SKILLS, 0.0) | {"smooth": 1.0, "degree": 0.87, "isomorphism": 0.99}


def abilities(model, **scores):
    """Return what would be said of a real layer, if it had these scores beside GCN."""
    layer = SmallLayer.of(constructor_of(model))
    keys = ("reach", "degree", "linear", "equivariant")
    measured = {key: properties.measure(layer, key).value for key in keys}
    records = [
        made_up.trial(name, dataset=skill, metric="skill", metrics={"test_skill": score})
        for name, of_model in {"mine": scores, "gcn": OF_GCN}.items()
        for skill, score in of_model.items()
    ]
    skills = SkillMap(made_up.every(records, predicted=False, metrics=["skill"]))
    assessed = {"model": "mine", "portrait": measured | {"words": {}}}
    return answers._able(assessed, skills).short


def test_a_layer_fails_only_where_training_could_not_be_the_cause():
    nothing = dict.fromkeys(SKILLS, 0.0)
    assert abilities("sage", **nothing) == (
        "Not shown: it solved no task at which GCN is far behind. It can't count neighbours, pick "
        "out one neighbour by its features, carry a signal over several hops, tell left from right "
        "on a grid or tell graphs with equal degrees apart. In a short training, it did not learn "
        "to average over similar neighbours, compare a vertex with its neighbours or filter by "
        "frequency."
    )
    assert "did not learn to pick out one neighbour" in abilities("gatv2", lookup=0.0)
    assert abilities("linear", **nothing).startswith("No: it can't do any of the tasks")


def test_yes_needs_a_skill_at_which_gcn_is_far_behind():
    assert abilities("tagcn", smooth=1.0, degree=1.0).startswith("Not shown")
    assert abilities("tagcn", smooth=1.0, contrast=0.95, range=0.6).startswith(
        "Yes: it can compare a vertex with its neighbours, where GCN is far behind. It can also "
        "average over similar neighbours. It partly learned to carry a signal over several hops."
    )


@full_recipe
def test_a_layer_that_reaches_four_hops_gets_the_paths_of_three_and_four():
    assert score("range", "chebnet") == pytest.approx(0.5, abs=0.05)


@pytest.mark.needs("igraph", "networkx")
@pytest.mark.parametrize("depth", [5, pytest.param(7, marks=full_recipe)])
def test_gin_leaves_just_the_pairs_that_1_wl_does(tmp_path, depth):
    import networkx as nx

    graphs = [graph for graph in nx.graph_atlas_g() if len(graph) == 7 and nx.is_connected(graph)]
    for graph in graphs:
        nx.set_node_attributes(graph, 0, "colour")
    colours = [nx.weisfeiler_lehman_graph_hash(g, node_attr="colour", iterations=7) for g in graphs]
    degrees = [sorted(dict(graph.degree).values()) for graph in graphs]
    left, alike = (sum(a == b for a, b in itertools.combinations(v, 2)) for v in (colours, degrees))
    assert (len(graphs), left) == (853, 17)

    suites.compare("isomorphism", "gin", depth=depth, seeds=3, out=tmp_path, device="cpu")
    for record in Results(tmp_path).asked():
        assert record.metrics["pairs_left"] == left
        assert record.metrics["test_skill"] == pytest.approx(1 - left / alike)


@full_recipe
@pytest.mark.needs("igraph")
@pytest.mark.parametrize("model", ["gat", target_of("Lower")])
def test_neither_a_mean_nor_the_numbering_tells_graphs_apart(model):
    assert score("isomorphism", model) < 0.01


def test_outputs_that_differ_from_a_copys_count_for_nothing():
    outputs = torch.tensor([0.0, 0, 1, 1, 2, 2.5, 0, 0], dtype=torch.float64)[:, None]
    assert Identities.confused(outputs).nonzero().tolist() == [[0, 2], [0, 3], [1, 2], [2, 3]]


@pytest.mark.parametrize("name", [name for name in SKILLS if name != "isomorphism"])
def test_no_row_is_in_two_parts_and_each_step_has_one_draw_of_one_size(name):
    data = catalogue.load(name)
    assert len(data.stored_splits) == SKILLS[name].splits
    rows = np.concatenate([part for split in data.stored_splits for part in split])
    assert len(set(rows)) == len(rows)
    task, count = TASKS[data.task](data, 0, "cpu", batch=1), data.graph.num_vertices
    assert len({len(piece) for piece in task.batches("train")}) == 1
    piece = task.batches("train")[3]
    batch = task.batch(piece)
    np.testing.assert_array_equal(batch.x[batch.rows], data.features[piece])
    np.testing.assert_array_equal(batch.x, data.features[3 * count : 4 * count])


def test_the_degrees_are_tested_on_vertices_that_no_draw_trained_on():
    data = catalogue.load("degree")
    train, _, test = (set(rows % data.graph.num_vertices) for rows in data.split(0))
    assert not train & test


def test_the_report_has_one_map_and_says_what_each_skill_needs(tmp_path, capsys):
    flags = "--suite skills --datasets degree,shift --models gin,<b>=conv --epochs 2 --no-tracking"
    assert cli.command("run", [*flags.split(), "--out", str(tmp_path)]) == 0
    printed, page = capsys.readouterr().out, (tmp_path / "report.html").read_text()
    assert [path.name for path in (tmp_path / "figures").glob("*.svg")] == ["skills-map.svg"]
    for text in (printed, page, (tmp_path / "tables.md").read_text()):
        assert "count neighbours" in text
        assert "at degree: a convolution needs vertices on a regular grid" in text
    assert "<b>" not in page
    assert "not the skills' own: epochs for gin and <b>" in printed
    with (tmp_path / "summary.csv").open() as file:
        means = {(row["dataset"], row["model"]): row["mean"] for row in csv.DictReader(file)}
    line = next(line for line in printed.splitlines() if line.startswith("gin "))
    assert line.split()[1:] == [f"{float(means[name, 'gin']):.2f}" for name in ("degree", "shift")]


def test_a_skill_beside_other_data_keeps_its_own_recipe_and_table(scratch, capsys):
    flags = "--datasets range,tags --models gcn --epochs 1 --seeds 1 --no-tracking"
    assert cli.command("run", flags.split()) == 0
    printed = capsys.readouterr().out
    assert "range: can it carry a signal over several hops?" in printed
    assert "tags, paper recipe" in printed
    assert "range, paper recipe" not in printed


def test_a_trained_skill_predicts_again_and_an_untrained_one_says_why_not(scratch):
    table = suites.compare(["shift", "isomorphism"], "gcn", epochs=1, out=scratch)
    trained, untrained = table.trial_id
    assert suites.load(scratch, trained).predict().shape == (136 * 256, 1)
    with pytest.raises(ValueError, match="nothing is trained on isomorphism"):
        suites.load(scratch, untrained)


def test_the_seeds_of_a_skill_can_be_stacked():
    alone, stacked = (
        suites.compare("contrast", "sage", epochs=1, seeds=2, stack=n) for n in (0, 2)
    )
    assert list(stacked["stack"]) == [2, 2]
    np.testing.assert_allclose(stacked.test_score, alone.test_score, atol=1e-3)
