"""Every built-in layer, through the harness and the pictures."""

from unittest import mock

import pytest
import torch
from torch_geometric.data import Data

import suites
from suites import cli
from suites.config.model_names import OUTSIDE
from suites.data.catalogue import DATASETS
from suites.inspection import matrix
from suites.models import registry
from suites.plan import rows
from suites.store.results import Results
from tests.unified.cases import KINDS, NAMES, build
from unified import figures, layers
from unified.layer import Layer

pytestmark = pytest.mark.usefixtures("scratch", "untimed")
QUICK = {"seeds": 1, "epochs": 2, "width": 8, "hops": 2}


def typed(**changes):
    """Return a graph with two types of arc, in which one arc has both."""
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
    assert set(table.index) == {*NAMES, *OUTSIDE} - {"linear"}
    assert dict(table.status[table.status != "ok"]) == {"conv": "skipped"}
    records = {record.spec.model: record for record in Results(tmp_path).asked()}
    for name, record in records.items():
        assert record.has_note("outside_formalism") == (name in OUTSIDE)
        assert bool(record.equivalence) == (name not in (*OUTSIDE, "conv"))
    assert (table.slices["rgcn"], table.slices["splinecnn"]) == (3, 5**2 + 1)
    assert "outside the formalism" in (tmp_path / "report.html").read_text()
    other = typed(edge_type=torch.arange(82) % 2)
    for name in ("gcn", "gcnii", "rgcn", "nnconv", "pna", "gine"):
        trained = suites.load(tmp_path, table.trial_id[name])
        torch.testing.assert_close(trained.predict(typed()), trained.predict())
        reads_types = not torch.allclose(trained.predict(other), trained.predict())
        assert reads_types == (name not in ("gcn", "gcnii"))


def test_the_atlas_leaves_out_a_matrix_for_each_vertex_of_a_large_graph():
    assert "nonparametric" not in rows.atlas(DATASETS["cora"].protocol, None)
    assert set(rows.atlas(DATASETS["digits"].protocol, None)) >= set(NAMES)


def test_a_block_stands_between_linear_maps_and_knows_its_depth(tmp_path):
    table = suites.compare(typed(), ["gcnii"], out=tmp_path, depth=3, **QUICK)
    network = suites.load(tmp_path, table.trial_id[0]).network
    blocks = [part for part in network.modules() if isinstance(part, Layer)]
    assert [type(layer) for layer in blocks] == [layers.Linear] + [layers.GCNII] * 3
    assert [layer.beta for layer in blocks[1:]] == pytest.approx([0.405, 0.223, 0.154], abs=1e-3)


@pytest.mark.parametrize("name", ["rgcn", "monet"])
def test_verify_puts_on_the_arcs_what_a_layer_reads(name):
    (constructor,) = registry.layers_named([name]).values()
    with mock.patch.object(matrix, "verify", wraps=matrix.verify) as verify:
        assert not matrix.check(name, constructor, "star", KINDS["star"], "cpu", "auto").failures
    _, _, graph = verify.call_args.args
    assert (graph.types if name == "rgcn" else graph.features) is not None


def test_a_row_outside_the_formalism_has_nothing_to_verify(capsys):
    assert cli.command("verify", ["--models", "pna"]) == 2
    assert "outside the formalism" in capsys.readouterr().err


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"fc"}))
def test_the_pictures_read_each_layers_own_s(name):
    graph = KINDS["weighted"]
    layer, x = build(name, graph, 3, 4)
    reader, vertices = figures.reading.Reader(layer, graph, x), torch.arange(4).numpy()
    s = layer.materialize(x, graph).detach()
    block = reader.block(range(layer.slices), vertices, vertices)
    torch.testing.assert_close(torch.tensor(block), s)
    mixture, signals = torch.randn(layer.slices).double(), torch.randn(2, 4).double()
    expected = torch.einsum("k,kji,bi->bj", mixture, s, signals)
    torch.testing.assert_close(reader.times(mixture, signals), expected)
