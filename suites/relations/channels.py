"""How a linear layer's channels share their operators, which its span does not show.

A span is that of one pair of channels. In TAGCN each pair chooses its own operator from the span,
while in GPR-GNN all pairs use the same one, and yet the two spans are equal.
"""

from __future__ import annotations

import torch
from torch import Tensor

from suites.relations import fits, properties
from suites.relations.candidates import Limits, Match
from suites.relations.graphs import VERTICES, first_graph
from suites.relations.probes import SmallLayer
from unified.analysis.probe import Probe
from unified.analysis.recovery import BUDGET, RANK


def limits(layer: SmallLayer, match: Match, our_limit: str, has_one_operator: bool) -> Limits:
    """Return the limits that keep the relation of two spans from holding for the layers too.

    A span does not say which of its operators a limited layer can reach, so a fit must show that.
    `our_limit` is the layer's `limit_of`. If it has one operator, its channels need no freedom.
    """
    ours, theirs = layer.constructor, match.candidate.constructor
    their_limit = limit_of(match.candidate.layer())
    if match.relation == "within":
        needs_no_freedom = bool(our_limit) or has_one_operator
        holds = not their_limit or (needs_no_freedom and fits.reproduces(theirs, ours))
    elif match.relation == "contains":
        holds = not our_limit or (our_limit == their_limit and fits.reproduces(ours, theirs))
    else:
        holds = our_limit == their_limit
        if holds and our_limit:
            holds = fits.reproduces(ours, theirs) and fits.reproduces(theirs, ours)
    return Limits() if holds else Limits(our_limit, their_limit)


def limit_of(layer: SmallLayer) -> str:
    """Say what keeps each pair of channels from having any operator of the span, or return ""."""
    graph, width = first_graph(), layer.width
    probe = Probe(layer.build(graph), graph, width)
    if width == 1 or probe.free_slices(BUDGET) is not None:
        return ""
    signal = torch.randn(VERTICES).double()

    responses = _responses(probe, signal, width, properties.DRAWS)
    # Channels that never meet leave nothing to tie.
    all_channels_meet = responses.abs().sum((0, 3)).all()
    if _largest_rank(responses.flatten(0, 2)) > 1 and all_channels_meet:
        groupings = {
            "all channels are tied to one operator": responses.flatten(1, 2),
            "each output channel has one fixed operator": responses.movedim(2, 0).flatten(1, 2),
            "each output channel is tied to one operator": responses.transpose(1, 2),
            "each input channel is tied to one operator": responses,
        }
        for limit, groups in groupings.items():
            if _largest_rank(groups) == 1:
                return limit

    pairs = width**2
    thetas = _responses(probe, signal, width, pairs + 24) @ torch.randn(VERTICES).double()
    thetas = torch.nn.functional.normalize(thetas, dim=(1, 2))  # type: ignore[arg-type]
    directions = _largest_rank(thetas.flatten(1))
    if directions < pairs:
        return f"Θ is constrained to {directions} of its {pairs} directions, at width {width}"
    rank = _largest_rank(thetas)
    if rank < width:
        return f"Θ has a rank of {rank}, at width {width}"
    return ""


def _responses(probe: Probe, signal: Tensor, width: int, draws: int) -> Tensor:
    """Return [draws, P, Q, J]: each pair's operator on the signal, under new weights each time."""
    channels = torch.eye(width).double()
    responses = []
    for _ in range(draws):
        probe.randomise()
        responses.append(probe.responses(signal.expand(width, -1), channels).mT)
    return torch.stack(responses)


def _largest_rank(matrices: Tensor) -> int:
    """Return the largest rank among these matrices, judged by the strongest direction of any."""
    strengths = torch.linalg.svdvals(matrices)
    return int((strengths > 100 * RANK * strengths.max()).sum(-1).max())
