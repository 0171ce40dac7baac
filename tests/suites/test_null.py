"""The whole pipeline on labels that are pure noise: nothing is learned, and nobody wins.

Each case is one in which a leak or a wrong count would look like skill. All are read from
`summary.csv`, as a user would read them.
"""

import math
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from torch_geometric.data import Batch, Data

import suites
from suites import cli
from suites.reporting import page
from suites.reporting.statistics import LEVEL
from suites.tasks import Task
from suites.train import randomness

QUICK = {"threads": 1, "device": "cpu", "width": 16, "dropout": 0, "seeds": 2}
# Networks that learn their training rows by heart, and keep the weights that have.
MEMORISING = {"width": 64, "rate": 0.02, "weight_decay": 0, "keep": "last", "epochs": 40}
pytestmark = pytest.mark.usefixtures("scratch", "untimed", "unchecked")


@pytest.fixture(autouse=True)
def _no_page(monkeypatch):
    monkeypatch.setattr(page, "html", lambda *_: "")


def competitors(folder):
    table = pd.read_csv(Path(folder, "summary.csv"))
    return table[table.chosen]


def compared(data, models, **settings):
    out = f"out{len(list(Path().iterdir()))}"
    suites.compare(data, models, out=out, **QUICK | settings)
    return competitors(out)


def assert_chance(scores, rows):
    """Each AUC is within three standard errors of a half, on so many independent rows."""
    assert len(scores)
    assert np.abs(np.asarray(scores) - 0.5).max() < 3 * math.sqrt(1 / (3 * rows))


def assert_no_winner(table):
    """Every model was tested, and no more were ruled out than the level explains."""
    assert table.gap_high.notna().all()
    assert (table.gap_high < 0).sum() <= stats.binom.ppf(0.95, len(table), LEVEL)


def floats(values):
    return torch.tensor(values, dtype=torch.float32)


def noise_graph(random, vertices, features=16):
    ends = random.integers(vertices, size=(2, 2 * vertices))
    return Data(
        x=floats(random.normal(size=(vertices, features))),
        y=torch.tensor(random.permutation(vertices) % 2),
        edge_index=torch.tensor(np.hstack([ends, ends[::-1]])),
    )


def test_a_sweep_over_several_splits_scores_at_chance(monkeypatch):
    """Each split's validation rows are the other's test rows, so one choice for both is a leak."""
    seeded = randomness.seeded  # a point then guesses alike on both splits, as if it had learned
    monkeypatch.setattr(randomness, "seeded", lambda seed, device: seeded(0, device))
    random, tables, third = np.random.default_rng(0), [], torch.arange(90) // 30
    for _ in range(14):
        data = noise_graph(random, 90, 64)
        data.train_mask = torch.stack([third == 0, third == 0], 1)
        data.val_mask = torch.stack([third == 1, third == 2], 1)
        data.test_mask = data.val_mask.flip(1)
        sweep = {"width": list(range(4, 12)), "rate": 1e-6}  # as good as eight random guesses
        tables.append(compared(data, "fc", splits=2, seeds=1, epochs=1, **sweep))
    assert_chance([pd.concat(tables)["mean"].mean()], rows=14 * 60)


@pytest.mark.parametrize("tuning", [{"search": 4, "ranges": {"depth": "1..2"}}, {"tune": 5}])
def test_a_search_scores_at_chance(tuning):
    data = noise_graph(np.random.default_rng(0), 400)
    table = compared(data, "fc,gcn", splits=3, seeds=1, epochs=10, **tuning)
    assert_chance(table["mean"], rows=180)
    assert_no_winner(table)


@pytest.mark.parametrize("tuning", [{"search": 4, "ranges": {"depth": "1..2"}}, {"tune": 4}])
def test_a_search_chooses_the_same_whatever_the_test_labels(tuning):
    """A leak of the best of four would gain too little for a score to show it."""
    data, third, tables = noise_graph(np.random.default_rng(0), 90), torch.arange(90) // 30, []
    data.train_mask, data.val_mask, data.test_mask = (third == part for part in range(3))
    for _ in range(2):
        tables.append(suites.compare(data, "fc,gcn", epochs=10, **QUICK | {"seeds": 1} | tuning))
        data.y = torch.where(data.test_mask, 1 - data.y, data.y)
    chosen = ["rate", "validation_loss"]
    pd.testing.assert_frame_equal(tables[0][chosen], tables[1][chosen])
    assert list(tables[0].test_auc + tables[1].test_auc) == pytest.approx([1, 1])


def test_a_sweep_is_chosen_on_validation_rows_that_have_one_class():
    data, third = noise_graph(np.random.default_rng(0), 90), torch.arange(90) // 30
    data.train_mask, data.val_mask, data.test_mask = (third == part for part in range(3))
    data.y[data.val_mask] = 1
    assert len(compared(data, "fc", epochs=2, width=[4, 5, 6])) == 1


