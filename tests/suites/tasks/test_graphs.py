import copy
import gc
import weakref

import numpy as np
import pytest
import torch
from torch_geometric.data import Batch as Union
from torch_geometric.data import Data
from torch_geometric.nn import global_add_pool, global_max_pool, global_mean_pool

import suites
from suites.data import controls, generated
from suites.data.io.load import in_memory
from suites.networks.batch import Batch
from suites.networks.blocks import Embedded
from suites.networks.readouts import Pool
from suites.tasks.graphs import Graphs
from suites.train.setup import Setup, seeded
from suites.train.trial import run_trial
from tests.suites.toys import plan, pyg_graphs
from unified import Graph

NO_ARCS = torch.empty(2, 0, dtype=torch.long)
SMALL = {"width": 8, "depth": 2, "heads": 2, "epochs": 2}


def pooled(how, x, parts, count):
    graph = Graph(NO_ARCS, len(x), parts=parts)
    return Pool(how)(x, Batch(x, graph, None, torch.arange(count)))


def test_a_graph_without_a_vertex_pools_to_zero():
    graphs = [
        Data(x=torch.tensor(x).view(-1, 1), edge_index=NO_ARCS) for x in ([2.0, 3], [7.0], [])
    ]
    task = Graphs(in_memory(graphs), None, "cpu", batch=3)
    outputs = {}
    for how in ("sum", "mean", "max"):
        batch, alone = task.batch(torch.arange(3)), task.batch(torch.tensor([2]))
        outputs[how] = Pool(how)(batch.x, batch).ravel().tolist()
        assert Pool(how)(alone.x, alone).tolist() == [[0]]
    assert outputs == {"sum": [5, 7, 0], "mean": [2.5, 7, 0], "max": [3, 7, 0]}


@pytest.mark.parametrize(
    ("how", "peer"),
    [("sum", global_add_pool), ("mean", global_mean_pool), ("max", global_max_pool)],
)
def test_each_pool_is_pygs_with_its_gradient(how, peer):
    x = torch.randn(30, 4, generator=torch.Generator().manual_seed(0), requires_grad=True)
    parts = torch.arange(30) // 7
    ours, theirs = pooled(how, x, parts, 5), peer(x, parts)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (ours, theirs)))


def test_a_batch_is_the_one_that_pyg_collates():
    graphs, rows = pyg_graphs(12), [7, 0, 11, 3]
    batch = Graphs(in_memory(graphs), None, "cpu", batch=4).batch(torch.tensor(rows))
    union = Union.from_data_list([graphs[row] for row in rows])
    assert torch.equal(batch.x, union.x.float())
    assert torch.equal(batch.graph.edge_index, union.edge_index)
    assert torch.equal(batch.edge_attr, union.edge_attr.float())
    assert torch.equal(batch.graph.parts, union.batch)


def test_an_epoch_has_every_graph_once_and_never_one_alone():
    data = generated.colourings("toy", None, 9)
    task = Graphs(data, 0, "cpu", batch=4)
    assert [len(rows) for rows in task.pieces(torch.arange(5))] == [5]
    assert [len(rows) for rows in task.pieces(torch.arange(10))] == [4, 4, 2]
    for size in (1, 2, 3, 4, 100):
        epoch = (task := Graphs(data, 0, "cpu", batch=size)).batches("train")
        assert torch.cat(list(epoch)).sort().values.tolist() == data.split(0).train.tolist()
        assert len(epoch) == task.steps


@pytest.mark.parametrize("batch", [1, 4])
def test_five_lone_vertices_in_batches_get_through_a_batch_norm(batch):
    graphs = [Data(x=torch.tensor([[v / 2]]), edge_index=NO_ARCS, y=v / 3) for v in range(9)]
    data = in_memory(graphs)
    assert len(data.split(0).train) == 5
    spec = plan(data, models=["gin"], batch=batch, norm="batch", **SMALL).specs[0]
    assert run_trial(spec, data).record.status == "ok"


