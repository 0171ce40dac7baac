import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch_geometric.data import Data, HeteroData

from suites.config.requests import Request
from suites.data.io.load import files, in_memory
from suites.data.io.reading import Reading

X = np.arange(8.0).reshape(4, 2) * 100
# [splits, parts, vertices]
MASKS = np.array(
    [[[1, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]], [[0, 0, 1, 1], [1, 0, 0, 0], [0, 1, 0, 0]]], bool
)
SPLITS = [[[0, 1], [2], [3]], [[2, 3], [0], [1]]]


def read_npz(path, **flags):
    return files({"graph": path, **flags})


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


def test_npz_by_its_flag_with_other_labels(npz, load, noted):
    data = load(graph=npz(kind=list("xyyx")), label="kind")
    assert (data.classes, data.labels.tolist()) == (("x", "y"), [0, 1, 1, 0])
    assert noted(data, "arrays_left_out", "node_labels")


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
        ({"node_labels": [0, 1]}, r"must be \[4\] or \[4, outputs\], got shape \[2\]"),
        ({"node_labels": [0, 1, np.inf, 1]}, "row 2: 'inf' in column 'y' is infinite"),
        ({"node_features": np.where(X == 300, np.nan, X)}, "row 1 has a feature"),
        ({"test_masks": MASKS[:, 0]}, "row 0 is in two parts of split 0"),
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
def test_pyg_features_and_arcs(arcs, layout, noted):
    x = getattr(torch.tensor(X), layout)()
    weight = torch.tensor([1.0, 2, 4], requires_grad=True)
    data = in_memory(pyg(x=x, y=torch.tensor([[0], [1], [-100], [1]]), edge_weight=weight, pos=x))
    assert sp.issparse(data.features) == (layout != "clone")
    assert sp.csr_array(data.features).toarray().tolist() == X.tolist()
    assert (data.classes, data.labels.tolist()) == (("0", "1"), [0, 1, -1, 1])
    assert arcs(data) == {(0, 1): 3, (2, 1): 4}
    assert noted(data, "attributes_left_out", "pos")


@pytest.mark.parametrize("which", [0, slice(None)])
def test_pyg_masks_without_features(which):
    train, val, test = torch.tensor(MASKS).permute(1, 2, 0)[..., which]
    given = pyg(y=torch.tensor([0, 1, 0, 1]), train_mask=train, val_mask=val, test_mask=test)
    data = in_memory(given)
    assert (data.name, data.graph.num_vertices, data.features.shape[0]) == ("data", 4, 4)
    assert splits(data) == (SPLITS[:1] if which == 0 else SPLITS)
    assert "num_nodes" not in given


def test_pyg_features_are_copied():
    x = torch.ones(3, 2)
    data = in_memory(pyg(x=x))
    x.zero_()
    assert (data.features.sum(), data.classes) == (6, ())


def test_pyg_features_that_would_mislead(noted):
    y, count = torch.tensor([0, 1] * 10), torch.arange(20.0)
    assert noted(in_memory(pyg(x=count[:, None], y=y)), "id_feature").warning
    assert noted(in_memory(pyg(x=torch.stack([count, y], 1), y=y)), "label_leak", "1").warning


def test_pyg_refusals():
    with pytest.raises(ValueError, match="type HeteroData"):
        in_memory(HeteroData())
    with pytest.raises(ValueError, match="classes need one column"):
        in_memory(pyg(x=torch.ones(3, 1), y=torch.ones(3, 2)), Reading(Request(target="classes")))
    for key in ("face", "adj"):
        with pytest.raises(ValueError, match=f"has {key} and no edge_index"):
            in_memory(Data(x=torch.ones(3, 1), **{key: torch.zeros(3, 3).long()}))


@pytest.mark.parametrize("kind", [torch.int64, torch.float32])
def test_pyg_minus_one(kind):
    def labels(y, missing=(), **masks):
        data = pyg(y=torch.tensor(y, dtype=kind), **masks)
        return in_memory(data, Reading(Request(missing=missing))).labels.tolist()

    assert labels([-1, 1, -1]) == [0, 1, 0]
    assert labels([-1, 1, 0, 2]) == [-1, 1, 0, 2]
    with pytest.raises(ValueError, match=r"pass missing=\['-1'\] if .* missing=\['empty'\] if"):
        labels([-1, 1, 0])
    assert (labels([-1, 1, 0], ("-1",)), labels([-1, 1, 0], ("empty",))) == ([-1, 1, 0], [0, 2, 1])
    assert labels([-1, 1, 0], train_idx=torch.tensor([1]), test_idx=torch.tensor([2])) == [-1, 1, 0]


def test_whole_degrees_as_floats_are_asked_about_and_integers_are_classes():
    with pytest.raises(ValueError, match="pass target='numbers' if they are amounts"):
        in_memory(pyg(y=torch.arange(-5.0, 25)))
    assert len(in_memory(pyg(y=torch.arange(20, 40))).classes) == 20
    with pytest.raises(ValueError, match="negative values"):
        in_memory(pyg(y=torch.arange(-5, 25)))


