"""20 Newsgroups (Ken Lang; split by Jason Rennie), prepared as Defferrard et al. did.

A post is a signal on a graph of words: its counts, scaled to sum to 1.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import _twenty_newsgroups as newsgroups
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from suites.core.messages import extra
from suites.core.notes import Note
from suites.data import copies, files
from suites.data.dataset import Dataset, Split
from unified import Graph

ARCHIVE = "20news/20news-bydate.tar.gz"
URL = "https://ndownloader.figshare.com/files/5975967"
HELD_OUT = 0.1


class Settings(NamedTuple):
    words: int = 10_000
    neighbours: int = 16
    least_tokens: int = 20
    least_words: int = 5
    encoded_image: int = 1000  # a post with this many "ax" is one
    seed: int = 0


def clean(post: str) -> str:
    post = newsgroups.strip_newsgroup_header(post)
    post = newsgroups.strip_newsgroup_quoting(newsgroups.strip_newsgroup_footer(post))
    post = re.sub(r"\d+", " num ", post).replace("$", " dollar ").lower()
    return " ".join(re.sub("[^a-z]", " ", post).split())


def _prepare(path: Path, settings: Settings) -> dict[str, np.ndarray]:
    models = extra("gensim.models", "news")
    members = files.members(path)
    texts = np.array([clean(post.decode("latin1")) for post in members.values()], dtype=object)
    folders, groups = np.array([name.split("/")[-3:-1] for name in members]).T
    classes, labels = np.unique(groups, return_inverse=True)
    is_test = np.strings.endswith(folders, "test")

    counter = CountVectorizer(stop_words="english").fit(texts[~is_test])
    counts, words = sp.csr_array(counter.transform(texts)), counter.get_feature_names_out()
    long = np.array([len(text.split()) >= settings.least_tokens for text in texts])
    train = ~is_test & long & (counts[:, words == "ax"].sum(1) < settings.encoded_image)

    # With more than one worker, the vectors would differ from run to run.
    sentences = [text.split() for text in texts[train]]
    vectors = models.Word2Vec(sentences, vector_size=100, seed=settings.seed, workers=1).wv
    known = np.flatnonzero([word in vectors for word in words])
    chosen = known[np.argsort(-counts[train].sum(0)[known], kind="stable")[: settings.words]]
    counts = counts[:, chosen]
    kept = (train | is_test) & (counts.sum(1) >= settings.least_words)

    x = sp.coo_array(normalize(counts[kept].astype(np.float64), "l1"))
    graph = Graph.knn(vectors[words[chosen]], settings.neighbours, metric="cosine")
    return {
        "values": x.data.astype(np.float32),
        "positions": np.stack(x.coords),
        "shape": np.array(x.shape),
        "labels": labels[kept],
        "is_test": is_test[kept],
        "classes": classes,
        "edge_index": graph.edge_index.numpy(),
        "weight": graph.weight.numpy(),
    }


def load(name: str, data_dir: Path | None) -> Dataset:
    (path,), settings = files.fetch({ARCHIVE: URL}, data_dir), Settings()
    made = files.prepared((files.CHECKSUMS[ARCHIVE], settings), lambda: _prepare(path, settings))
    features = sp.csr_array((made["values"], tuple(made["positions"])), tuple(made["shape"]))
    graph = Graph(made["edge_index"], features.shape[1], made["weight"])
    train, test = np.flatnonzero(~made["is_test"]), np.flatnonzero(made["is_test"])
    held_out = f"{len(train):,} training posts, of which {HELD_OUT:.0%} can be held out"
    data = Dataset(
        name,
        "signal",
        graph,
        features,
        made["labels"],
        tuple(made["classes"].tolist()),
        stored_splits=(Split(train, np.empty(0, np.int64), test),),
        notes=(Note("validation_drawn", held_out),),
        validation_share=HELD_OUT,
    )
    return copies.marked(data)