def test_categories_are_embedded_and_numbers_are_mapped():
    embedded = Embedded(3, (4, 0, 2), 5)
    outputs = embedded(torch.tensor([[3, 0.5, 0], [9, 0.5, 1]]))
    table, number = embedded.table.weight, embedded.linear(torch.tensor([0.5]))
    torch.testing.assert_close(outputs, number + torch.stack([table[3] + table[4], table[5]]))


@pytest.fixture(scope="module")
def atlas():
    data = generated.compounds("toy", None, 12)
    return data, plan(data, models=["atlas"], lambda_max="exact", **SMALL).specs


def test_every_layer_gives_a_graph_the_same_output_in_any_batch(atlas):
    data, specs = atlas
    skipped = {spec.model for spec in specs if spec.skip_reason}
    assert skipped <= {"conv", "learned", "nonparametric", "spline"}
    for spec in (spec for spec in specs if not spec.skip_reason):
        with seeded(spec):
            setup = Setup(spec, data)
            network, task = setup.network(), setup.task()
        together = task.predict(network, torch.arange(6))
        alone = torch.cat([task.predict(network, torch.tensor([row])) for row in range(6)])
        assert together.std() > 0, spec.model
        torch.testing.assert_close(together, alone, rtol=1e-5, atol=0, msg=spec.model)


def test_a_row_says_that_it_ignores_edge_features_just_if_it_does(atlas, untimed):
    data, specs = atlas
    other = copy.copy(data)
    vars(other)["edge_attr"] = (data.edge_attr + 1) % 3
    wanted = ("gcn", "gat", "gin", "gine", "pna", "rgcn", "nnconv", "monet", "gatedgcn")
    for spec in (spec for spec in specs if spec.model in wanted):
        first, changed = (run_trial(spec, version).record for version in (data, other))
        same = first.metrics["test_loss"] == changed.metrics["test_loss"]
        assert any(note.code == "ignores_edge_features" for note in first.notes) == same, spec.model


@pytest.mark.parametrize("model", ["gcn", "gat", "gine"])
def test_no_batch_outlives_the_next_step(model, monkeypatch):
    """Without the garbage collector, which a cycle would wait for."""
    data, references = generated.compounds("toy", None, 40), []
    spec = plan(data, models=[model], batch=4, **SMALL).specs[0]

    def watched(self, rows, cut=Graphs.batch):
        batch = cut(self, rows)
        references.append(weakref.ref(batch.graph))
        assert sum(reference() is not None for reference in references) <= 3
        return batch

    monkeypatch.setattr(Graphs, "batch", watched)
    gc.disable()
    try:
        record = run_trial(spec, data).record
    finally:
        gc.enable()
    assert record.status == "ok", record.reason
    assert "not_measured" not in [note.code for note in record.notes]
    assert len(references) > 12


@pytest.mark.needs("igraph")
@pytest.mark.parametrize("control", ["rewired", "shuffled"])
def test_a_control_keeps_each_graph_to_itself_and_each_edge_its_features(control):
    data = generated.compounds("toy", None, 20)
    other = controls.apply(data, control, 0)
    assert other.graph.fingerprint != data.graph.fingerprint

    def contents(each):
        ends = each.graph.edge_index.numpy()
        assert np.equal(*each.parts[ends]).all()
        reverse = np.lexsort(ends)
        assert np.array_equal(each.edge_attr, each.edge_attr[reverse])
        degrees = np.bincount(ends[0], minlength=len(each.parts))
        return sorted(zip(each.parts, degrees, strict=True)), sorted(
            zip(each.parts[ends[0]], each.edge_attr[:, 0], strict=True)
        )

    assert contents(other) == contents(data)


def test_a_list_a_dataset_and_a_batch_are_the_same_data(scratch):
    class Held(torch.utils.data.Dataset):
        def __len__(self):
            return len(graphs)

        def __getitem__(self, index):
            return graphs[index]

    graphs = pyg_graphs(20)
    asked = {"seeds": 1, "threads": 1, "test": False, **SMALL}
    tables = [
        suites.compare(d, "gine", **asked) for d in (graphs, Held(), Union.from_data_list(graphs))
    ]
    assert (
        len({(each.trial_id[0], each.validation_score[0], each.metric[0]) for each in tables}) == 1
    )
    assert tables[0].metric[0] == "rmse"
