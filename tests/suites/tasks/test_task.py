import dataclasses

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from sklearn.metrics import roc_auc_score

from suites.tasks.task import Task, auc
from tests.suites.toys import communities, images
from unified import Sparse


def task_of(data, batch=5, refit=False, dense=False):
    return Task(data, 0, "cpu", batch=batch, refit=refit, dense=dense)


@pytest.mark.parametrize("refit", [False, True])
def test_a_task_holds_no_test_label(refit):
    data = communities()
    task, (train, validation, test) = task_of(data, refit=refit), data.split(0)
    assert (task.labels[test] == -1).all()
    assert set(task.train.tolist()) == {*train, *(validation if refit else ())}
    assert task.labels[task.train].tolist() == data.labels[task.train].tolist()


def test_an_epoch_is_whole_batches_in_a_new_order():
    task = task_of(images())
    first, second = task.batches(), task.batches()
    assert first.shape == (24 // 5, 5)
    assert len(first.unique()) == first.numel()
    assert torch.isin(first, task.train).all()
    assert not torch.equal(first, second)
    assert task_of(images(), batch=1000).batches().shape == (1, 24)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_empty_features_stay_sparse_for_our_layers(container):
    x = np.eye(60, dtype=np.float32)
    data = dataclasses.replace(communities(), features=container(x))
    assert isinstance(task_of(data).x, Sparse)
    assert torch.equal(task_of(data).x.to_dense(), task_of(data, dense=True).x)


def test_auc_is_scikit_learns_with_ties():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=200)
    score = (random.normal(size=200) + labels).round()
    found = auc(torch.tensor(score), torch.tensor(labels))
    assert float(found) == pytest.approx(roc_auc_score(labels, score), abs=1e-12)
    assert auc(torch.tensor(score), torch.ones(200)).isnan()


def test_only_two_classes_get_an_auc():
    logits, labels = torch.tensor([[0.0, 2.0], [0.0, 1.0]]), torch.tensor([1, 0])
    scores = task_of(images()).scores(logits, labels)
    assert (scores["accuracy"], scores["auc"]) == (0.5, 1.0)
    assert "auc" not in task_of(communities()).scores(logits, labels)
