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
    """How the posts are prepared.

    The graph joins each of the commonest `words` to its nearest `neighbours`. A training post needs
    `least_tokens` tokens, and any post needs `least_words` occurrences of the graph's words.
    """

    words: int = 10_000
    neighbours: int = 16
    least_tokens: int = 20
    least_words: int = 5
    encoded_image: int = 1000  # a post with this many "ax" is an encoded image
    seed: int = 0


def clean(post: str) -> str:
    """Return a post's own text as lower-case words, without its header, quotes and footer."""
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
    is_long = np.array([len(text.split()) >= settings.least_tokens for text in texts])
    is_train = ~is_test & is_long & (counts[:, words == "ax"].sum(1) < settings.encoded_image)

    # With more than one worker, the vectors would differ from run to run.
    sentences = [text.split() for text in texts[is_train]]
    vectors = models.Word2Vec(sentences, vector_size=100, seed=settings.seed, workers=1).wv
    embedded = np.flatnonzero([word in vectors for word in words])
    vocabulary = embedded[
        np.argsort(-counts[is_train].sum(0)[embedded], kind="stable")[: settings.words]
    ]
    counts = counts[:, vocabulary]
    is_used = (is_train | is_test) & (counts.sum(1) >= settings.least_words)

    x = sp.coo_array(normalize(counts[is_used].astype(np.float64), "l1"))
    graph = Graph.knn(vectors[words[vocabulary]], settings.neighbours, metric="cosine")
    return {
        "values": x.data.astype(np.float32),
        "positions": np.stack(x.coords),
        "shape": np.array(x.shape),
        "labels": labels[is_used],
        "is_test": is_test[is_used],
        "classes": classes,
        "edge_index": graph.edge_index.numpy(),
        "weight": graph.weight.numpy(),
    }


def load(name: str, data_dir: Path | None) -> Dataset:
    (path,) = files.fetch({ARCHIVE: URL}, data_dir)
    settings = Settings()
    arrays = files.prepared((files.CHECKSUMS[ARCHIVE], settings), lambda: _prepare(path, settings))
    features = sp.csr_array((arrays["values"], tuple(arrays["positions"])), tuple(arrays["shape"]))
    graph = Graph(arrays["edge_index"], features.shape[1], arrays["weight"])
    train, test = np.flatnonzero(~arrays["is_test"]), np.flatnonzero(arrays["is_test"])
    held_out = f"{len(train):,} training posts, of which {HELD_OUT:.0%} can be held out"
    data = Dataset(
        name,
        "signal",
        graph,
        features,
        arrays["labels"],
        tuple(arrays["classes"].tolist()),
        stored_splits=(Split(train, np.empty(0, np.int64), test),),
        notes=(Note("validation_drawn", held_out),),
        validation_share=HELD_OUT,
    )
    return copies.marked(data)
