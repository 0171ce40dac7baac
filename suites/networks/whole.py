"""A whole network, which trains as its authors wrote it."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from suites.config.recipes import SETTINGS, Recipe
from suites.core.messages import listed, unknown
from suites.networks.batch import Layout
from suites.networks.parts import Trainable
from suites.networks.pyg_layers import Forward
from suites.networks.readouts import InUnits, Readout
from suites.runtime import faults

if TYPE_CHECKING:
    from torch_geometric.data import Data

# The methods that a network may have, each with what a description calls it.
HOOKS = {"extra_loss": "extra loss", "optimizer": "optimiser", "on_epoch": "epoch hook"}


class RecipeView:
    """The recipe as a network's `optimizer` gets it: each setting is an attribute.

    `keys_read` lists those that were looked at, since only they can change the training.
    """

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self.keys_read: set[str] = set()

    def __getattr__(self, key: str) -> Any:
        if key not in SETTINGS:
            raise AttributeError(str(unknown("setting", key, SETTINGS)))
        self.keys_read.add(key)
        return self._recipe[key]


class WholeNetwork(Trainable):
    """It is called as `network(data)`, on a PyG `Data` or `Batch`. `module` is the user's.

    It adds nothing that is learned. It picks the rows that are scored, and puts numbers in the
    target's units. A module that doesn't `take_data` is called with x and `edge_index`.
    """

    is_replayable = False

    def __init__(
        self, module: nn.Module, take_data: bool, layout: Layout, readout: Readout
    ) -> None:
        super().__init__()
        self.module, self.readout = module, readout
        self.in_units = InUnits(layout.outputs) if layout.target == "numbers" else nn.Identity()
        self.hooks = [name for name in HOOKS if callable(getattr(module, name, None))]
        self.has_phases = "on_epoch" in self.hooks
        self.optimiser_reads: set[str] = set()
        self._forward = None if take_data else Forward(module)
        self._width = None if readout.takes_any_width else layout.outputs
        self._may_be_probabilities = layout.target == "classes"

    @property
    def name(self) -> str:
        return type(self.module).__name__

    @property
    def hooks_in_words(self) -> str:
        return f", with its own {listed(map(HOOKS.__getitem__, self.hooks))}" if self.hooks else ""

    def make_optimiser(self, recipe: Recipe) -> None:
        """Let the module make its optimiser, if it has that hook. Its `on_epoch` may rely on it."""
        if "optimizer" not in self.hooks:
            return
        view = RecipeView(recipe)
        with faults.blamed(f"{self.name}.optimizer failed"):
            optimiser = self._hook("optimizer")(view)
        if not isinstance(optimiser, torch.optim.Optimizer):
            raise ValueError(
                f"{self.name}.optimizer must return a torch optimiser, and returned a "
                f"{type(optimiser).__name__}: a schedule belongs in on_epoch"
            )
        self.own_optimiser, self.optimiser_reads = optimiser, view.keys_read

    def begin_epoch(self, epoch: int) -> None:
        if self.has_phases:
            self._hook("on_epoch")(epoch)

    def replay_epochs(self, count: int) -> None:
        with warnings.catch_warnings():
            # A schedule in `on_epoch` now steps without its optimiser, and torch would warn.
            warnings.filterwarnings("ignore", ".*lr_scheduler.step")
            super().replay_epochs(count)

    def with_extra_loss(self, loss: Tensor) -> Tensor:
        extra = self._hook("extra_loss")() if "extra_loss" in self.hooks else None
        if extra is None:
            return loss
        if isinstance(extra, Tensor) and extra.numel() != 1:
            raise RuntimeError(
                f"{self.name}.extra_loss must return one number, and returned {list(extra.shape)}"
            )
        return (loss + extra).reshape(())

    def decayed(self, which: str) -> set[nn.Parameter]:
        return set(self.parameters())

    def forward(self, data: Data, rows: Tensor | None = None) -> Tensor:
        """Return the outputs for `rows`, or for every vertex or graph."""
        if rows is None:
            return self.in_units(self.module_outputs(data))
        count = getattr(data, "num_graphs", data.num_nodes)  # before the module changes its data
        outputs = self._checked(self.module_outputs(data), count)
        return self.in_units(self.readout.pick(outputs, rows))

    def module_outputs(self, data: Data) -> Any:
        if self._forward is None:
            return self.module(data)
        extras = {name: data[name] for name in self._forward.extras if name in data}
        if "edge_attr" in extras:
            extras["edge_attr"] = extras["edge_attr"].float()
        with faults.hinted(self._forward.doubt):
            return self.module(data.x.float(), data.edge_index, **extras)

    def _hook(self, name: str) -> Any:
        return getattr(self.module, name)

    def _checked(self, outputs: Any, count: int) -> Tensor:
        if not isinstance(outputs, Tensor):
            raise RuntimeError(
                f"{self.name} must return one tensor, and returned a {type(outputs).__name__}: "
                "give a subclass whose forward returns the outputs, and whose extra_loss() returns "
                "any further loss"
            )
        if outputs.shape == (count,) and self._width == 1:
            outputs = outputs[:, None]
        if (
            outputs.dim() != 2
            or len(outputs) != count
            or self._width not in (None, outputs.shape[1])
        ):
            raise RuntimeError(
                f"{self.name} must return a row for each vertex or, on many graphs, for each "
                f"graph: [{count}, {self._width or 'any width'}]; it returned {list(outputs.shape)}"
            )
        if self._may_be_probabilities:
            self._may_be_probabilities = False
            if (outputs >= 0).all() and ((outputs.sum(1) - 1).abs() < 1e-4).all():
                raise RuntimeError(
                    f"{self.name} returns probabilities, and the loss would take their softmax "
                    "again: return logits or log-probabilities"
                )
        return outputs
