"""No suite's step touches the host once it is warm: the condition for capturing it.

These are the suites' recipes at their real sizes, which would take too long on the pretend GPU.
"""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from suites.data import catalogue
from tests.gpu import steps
from tests.gpu.pretend.memory import tensors_in


class OnDevice(TorchDispatchMode):
    """Lists the operators that are given a tensor of the host. torch passes numbers as those."""

    def __init__(self):
        super().__init__()
        self.strays = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        moves = operator is torch.ops.aten._to_copy.default or operator._schema.is_mutable
        tensors = tensors_in([*args, *(kwargs or {}).values()])
        if any(tensor.is_cpu and (tensor.dim() or moves) for tensor in tensors):
            self.strays.append(str(operator))
        if operator.name().startswith("aten::_fused_"):  # torch has no meta rule for these
            return None
        return operator(*args, **(kwargs or {}))


def strays(work):
    for _ in range(2):  # the first call builds what the graph keeps
        with OnDevice() as watch:
            work()
    return watch.strays


# A suite's data sets share their recipes, and "small" has those of "semi-supervised".
SUITES = [suite for suite in catalogue.suites() if suite not in ("small", "generated", "skills")]
DATASETS = [name for suite in SUITES for name in steps.datasets_of(suite)[:1]]
DATASETS += steps.datasets_of("generated")
# These differ from another data set only in their targets, so one model shows all that is new.
OTHER_TARGETS = ("warmth", "tags", "waves")


@pytest.mark.parametrize("dataset", DATASETS)
def test_each_step_and_its_scoring_stay_on_the_device(dataset):
    ran, models = 0, {"models": ["gcn"]} if dataset in OTHER_TARGETS else {}
    for spec, network, task in steps.networks_of([dataset], **models):
        with steps.fused_on_meta():
            assert strays(steps.step_of(spec, network, task)) == [], spec.model

        def score(network=network, task=task):
            rows = task.rows["validation"]
            task.scores(task.predict(network, rows), task.labels[rows])

        # Batches of graphs are scored unpadded, from rows on the host.
        assert not task.static or strays(score) == [], spec.model
        ran += 1
    assert ran >= (1 if models else 5)


@pytest.mark.parametrize(
    ("dataset", "settings"),
    [
        ("compounds", {"like": "zinc", "recipe": ["plus"], "virtual_node": True}),
        ("friends", {"decoder": "mlp", "negatives": "hard", "loss": "balanced"}),
        ("friends", {"metric": "hits@10"}),
        ("digits_500", {"block": "plus", "encoding": "rwse", "loss": "balanced"}),
    ],
)
def test_so_do_those_of_the_newer_recipes(dataset, settings):
    ((spec, network, task),) = steps.networks_of([dataset], models=["gcn"], **settings)
    rows = task.rows["validation"]
    with steps.fused_on_meta():
        assert strays(steps.step_of(spec, network, task)) == []
    if task.static:
        assert strays(lambda: task.scores(task.predict(network, rows), task.labels[rows])) == []


def test_what_would_stall_a_gpu_is_found():
    x = torch.ones(3, device="meta")
    assert strays(lambda: x + torch.ones(3).to("meta")) == ["aten._to_copy.default"]
    with pytest.raises(RuntimeError, match="meta"):
        strays(lambda: x.sum().item())
