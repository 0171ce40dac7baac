"""Holding a layer that is not linear against the atlas, by fitting one layer to the other.

A fit that reproduces a layer on new graphs and inputs shows that it lies within the other. One
that fails shows nothing for sure, since it may have stopped in a local minimum.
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
from suites.relations.candidates import Known, Match
from suites.relations.probes import Activated, Specimen, irregular, other_graphs, plain_graphs
from suites.runtime import faults
from unified import Graph, from_pyg
from unified.analysis.relations import Kind
from unified.pyg.conversion import replaced

# Of the linear layers, which can't contain this one, only those that stand for a family.
LINEAR = ("linear", "gcn", "sage", "graphconv", "lg", "tagcn", "sgc", "appnp")
ACTIVATIONS = ("ReLU", "ELU", "GELU", "SiLU", "Tanh", "Sigmoid")
# The options that are read from a layer's parts.
WRAPPED = ("heads", "concat", "negative_slope")
# Calls of the fitted layer: for every known one, and then for the `FINALISTS` nearest.
GLANCE, EFFORT, FINALISTS = 300, 1500, 4
# Of one descent. A Jacobian that is taken in one batch counts as `BATCHED` calls.
STEPS, BATCHED, NUDGE = 40, 8, 1e-7
# The narrowest at which the layer runs is fitted.
WIDTHS = (3, 4, 8)
MOST_PARAMETERS = 400
# The error over the spread of the outputs, below which a layer is reproduced.
EXACT, NEAR_MISS = 1e-6, 0.15


@functools.cache
def _graph() -> Graph:
    return irregular(96, seed=2)


def _error(ours: Tensor, theirs: Tensor) -> float:
    found = float((theirs - ours).norm() / ((ours - ours.mean(0)).norm() or 1.0))
    return found if math.isfinite(found) else math.inf


@dataclass
class Fit:
    """The best `student` so far for one `teacher`. Its `error` is on graphs that it never saw."""

    one: Specimen
    teacher: nn.Module
    student: nn.Module | None = None
    error: float = math.inf

    def error_on(self, student: nn.Module, graph: Graph) -> float:
        seeded = torch.Generator().manual_seed(1)
        x = torch.randn(graph.num_vertices, self.one.width, generator=seeded, dtype=torch.float64)
        return _error(self.teacher(x.clone(), graph), student(x.clone(), graph))

    def offer(self, student: nn.Module) -> None:
        error = float(np.mean([self.error_on(student, graph) for graph in plain_graphs()]))
        if error < self.error:
            self.student, self.error = student, error

    def improve(self, calls: int) -> Fit:
        """From the best so far, and then from new starts, until these calls are spent."""
        x = self.one.noise(_graph().num_vertices)
        y, student = self.teacher(x.clone(), _graph()), copy.deepcopy(self.student)
        while calls > 0 and self.error > EXACT / 100:
            student = student or self.one.drawn(_graph(), 0.3)
            calls -= _descend(student, x, y, calls)
            self.offer(student)
            student = None
        return self

    def differs(self) -> Iterator[str]:
        assert self.student is not None
        for name, graph in other_graphs().items():
            with faults.ignored():
                if self.error_on(self.student, graph) > 10 * EXACT:
                    yield name


def _descend(student: nn.Module, x: Tensor, y: Tensor, calls: int) -> int:
    """By Gauss–Newton steps on finite differences, which any module allows. Returns its calls."""
    own = {name: one for name, one in student.named_parameters() if one.requires_grad}
    if not own:
        return calls
    spent, scale = 0, float(y.std()) or 1.0

    def shaped(values: Tensor) -> dict[str, Tensor]:
        pieces = values.split([one.numel() for one in own.values()])
        return {name: piece.view_as(own[name]) for name, piece in zip(own, pieces, strict=True)}

    def residuals(values: Tensor) -> Tensor:
        nonlocal spent
        spent += 1
        error = torch.func.functional_call(student, shaped(values), (x.clone(), _graph())) - y
        return (error.flatten() / scale).nan_to_num(1e3).clamp(-1e3, 1e3)

    def jacobian(values: np.ndarray) -> np.ndarray:
        nonlocal spent
        points = torch.tensor(values) + NUDGE * torch.eye(len(values) + 1).double()[:, 1:]
        found, spent = torch.vmap(residuals)(points), spent + BATCHED
        return ((found[1:] - found[0]) / NUDGE).T.numpy()

    start, batched = torch.cat([one.flatten() for one in own.values()]), False
    with faults.ignored():  # not every module can be batched over its parameters
        batched = torch.vmap(residuals)(start[None])[0].allclose(residuals(start))
    best = least_squares(
        lambda values: residuals(torch.tensor(values)).numpy(), start.numpy(),
        jacobian if batched else "2-point", ftol=1e-3, xtol=1e-14, gtol=1e-14,
        max_nfev=STEPS if batched else min(STEPS, max(calls // len(start), 8)),
    )  # fmt: skip
    for name, values in shaped(torch.tensor(best.x)).items():
        own[name].copy_(values)
    return spent


def _twin(module: nn.Module, known: Known, built: nn.Module) -> nn.Module | None:
    """The known layer with these very weights, if the module holds PyG's or a subclass of ours."""
    for inner in module.modules():
        with faults.ignored():
            if isinstance(inner, known.kind.make) and not known.then:
                built.load_state_dict(inner.state_dict())
                return built
            if replaced().get(type(inner)) is known.kind.make:
                return Activated(from_pyg(inner), known.then) if known.then else from_pyg(inner)
    return None


