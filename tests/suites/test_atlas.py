"""Every built-in layer, through the harness and the pictures."""

import pytest
import torch
from torch_geometric.data import Data

import suites
from suites import cli
from suites.inspection import matrix
from suites.models import registry
from suites.networks import outside
from suites.plan import rows
from suites.plan.definitions import SUITES
from suites.store.results import Results
from tests.unified.cases import KINDS, NAMES, build
from unified import figures, layers
from unified.layer import Layer

QUICK = {"seeds": 1, "epochs": 2, "width": 8, "hops": 2}


def typed(**changes):
    """Two types of arc, and one arc that has both."""
    generator = torch.Generator().manual_seed(0)
    ends = torch.randint(24, (2, 40), generator=generator)
    ends = torch.cat([ends, ends[:, :1], ends.flip(0), ends[:, :1].flip(0)], 1)
    types = torch.tensor([0] + [1] * 20 + [0] * 19 + [1]).repeat(2)
    x = torch.randn(24, 5, generator=generator)
    return Data(
        **{"x": x, "y": torch.arange(24) % 2, "edge_index": ends, "edge_type": types} | changes
    )


def test_the_atlas_trains_every_layer_and_each_is_taken_home(tmp_path):
    table = suites.compare(typed(), ["atlas"], out=tmp_path, **QUICK).set_index("model")
    assert set(table.index) == {*NAMES, *outside.READY} - {"linear"}
    assert dict(table.status[table.status != "ok"]) == {"conv": "skipped"}
    records = {record.spec.model: record for record in Results(tmp_path).asked()}
    for name, record in records.items():
        marked = any(note.startswith(OUTSIDE) for note in record.notes)
        assert marked == (name in outside.READY)
        assert bool(record.equivalence) == (name not in (*outside.READY, "conv"))
    assert (table.slices["rgcn"], table.slices["splinecnn"]) == (3, 5**2 + 1)
    assert OUTSIDE in (tmp_path / "report.html").read_text()
    other = typed(edge_type=torch.arange(82) % 2)
    for name in ("gcn", "gcnii", "rgcn", "nnconv", "pna", "gine"):
        trained = suites.load(tmp_path, table.trial_id[name])
        torch.testing.assert_close(trained.predict(typed()), trained.predict())
        reads_types = not torch.allclose(trained.predict(other), trained.predict())
        assert reads_types == (name not in ("gcn", "gcnii"))


def test_the_atlas_leaves_out_a_matrix_for_each_vertex_of_a_large_graph():
    assert "nonparametric" not in rows.atlas(SUITES["citation"], None)
    assert set(rows.atlas(SUITES["digits"], None)) >= set(NAMES)


def test_a_block_stands_between_linear_maps_and_knows_its_depth(tmp_path):
    table = suites.compare(typed(), ["gcnii"], out=tmp_path, depth=3, **QUICK)
    network = suites.load(tmp_path, table.trial_id[0]).network
    found = [part for part in network.modules() if isinstance(part, Layer)]
    assert [type(layer) for layer in found] == [layers.Linear] + [layers.GCNII] * 3
    assert [layer.beta for layer in found[1:]] == pytest.approx([0.405, 0.223, 0.154], abs=1e-3)


@pytest.mark.parametrize("name", ["rgcn", "monet"])
def test_verify_puts_on_the_arcs_what_a_layer_reads(name, monkeypatch):
    (kind,), seen = registry.layers_named([name]).values(), []
    sound = matrix.verify
    monkeypatch.setattr(matrix, "verify", lambda *given: seen.append(given[2]) or sound(*given))
    assert not matrix.check(name, kind, "star", KINDS["star"], "cpu", "auto").failures
    assert (seen[0].types if name == "rgcn" else seen[0].features) is not None


def test_a_row_outside_the_formalism_has_nothing_to_verify(capsys):
    assert cli.command("verify", ["--models", "pna"]) == 2
    assert "outside the formalism" in capsys.readouterr().err


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"fc"}))
def test_the_pictures_read_each_layers_own_s(name):
    layer, x = build(name, graph := KINDS["weighted"], 3, 4)
    reader, every = figures.reading.Reader(layer, graph, x), torch.arange(4).numpy()
    s = layer.materialize(x, graph).detach()
    torch.testing.assert_close(torch.tensor(reader.block(range(layer.slices), every, every)), s)
    mixture, signals = torch.randn(layer.slices).double(), torch.randn(2, 4).double()
    expected = torch.einsum("k,kji,bi->bj", mixture, s, signals)
    torch.testing.assert_close(reader.times(mixture, signals), expected)
