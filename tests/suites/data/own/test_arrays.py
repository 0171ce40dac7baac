import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch_geometric.data import Data, HeteroData

from suites.data.own import from_pyg, read_npz

X = np.arange(8.0).reshape(4, 2) * 100
# [splits, parts, vertices]
MASKS = np.array(
    [[[1, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]], [[0, 0, 1, 1], [1, 0, 0, 0], [0, 1, 0, 0]]], bool
)
SPLITS = [[[0, 1], [2], [3]], [[2, 3], [0], [1]]]


def splits(data):
    return [[part.tolist() for part in split] for split in data.stored_splits]


@pytest.fixture
def npz(tmp_path):
    def npz(**changes):
        arrays = {
            "node_features": X,
            "node_labels": [5, 2, 5, 2],
            "edges": [[0, 1], [1, 0], [2, 1]],
        }
        arrays |= {f"{part}_masks": MASKS[:, i] for i, part in enumerate(("train", "val", "test"))}
        arrays |= changes
        np.savez(tmp_path / "web.npz", **{k: v for k, v in arrays.items() if v is not None})
        return tmp_path / "web.npz"

    return npz


def test_npz_keeps_raw_features_and_every_split(npz, arcs):
    data = read_npz(npz())
    assert (data.name, data.classes, data.labels.tolist()) == ("web", ("2", "5"), [1, 0, 1, 0])
    assert (data.features.tolist(), data.features.dtype) == (X.tolist(), np.float32)
    assert splits(data) == SPLITS
    assert arcs(data) == dict.fromkeys([(0, 1), (1, 0), (1, 2), (2, 1)], 1)
    assert set(arcs(read_npz(npz(), directed=True))) == {(0, 1), (1, 0), (2, 1)}


def test_npz_by_its_flag_with_other_labels(npz, load):
    data = load(graph=npz(kind=list("xyyx")), label="kind")
    assert (data.classes, data.labels.tolist()) == (("x", "y"), [0, 1, 1, 0])
    assert "left out the arrays 'node_labels'" in data.notes


def test_npz_is_never_unpickled(npz, tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    with pytest.raises(ValueError, match="pickles are never read"):
        read_npz(npz(node_labels=np.array([Trap()] * 4)))
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"edges": None}, "no array 'edges'"),
        ({"edges": [[0.5, 1]]}, "must be integers"),
        ({"edges": [[0, 1], [1, 4], [0, 2]]}, r"edges\[1\] is \[1, 4\]"),
        ({"node_labels": [0, 1]}, "one class for each of the 4 vertices"),
        ({"node_labels": [0, 1, 0.5, 1]}, "vertex 2 has 0.5"),
        ({"node_features": np.where(X == 300, np.nan, X)}, "vertex 1 has a feature"),
        ({"test_masks": MASKS[:, 0]}, "vertex 0 is in two parts of split 0"),
        ({"test_masks": [3]}, "test_masks must be true or false"),
        ({"test_masks": np.zeros((3, 4), bool)}, "disagree on the number of splits"),
    ],
)
def test_bad_npz(npz, changes, fault):
    with pytest.raises(ValueError, match=fault):
        read_npz(npz(**changes))


def test_a_cut_npz(npz, load):
    with pytest.raises(ValueError, match=r"not a whole \.npz"):
        load(graph=("cut.npz", npz().read_bytes()[:200]))


def pyg(**fields):
    return Data(edge_index=torch.tensor([[0, 0, 2], [1, 1, 1]]), **fields)


@pytest.mark.filterwarnings("ignore:Sparse CSR")
@pytest.mark.parametrize("layout", ["clone", "to_sparse", "to_sparse_csr"])
def test_pyg_features_and_arcs(arcs, layout):
    x = getattr(torch.tensor(X), layout)()
    weight = torch.tensor([1.0, 2, 4])
    data = from_pyg(pyg(x=x, y=torch.tensor([[0], [1], [-1], [1]]), edge_weight=weight, pos=x))
    assert sp.issparse(data.features) == (layout != "clone")
    assert sp.csr_array(data.features).toarray().tolist() == X.tolist()
    assert (data.classes, data.labels.tolist()) == (("0", "1"), [0, 1, -1, 1])
    assert arcs(data) == {(0, 1): 3, (2, 1): 4}
    assert "left out the attributes 'pos'" in data.notes


@pytest.mark.parametrize("which", [0, slice(None)])
def test_pyg_masks_without_features(which):
    train, val, test = torch.tensor(MASKS).permute(1, 2, 0)[..., which]
    given = pyg(y=torch.tensor([0, 1, 0, 1]), train_mask=train, val_mask=val, test_mask=test)
    data = from_pyg(given, "mine")
    assert (data.name, data.graph.num_vertices, data.features.shape[0]) == ("mine", 4, 4)
    assert splits(data) == (SPLITS[:1] if which == 0 else SPLITS)
    assert "num_nodes" not in given


def test_pyg_features_are_copied():
    x = torch.ones(3, 2)
    data = from_pyg(pyg(x=x))
    x.zero_()
    assert (data.features.sum(), data.classes) == (6, ())


def test_pyg_refusals():
    with pytest.raises(ValueError, match="got HeteroData"):
        from_pyg(HeteroData())
    with pytest.raises(ValueError, match=r"one class for each .* \[3, 2\]"):
        from_pyg(pyg(x=torch.ones(3, 1), y=torch.ones(3, 2)))