def _activation(one: Specimen, module: nn.Module) -> str:
    """The one whose bounds the outputs have, if any."""
    y, line = module(30 * one.noise(_graph().num_vertices), _graph()), torch.linspace(-50, 50, 2001)
    for name in ACTIVATIONS:
        low, high = getattr(nn, name)()(line).aminmax()
        if abs(y.min() - low) < 0.02 and (y.max() > 1.02) == (high > 1.02):
            return name
    return ""


def _candidates(one: Specimen, module: nn.Module, reach: int | None) -> Iterator[Known]:
    """Each takes any of its options that the layer, or a part of it, has a value for."""
    parts_of = (vars(part) for part in reversed(list(module.modules())))
    ours = {key: value for own in parts_of for key, value in own.items() if key in WRAPPED}
    ours |= one.kind.keywords | dict(one.kind.options)
    hops = {"hops": min(reach, candidates.MOST_HOPS), "steps": min(reach, 4)} if reach else {}
    then = _activation(one, module)
    for known in candidates.atlas(one.kind):
        theirs = known.kind.keywords
        options = {k: ours[k] for k, v in theirs.items() if k in ours and type(ours[k]) is type(v)}
        usual = [*theirs.items(), ("heads", 1)]
        options = {k: v for k, v in options.items() if (k, v) not in usual and "dropout" not in k}
        options |= {key: value for key, value in hops.items() if key in theirs}
        # With one hop, SGC is GCN.
        if (known.is_linear and known.model not in LINEAR) or (known.model, reach) == ("sgc", 1):
            continue
        more: list[dict[str, Any]] = [{"train_eps": True}] * ("train_eps" in theirs)
        # A layer that needs an even width may have heads that it doesn't name.
        if "heads" in theirs and "heads" not in options:
            more += [{"heads": heads} for heads in (2, 4, 8) if not one.width % heads]
        for extra in ({}, *more):
            yield from (
                Known(known.model, options | extra, last) for last in dict.fromkeys(["", then])
            )


def _holds(inner: Specimen, outer: Specimen, first: Fit | None = None) -> Fit | None:
    """A fit, if `outer` reproduces `inner` under two draws of its weights. One near miss is
    forgiven, since a draw may leave a ReLU almost never on."""
    exact, missed = list[Fit](), False
    while len(exact) < 2:
        fit, first = first or Fit(outer, inner.drawn(_graph())).improve(EFFORT), None
        if fit.error <= EXACT:
            exact.append(fit)
        elif missed or not (exact or fit.error < NEAR_MISS):
            return None
        else:
            missed = True
    return exact[0]


def reproduces(outer: Constructor, inner: Constructor) -> bool:
    """Of two linear layers, under weights so far from the first ones that any sign occurs."""
    with faults.ignored():
        width = max(Specimen.of(kind, WIDTHS).width for kind in (outer, inner))
        teachers = (Specimen(inner, width).drawn(_graph(), 2.0) for _ in range(5))
        return all(
            Fit(Specimen(outer, width), one).improve(EFFORT).error <= EXACT for one in teachers
        )
    return False


def matches(subject: Specimen, reach: int | None, step: Callable[[], object]) -> Iterator[Match]:
    """The distance is the error of the best fit, over the spread of the layer's outputs."""
    one = Specimen.of(subject.kind, WIDTHS)
    teacher, fits, twins = one.drawn(_graph()), dict[Known, Fit](), set[Known]()
    for known in _candidates(one, teacher, reach):
        with faults.ignored():
            fit = Fit(known.specimen(one.width), teacher)
            built = fit.one.built(_graph())
            if twin := _twin(teacher, known, built):
                fit.offer(twin)
                twins |= {known} if fit.error <= EXACT else set()
            if parts.count(built) <= MOST_PARAMETERS or known in twins:
                fits[known] = fit.improve(GLANCE)
        step()
    finalists = sorted(fits, key=lambda known: fits[known].error)[:FINALISTS]
    for known, fit in fits.items():
        inside: Fit | None = fit if known in twins else None
        around = inside
        if known in finalists and not twins:
            with faults.ignored():
                if not known.is_linear or known.then:
                    inside = _holds(one, fit.one, fit.improve(EFFORT))
                if parts.count(teacher) <= MOST_PARAMETERS:
                    around = _holds(fit.one, one)
            step()
        relations: tuple[Kind, ...] = ("neither", "contains", "within", "equal")
        found = inside or around
        if fit.student is not None:
            yield Match(
                known, relations[2 * bool(inside) + bool(around)], fit.error,
                parts.count(fit.student), tuple(found.differs()) if found else (),
            )  # fmt: skip