@pytest.mark.parametrize("names", ["train_mask valid_mask test_mask", "idx_train val_idx test_idx"])
def test_a_split_under_other_names(npz, names):
    y, given = np.array([0, 1, 0, 1]), MASKS[0] if "mask" in names else SPLITS[0]
    arrays = dict(zip(names.split(), map(np.array, given), strict=True))
    tensors = {key: torch.tensor(value) for key, value in arrays.items()}
    assert splits(in_memory(pyg(y=torch.tensor(y), **tensors))) == SPLITS[:1]
    path = npz(train_masks=None, val_masks=None, test_masks=None, **arrays)
    assert splits(read_npz(path)) == SPLITS[:1]


@pytest.mark.parametrize(
    "given",
    [
        {"split": ["train", "train", "val", "test"]},
        {"split_idx": {"train": torch.tensor([0, 1]), "valid": torch.tensor([2]), "test": [3]}},
        dict(zip(("train", "val", "test"), torch.tensor(MASKS[0]), strict=True)),
    ],
)
def test_a_split_in_other_forms(given):
    assert splits(in_memory(pyg(y=torch.tensor([0, 1, 0, 1]), **given))) == SPLITS[:1]


def test_npz_masks_with_a_column_for_each_split(npz):
    masks = {f"{part}_masks": MASKS[:, i].T for i, part in enumerate(("train", "val", "test"))}
    assert splits(read_npz(npz(**masks))) == SPLITS


@pytest.mark.parametrize(
    ("y", "given", "target", "classes", "labels"),
    [
        ([0, 1, 0.5, np.nan], {}, "numbers", ("y",), [[0], [1], [0.5], [np.nan]]),
        ([3, 1, -9, 2], {"target": "numbers", "missing": ["-9"]}, "numbers", ("y",),
         [[3], [1], [np.nan], [2]]),
        ([0, 1, -1, 1], {"missing": ["empty"]}, "classes", ("-1", "0", "1"), [1, 2, 0, 2]),
        ([[1, 1], [0, 1], [0, -1], [0, 0]], {"missing": ["-1"]}, "labels", ("y0", "y1"),
         [[1, 1], [0, 1], [0, np.nan], [0, 0]]),
        (None, {"label": "cost, size"}, "numbers", ("cost", "size"),
         [[7, 1], [8, 2], [9, 3], [6, 4]]),
    ],
)  # fmt: skip
def test_npz_targets(npz, load, y, given, target, classes, labels):
    data = load(graph=npz(node_labels=y, cost=[7, 8, 9, 6], size=[1, 2, 3, 4]), **given)
    assert (data.target, data.classes) == (target, classes)
    np.testing.assert_array_equal(data.labels, labels)
    assert len(data.stored_splits) == 2


def test_npz_edge_features(npz, load):
    data = load(graph=npz(edges=[[2, 1], [0, 1], [3, 3]], km=[20, 10, 5]), edge_features=["km"])
    assert data.edge_attr.tolist() == [[10], [10], [20], [20], [5]]


ADJACENCY = np.array([[0, 2, 0], [0, 0, 1], [0, 0, 0.0]])


@pytest.fixture
def csr(tmp_path):
    def csr(stems=("adj_", "attr_"), **changes):
        matrices = map(sp.csr_array, (ADJACENCY, X[:3]))
        arrays = {
            stem + part: getattr(matrix, part)
            for stem, matrix in zip(stems, matrices, strict=True)
            for part in ("data", "indices", "indptr", "shape")
        }
        arrays |= {"labels": [1, 0, 1], "class_names": ["AI", "DB"], "node_names": list("abc")}
        arrays |= changes
        np.savez(tmp_path / "c.npz", **{k: v for k, v in arrays.items() if v is not None})
        return tmp_path / "c.npz"

    return csr


@pytest.mark.parametrize("stems", [("adj_", "attr_"), ("adj_matrix.", "attr_matrix.")])
def test_npz_of_csr_parts(csr, load, arcs, stems, noted):
    data = load(graph=csr(stems, metadata=np.array({"a": 1})), directed=True)
    assert arcs(data) == {(0, 1): 2, (1, 2): 1}
    assert data.features.toarray().tolist() == X[:3].tolist()
    assert [data.classes[i] for i in data.labels] == ["DB", "AI", "DB"]
    assert list(data.ids) == [*"abc"]
    assert noted(data, "arrays_left_out", "metadata")


def test_pickled_names_are_left_out(csr, load, noted):
    data = load(graph=csr(class_names=np.array(["AI", "DB"], object)))
    assert data.classes == ("0", "1")
    assert noted(data, "arrays_left_out", "class_names")


@pytest.mark.parametrize("layout", [sp.csr_array, sp.csc_array, sp.coo_array])
def test_a_matrix_as_scipy_saves_it(tmp_path, load, arcs, layout):
    sp.save_npz(tmp_path / "a.npz", layout(ADJACENCY))
    assert arcs(load(graph=tmp_path / "a.npz", directed=True)) == {(0, 1): 2, (1, 2): 1}


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"adj_indices": [1, 7]}, r"adj_\* is no sparse matrix"),
        ({"adj_indptr": [0, 5, 2, 2]}, "is no sparse matrix"),
        ({"adj_indptr": None}, "needs the arrays"),
        ({"adj_shape": [3, 4]}, "must be square"),
        ({"adj_shape": [10**12] * 2}, "over 10,000,000 vertices"),
        ({"adj_data": [1, -2]}, r"entry \[1, 2\], counted from 0, is -2"),
        ({"labels": [0, 1]}, r"must be \[3\]"),
    ],
)
def test_bad_csr_parts(csr, load, changes, fault):
    with pytest.raises(ValueError, match=fault):
        load(graph=csr(**changes))
