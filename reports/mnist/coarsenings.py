"""Train the deep Chebyshev network again on each seed's coarsening, with other draws."""

from __future__ import annotations

import argparse
from pathlib import Path

import torch

from suites.benchmark import markdown
from suites.config.protocols.signals import MNIST
from suites.config.recipes import Recipe, TrainingSettings
from suites.data import catalogue
from suites.models import registry
from suites.networks.parts import Trainable
from suites.tasks import Signals, Task
from suites.train.step import Step, make_optimiser
from suites.train.training import SingleTrainer, validation_scores


def train(network: Trainable, settings: TrainingSettings, task: Task) -> tuple[float, float]:
    """Train the network, and return its validation loss and accuracy. No test label is seen."""
    optimiser = make_optimiser(network, settings, fused=True)
    step = Step(lambda rows: task.loss(network, rows), optimiser, capture=False)
    SingleTrainer(network, task, settings, step).run(None, lambda done: None)
    scores = validation_scores(task, network, task.rows["validation"])
    return float(scores["validation_loss"]), float(scores["validation_accuracy"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--epochs", type=int, default=MNIST.base["epochs"])
    options = parser.parse_args()
    data, model = catalogue.load("mnist", options.data_dir), MNIST.models["chebnet"]
    recipe = Recipe().changed(MNIST.base | model.options | model.paper | {"epochs": options.epochs})
    task = Signals(data, 0, "cpu", batch=recipe.training.batch)
    (layer,) = registry.layers_named([model.layer]).values()
    torch.set_num_threads(1)
    head = ["Seed of the coarsening", "Validation loss", "Validation %"]
    print(markdown.table(head, [], text_columns=0))
    for seed in range(options.seeds):
        torch.manual_seed(options.seeds + seed)  # the suite's own trials don't have this seed
        network = task.skeleton(layer, recipe, task.layout(data)).build(seed)
        loss, accuracy = train(network, recipe.training, task)
        print(markdown.row([seed, f"{loss:.3f}", f"{100 * accuracy:.2f}"]), flush=True)


if __name__ == "__main__":
    main()
