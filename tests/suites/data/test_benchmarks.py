"""The public sets of many graphs, on small stand-ins with their layouts."""

import functools
import http.server
import json
import threading
import zipfile

import pytest

from suites.data import benchmarks, catalogue
from suites.plan.trivial_scores import survey

COUNT = 20
TU = {
    "NCI1//NCI1_A.txt": [f"{2 * g + 1}, {2 * g + 2}" for g in range(COUNT)],
    "NCI1//NCI1_graph_indicator.txt": [v // 2 + 1 for v in range(2 * COUNT)],
    "NCI1//NCI1_graph_labels.txt": [g % 2 for g in range(COUNT)],
    "NCI1//NCI1_node_labels.txt": [v % 3 + 1 for v in range(2 * COUNT)],
}
OGB = {
    "esol/raw/edge.csv": ["0,1"] * COUNT,
    "esol/raw/num-node-list.csv": [2] * COUNT,
    "esol/raw/num-edge-list.csv": [1] * COUNT,
    "esol/raw/graph-label.csv": [g / 3 for g in range(COUNT)],
    "esol/split/scaffold/train.csv": range(16),
    "esol/split/scaffold/valid.csv": [16, 17],
    "esol/split/scaffold/test.csv": [18, 19],
}


def fold(number):
    rows = [(row + 2 * number) % COUNT for row in range(COUNT)]
    return {"test": rows[:2], "model_selection": [{"train": rows[4:], "validation": rows[2:4]}]}


def pack(path, members):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, lines in members.items():
            archive.writestr(name, "".join(f"{line}\n" for line in lines))


@pytest.fixture
def folder(tmp_path, cache, monkeypatch):
    for name in ("nci1", "molesol"):
        small = benchmarks.SOURCES[name]._replace(counts=(COUNT, 2 * COUNT, COUNT))
        monkeypatch.setitem(benchmarks.SOURCES, name, small)
    pack(tmp_path / "data/TU/NCI1.zip", TU)
    pack(tmp_path / "data/ogb/esol.zip", OGB)
    (tmp_path / "data/TU/splits").mkdir()
    (tmp_path / "data/TU/splits/NCI1_splits.json").write_text(json.dumps([*map(fold, range(10))]))
    return tmp_path / "data"


def test_a_tu_set_has_the_ten_folds_and_is_ranked_by_accuracy(folder):
    data = catalogue.load("NCI1", folder)
    assert [split.test.tolist() for split in data.stored_splits[:2]] == [[0, 1], [2, 3]]
    assert (len(data.stored_splits), data.categories) == (10, (3,))
    assert "test_auc" not in survey(data, 10, True).scores["majority class"][0]


def test_a_set_is_checked_by_its_counts_and_its_folds_by_their_rows(folder):
    pack(folder / "TU/NCI1.zip", {name.replace("//", "/"): lines for name, lines in TU.items()})
    assert len(catalogue.load("nci1", folder).labels) == COUNT
    leaky = [fold(number) | {"test": [4, 5]} for number in range(10)]
    (folder / "TU/splits/NCI1_splits.json").write_text(json.dumps(leaky))
    with pytest.raises(ValueError, match=r"NCI1_splits\.json is not the published file"):
        catalogue.load("nci1", folder)
    pack(folder / "TU/NCI1.zip", TU | {"NCI1//NCI1_A.txt": ["1, 2"]})
    with pytest.raises(ValueError, match=r"NCI1\.zip is not the published file"):
        catalogue.load("nci1", folder)


@pytest.mark.needs("pooch")
def test_a_download_is_the_same_data_and_is_kept(folder, monkeypatch):
    (folder / "TU/splits").rename(folder / "CHEMICAL")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        for constant, path in {"TU_URL": "/TU", "FOLDS_URL": "", "OGB_URL": "/ogb"}.items():
            monkeypatch.setattr(
                benchmarks, constant, f"http://127.0.0.1:{server.server_port}{path}"
            )
        try:
            fetched = {name: catalogue.load(name).fingerprint for name in ("nci1", "molesol")}
        finally:
            server.shutdown()
    (folder / "CHEMICAL").rename(folder / "TU/splits")
    for name, fingerprint in fetched.items():
        assert catalogue.load(name).fingerprint == fingerprint
        assert catalogue.load(name, folder).fingerprint == fingerprint
    assert catalogue.load("molesol").split(0).test.tolist() == [18, 19]
