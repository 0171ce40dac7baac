"""Comparing a layer that is not linear with the atlas, by fitting one layer to the other.

The layer whose weights are fixed is the teacher, and the one that is fitted is the student. A
student that reproduces its teacher on new graphs and inputs shows that the teacher lies within it.
A fit that fails shows nothing for sure, since it may have stopped in a local minimum.
"""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.optimize import least_squares
from torch import Tensor, nn

from suites.networks import parts
from suites.networks.constructors import Constructor
from suites.relations import candidates
from suites.relations.candidates import Candidate, Match
from suites.relations.graphs import irregular, plain_graphs, variant_graphs
from suites.relations.probes import SmallLayer, WithActivation
from suites.runtime import faults
from unified import Graph, from_pyg
from unified.analysis.relations import Kind
from unified.pyg.conversion import replaced

# No linear layer can contain one that is not, so only those that stand for a family are fitted.
LINEAR_CANDIDATES = ("linear", "gcn", "sage", "graphconv", "lg", "tagcn", "sgc", "appnp")
ACTIVATIONS = ("ReLU", "ELU", "GELU", "SiLU", "Tanh", "Sigmoid")
# These options are read from the attributes of a layer's submodules.
INNER_OPTIONS = ("heads", "concat", "negative_slope")
# Effort is counted in calls of the student. Every candidate gets a quick fit, and the `FINALISTS`
# that come nearest get a full one.
QUICK_CALLS, FULL_CALLS, FINALISTS = 300, 1500, 4
# One descent takes at most so many steps.
MOST_STEPS = 40
# A Jacobian that is taken in one batch counts as so many calls.
CALLS_PER_JACOBIAN = 8
DIFFERENCE_STEP = 1e-7
# A layer is fitted at the narrowest of these widths at which it runs.
WIDTHS = (3, 4, 8)
MOST_PARAMETERS = 400
# Errors are relative to the spread of the teacher's outputs. Up to `EXACT`, it is reproduced.
EXACT, NEAR_MISS = 1e-6, 0.15


@functools.cache
def _training_graph() -> Graph:
    return irregular(96, seed=2)


def _relative_error(target: Tensor, output: Tensor) -> float:
    spread = (target - target.mean(0)).norm() or 1.0
    error = float((output - target).norm() / spread)
    return error if math.isfinite(error) else math.inf


@dataclass
class Fit:
    """The best `student` so far that `layer` has given for one `teacher`.

    Its `error` is measured on graphs that it was not fitted on.
    """

    layer: SmallLayer
    teacher: nn.Module
    student: nn.Module | None = None
    error: float = math.inf

    @property
    def is_exact(self) -> bool:
        return self.error <= EXACT

    def error_on(self, student: nn.Module, graph: Graph) -> float:
        generator = torch.Generator().manual_seed(1)
        shape = graph.num_vertices, self.layer.width
        x = torch.randn(shape, generator=generator, dtype=torch.float64)
        return _relative_error(self.teacher(x.clone(), graph), student(x.clone(), graph))

    def keep_if_better(self, student: nn.Module) -> None:
        error = float(np.mean([self.error_on(student, graph) for graph in plain_graphs()]))
        if error < self.error:
            self.student, self.error = student, error

    def improve(self, calls: int) -> Fit:
        """Descend from the best student, and then from new starts, until these calls are spent."""
        graph = _training_graph()
        x = self.layer.random_input(graph.num_vertices)
        y = self.teacher(x.clone(), graph)
        student = copy.deepcopy(self.student)
        while calls > 0 and self.error > EXACT / 100:
            student = student or self.layer.perturbed(graph, 0.3)
            calls -= _descend(student, x, y, calls)
            self.keep_if_better(student)
            student = None
        return self

    def failing_graphs(self) -> Iterator[str]:
        """Name the variant graphs on which the student differs from its teacher."""
        assert self.student is not None
        for name, graph in variant_graphs().items():
            with faults.ignored():
                if self.error_on(self.student, graph) > 10 * EXACT:
                    yield name


