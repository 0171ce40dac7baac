import operator

import pytest
import torch

from tests.unified.cases import KINDS
from unified import layers, verify
from unified.kernels.precision import true_float32

SWITCHES = [
    "fp32_precision",
    "cuda.matmul.fp32_precision",
    "cudnn.conv.fp32_precision",
    "cudnn.rnn.fp32_precision",
    "mkldnn.matmul.fp32_precision",
    "mkldnn.conv.fp32_precision",
]
OLDER = ["cuda.matmul.allow_tf32", "cudnn.allow_tf32"]
MODULES = ("cuda", "cudnn", "mkldnn")
OTHERS = ["cudnn.deterministic", "cudnn.benchmark", "cudnn.enabled"]


def flags():
    def read(getter):
        try:
            return getter(torch.backends)
        except RuntimeError:
            return "mixed"

    values = {name: read(operator.attrgetter(name)) for name in [*SWITCHES, *OLDER, *OTHERS]}
    return values | {"matmul": read(lambda _: torch.get_float32_matmul_precision())}


def verified_after(statement):
    inside = []

    class Watched(layers.GCN):
        def allocation(self, x, graph):
            inside.append(flags())
            return super().allocation(x, graph)

    exec(statement, {name: getattr(torch.backends, name) for name in MODULES} | {"torch": torch})
    before = flags()
    passed = verify(Watched(3, 2), torch.randn(4, 3), KINDS["directed"]).passed
    return passed, before, inside[0], flags()


@pytest.fixture(autouse=True)
def _defaults(monkeypatch):
    """Start from torch's default settings, and restore the earlier ones after the test."""
    for name in ("deterministic", "benchmark"):
        monkeypatch.setattr(torch.backends.cudnn, name, False)
    before = flags()
    with true_float32():
        torch.backends.fp32_precision, torch.backends.cudnn.allow_tf32 = "none", True
        yield
    assert [flags()[name] for name in SWITCHES] == [before[name] for name in SWITCHES]


@pytest.mark.parametrize(
    "statement",
    [
        "pass",
        "torch.backends.fp32_precision = 'ieee'",
        "torch.backends.fp32_precision = 'tf32'",
        "torch.set_float32_matmul_precision('high'); cudnn.deterministic = True",
        "torch.set_float32_matmul_precision('medium'); cudnn.benchmark = True",
        "cuda.matmul.allow_tf32 = True; cudnn.allow_tf32 = False",
        "cuda.matmul.fp32_precision = 'tf32'; cudnn.conv.fp32_precision = 'ieee'",
        "mkldnn.matmul.fp32_precision = 'bf16'; cudnn.fp32_precision = 'tf32'",
    ],
)
def test_verify_works_in_true_float32_and_leaves_the_flags_as_they_were(statement):
    passed, before, inside, after = verified_after(statement)
    assert passed
    assert after == before
    true = dict.fromkeys(SWITCHES, "ieee") | dict.fromkeys(OLDER, False) | {"matmul": "highest"}
    assert inside == before | true | {"cudnn.enabled": False}
