"""The public sets of which the tests have no copy, on small files in their publishers' layout."""

import collections
import gzip
import hashlib
import os
import pickle
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from torch_geometric import datasets

import suites
from suites.data import catalogue, counts, files, peptides

pytestmark = pytest.mark.usefixtures("cache")
RANDOM = np.random.default_rng(0)
COUNT = 60
X = sp.csr_matrix(RANDOM.integers(4, size=(COUNT, 7)) * 1.0 + np.eye(COUNT, 7))
Y = np.arange(COUNT) % 3
EDGES = np.unique(np.sort(RANDOM.integers(COUNT, size=(200, 2)), 1), axis=0)
PARTS = np.split(RANDOM.permutation(COUNT), [30, 45])


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "data"


def at(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def assert_equals_pygs(ours, theirs):
    x = ours.features if ours.raw_features is None else ours.raw_features
    np.testing.assert_array_equal(x.toarray() if sp.issparse(x) else x, theirs.x)
    np.testing.assert_array_equal(ours.labels, theirs.y)
    assert ours.graph.edge_index.equal(theirs.coalesce().edge_index)


def masks_of(data):
    return [
        np.flatnonzero(data[f"{part}_mask"].reshape(data.num_nodes, -1)[:, 0])
        for part in ("train", "val", "test")
    ]


def write_coauthor(folder, name, file, split):
    arcs = sp.csr_matrix((np.ones(len(EDGES)), EDGES.T), (COUNT, COUNT))
    parts = {
        f"{prefix}_{key}": getattr(matrix, key)
        for prefix, matrix in (("adj", arcs), ("attr", X))
        for key in ("data", "indices", "indptr", "shape")
    }
    np.savez(at(folder / name / "raw" / file), labels=Y, **parts)
    np.savez(
        at(folder / "tunedGNN" / split), **dict(zip(("train", "valid", "test"), PARTS, strict=True))
    )


def test_physics_is_read_as_pyg_reads_it_with_the_published_split(folder, tmp_path):
    write_coauthor(folder, "Physics", "ms_academic_phy.npz", "coauthor-physics_split.npz")
    data = catalogue.load("physics", folder)
    assert_equals_pygs(
        data, datasets.Coauthor(shutil.copytree(folder, tmp_path / "pyg"), "Physics")[0]
    )
    np.testing.assert_allclose(data.features.sum(1), 1, rtol=1e-6)
    assert all(map(np.array_equal, data.split(0), map(np.sort, PARTS)))
    assert [note.code for note in data.notes if note.warning] == ["other_counts"]


def test_a_set_whose_real_files_were_read_is_refused_with_other_counts(folder, monkeypatch):
    write_coauthor(folder, "CS", "ms_academic_cs.npz", "coauthor-cs_split.npz")
    with pytest.raises(ValueError, match=r"60 vertices.*18,333 vertices"):
        catalogue.load("cs", folder)
    edges = int((EDGES[:, 0] != EDGES[:, 1]).sum())
    monkeypatch.setitem(counts.PUBLISHED, "cs", counts.Counts(COUNT, edges, 7))
    assert not any(note.warning for note in catalogue.load("cs", folder).notes)


def write_pubmed(folder):
    x, y = sp.random(560, 9, 0.5, "csr", np.float32, 0), np.eye(3)[np.arange(560) % 3]
    test, neighbours = RANDOM.permutation(np.arange(520, 560)), collections.defaultdict(list)
    for i, j in RANDOM.integers(560, size=(900, 2)).tolist():
        neighbours[i].append(j)
        neighbours[j].append(i)
    parts = {"x": x[:6], "y": y[:6], "allx": x[:520], "ally": y[:520], "graph": neighbours}
    for part, value in (parts | {"tx": x[test], "ty": y[test]}).items():
        at(folder / f"PubMed/raw/ind.pubmed.{part}").write_bytes(pickle.dumps(value, 2))
    (folder / "PubMed/raw/ind.pubmed.test.index").write_text("".join(f"{n}\n" for n in test))


@pytest.mark.parametrize("name", ["pubmed", "pyg:Planetoid:PubMed"])
def test_pubmed_is_read_as_pyg_reads_it_and_nothing_is_written_beside_it(name, folder, tmp_path):
    write_pubmed(folder)
    before = contents(folder)
    data = catalogue.load(name, folder)
    assert contents(folder) == before
    theirs = datasets.Planetoid(shutil.copytree(folder, tmp_path / "pyg"), "PubMed")[0]
    assert_equals_pygs(data, theirs)
    assert all(map(np.array_equal, data.split(0), masks_of(theirs)))


def test_a_pickle_that_would_run_code_is_refused(folder):
    class Command:
        def __reduce__(self):
            return os.mkdir, (str(folder / "made"),)

    write_pubmed(folder)
    (folder / "PubMed/raw/ind.pubmed.y").write_bytes(pickle.dumps(Command()))
    with pytest.raises(ValueError, match=r"asks for \w+\.mkdir"):
        catalogue.load("pubmed", folder)
    assert not (folder / "made").exists()


@pytest.mark.parametrize("name", ["roman-empire", "amazon-ratings", "questions"])
def test_the_large_heterophilous_graphs_are_read_as_pyg_reads_them(name, folder, tmp_path):
    stem, classes = name.replace("-", "_"), 2 if name == "questions" else 3
    masks = {
        f"{part}_masks": np.stack([np.roll(np.isin(np.arange(COUNT), rows), n) for n in range(10)])
        for part, rows in zip(("train", "val", "test"), PARTS, strict=True)
    }
    edges, x = EDGES[EDGES[:, 0] != EDGES[:, 1]], X.toarray().astype(np.float32)
    for path in (folder / "heterophilous", tmp_path / stem / "raw"):
        np.savez(
            at(path / f"{stem}.npz"), node_features=x, node_labels=Y % classes, edges=edges, **masks
        )
    data, theirs = (
        catalogue.load(name, folder),
        datasets.HeterophilousGraphDataset(tmp_path, name)[0],
    )
    assert_equals_pygs(data, theirs)
    assert (data.name, len(data.stored_splits)) == (name, 10)
    assert all(map(np.array_equal, data.split(0), masks_of(theirs)))


@pytest.mark.parametrize("zipped", [False, True])
def test_arxiv_is_read_from_ogbs_folder_or_zip(zipped, folder):
    x = RANDOM.normal(size=(COUNT, 4)).round(6)
    tables = {"raw/edge": EDGES, "raw/node-feat": x, "raw/node-label": Y, "raw/node_year": Y + 2017}
    tables |= {"raw/num-node-list": [COUNT], "raw/num-edge-list": [len(EDGES)]}
    tables |= dict(
        zip(("split/time/train", "split/time/valid", "split/time/test"), PARTS, strict=True)
    )
    for name, table in tables.items():
        content = gzip.compress(pd.DataFrame(table).to_csv(header=False, index=False).encode())
        if zipped:
            with zipfile.ZipFile(at(folder / "ogb/arxiv.zip"), "a") as archive:
                archive.writestr(f"arxiv/{name}.csv.gz", content)
        else:
            at(folder / f"ogb/ogbn_arxiv/{name}.csv.gz").write_bytes(content)
    data = catalogue.load("arxiv", folder)
    np.testing.assert_allclose(data.features, x, rtol=1e-6)
    np.testing.assert_array_equal(data.labels, Y)
    assert (
        data.graph.edge_index.T.tolist()
        == np.unique(np.vstack([EDGES, EDGES[:, ::-1]]), axis=0).tolist()
    )
    assert all(map(np.array_equal, data.split(0), map(np.sort, PARTS)))


@pytest.mark.filterwarnings("ignore:zinc")
@pytest.mark.usefixtures("scratch", "untimed", "unchecked")
def test_zinc_is_pygs_subset_with_its_split_its_metric_and_its_figures(folder):
    for part, size in (("train", 12), ("val", 5), ("test", 6)):
        molecules = [
            {
                "atom_type": torch.tensor(RANDOM.integers(5, size=4 + n), dtype=torch.int8),
                "bond_type": (1 + n % 3)
                * (torch.eye(4 + n).roll(1, 0) + torch.eye(4 + n).roll(1, 1)),
                "logP_SA_cycle_normalized": torch.tensor([RANDOM.normal()]),
            }
            for n in range(size)
        ]
        at(folder / f"ZINC/raw/{part}.pickle").write_bytes(pickle.dumps(molecules))
        (folder / f"ZINC/raw/{part}.index").write_text("".join(f"{n}," for n in range(1, size)))
    data = catalogue.load("zinc", folder)
    assert list(map(len, data.split(0))) == [11, 4, 5]
    assert (data.target, data.categories, data.arc_categories) == ("numbers", (5,), (4,))
    trials = suites.compare("zinc", "gin", out="out", data_dir=folder, epochs=1, seeds=1, width=8)
    assert trials.metric.tolist() == ["mae"]
    assert "0.387" in (folder.parent / "out/tables.md").read_text()
    assert suites.load("out", trials.trial_id[0]).predict().shape == (20, 1)


@pytest.mark.needs("rdkit")
def test_peptides_come_with_their_ten_labels_and_are_parsed_once(folder, monkeypatch):
    labels = RANDOM.integers(2, size=(COUNT, 10))
    table = pd.DataFrame({"smiles": ["NCC(=O)" * n + "O" for n in range(1, COUNT + 1)]})
    table["labels"] = [str(row) for row in labels.tolist()]
    listed, split = (at(folder / name) for name in peptides.URLS)
    table.to_csv(listed)
    split.write_bytes(pickle.dumps(dict(zip(("train", "val", "test"), PARTS, strict=True))))
    for name in peptides.URLS:
        digest = hashlib.sha256(files.contents(folder / name)).hexdigest()
        monkeypatch.setitem(files.CHECKSUMS, name, digest)
    data = catalogue.load("peptides-func", folder)
    np.testing.assert_array_equal(data.labels, labels)
    assert (data.target, data.classes) == ("labels", peptides.FUNCTIONS)
    assert all(map(np.array_equal, data.split(0), map(np.sort, PARTS)))
    monkeypatch.setattr(peptides, "_read", None)
    assert catalogue.load("peptides-func", folder).fingerprint == data.fingerprint
