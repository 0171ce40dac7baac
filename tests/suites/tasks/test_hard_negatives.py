import dataclasses
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score

import suites
from suites.core import influence
from suites.core.metrics import METRICS
from suites.data import hard_negatives, links
from suites.reporting.report import Report
from suites.store.results import Results
from suites.train import trial
from suites.train.setup import Setup
from tests.suites.toys import communities, plan, pyg_data
from unified import Graph


def split_of(data, hard=True):
    return links.held_out(dataclasses.replace(links.as_link_task(data), hard_negatives=hard), 0)


def pools_of(data):
    rows = np.concatenate(data.split(0)[1:])
    return np.split(data.pairs[rows], np.flatnonzero(data.labels[rows, 0] == 1)[1:])


def test_each_held_out_edge_has_its_own_negatives_which_share_an_end_and_are_no_edge():
    whole = communities(150)
    hard, easy = split_of(whole), split_of(whole, hard=False)
    assert hard.graph.fingerprint == easy.graph.fingerprint
    real = set(map(tuple, whole.graph.edge_index.T.tolist()))
    for edge, *negatives in pools_of(hard):
        pairs = set(map(tuple, np.array(negatives).tolist()))
        assert tuple(edge) in real
        assert [sum(end in pair for pair in pairs) for end in edge] == [15, 15]
        assert not pairs & real


def test_training_draws_held_out_edges_and_hard_negatives_as_often_as_other_pairs():
    planned = plan(communities(60), models="gcn", task="link", negatives="hard")
    setup = Setup(planned.specs[0], planned.datasets[planned.specs[0].dataset])
    data, task = setup.data, setup.task()
    held = np.concatenate(data.split(0)[1:])
    assert task._are_allowed(torch.tensor(data.pairs[held])).all()
    assert not task._are_allowed(data.graph.edge_index.T).any()


def test_boosting_is_not_stopped_by_the_share_of_hard_negatives():
    data = communities(150)
    spec = plan(data, models="boosting", task="link", negatives="hard").specs[0]
    network = trial.solved(Setup(spec, links.as_link_task(data)))[0]
    assert len(network.predictors[0].roots) == 100


def test_the_best_pair_under_each_heuristic_of_the_training_graph_is_among_them():
    whole = communities(150)
    hard = split_of(whole)
    real, training = (nx.Graph(data.graph.edge_index.T.tolist()) for data in (whole, hard))
    unit = whole.features / np.linalg.norm(whole.features, axis=1, keepdims=True)
    for (end, _), *negatives in pools_of(hard)[:10]:
        free = [other for other in training if other != end and not real.has_edge(end, other)]
        allocation = nx.resource_allocation_index(training, [(end, other) for other in free])
        heuristics = [
            {other: score for _, other, score in allocation},
            nx.pagerank(training, 0.85, {end: 1}),
            unit @ unit[end],
        ]
        for scores in heuristics:
            assert max(free, key=scores.__getitem__) in np.array(negatives)


def test_they_cross_the_sides_of_a_two_sided_graph():
    random = np.random.default_rng(0)
    ends = np.stack([random.integers(40, size=400), random.integers(40, 100, size=400)])
    data = dataclasses.replace(communities(100), graph=Graph(np.hstack([ends, ends[::-1]]), 100))
    pairs = split_of(data).pairs
    assert ((pairs < 40).sum(1) == 1).all()


def test_a_graph_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(hard_negatives, "MOST_PAIRS", 100)
    with pytest.raises(ValueError, match="too large for hard negatives"):
        plan(communities(), models="gcn", task="link", negatives="hard")


@pytest.mark.parametrize("pools", [[(30, 40)], [(1, 9), (1, 25), (1, 4), (1, 30)]])
def test_mrr_and_hits_rank_each_edge_within_its_pool_as_ogb_does(pools):
    random = np.random.default_rng(0)
    drawn = [(random.integers(9, size=edges), random.integers(9, size=n)) for edges, n in pools]
    scores = torch.tensor(np.concatenate([part for pool in drawn for part in pool]) * 1.0)[:, None]
    truth = torch.tensor(np.concatenate([np.repeat([1.0, 0.0], pool) for pool in pools]))[:, None]
    beaten = [(others > x, others >= x) for edges, others in drawn for x in edges]
    ranks = np.array([1 + (above.sum() + level.sum()) / 2 for above, level in beaten])
    assert float(METRICS["mrr"].score(scores, truth)) == pytest.approx(np.mean(1 / ranks))
    for k in (1, 3, 10):
        expected = np.mean([level.sum() < k for _, level in beaten])
        assert float(METRICS[f"hits_at_{k}"].score(scores, truth)) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["ap", "mrr", "hits_at_20"])
def test_the_influence_gives_the_spread_of_the_score_over_samples(name):
    random, scores, variances = np.random.default_rng(0), [], []
    truth = np.repeat([1.0, 0.0], [300, 300])[:, None]
    for _ in range(300):
        outputs = random.normal(truth * 1.2)
        scores.append(float(METRICS[name].score(torch.tensor(outputs), torch.tensor(truth))))
        shifts = METRICS[name].influence({"outputs": outputs, "target": truth})
        variances.append(shifts @ shifts)
    # AP's also covers the share of positives, which is fixed here.
    assert 0.85 < np.sqrt(np.mean(variances)) / np.std(scores) < 1.45


def test_aps_influence_is_its_derivative_by_each_rows_weight():
    random = np.random.default_rng(0)
    truth, scores = 1.0 * (random.random(40) < 0.3), random.integers(12, size=40) * 1.0
    nudged = [
        average_precision_score(truth, scores, sample_weight=1 + 1e-6 * row) for row in np.eye(40)
    ]
    expected = (np.array(nudged) - average_precision_score(truth, scores)) / 1e-6
    shifts = influence.ap({"outputs": scores, "target": truth})
    np.testing.assert_allclose(shifts, expected, atol=1e-6)


@pytest.mark.usefixtures("scratch", "untimed", "unchecked")
def test_each_kind_of_negative_has_its_own_table_metric_and_trivial_scores():
    asked = {"task": "link", "negatives": ["random", "hard"], "seeds": 2, "epochs": 20, "width": 8}
    suites.compare(pyg_data(communities(150)), "gcn,boosting", out="out", decoder="mlp", **asked)
    easy, hard = Report(Results(Path("out"))).comparisons
    assert (easy.metric.name, hard.metric.name) == ("auc", "mrr")
    assert easy.tested
    assert hard.tested
    scores = [each.trivial_score("Adamic–Adar", METRICS["auc"]).mean for each in (easy, hard)]
    assert scores[0] > scores[1]


def test_hits_may_be_spelled_as_papers_do():
    planned = plan(communities(), models="gcn", task="link", metric="Hits@10")
    assert planned.specs[0].metric == "hits_at_10"
