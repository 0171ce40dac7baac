"""Compile each Triton kernel once, then launch it with other scales and widths.

It prints how many variants of each there are before and after those.
"""

import json

import torch

from tests.gpu import compile_suites
from unified import Graph
from unified.kernels import triton_backend


def launch_all(heads, channels, scale):
    rows = Graph.grid(3, 3).arcs().pattern.rows.to("meta")
    x = torch.empty(rows.count, heads, channels, device="meta")
    values, scores = x.new_empty(len(rows.index), heads), x.new_empty(rows.count, heads)
    triton_backend.product(rows, values, x, x, scale, -scale)
    triton_backend.sampled(rows, x, x)
    triton_backend.attention(rows, scores, scores, scale)
    triton_backend.score_gradient_(rows, values, values, scores, scores, scores, scale)
    triton_backend.rectified(rows, x, x, x[0], scale)
    triton_backend.slopes(rows, values, x, x, scale)
    triton_backend.gated(rows, x, x, x)
    signal, terms = x.flatten(1), x.new_empty(len(rows.index), heads * channels)
    triton_backend.rectified_sums(rows, signal, terms)
    triton_backend.rectified_gradient_(rows, signal, signal, terms)


def variants():
    return {name: len(hashes) for name, hashes in compile_suites.compiled.items()}


if __name__ == "__main__":
    compile_suites.prepare()
    launch_all(3, 17, 0.1)
    before = variants()
    launch_all(3, 17, 1 / 3)
    launch_all(3, 19, 0.1)
    launch_all(3, 21, 2.0)
    print(json.dumps([before, variants()]))
