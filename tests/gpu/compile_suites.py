"""Compile for sm_90 whatever the suites would launch, and print each kernel's count of variants.

Launches go through Triton's own path, which picks each specialisation, on a stand-in driver.
"""

import collections
import copy
import json
import re
import sys
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget

from tests.gpu import steps
from unified import Graph, Sparse, layers
from unified.kernels import backends, ops, pairs

compiled = collections.defaultdict(set)


def compile_only(launch, kernel, *arguments, warmup, **options):
    binary = launch(kernel, *arguments, warmup=True, **options)
    assert binary.asm["cubin"]
    assert binary.metadata.target.arch == 90
    assert not re.search(r"%(scale|add_scale|negative_slope): f32", binary.asm["ttir"])
    compiled[kernel.__name__].add(binary.hash)


def prepare():
    driver = mock.Mock(spec=["get_current_device", "get_current_stream", "get_current_target"])
    driver.get_current_device.return_value = driver.get_current_stream.return_value = 0
    driver.get_current_target.return_value = GPUTarget("cuda", 90, 32)
    triton.runtime.driver.set_active(driver)
    launch = triton.JITFunction.run
    triton.JITFunction.run = lambda *args, **options: compile_only(launch, *args, **options)
    backends.FASTEST["meta"], backends.obstacle = "triton", lambda name, device_type: None
    # On meta tensors an operator would only work out its shapes.
    for operator in (
        ops.product,
        ops.sampled,
        ops.attention,
        ops.attention_gradient,
        pairs.softmax,
        pairs.softmax_gradient,
        pairs.rectified,
        pairs.slopes,
        pairs.gated,
    ):
        operator.register_fake(operator._init_fn)


def as_in_the_check(layer, graph, x, per_vertex):
    """Run a layer as the check does: on two signals, in both types, with every gradient."""
    for order in {layer._orders(x, graph)[0], layer.train()._orders(x, graph)[0]}:
        for dtype in (torch.float32, torch.float64):
            twin = copy.deepcopy(layer).to(dtype).eval()
            twin.order = order
            signal = (x if per_vertex else x[:2]).to_dense().to(dtype).detach().requires_grad_()
            sparse = [x.with_values(x.values.to(dtype))] if isinstance(x, Sparse) else []
            for features in (signal, *sparse):
                twin(features, graph).sum().backward()


def main(suites):
    prepare()
    with backends.watched() as use:
        for suite in suites:
            for spec, network, task in steps.networks_of(steps.datasets_of(suite)):
                network.train()
                if not task.static:
                    with steps.fused_on_meta(), mock.patch.object(torch.optim.Adam, "step"):
                        steps.step_of(spec, network, task)()
                    continue
                task.loss(network, task.batches("train")[0]).backward()
                for part in ("validation", "test"):
                    task.predict(network, task.rows[part])
                for used in steps.layer_inputs(network, task):
                    as_in_the_check(*used, not network.vertex_axis)
                assert not use.notes, f"{spec.model} on {spec.dataset}: {use.notes}"
        # No other layer launches the kernels of these, which no suite checks on one graph.
        for cls in (layers.ResGated, layers.GINE):
            layer, x = cls(16, 16).to("meta"), torch.empty(9, 16, device="meta")
            as_in_the_check(layer, Graph.grid(3, 3), x, True)
        assert not use.notes, use.notes
    print(json.dumps({name: len(variants) for name, variants in compiled.items()}))


if __name__ == "__main__":
    main(sys.argv[1:])
