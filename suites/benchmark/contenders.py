"""A contender is one way of running a case. Here is what all kinds of contender share."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from suites.benchmark.cases import Case
from suites.config.experiments import Experiment
from suites.plan import planner
from suites.runtime.faults import Unsuited
from suites.tasks import Task
from suites.train.setup import Setup
from suites.train.step import Step


@dataclass(frozen=True)
class Contender:
    """The calls that are compared and timed, for one way of running a case.

    `forward` gives the output to compare. `train` is forward and backward, or a whole step. `eager`
    is the same without a CUDA graph, whose memory would go unseen. `release` drops the gradients
    that a step leaves behind. `step` knows whether it was captured. Where a call serves several
    `trials` at once, its time is divided among them.
    """

    forward: Callable[[], Tensor]
    train: Callable[[], object]
    eager: Callable[[], object] | None = None
    release: Callable[[], object] = lambda: None
    step: Step | None = None
    trials: int = 1


@dataclass(frozen=True)
class Lineup:
    """The contenders of a case, which all get the same weights and inputs.

    `builders` has a function that builds each, with ours first. `facts` are the sizes of the case,
    and `bytes_needed` estimates a contender's memory from its name.
    """

    builders: dict[str, Callable[[], Contender]]
    facts: dict[str, Any]
    bytes_needed: Callable[[str], float] = lambda name: 0


def of_step(
    step: Step, network: nn.Module, task: Task, rows: Tensor, train: Callable[[], object]
) -> Contender:
    """Return a contender whose `train` calls this step. It is compared and weighed on `rows`."""

    def forward() -> Tensor:
        outputs = task.predict(network, rows)
        network.train()
        return outputs

    return Contender(forward, train, lambda: step.eager(rows), step.optimiser.zero_grad, step)


def plan_of(case: Case, device: str, data_dir: str, **settings: Any) -> planner.Plan:
    """Plan the case's model on its data set, under the suite's recipe."""
    asked = {"datasets": [case.dataset], "models": [case.model], **settings}
    return planner.plan(Experiment().changed(asked | {"device": device, "data_dir": data_dir}))


def trial_setup(case: Case, device: str, data_dir: str, **settings: Any) -> Setup:
    """Plan one trial of the case."""
    plan = plan_of(case, device, data_dir, **settings | {"seeds": 1})
    (spec,), (data,) = plan.specs, plan.datasets.values()
    return Setup(spec, data)


def graph_sizes(setup: Setup) -> dict[str, int]:
    return {"vertices": setup.data.graph.num_vertices, "arcs": setup.data.graph.num_arcs}


def graph_format(peer: str) -> str:
    """Return the format in which this peer is given the graph."""
    name = peer.removeprefix("tuned ")
    if name == "sparse_tensor" and not importlib.util.find_spec("torch_sparse"):
        raise Unsuited("torch-sparse is not installed (make torch-sparse)")
    return name if name in ("csr", "sparse_tensor") else "edge_index"


def compiled(module: nn.Module, *inputs: Any) -> Any:
    """Return the module under torch.compile, after one plain call that fills its caches."""
    torch.compiler.reset()
    with torch.no_grad():
        module(*inputs)
    return torch.compile(module)
