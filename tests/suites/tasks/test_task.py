import dataclasses

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from tests.suites.toys import communities, images, task_of
from unified import Sparse


@pytest.mark.parametrize("refit", [False, True])
def test_a_task_holds_no_test_label(refit):
    data = communities()
    task, (train, validation, test) = task_of(data, refit=refit), data.split(0)
    assert (task.labels[test] == -1).all()
    assert set(task.rows["train"].tolist()) == {*train, *(validation if refit else ())}
    assert task.labels[task.rows["train"]].tolist() == data.labels[task.rows["train"]].tolist()


def test_an_epoch_is_whole_batches_in_a_new_order():
    task = task_of(images())
    first, second = (torch.stack(task.batches("train")) for _ in range(2))
    assert first.shape == (24 // 5, 5)
    assert len(first.unique()) == first.numel()
    assert torch.isin(first, task.rows["train"]).all()
    assert not torch.equal(first, second)
    assert [len(rows) for rows in task_of(images(), batch=1000).batches("train")] == [24]


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_empty_features_stay_sparse_for_our_layers(container):
    x = np.eye(60, dtype=np.float32)
    data = dataclasses.replace(communities(), features=container(x))
    assert isinstance(task_of(data).x, Sparse)
    assert torch.equal(task_of(data).x.to_dense(), task_of(data, feed="dense").x)


def test_only_two_classes_get_an_auc():
    logits, labels = torch.tensor([[0.0, 2.0], [0.0, 1.0]]), torch.tensor([1, 0])
    scores = task_of(images()).scores(logits, labels)
    assert (scores["accuracy"], scores["auc"]) == (0.5, 1.0)
    assert "auc" not in task_of(communities()).scores(logits, labels)
