"""Reading a basis of S out of a module, from its Jacobians."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from unified.analysis.probe import Probe, too_large
from unified.graph import Graph

BUDGET = 256 << 20  # bytes of slices
# Relative to the largest, a singular value counts from RANK up, and is rounding below NOISE.
RANK, NOISE = 1e-9, 1e-13
# So many blocks of the Jacobian are taken from one draw of the parameters.
BLOCKS = 4
# So many draws in a row must add nothing: a coefficient behind a ReLU shows in only half of them.
PATIENCE = 16


def recover(module: nn.Module, graph: Graph, in_channels: int) -> Tensor:
    """Return an orthonormal basis [K, J, I], in float64, of the S of a module that is linear in x.

    Each block ∂y[:, q] / ∂x[:, p] of the Jacobian is Σ_k Θ[q,p,k] · S_k, so blocks taken under
    random parameters span the slices of S. Only that span is defined, not the slices themselves.

    The module is one of ours, or is called as `module(x, edge_index)`, with `edge_weight=` if it
    takes one. It may add a bias. It is left as it was, and so is the random generator. The limits
    are 512 vertices and 256 MiB of slices.

    Linearity is tested on random inputs of scale 0.01 to 10,000. Slices that are so nearly
    dependent that rounding hides their span, as high powers of one operator are, are refused.

    >>> from unified import layers
    >>> list(recover(layers.TAGCN(4, 8, hops=2), Graph.grid(2, 3), 4).shape)
    [3, 6, 6]
    """
    with torch.random.fork_rng([]), torch.inference_mode(False), torch.no_grad():
        torch.default_generator.manual_seed(0)
        probe = Probe(module, graph, in_channels)
        for _ in range(3):
            probe.randomise()
            if fault := probe.nonlinearity():
                raise ValueError(fault)
        singular_values, directions = _directions(probe)
    rank = _rank(singular_values, RANK)
    if _rank(singular_values, NOISE) > rank:
        raise ValueError(
            f"the slices of {probe.name} are nearly dependent on this graph, and rounding hides "
            f"all but {rank} directions of their span: use fewer terms or another graph"
        )
    return directions[:rank]


def basis_of(probe: Probe) -> Tensor:
    """Return the basis of a module that is known to be linear, drawing from torch's generator.

    Unlike `recover`, it leaves out any direction that rounding hides, and doesn't refuse.
    """
    singular_values, directions = _directions(probe)
    return directions[: _rank(singular_values, RANK)]


def is_clear(probe: Probe) -> bool:
    """Say whether `basis_of` gives the whole span, with no direction lost in rounding."""
    singular_values, _ = _directions(probe)
    return _rank(singular_values, NOISE) == _rank(singular_values, RANK)


def _directions(probe: Probe) -> tuple[Tensor, Tensor]:
    """Return the singular values of the slices, and an orthonormal direction [J, I] for each."""
    slices = probe.free_slices(BUDGET)
    slices = _sample_blocks(probe) if slices is None else _unit_slices(slices)
    _, singular_values, directions = torch.linalg.svd(slices.flatten(1), full_matrices=False)
    return singular_values, directions.unflatten(1, slices.shape[1:])


def _rank(singular_values: Tensor, tolerance: float) -> int:
    return int((singular_values > tolerance * singular_values[0]).sum())


def _unit_slices(slices: Tensor) -> Tensor:
    """Scale each slice to length 1, so that a high power of an operator doesn't drown the rest."""
    lengths = slices.norm(dim=(1, 2), keepdim=True)
    return torch.where(lengths > NOISE * lengths.max(), slices / lengths, 0)


def _sample_blocks(probe: Probe) -> Tensor:
    """Draw blocks [count, J, I] of the Jacobian in growing rounds, until a round adds nothing."""
    draws, rank = [_draw_blocks(probe)], -1
    while True:
        blocks = torch.cat(draws)
        previous_rank, rank = rank, _rank(torch.linalg.svdvals(blocks.flatten(1)), RANK)
        if rank == previous_rank:
            return blocks
        more = min(max(PATIENCE, len(draws) // 2), BUDGET // draws[0].nbytes - len(draws))
        if more < 1:
            raise too_large(probe.name, BUDGET)
        draws += [_draw_blocks(probe) for _ in range(more)]


def _draw_blocks(probe: Probe) -> Tensor:
    """Draw parameters, and return random mixtures of the Jacobian's blocks, which span as much."""
    probe.randomise()
    vertices, channels = probe.shape
    impulses = torch.eye(vertices, dtype=torch.float64)
    y = probe.responses(impulses, torch.randn(channels, dtype=torch.float64))
    mixtures = torch.randn(min(BLOCKS, y.shape[2]), y.shape[2], dtype=torch.float64)
    blocks = torch.einsum("mq,ijq->mji", mixtures, y)
    return blocks / (blocks.norm() or 1.0)