def _descend(student: nn.Module, x: Tensor, y: Tensor, most_calls: int) -> int:
    """Fit the student's weights to map x to y, and return how many calls that took.

    The steps are Gauss–Newton's, on finite differences, which any module allows.
    """
    parameters = {name: value for name, value in student.named_parameters() if value.requires_grad}
    if not parameters:
        return most_calls
    sizes = [parameter.numel() for parameter in parameters.values()]
    scale = float(y.std()) or 1.0
    calls = 0

    def unflattened(weights: Tensor) -> dict[str, Tensor]:
        pieces = zip(parameters, weights.split(sizes), strict=True)
        return {name: piece.view_as(parameters[name]) for name, piece in pieces}

    def residuals(weights: Tensor) -> Tensor:
        nonlocal calls
        calls += 1
        inputs = x.clone(), _training_graph()
        error = torch.func.functional_call(student, unflattened(weights), inputs) - y
        return (error.flatten() / scale).nan_to_num(1e3).clamp(-1e3, 1e3)

    def jacobian(weights: np.ndarray) -> np.ndarray:
        nonlocal calls
        # The first row moves no weight, and each later row moves one.
        moves = DIFFERENCE_STEP * torch.eye(len(weights) + 1).double()[:, 1:]
        moved = torch.vmap(residuals)(torch.tensor(weights) + moves)
        calls += CALLS_PER_JACOBIAN
        return ((moved[1:] - moved[0]) / DIFFERENCE_STEP).T.numpy()

    start = torch.cat([parameter.flatten() for parameter in parameters.values()])
    can_batch = False
    with faults.ignored():  # not every module can be batched over its parameters
        can_batch = torch.vmap(residuals)(start[None])[0].allclose(residuals(start))
    solution = least_squares(
        lambda weights: residuals(torch.tensor(weights)).numpy(),
        start.numpy(),
        jacobian if can_batch else "2-point",
        ftol=1e-3,
        xtol=1e-14,
        gtol=1e-14,
        max_nfev=MOST_STEPS if can_batch else min(MOST_STEPS, max(most_calls // len(start), 8)),
    )
    for name, values in unflattened(torch.tensor(solution.x)).items():
        parameters[name].copy_(values)
    return calls


def _twin(teacher: nn.Module, candidate: Candidate, blank: nn.Module) -> nn.Module | None:
    """Return the candidate with the teacher's very weights, if they can simply be copied.

    They can if the teacher holds a subclass of the candidate, or PyG's version of it. `blank` is a
    new module of the candidate, which may be given the weights.
    """
    cls = candidate.constructor.make
    for submodule in teacher.modules():
        with faults.ignored():
            if isinstance(submodule, cls) and not candidate.activation:
                blank.load_state_dict(submodule.state_dict())
                return blank
            if replaced().get(type(submodule)) is cls:
                twin = from_pyg(submodule)
                return WithActivation(twin, candidate.activation) if candidate.activation else twin
    return None


def _last_activation(layer: SmallLayer, module: nn.Module) -> str:
    """Name the activation that has the same bounds as the module's outputs, or return ""."""
    graph = _training_graph()
    y = module(30 * layer.random_input(graph.num_vertices), graph)
    line = torch.linspace(-50, 50, 2001)
    for name in ACTIVATIONS:
        low, high = getattr(nn, name)()(line).aminmax()
        if abs(y.min() - low) < 0.02 and (y.max() > 1.02) == (high > 1.02):
            return name
    return ""


def _options_of(layer: SmallLayer, module: nn.Module) -> dict[str, Any]:
    """Return the options that the layer, or a submodule of it, has a value for."""
    options: dict[str, Any] = {}
    for submodule in reversed(list(module.modules())):
        options |= {key: value for key, value in vars(submodule).items() if key in INNER_OPTIONS}
    return options | layer.constructor.keywords | dict(layer.constructor.options)


def _borrowed(ours: dict[str, Any], defaults: dict[str, Any], reach: int | None) -> dict[str, Any]:
    """Return the layer's options and reach as options of a candidate that has these defaults."""
    options: dict[str, Any] = {}
    for key, default in defaults.items():
        if key not in ours or type(ours[key]) is not type(default) or "dropout" in key:
            continue
        if (key, ours[key]) not in ((key, default), ("heads", 1)):
            options[key] = ours[key]
    if reach:
        depths = {"hops": min(reach, candidates.MOST_HOPS), "steps": min(reach, 4)}
        options |= {key: depth for key, depth in depths.items() if key in defaults}
    return options


def _candidates(layer: SmallLayer, module: nn.Module, reach: int | None) -> Iterator[Candidate]:
    """Yield the layers to fit, each with the options that it can take from this one."""
    ours = _options_of(layer, module)
    activations = dict.fromkeys(["", _last_activation(layer, module)])
    for candidate in candidates.atlas(layer.constructor):
        if candidate.is_linear and candidate.model not in LINEAR_CANDIDATES:
            continue
        if candidate.model == "sgc" and reach == 1:  # with one hop, SGC is GCN
            continue
        defaults = candidate.constructor.keywords
        options = _borrowed(ours, defaults, reach)
        extras: list[dict[str, Any]] = [{}]
        if "train_eps" in defaults:
            extras.append({"train_eps": True})
        # A layer that needs an even width may have heads that it doesn't name.
        if "heads" in defaults and "heads" not in options:
            extras += [{"heads": heads} for heads in (2, 4, 8) if layer.width % heads == 0]
        for extra in extras:
            for activation in activations:
                yield Candidate(candidate.model, options | extra, activation)


def _exact_fit(inner: SmallLayer, outer: SmallLayer, first_fit: Fit | None = None) -> Fit | None:
    """Return an exact fit, if `outer` reproduces `inner` under two draws of the latter's weights.

    One near miss is forgiven, since a draw may leave a ReLU almost never on. `first_fit` is the
    fit to the first draw, if that has been made already.
    """
    exact_fits: list[Fit] = []
    has_missed = False
    while len(exact_fits) < 2:
        fit = first_fit or Fit(outer, inner.perturbed(_training_graph())).improve(FULL_CALLS)
        first_fit = None
        if fit.is_exact:
            exact_fits.append(fit)
        elif has_missed or not (exact_fits or fit.error < NEAR_MISS):
            return None
        else:
            has_missed = True
    return exact_fits[0]


def reproduces(outer: Constructor, inner: Constructor) -> bool:
    """Say whether one linear layer can be fitted exactly to another, under five draws of weights.

    The weights are drawn so far from their initial values that any sign occurs.
    """
    with faults.ignored():
        width = max(SmallLayer.of(constructor, WIDTHS).width for constructor in (outer, inner))
        teachers = (SmallLayer(inner, width).perturbed(_training_graph(), 2.0) for _ in range(5))
        fits = (Fit(SmallLayer(outer, width), teacher) for teacher in teachers)
        return all(fit.improve(FULL_CALLS).is_exact for fit in fits)
    return False


def _quick_fits(
    layer: SmallLayer, teacher: nn.Module, reach: int | None, advance: Callable[[], object]
) -> tuple[dict[Candidate, Fit], set[Candidate]]:
    """Fit every candidate briefly. Also return those that are exact with the teacher's weights."""
    fits: dict[Candidate, Fit] = {}
    twins: set[Candidate] = set()
    for candidate in _candidates(layer, teacher, reach):
        with faults.ignored():
            fit = Fit(candidate.layer(layer.width), teacher)
            blank = fit.layer.build(_training_graph())
            if twin := _twin(teacher, candidate, blank):
                fit.keep_if_better(twin)
                if fit.is_exact:
                    twins.add(candidate)
            if parts.count(blank) <= MOST_PARAMETERS or candidate in twins:
                fits[candidate] = fit.improve(QUICK_CALLS)
        advance()
    return fits, twins


def _full_fits(layer: SmallLayer, candidate: Candidate, fit: Fit) -> tuple[Fit | None, Fit | None]:
    """Return the exact fits that show that the layer lies within the candidate, and contains it."""
    within = contains = None
    with faults.ignored():
        if not candidate.is_linear or candidate.activation:
            within = _exact_fit(layer, fit.layer, fit.improve(FULL_CALLS))
        if parts.count(fit.teacher) <= MOST_PARAMETERS:
            contains = _exact_fit(fit.layer, layer)
    return within, contains


def _relation(within: Fit | None, contains: Fit | None) -> Kind:
    if within:
        return "equal" if contains else "within"
    return "contains" if contains else "neither"


def matches(
    subject: SmallLayer, reach: int | None, advance: Callable[[], object]
) -> Iterator[Match]:
    """Yield how the layer relates to each candidate. `advance` moves a progress bar.

    The distance is the error of the best fit, relative to the spread of the layer's outputs.
    """
    layer = SmallLayer.of(subject.constructor, WIDTHS)
    fits, twins = _quick_fits(layer, layer.perturbed(_training_graph()), reach, advance)
    finalists = sorted(fits, key=lambda candidate: fits[candidate].error)[:FINALISTS]
    for candidate, fit in fits.items():
        within: Fit | None = None
        contains: Fit | None = None
        if candidate in twins:
            within = contains = fit
        elif candidate in finalists and not twins:
            within, contains = _full_fits(layer, candidate, fit)
            advance()
        if fit.student is not None:
            exact_fit = within or contains
            fails_with = tuple(exact_fit.failing_graphs()) if exact_fit else ()
            size = parts.count(fit.student)
            yield Match(candidate, _relation(within, contains), fit.error, size, fails_with)
