"""A whole network, which trains as its authors wrote it."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor, nn

from suites.config.recipes import SETTINGS, Recipe
from suites.core.messages import listed, unknown
from suites.networks.accelerated import HoldsModule
from suites.networks.batch import SPARSE_BELOW, Layout
from suites.networks.parts import Trainable
from suites.networks.pyg_layers import ForwardSignature
from suites.networks.readouts import InUnits, Readout
from suites.runtime import faults
from unified import Sparse
from unified.acceleration.sparse_features import SparseFeatures

if TYPE_CHECKING:
    from torch_geometric.data import Data

# For each last activation, the targets whose loss would be wrong after it. A key is the start of
# the name of the outputs' `grad_fn`. Numbers are standardised, and so need both signs.
LAST_ACTIVATIONS = {
    "Softmax": ("classes", "labels", "numbers", "links"),
    "LogSoftmax": ("labels", "numbers", "links"),
    "Sigmoid": ("classes", "labels", "numbers"),
    "Relu": ("numbers",),
    "Softplus": ("numbers",),
}
WANTED_OUTPUTS = {
    "classes": "logits or log-probabilities",
    "labels": "logits",
    "numbers": "numbers of either sign, since the target is standardised",
    "links": "each vertex's embedding",
}
# These steps may follow a last activation, and change only the shape.
RESHAPES = ("View", "Squeeze", "Unsqueeze", "Reshape", "Select")
# Names that other libraries, or British spelling, give to the hook `optimizer`.
MISNAMED_OPTIMIZER_HOOKS = ("optimiser", "configure_optimizers")
# The methods that a network may have, each with what a description calls it.
HOOKS = {"extra_loss": "extra loss", "optimizer": "optimiser", "on_epoch": "epoch hook"}


class RecipeView:
    """The recipe as a network's `optimizer` gets it: each setting is an attribute.

    `keys_read` lists those that were looked at, since only they can change the training.
    """

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self.keys_read: set[str] = set()
        self.is_open = True

    def __getattr__(self, key: str) -> Any:
        if key not in SETTINGS:
            raise AttributeError(str(unknown("setting", key, SETTINGS)))
        if not self.is_open:
            raise RuntimeError(f"recipe.{key} was read after optimizer returned: keep it there")
        self.keys_read.add(key)
        return self._recipe[key]


class _Features(NamedTuple):
    """The features that a network was last given, at this version, and their sparse form if any."""

    x: Tensor
    version: int
    matrix: Sparse | None


class WholeNetwork(HoldsModule, Trainable):
    """A wrapper of the user's `module`, called as `network(data)` on a PyG `Data` or `Batch`.

    It learns nothing itself, apart from a decoder of links. It picks the rows that are scored, and
    puts numbers in the target's units. Unless it `takes_data`, the module is called with x and
    `edge_index`.
    """

    is_replayable = False

    def __init__(
        self, module: nn.Module, takes_data: bool, layout: Layout, readout: Readout
    ) -> None:
        super().__init__()
        self.module, self.readout = module, readout
        self.in_units = InUnits(layout.outputs) if layout.target == "numbers" else nn.Identity()
        self.has_phases = callable(getattr(module, "on_epoch", None))
        self.optimiser_reads: set[str] = set()
        self._forward = None if takes_data else ForwardSignature(module)
        self._takes_codes = any(isinstance(part, nn.Embedding) for part in module.modules())
        self._encodings_apart = [name for name, _ in layout.encodings_apart]
        if self._encodings_apart and self._takes_codes and not takes_data:
            raise faults.Unsuited(
                "it looks x up in an embedding, and so has no way to take the encoding: a network "
                "that is called with a Data finds it in data.pe"
            )
        self._target, self._outputs = layout.target, layout.outputs
        self._width = None if readout.takes_any_width else layout.outputs
        self._last_activation_is_checked = False
        self._features: _Features | None = None

    @property
    def hooks(self) -> list[str]:
        """The hooks that it has. `extra_loss` may be a value, which its `forward` sets."""
        names = dir(self.module)
        methods = [name for name in ("optimizer", "on_epoch") if self._has_method(name)]
        return ["extra_loss", *methods] if "extra_loss" in names else methods

    def _has_method(self, name: str) -> bool:
        return callable(getattr(self.module, name, None))

    @property
    def name(self) -> str:
        return type(self.module).__name__

    @property
    def hooks_in_words(self) -> str:
        words = [HOOKS[hook] for hook in self.hooks]
        return f", with its own {listed(words)}" if words else ""

    def make_optimiser(self, recipe: Recipe) -> None:
        """Let the module make its optimiser, if it has that hook. Its `on_epoch` may rely on it."""
        if not self._has_method("optimizer"):
            self._refuse_misnamed_optimizer()
            return
        view = RecipeView(recipe)
        with faults.blamed(f"{self.name}.optimizer failed"):
            optimiser = self._hook("optimizer")(view)
        view.is_open = False
        if not isinstance(optimiser, torch.optim.Optimizer):
            raise ValueError(
                f"{self.name}.optimizer must return a torch optimiser, and returned a "
                f"{type(optimiser).__name__}: a schedule belongs in on_epoch"
            )
        if of_decoder := list(self.readout.parameters()):
            optimiser.add_param_group({"params": of_decoder})
        self.own_optimiser, self.optimiser_reads = optimiser, view.keys_read

    def _refuse_misnamed_optimizer(self) -> None:
        for name in MISNAMED_OPTIMIZER_HOOKS:
            if self._has_method(name):
                raise ValueError(
                    f"{self.name}.{name} would never be called: the hook is "
                    "def optimizer(self, recipe), and returns one torch optimiser"
                )

    def begin_epoch(self, epoch: int) -> None:
        if self.has_phases:
            self._hook("on_epoch")(epoch)

    def replay_epochs(self, count: int) -> None:
        hint = (
            "on_epoch is called again on a new network, with no forward in between: keep in "
            "buffers what it needs of the training"
        )
        with warnings.catch_warnings(), faults.hinted(hint):
            # A schedule in `on_epoch` now steps without its optimiser, and torch would warn.
            warnings.filterwarnings("ignore", ".*lr_scheduler.step")
            super().replay_epochs(count)

    def with_extra_loss(self, loss: Tensor) -> Tensor:
        if hasattr(type(self.module), "extra_loss"):
            extra = self._hook("extra_loss")  # a default would hide a property's errors
        else:
            extra = getattr(self.module, "extra_loss", None)
        if callable(extra):
            extra = extra()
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
        data.num_classes = self._outputs
        outputs = self._checked(self.module_outputs(data), count)
        return self.in_units(self.readout.pick(outputs, rows))

    def module_outputs(self, data: Data) -> Any:
        if self.is_accelerated and "batch" not in data:
            data.x = self._kept_sparse(data.x)
        if self._forward is None:
            return self.called_module(data)
        extras = {name: data[name] for name in self._forward.extras if name in data}
        x = data.x
        if not self._takes_codes:  # it has nothing that could look a category up
            x = x.float()
            if self._encodings_apart:
                x = torch.cat([x, *(data[name] for name in self._encodings_apart)], 1)
            if "edge_attr" in extras:
                extras["edge_attr"] = extras["edge_attr"].float()
        with faults.hinted(self._forward.misuse_hint):
            return self.called_module(x, data.edge_index, **extras)

    def _kept_sparse(self, x: Tensor) -> Tensor:
        """Return one graph's features, as `SparseFeatures` if most of them are 0."""
        known = self._features
        if known is None or known.x is not x:
            is_sparse = x.is_floating_point() and x.count_nonzero() < SPARSE_BELOW * x.numel()
            known = _Features(x, x._version, Sparse.from_tensor(x) if is_sparse else None)
            self._features = known
        if known.matrix is None or known.version != x._version:  # the module writes to them
            return x
        return SparseFeatures.of(known.matrix, dense=x)

    def _hook(self, name: str) -> Any:
        return getattr(self.module, name)

    def _checked(self, outputs: Any, count: int) -> Tensor:
        """Return the module's outputs as [count, width], or raise if they can't be scored."""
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
        if outputs.grad_fn is not None and not self._last_activation_is_checked:
            self._last_activation_is_checked = True
            self._require_raw(outputs)
        return outputs

    def _require_raw(self, outputs: Tensor) -> None:
        """Refuse a last activation under which the loss would be wrong, and the score too low."""
        step: Any = outputs.grad_fn
        while step.name().startswith(RESHAPES) and step.next_functions[0][0] is not None:
            step = step.next_functions[0][0]
        for activation, targets in LAST_ACTIVATIONS.items():
            if step.name().startswith(activation) and self._target in targets:
                wanted = WANTED_OUTPUTS[self._target]
                raise RuntimeError(f"{self.name} ends with {activation}, and must return {wanted}")
