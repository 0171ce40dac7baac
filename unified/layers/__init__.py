"""The built-in models: one file each, with its equation, its dense S and its form."""

from unified.layer import Layer
from unified.layers.appnp import APPNP
from unified.layers.chebnet import ChebNet
from unified.layers.conv import Conv
from unified.layers.fc import FC
from unified.layers.gat import GAT
from unified.layers.gatv2 import GATv2
from unified.layers.gcn import GCN
from unified.layers.gpr import GPR
from unified.layers.learned import LearnedArcs
from unified.layers.linear import Linear
from unified.layers.nonparametric import NonParametric
from unified.layers.polynomial import Polynomial
from unified.layers.sage import SAGE
from unified.layers.sgc import SGC
from unified.layers.spline import Spline
from unified.layers.tagcn import TAGCN

__all__ = [
    "APPNP",
    "FC",
    "GAT",
    "GCN",
    "GPR",
    "SAGE",
    "SGC",
    "TAGCN",
    "ChebNet",
    "Conv",
    "GATv2",
    "LearnedArcs",
    "Linear",
    "NonParametric",
    "Polynomial",
    "Spline",
]

# By the names that the commands use.
REGISTRY: dict[str, type[Layer]] = {
    "fc": FC,
    "conv": Conv,
    "chebnet": ChebNet,
    "gcn": GCN,
    "gat": GAT,
    "tagcn": TAGCN,
    "linear": Linear,
    "polynomial": Polynomial,
    "spline": Spline,
    "nonparametric": NonParametric,
    "sgc": SGC,
    "appnp": APPNP,
    "gpr": GPR,
    "sage": SAGE,
    "gatv2": GATv2,
    "learned": LearnedArcs,
}
