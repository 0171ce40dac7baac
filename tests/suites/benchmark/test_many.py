"""The cases of many seeds and of many graphs."""

import dataclasses

import pytest
import torch

from suites.benchmark import cases, page, products, race, targets
from suites.benchmark.results import Conditions, Entry, Result
from suites.data import catalogue, generated
from suites.reporting.formats import in_markdown
from tests.suites import toys
from unified import Graph, layers
from unified.kernels import backends

QUICK = Conditions("cpu", 1, seconds=1e-6, most_rounds=1)
CASES = cases.every_case([*cases.OPTIONS, "gin", "sage"], 0.03, ["command"])
ON_GRAPHS = [case for case in CASES if case.group in ("epochs", "loops") and case.batch == 32]


@pytest.mark.parametrize("case", ON_GRAPHS, ids=lambda case: case.name)
@pytest.mark.parametrize("categories", [(), (3,)])
def test_every_epoch_starts_from_the_same_network(case, categories, monkeypatch):
    data = generated.colourings("nci1", None, 50)
    codes = (torch.arange(len(data.features)) % 3).float()[:, None].numpy()
    data = dataclasses.replace(data, features=codes, categories=categories)
    monkeypatch.setattr(catalogue, "load", lambda *_: data)
    result = race.run(dataclasses.replace(case, batch=8), QUICK)
    assert list(result.timed) == ["ours", *case.peers], result.entries
    assert max(entry.error for entry in result.entries) < 1e-5


@pytest.mark.parametrize("model", ["gcn", "gin", "gat"])
@pytest.mark.parametrize("make", [generated.colourings, generated.compounds])
def test_ten_folds_are_one_stack_whose_first_member_is_pygs_network(
    model, make, monkeypatch, tmp_path
):
    monkeypatch.setattr(catalogue, "load", lambda *_: make("nci1", None, 40))
    monkeypatch.setattr(race.measure, "once_ms", lambda work, device: (work(), 100.0)[1])
    case = next(case for case in CASES if (case.group, case.model) == ("folds", model))
    result = race.run(dataclasses.replace(case, batch=8), QUICK)
    times = {name: entry.median_ms for name, entry in result.timed.items()}
    assert times == {"ours": 10, "loader": 100}, result.entries
    assert max(entry.error for entry in result.entries) < 1e-5
    assert "an epoch of each" in page.body(tmp_path, [result], {"device": "cpu"})


def test_a_table_of_seeds_has_each_contender_on_its_page(monkeypatch, tmp_path):
    monkeypatch.setattr(
        catalogue, "load", lambda *_: dataclasses.replace(toys.communities(), name="cora")
    )
    result = race.run(next(case for case in CASES if case.name == "seeds/gcn/Cora"), QUICK)
    assert list(result.timed) == ["ours", "singly", "edge_index", "tuned csr", "products"]
    assert result.facts == {"seeds": 3, "epochs": 6}
    text = page.body(tmp_path, [result], {"device": "cpu"})
    assert text.count("gcn, Cora: a further seed") == 2
    assert all(in_markdown(cases.LABELS[name]) in text for name in result.timed)


@pytest.mark.parametrize(("batch", "met"), [(128, False), (32, True)])
def test_each_size_of_batch_has_its_own_target(batch, met):
    case = next(case for case in CASES if case.group == "epochs" and case.batch == batch)
    entries = [Entry(name, train_ms=[ms] * 3) for name, ms in (("ours", 1.0), ("loader", 1.4))]
    assert [verdict.met for verdict in targets.verdicts([Result(case, entries)], "cpu")] == [met]


def test_the_products_alone_are_those_of_the_work():
    layer, x = layers.GCN(5, 3), torch.randn(9, 5, requires_grad=True)
    repeat, kernels = products.of(lambda: layer(x, Graph.grid(3, 3)).sum().backward()), []
    watch = backends.watched(backends.Use(told=lambda kernel, *_: kernels.append(kernel)))
    with watch, torch.profiler.profile() as profile:
        repeat()
    assert kernels == ["product"] * 2
    assert sum(event.name == "aten::mm" for event in profile.events()) == 3
