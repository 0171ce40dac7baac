"""Each public suite from its files to its trials, on small made-up files in the real formats."""

import collections
import gzip
import io
import itertools
import pickle
import struct
import tarfile
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

from suites.data import catalogue, files, mnist, news
from suites.data.catalogue import DATASETS
from suites.data.dataset import NO_LABEL
from suites.store.results import Results
from tests.suites import toys


def run(*words, usual=toys.QUICK):
    """Run the command, and check that it only reads the data's folder."""

    def listing():
        return {path: path.stat().st_mtime_ns for path in Path("data").rglob("*")}

    before = listing()
    table = toys.run("--data-dir", "data", *words, usual=usual)
    assert listing() == before
    return table.set_index("model")


@pytest.fixture
def citeseer(publish):
    """As in the real one, the test rows are listed out of order and skip a vertex, here 560."""
    toy, random = toys.communities(count=600), np.random.default_rng(0)
    x = (random.random((600, 30)) < 0.02 + 0.15 * (np.arange(30) % 3 == toy.labels[:, None])) * 1.0
    y, test = np.eye(3, dtype=np.int32)[toy.labels], random.permutation(np.r_[530:560, 561:600])
    neighbours = collections.defaultdict(list)
    for i, j in toy.graph.edge_index.T.tolist():
        neighbours[i] += [j, j, i]
    parts = {
        "y": y[:30],
        "allx": sp.csr_matrix(x[:530]),
        "ally": y[:530],
        "tx": sp.csr_matrix(x[test]),
        "ty": y[test],
        "graph": neighbours,
    }
    for part, value in parts.items():
        publish(f"CiteSeer/raw/ind.citeseer.{part}", pickle.dumps(value, protocol=2))
    publish("CiteSeer/raw/ind.citeseer.test.index", "\n".join(map(str, test)).encode())
    return toy, x


def test_planetoid_rows_go_back_to_their_vertices(citeseer):
    (toy, x), data = citeseer, catalogue.load("citeseer", "data")
    x[560], toy.labels[560] = 0, NO_LABEL
    np.testing.assert_allclose(data.features.toarray(), x / x.sum(1, keepdims=True).clip(1), 1e-6)
    np.testing.assert_array_equal(data.labels, toy.labels)
    assert data.graph.fingerprint == toy.graph.fingerprint
    expected = [np.r_[:30], np.r_[30:530], np.r_[530:560, 561:600]]
    assert all(map(np.array_equal, data.split(0), expected))


def test_an_unpinned_pickle_is_never_opened(citeseer, monkeypatch):
    path = Path("data/CiteSeer/raw/ind.citeseer.graph")
    path.write_bytes(pickle.dumps({0: [1]}))
    monkeypatch.setattr(files, "unpickled", lambda *_, **__: pytest.fail("unpickled"))
    with pytest.raises(ValueError, match=r"ind\.citeseer\.graph is not the published file"):
        catalogue.load("citeseer", "data")


def test_citation(citeseer):
    table = run("--datasets", "citeseer", "--models", "core,sgc,appnp", "--epochs", "20")
    assert table.status.drop("conv").eq("ok").all()
    assert (table.test_accuracy.drop(["fc", "conv"]) > 0.8).all()
    assert table.loc["gcn", "parameters"] == 30 * 16 + 16 * 3
    assert Results(Path("out")).manifest().datasets["citeseer"].published["gcn"][0].score == 70.3


@pytest.fixture
def digits(publish):
    """Publish images of 8 × 8 pixels, in which each class lights one row."""
    random, images = np.random.default_rng(0), []
    for part, count in (("train", 120), ("t10k", 20)):
        labels = (np.arange(count) % 4).astype(np.uint8)
        pixels = random.integers(30, size=(count, 8, 8), dtype=np.uint8)
        pixels[np.arange(count), 2 * labels] = 255
        for kind, array in (("images-idx3", pixels), ("labels-idx1", labels)):
            header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
            publish(f"MNIST/raw/{part}-{kind}-ubyte.gz", gzip.compress(header + array.tobytes()))
        images.append(pixels)
    return np.concatenate(images)


def test_mnist_is_read_with_its_first_twelfth_for_validation(digits):
    data = mnist.load("mnist", Path("data"))
    np.testing.assert_allclose(data.features, digits.reshape(140, 64) / 255, 1e-6)
    assert data.labels.tolist() == [0, 1, 2, 3] * 35
    assert all(map(np.array_equal, data.split(0), [np.r_[10:120], np.r_[:10], np.r_[120:140]]))
    assert (data.shape, data.graph.num_vertices, data.graph.is_undirected) == ((8, 8), 64, True)


