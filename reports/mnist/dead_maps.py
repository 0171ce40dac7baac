"""How many feature maps of a deep network outlive its first steps on MNIST."""

from __future__ import annotations

import argparse
import statistics
from pathlib import Path

import torch
from torch import Tensor, nn

from suites.config.recipes import Recipe
from suites.data import catalogue
from suites.data.dataset import Dataset
from suites.models import registry
from suites.plan.definitions import MNIST
from suites.tasks import Signals, Task
from suites.train.step import Step, make_optimiser

STEPS, IMAGES = 100, 1000
CHANGES = {
    "The paper's start": {"start": "normal"},
    "The same, at a rate of 0.02": {"start": "normal", "rate": 0.02},
    "Quiet start": {"start": "quiet"},
    "Glorot's start": {"start": "glorot"},
}


@torch.no_grad()
def look(network: nn.Sequential, task: Task) -> tuple[float, int, int]:
    """On validation images: the loss, and each graph layer's maps that are ever above 0."""
    rows = task.rows["validation"][:IMAGES]
    peaks: dict[nn.Module, Tensor] = {}

    def note(module: nn.Module, _: object, output: Tensor) -> None:
        peak = output.amax((0, 1))
        peaks[module] = torch.maximum(peaks.get(module, peak), peak)

    activations = [module for module in network if isinstance(module, nn.ReLU)][:2]
    hooks = [module.register_forward_hook(note) for module in activations]
    loss = task.scores(task.predict(network, rows), task.labels[rows])["loss"]
    for hook in hooks:
        hook.remove()
    first, second = (int(peak.count_nonzero()) for peak in peaks.values())
    return float(loss), first, second


def trial(layer: str, recipe: Recipe, data: Dataset, task: Task, seed: int) -> tuple[float, ...]:
    torch.manual_seed(seed)
    network = registry.BUILT_IN[layer].network(recipe, task.layout(data), seed)
    before, *_ = look(network, task)
    optimiser = make_optimiser(network.train(), recipe, fused=True)
    step = Step(lambda rows: task.loss(network, rows), optimiser, capture=False)
    for rows in task.batches("train")[:STEPS]:
        step(rows)
    return before, *look(network, task)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path)
    deep = [name for name in MNIST.rows if name != "fc" and not name.endswith("-gc10")]
    parser.add_argument("--model", default="chebnet", choices=deep)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    data, row = catalogue.load("mnist", options.data_dir), MNIST.rows[options.model]
    paper = Recipe().changed(MNIST.base, row.options)
    task = Signals(data, 0, "cpu", batch=paper.batch)
    torch.set_num_threads(1)
    print("| Recipe | Loss before | Loss after | Live maps of 32 | Live maps of 64 |")
    print("|---|--:|--:|--:|--:|")
    for name, change in CHANGES.items():
        recipe = paper.changed(change)
        found = [trial(row.layer, recipe, data, task, seed) for seed in range(options.seeds)]
        before, after, *live = zip(*found, strict=True)
        cells = [f"{statistics.mean(losses):.2f}" for losses in (before, after)]
        cells += [f"{min(counts)} to {max(counts)}" for counts in live]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
