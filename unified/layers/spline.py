"""The spline filter (Bruna et al., 2014), as Defferrard et al. (2016) compare it."""

from __future__ import annotations

import functools

import numpy as np
import torch
from torch import Tensor

from unified import forms
from unified.graph import Graph, spectra
from unified.layer import Layer, check_sizes
from unified.layers.definitions import inverse, laplacian
from unified.layers.spectral_maps import of_spectrum

DEGREE = 3


class Spline(Layer):
    """S_k = U diag(B_k(λ)) Uᵀ, for `terms` clamped cubic B-splines spread evenly on [0, λmax].

    It needs an undirected graph, at least 4 terms, and a `normalization` of "sym" or None.
    """

    search_ranges = {"terms": [5, 10, 25]}

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        terms: int = 5,
        normalization: str | None = "sym",
        bias: bool = True,
    ) -> None:
        check_sizes(DEGREE + 1, terms=terms)
        spectra.require_symmetric(normalization)
        super().__init__(in_channels, out_channels, slices=terms, bias=bias)
        self.normalization = normalization

    def allocation(self, x: None, graph: Graph) -> Tensor:
        spectra.require_fourier(graph, self.normalization)
        big_l = laplacian(graph, self.normalization)
        s = big_l.new_zeros(self.slices, *big_l.shape)
        for part in spectra.members(graph):
            s[:, part[:, None], part] = self._of_one_graph(big_l[part][:, part])
        return s

    def _of_one_graph(self, big_l: Tensor) -> Tensor:
        spans = self.slices - DEGREE
        scaled = spans * big_l * inverse(torch.linalg.eigvalsh(big_l)[-1])
        return of_spectrum(scaled, functools.partial(_splines, self.slices))

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        return graph.cached(_form, self.slices, self.normalization, x.dtype, x.device)


def _splines(terms: int, t: Tensor) -> tuple[Tensor, Tensor]:
    """Return the values and slopes [terms, points] of the B-splines with knots on the integers."""
    spans = terms - DEGREE
    t = t.clamp(0, spans)
    knots = torch.arange(-DEGREE, terms + 1).clamp(0, spans).to(t)[:, None]
    span = t.floor().clamp(max=spans - 1)
    b = ((knots[:-1] <= span) & (span < knots[1:])).to(t)
    for d in range(1, DEGREE + 1):  # Cox–de Boor
        steepness = inverse(knots[d:] - knots[:-d])
        rise, slopes = (t - knots[:-d]) * steepness, d * b * steepness
        b = rise[:-1] * b[:-1] + (1 - rise[1:]) * b[1:]
    return b, slopes[:-1] - slopes[1:]


def _form(
    graph: Graph, terms: int, normalization: str | None, dtype: torch.dtype, device: torch.device
) -> forms.Form:
    from scipy.interpolate import BSpline  # a slow import, which no other layer needs

    fourier = spectra.fourier(graph, normalization)
    frequencies = fourier.frequencies.numpy()
    # Each vector of the basis lies in one graph of a batch, which has its own λmax.
    parts = np.zeros(len(frequencies), int) if graph._parts is None else graph._parts.numpy()
    part_of_vector = np.unique(parts, return_inverse=True)[1][fourier.basis.abs().argmax(0).numpy()]
    lambda_max = np.zeros(len(frequencies))
    np.maximum.at(lambda_max, part_of_vector, frequencies)
    knots = np.pad(np.linspace(0, 1, terms - DEGREE + 1), DEGREE, mode="edge")
    scaled = frequencies / np.where(lambda_max, lambda_max, 1)[part_of_vector]
    design = BSpline.design_matrix(scaled, knots, DEGREE)
    response = torch.tensor(design.toarray().T, dtype=dtype, device=device)
    return forms.Spectral(fourier.basis.to(device, dtype), response)