def test_mnist(digits):
    table = run("--suite", "mnist", "--set", "batch=10", "--set", "rate=0.003", "--no-test")
    assert list(table.index) == list(DATASETS["mnist"].protocol.models)
    assert table.status.eq("ok").all()
    assert table.loc[["chebnet", "spline", "nonparametric"], "slices"].tolist() == [25, 25, 64]
    assert table.loc["chebnet-gc10", "parameters"] == 25 * 10 + 10 + 64 * 10 * 10 + 10
    assert (table.validation_accuracy[["conv", "chebnet", "chebnet-gc10"]] == 1).all()


@pytest.fixture
def posts(publish):
    """Publish two groups with 15 words each, and posts that the preparation must drop."""
    random = np.random.default_rng(0)
    words = ["zq" + "".join(pair) for pair in itertools.product("abcde", "abcdef")]
    texts = {}
    for (part, count), group in itertools.product((("train", 30), ("test", 10)), (0, 1)):
        for number in range(count):
            body = " ".join(random.choice(words[group::2], 25))
            texts[f"{part}/group.{group}/{number}"] = f"From: header{group}\n\nThe {body} \xe9\n"
    texts["train/group.0/short"] = "From: a\n\n" + "zqaa " * 19
    texts["train/group.0/image"] = "From: a\n\n" + "zqaa ax " * 1000
    texts["train/group.0/empty"] = "From: a\n\n" + "the " * 30
    texts["test/group.0/unknown"] = "From: a\n\n" + "unseen " * 30
    texts["test/group.0/short"] = "From: a\n\n" + "zqaa " * 5
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, text in texts.items():
            member = tarfile.TarInfo(f"20news-bydate-{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode("latin1")))
    publish(news.ARCHIVE, buffer.getvalue())


def test_a_post_is_cleaned_as_in_the_paper():
    post = "From: me\n\nIt's $25.\n> quoted\nMORE-text\n--\nsignature"
    assert news.clean(post) == "it s dollar num more text"


@pytest.mark.needs("gensim")
def test_20news_is_prepared_from_training_posts_and_kept(posts, monkeypatch):
    data = catalogue.load("20news", "data")
    assert [len(rows) for rows in data.split(0)] == [54, 6, 21]
    assert (data.classes, data.graph.num_vertices) == (("group.0", "group.1"), 30)
    np.testing.assert_allclose(data.features.sum(1), 1, 1e-6)
    monkeypatch.setattr(news, "_prepare", lambda *_: pytest.fail("prepared again"))
    assert catalogue.load("20news", "data").fingerprint == data.fingerprint


@pytest.mark.needs("gensim")
def test_20news(posts):
    """It trains at full length, because the softmax's rate of 1000 settles only as it decays."""
    usual = ["--threads", "1", "--device", "cpu", "--no-tracking"]
    table = run("--suite", "20news", "--set", "batch=10", usual=usual)
    assert list(table.index) == list(DATASETS["20news"].protocol.models)
    assert table.epochs[["softmax", "chebnet"]].tolist() == [80, 20]
    assert (table.test_accuracy > 0.9).all()
    assert table.loc["softmax", "parameters"] == 30 * 2 + 2
    assert table.loc["chebnet-random", "control"] == "random"
    assert table.loc["chebnet-random", "test_loss"] != table.loc["chebnet", "test_loss"]


def test_heterophilous(publish):
    toy = toys.communities(classes=2, signal=3.0, splits=10)
    ends = toy.graph.edge_index.numpy()
    masks = {
        f"{name}_masks": [np.isin(np.arange(60), split[part]) for split in toy.stored_splits]
        for part, name in enumerate(("train", "val", "test"))
    }
    arrays = {"node_features": toy.features, "node_labels": toy.labels, **masks}
    buffer = io.BytesIO()
    np.savez(buffer, edges=ends.T[ends[0] < ends[1]], **arrays)
    publish("heterophilous/minesweeper.npz", buffer.getvalue())
    assert catalogue.load("minesweeper", "data").fingerprint == toy.fingerprint

    table = run("--datasets", "minesweeper", "--models", "gcn", "--epochs", "8")
    assert table.split.tolist() == list(range(10))
    assert (table.test_auc > 0.9).all()
    for record in Results(Path("out")).asked():
        assert record.metrics["kept_epoch"] == 1 + np.argmax(record.curves["validation_auc"])