def test_a_class_that_only_copies_can_split_is_named_in_the_finding_and_the_paper():
    random = np.random.default_rng(0)
    graphs = [noise_graph(random, 4).update({"y": torch.tensor([n < 2])}) for n in range(60)]
    suites.compare(graphs + graphs[:2] * 5, "fc", out="out", epochs=1, **QUICK)
    finding = Path("out/tables.md").read_text().split("\n\n")[1]
    for text in (finding, Path("out/paper.tex").read_text()):
        assert "the scores partly measure memory" in text
        assert "every test row of the class" in text


def test_a_report_refuses_to_narrow_its_intervals_when_the_units_are_lost(capsys):
    data = noise_graph(np.random.default_rng(0), 90)
    before = compared(data, "fc,gcn", epochs=1)
    shutil.rmtree("out0/units")
    assert cli.main(["report", "out0"]) == cli.BAD_INPUT
    assert "run the same command again" in capsys.readouterr().err
    suites.compare(data, "fc,gcn", out="out0", **QUICK | {"epochs": 1})
    pd.testing.assert_frame_equal(competitors("out0"), before)


def test_copies_of_graphs_score_at_chance():
    random = np.random.default_rng(0)
    graphs = [noise_graph(random, 4, 32).update({"y": torch.tensor([n % 2])}) for n in range(200)]
    table = compared(graphs * 3, "fc,gcn", batch=600, **MEMORISING)
    assert_chance(table["mean"], rows=40)
    assert_no_winner(table)


def test_copies_of_signals_score_at_chance():
    signals = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 32))).add_prefix("v")
    pd.concat([signals.assign(label=["a", "b"] * 100)] * 3).to_csv("signals.csv", index=False)
    words = ["run", "--signals", "signals.csv", "--label", "label", "--models", "fc,gcn"]
    words += ["--seeds", "2", "--threads", "1", "--device", "cpu", "--no-tracking", "--out", "out"]
    for key, value in (MEMORISING | {"dropout": 0, "batch": 600}).items():
        words += ["--set", f"{key}={value}"]
    assert cli.main(words) == 0
    assert_chance(competitors("out")["mean"], rows=40)
    assert_no_winner(competitors("out"))


def test_random_links_between_two_sides_score_at_chance():
    random = np.random.default_rng(0)
    ends = np.stack([random.integers(450, size=2500), 450 + random.integers(50, size=2500)])
    ends = np.unique(ends, axis=1)
    data = Data(edge_index=torch.tensor(np.hstack([ends, ends[::-1]])), num_nodes=500)
    table = compared(data, "gcn,sage", task="link", epochs=30)
    assert_chance(table["mean"], rows=470)
    assert_no_winner(table)


@pytest.mark.parametrize("items", [100, 4000])
def test_degrees_give_no_link_away_where_most_users_have_one_edge(items):
    random = np.random.default_rng(0)
    ends = np.stack([random.integers(4000, size=4000), 4000 + random.integers(items, size=4000)])
    data = Data(edge_index=torch.tensor(np.unique(ends, axis=1)), num_nodes=4000 + items)
    trivial = suites.compare(data, "gcn", task="link", epochs=1, **QUICK).attrs["trivial"]
    assert_chance([trivial["data"]["degree product"][0]["test_auc"]], rows=800)


@pytest.mark.parametrize("target", ["classes", "numbers"])
def test_diverging_seeds_gain_nothing(monkeypatch, target):
    """Every other trial has NaN outputs on some of the rows, and one rate diverges outright."""
    predict, data, scored = Task.predict, noise_graph(np.random.default_rng(0), 600), []
    positive = data.y == 1
    if target == "numbers":
        data.x *= 0.1  # so that a network begins near the mean
        data.y = floats(np.random.default_rng(1).normal(size=(600, 2)) * [1, 10])

    def sometimes_nan(task, network, rows):
        outputs = predict(task, network, rows)
        if rows is task.rows["test"]:
            scored.append(rows)
            if len(scored) % 2:
                outputs[positive[rows], 1] = torch.nan
        return outputs

    monkeypatch.setattr(Task, "predict", sometimes_nan)
    table = compared(data, "fc,gcn", seeds=4, epochs=5, rate=[0.01, 1e9])
    if target == "classes":
        assert_chance(table["mean"], rows=120)
    else:  # the mean of two RMSEs, whose spreads are 1 and 10
        assert list(table["mean"]) == pytest.approx([5.5, 5.5], rel=0.15)
    assert_no_winner(table)
    assert list(table.diverged) == [2, 2]


def test_noise_that_held_out_graphs_share_makes_no_winner():
    """Each graph has one class and features of its own, so a model is right on all or none."""
    random, tables = np.random.default_rng(0), []
    for _ in range(20):
        graphs = [noise_graph(random, 30, 8) for _ in range(16)]
        for number, graph in enumerate(graphs):
            graph.x = (0.2 * graph.x + floats(random.normal(size=8))).exp()
            graph.y[:] = torch.tensor(random.random(30) < (0.9 if number % 2 else 0.1))
        data = Batch.from_data_list(graphs)
        data.train_mask, data.test_mask = data.batch < 10, data.batch >= 12
        data.val_mask = ~(data.train_mask | data.test_mask)
        tables.append(compared(data, "svm,naive_bayes"))
    assert_no_winner(pd.concat(tables))
