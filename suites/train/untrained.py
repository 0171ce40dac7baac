"""A trial that trains nothing: which graphs a network tells apart under random weights."""

from __future__ import annotations

import torch

from suites.networks import parts
from suites.runtime.faults import Unsuited
from suites.tasks.targets import Identities
from suites.train.setup import Setup
from suites.train.training import Progress

# The weights are drawn so many times. One draw can miss a difference, as when a ReLU is off.
DRAWS = 4
# Noise of this size goes on every parameter, since many start at a value that hides a branch.
NOISE = 0.2


@torch.no_grad()
def measure(setup: Setup, progress: Progress) -> dict[str, float]:
    """Return the record's metrics, or none if no draw of the weights gives finite outputs.

    `pairs_left` counts among all pairs of graphs, whatever their label.
    """
    if setup.model.layer is None:
        raise Unsuited("this task draws the weights of a layer, and trains no network")
    task, embeddings = setup.task(), []
    batches = [(task.batch(rows), rows) for rows in task.batches("test")]
    for draw in range(DRAWS):
        ours = setup.network().double()
        for parameter in ours.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=NOISE)
        network = setup.implemented(ours).double().eval()
        outputs = torch.cat([task.outputs_on(network, *batch) for batch in batches]).cpu()
        if outputs.isfinite().all():
            embeddings.append(outputs / (outputs.abs().max() or 1.0))
        progress((draw + 1) / DRAWS)
    if not embeddings:
        return {}
    (metric,), outputs = task.target.metrics, torch.cat(embeddings, 1)
    score = float(metric.score(outputs, torch.tensor(setup.data.labels)))
    scored_parts = ["validation", "test"] if setup.spec.test else ["validation"]
    return {
        **{f"{part}_{metric.name}": score for part in scored_parts},
        "pairs_left": int(Identities.confused(outputs).sum()),
        "parameters": parts.count(network),
    }
