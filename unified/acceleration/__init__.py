"""Reading S out of any of PyG's `MessagePassing` layers, whose own code runs.

PyG gathers a row of x for each arc, weights it, and sums over the arcs. Here the gather is only a
promise, a weighted promise is another, and the sum is one sparse product. An operation that has
no rule builds the tensor, and goes on as it would have.

    views.py        the model that `accelerate` returns
    layer_views.py  where a layer's call enters and leaves a deferral
    deferral.py     the mode that sees each operation of that call
    steps.py        PyG's gather, softmax and aggregation, as that mode takes them
    rules/          what each operation makes of a promise
    promises.py     the tensors that stand for expressions
    expressions.py  what is promised, and how it is built or summed
    wiring.py       the index of an edge_index
"""

from unified.acceleration.tracing import trace
from unified.acceleration.views import accelerate, left_to_pyg

__all__ = ["accelerate", "left_to_pyg", "trace"]
