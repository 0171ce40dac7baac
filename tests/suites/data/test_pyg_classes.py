import functools
import http.server
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from torch_geometric import datasets
from torch_geometric.data import Data, InMemoryDataset, download_url

import suites
from suites.data import catalogue
from tests.suites.data.test_named_sets import contents, write_coauthor

pytestmark = pytest.mark.usefixtures("cache")


@pytest.fixture
def server(tmp_path):
    """Serves the folder `served` on loopback, and lists the paths that were asked for."""
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    handler = functools.partial(Handler, directory=tmp_path / "served")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}", asked
        running.shutdown()


def test_pyg_downloads_into_the_cache_once(server, tmp_path, cache, monkeypatch):
    url, asked = server
    write_coauthor(tmp_path / "served", "CS", "ms_academic_cs.npz", "split.npz")
    monkeypatch.setattr(datasets.Coauthor, "url", f"{url}/CS/raw/")
    first, second = (catalogue.load("pyg:Coauthor:CS") for _ in range(2))
    assert (first.name, first.fingerprint) == ("pyg:Coauthor:CS", second.fingerprint)
    assert asked == ["/CS/raw/ms_academic_cs.npz"]
    assert (cache / "pyg/Coauthor/CS/raw/ms_academic_cs.npz").exists()


def test_with_a_data_dir_a_missing_file_is_named_and_not_fetched(server, tmp_path, monkeypatch):
    url, asked = server
    monkeypatch.setattr(datasets.Coauthor, "url", f"{url}/")
    (tmp_path / "empty").mkdir()
    with pytest.raises(
        ValueError, match=r"missing ms_academic_cs.npz: put .*empty/Coauthor/CS/raw"
    ):
        catalogue.load("pyg:Coauthor:CS", tmp_path / "empty")
    assert not asked
    assert not contents(tmp_path / "empty")


def published(monkeypatch, graphs_of, fetch=""):
    """Add a class to PyG's that has a part of its split for each value of `split`."""

    class Toy(InMemoryDataset):
        raw_file_names, processed_file_names = [], ["data.pt"]

        def __init__(self, root, split="train"):
            super().__init__(root)
            self.data, self.slices = self.collate(graphs_of(split))

        def process(self):
            if fetch:
                download_url(fetch, self.raw_dir)

    monkeypatch.setattr(datasets, "Toy", Toy, raising=False)


def rings(sizes, label):
    def ring(size):
        ends = torch.stack([torch.arange(size), torch.arange(size).roll(1)])
        return Data(x=torch.full((size, 1), size / 2), edge_index=ends, y=label(size))

    return list(map(ring, sizes))


SIZES = {"train": range(3, 11), "val": range(11, 15), "test": range(15, 18)}


def test_a_class_that_fetches_as_it_processes_is_stopped_too(server, tmp_path, monkeypatch):
    url, asked = server
    published(monkeypatch, lambda split: rings(SIZES[split], float), fetch=f"{url}/more")
    with pytest.raises(ValueError, match="would fetch"):
        catalogue.load("pyg:Toy", tmp_path)
    assert not asked


def test_the_parts_of_its_own_split_are_joined(monkeypatch):
    published(monkeypatch, lambda split: rings(SIZES[split], lambda size: torch.tensor([size % 2])))
    data = catalogue.load("pyg:Toy")
    assert (data.task, list(map(len, data.split(0)))) == ("graph", [8, 4, 3])


def test_graphs_with_labelled_vertices_are_held_out_whole(monkeypatch):
    published(monkeypatch, lambda split: rings(SIZES[split], lambda size: torch.arange(size) % 3))
    data = catalogue.load("pyg:Toy")
    assert (data.task, list(map(len, data.split(0)))) == ("vertex", list(map(sum, SIZES.values())))


def test_a_class_that_gives_every_part_the_same_graphs_gets_a_drawn_split(monkeypatch):
    published(monkeypatch, lambda _: rings(range(3, 23), lambda size: torch.tensor([size % 2])))
    data = catalogue.load("pyg:Toy")
    assert (len(data.labels), data.stored_splits) == (20, ())


def test_a_generated_set_is_the_same_each_time_and_takes_options():
    state = np.random.get_state()[1].copy()
    first, second = (catalogue.load("pyg:FakeDataset:num_graphs=30:avg_num_nodes=9") for _ in "12")
    assert (first.task, len(first.labels), first.fingerprint) == ("graph", 30, second.fingerprint)
    assert (np.random.get_state()[1] == state).all()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("pyg:Planetiod:Cora", "Planetoid"),
        ("pyg:Planetoid", "pyg:Planetoid:NAME"),
        ("pyg:KarateClub:big", "takes no NAME"),
        ("pyg:ZINC:subset", "subset=VALUE"),
        ("pyg:DBLP", "heterogeneous"),
        ("pyg:Amazon:Books", "NAME"),
        ("pyg:Amazon:Photo:root=/", "--data-dir"),
    ],
)
def test_a_wrong_name_says_what_is_wrong(name, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        catalogue.load(name, tmp_path)


@pytest.mark.usefixtures("scratch", "untimed", "unchecked")
def test_it_trains_reruns_and_loads_as_any_data_set():
    trials = suites.compare("pyg:KarateClub", "gcn,propagation", out="out", seeds=1, epochs=2)
    assert set(trials.status) == {"ok"}
    assert suites.load("out", trials.trial_id[0]).predict().shape == (34, 4)
    rerun = suites.store.experiment_files.read(Path("out/experiment.toml"))[0]
    assert len(suites.plan.planner.plan(rerun).specs) == 2
