"""Train the deep Chebyshev network again on each seed's coarsening, with other draws."""

from __future__ import annotations

import argparse
from pathlib import Path

import torch

from suites.config.recipes import Recipe
from suites.data import catalogue
from suites.models import registry
from suites.plan.definitions import MNIST
from suites.tasks import Signals, Task
from suites.train.step import Step, make_optimiser
from suites.train.training import Training


def validation(network: torch.nn.Module, recipe: Recipe, task: Task) -> tuple[float, float]:
    """The loss and accuracy after training. A task holds no test labels."""
    optimiser = make_optimiser(network, recipe, fused=True)
    step = Step(lambda rows: task.loss(network, rows), optimiser, capture=False)
    training = Training(network, task, recipe, step)
    training.run(None, lambda done: None)
    curves = training.ledger.curves
    loss, accuracy = (curves[f"validation_{name}"][-1] for name in ("loss", "accuracy"))
    return float(loss), float(accuracy)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--epochs", type=int, default=MNIST.base["epochs"])
    options = parser.parse_args()
    data, row = catalogue.load("mnist", options.data_dir), MNIST.rows["chebnet"]
    recipe = Recipe().changed(MNIST.base, row.options, row.paper, {"epochs": options.epochs})
    task = Signals(data, 0, "cpu", batch=recipe.batch)
    torch.set_num_threads(1)
    print("| Seed of the coarsening | Validation loss | Validation % |\n|--:|--:|--:|")
    for seed in range(options.seeds):
        torch.manual_seed(options.seeds + seed)  # one that the suite's own trials don't have
        network = registry.BUILT_IN[row.layer].network(recipe, task.layout(data), seed)
        loss, accuracy = validation(network, recipe, task)
        print(f"| {seed} | {loss:.3f} | {100 * accuracy:.2f} |", flush=True)


if __name__ == "__main__":
    main()
