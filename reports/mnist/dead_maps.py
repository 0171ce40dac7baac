"""Count the feature maps of a deep network that outlive its first steps on MNIST."""

from __future__ import annotations

import argparse
import statistics
from pathlib import Path

import torch
from torch import Tensor, nn

from suites.benchmark import markdown
from suites.config.protocols.signals import MNIST
from suites.config.recipes import Recipe
from suites.data import catalogue
from suites.data.dataset import Dataset
from suites.models import registry
from suites.networks.parts import Trainable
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
def loss_and_live_maps(network: Trainable, task: Task) -> tuple[float, int, int]:
    """Return the validation loss, and how many maps of each graph layer are ever above 0."""
    rows = task.rows["validation"][:IMAGES]
    peaks: dict[nn.Module, Tensor] = {}

    def note_peak(module: nn.Module, _: object, output: Tensor) -> None:
        peak = output.amax((0, 1))
        peaks[module] = torch.maximum(peaks.get(module, peak), peak)

    activations = [module for module in network.children() if isinstance(module, nn.ReLU)][:2]
    hooks = [module.register_forward_hook(note_peak) for module in activations]
    loss = task.scores(task.predict(network, rows), task.labels[rows])["loss"]
    for hook in hooks:
        hook.remove()
    first, second = (int(peak.count_nonzero()) for peak in peaks.values())
    return float(loss), first, second


def first_steps(
    layer: str, recipe: Recipe, data: Dataset, task: Task, seed: int
) -> tuple[float, float, int, int]:
    """Return the loss before and after the first steps, and the live maps of each layer."""
    (constructor,) = registry.layers_named([layer]).values()
    torch.manual_seed(seed)
    network = task.skeleton(constructor, recipe, task.layout(data)).build(seed)
    loss_before, *_ = loss_and_live_maps(network, task)
    optimiser = make_optimiser(network.train(), recipe.training, fused=True)
    step = Step(lambda rows: task.loss(network, rows), optimiser, capture=False)
    for rows in task.batches("train")[:STEPS]:
        step(rows)
    return loss_before, *loss_and_live_maps(network, task)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path)
    deep = [name for name in MNIST.models if name != "fc" and not name.endswith("-gc10")]
    parser.add_argument("--model", default="chebnet", choices=deep)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    data, model = catalogue.load("mnist", options.data_dir), MNIST.models[options.model]
    paper = Recipe().changed(MNIST.base | model.options)
    task = Signals(data, 0, "cpu", batch=paper.training.batch)
    torch.set_num_threads(1)
    head = ["Recipe", "Loss before", "Loss after", "Live maps of 32", "Live maps of 64"]
    print(markdown.table(head, []))
    for name, change in CHANGES.items():
        recipe = paper.changed(change)
        runs = [first_steps(model.layer, recipe, data, task, seed) for seed in range(options.seeds)]
        before, after, *live = zip(*runs, strict=True)
        cells = [f"{statistics.mean(losses):.2f}" for losses in (before, after)]
        cells += [f"{min(counts)} to {max(counts)}" for counts in live]
        print(markdown.row([name, *cells]), flush=True)


if __name__ == "__main__":
    main()
