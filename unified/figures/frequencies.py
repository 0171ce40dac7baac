"""S in the graph's Fourier basis: the response of each slice, and the filters that Θ makes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.figure import Figure
from torch import Tensor

from unified.figures import canvas, captions
from unified.figures.reading import Reader
from unified.forms.base import Signal
from unified.graph import Graph, spectra
from unified.layer import Layer

MAX_VERTICES = 4096
COLOURS = colormaps["tab10"](range(10))
MAX_CURVES = len(COLOURS)
# Eigenvalues this close, relative to the largest, are one repeated eigenvalue.
TOLERANCE = 1e-9


def response(
    layer: Layer, graph: Graph, x: Signal | None = None, *, slices: Sequence[int] | None = None
) -> Figure:
    """Plot diag(Uᵀ S_k U) for at most 10 slices, on an undirected graph of at most 4,096 vertices.

    U is the basis of the layer's own Laplacian if that is D − A, and else of the normalised one.
    Values are averaged over equal eigenvalues, which makes them the same for every choice of U.
    """
    reader = Reader(layer, graph, x)
    chosen = reader.chosen(slices, MAX_CURVES)
    figure = _plot(reader, {canvas.subscript(k): reader.unit(k) for k in chosen}, "diag(Uᵀ Sₖ U)")
    title = f"{reader.name}: frequency response"
    return canvas.finish(figure, title, captions.contents(reader, chosen))


def filters(layer: Layer, graph: Graph, x: Signal | None = None) -> Figure:
    """Plot the response of Σ_k Θ[q,p,k] · S_k, for the 10 pairs of channels with the largest Θ.

    The limits and the basis are `response`'s.
    """
    reader = Reader(layer, graph, x)
    theta = reader.layer.theta
    sizes = theta.norm(dim=2).flatten()
    largest = sizes.argsort(descending=True, stable=True)[:MAX_CURVES].tolist()
    pairs = [divmod(n, theta.shape[1]) for n in largest]
    figure = _plot(reader, {f"in {p} → out {q}": theta[q, p] for q, p in pairs}, "gain")
    note = ""
    if len(pairs) < len(sizes):
        note = f"The {len(pairs)} of {len(sizes):,} pairs of channels with the largest Θ are drawn."
    return canvas.finish(figure, f"{reader.name}: filters", note, captions.source(reader))


def _plot(reader: Reader, mixtures: Mapping[str, Tensor], quantity: str) -> Figure:
    """Plot the response of each labelled mixture of slices [K] against the eigenvalues."""
    reader.require_square("a frequency response")
    if reader.sources > MAX_VERTICES:
        raise spectra.UnsuitableGraph(
            f"a frequency response needs the dense Fourier basis, and is refused past "
            f"{MAX_VERTICES:,} vertices (this graph has {reader.sources:,})"
        )
    normalization = None if getattr(reader.layer, "normalization", "sym") is None else "sym"
    fourier = spectra.fourier(reader.graph, normalization)
    frequencies, vectors = fourier.frequencies.numpy(), fourier.basis.T.contiguous()
    group = np.cumsum(np.diff(frequencies, prepend=frequencies[0]) > TOLERANCE * frequencies[-1])

    def averaged(values: np.ndarray) -> np.ndarray:
        return np.bincount(group, values) / np.bincount(group)

    figure = canvas.page(8, 4.6)
    ax = figure.add_subplot()
    ax.axhline(0, color="0.8", lw=0.8)
    # Over a crowded spectrum, a line would hide the other curves wherever S isn't diagonal.
    size, width = (5.0, 1.2) if group[-1] < 100 else (1.5, 0.0)
    responses = {
        label: averaged(torch.linalg.vecdot(vectors, reader.times(mixture, vectors)).numpy())
        for label, mixture in mixtures.items()
    }
    curves = _merge_equal_curves(responses)
    for colour, (labels, gains) in zip(COLOURS, curves, strict=False):
        name = "\n".join(", ".join(labels[n : n + 2]) for n in range(0, len(labels), 2))
        ax.plot(averaged(frequencies), gains, "o-", color=colour, label=name, ms=size, lw=width)
    laplacian = "the normalised Laplacian" if normalization else "D − A"
    ax.set(xlabel=f"eigenvalue λ of {laplacian}", ylabel=quantity)
    ax.legend(loc="upper left", bbox_to_anchor=(1.01, 1), markerscale=5 / size)
    return figure


def _merge_equal_curves(responses: Mapping[str, np.ndarray]) -> list[tuple[list[str], np.ndarray]]:
    """Return each distinct curve with all its labels, since equal curves would hide each other."""
    curves: list[tuple[list[str], np.ndarray]] = []
    for label, gains in responses.items():
        tolerance = TOLERANCE * np.abs(gains).max()
        for labels, earlier in curves:
            if np.abs(earlier - gains).max() <= tolerance:
                labels.append(label)
                break
        else:
            curves.append(([label], gains))
    return curves
