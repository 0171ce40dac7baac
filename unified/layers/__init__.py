"""The built-in models: one file each, with its equation, its dense S and its form."""

from unified.layer import Layer
from unified.layers.agnn import AGNN
from unified.layers.antisymmetric import AntiSymmetric
from unified.layers.appnp import APPNP
from unified.layers.arma import ARMA
from unified.layers.bernnet import BernNet
from unified.layers.chebnet import ChebNet
from unified.layers.chebnetii import ChebNetII
from unified.layers.clustergcn import ClusterGCN
from unified.layers.conv import Conv
from unified.layers.dirgnn import DirGNN
from unified.layers.eg import EG
from unified.layers.fagcn import FAGCN
from unified.layers.fc import FC
from unified.layers.feast import FeaSt
from unified.layers.gat import GAT
from unified.layers.gatedgraph import GatedGraph
from unified.layers.gatv2 import GATv2
from unified.layers.gcn import GCN
from unified.layers.gcnii import GCNII
from unified.layers.gin import GIN
from unified.layers.gpr import GPR
from unified.layers.gps import GPS
from unified.layers.graphconv import GraphConv
from unified.layers.jacobiconv import JacobiConv
from unified.layers.le import LE
from unified.layers.learned import LearnedArcs
from unified.layers.lg import LG
from unified.layers.linear import Linear
from unified.layers.mf import MF
from unified.layers.mixhop import MixHop
from unified.layers.monet import MoNet
from unified.layers.nnconv import NNConv
from unified.layers.nonparametric import NonParametric
from unified.layers.pdn import PDN
from unified.layers.polynomial import Polynomial
from unified.layers.resgated import ResGated
from unified.layers.rgcn import RGCN
from unified.layers.sage import SAGE
from unified.layers.sgc import SGC
from unified.layers.spline import Spline
from unified.layers.splinecnn import SplineCNN
from unified.layers.ssg import SSG
from unified.layers.tagcn import TAGCN
from unified.layers.transformer import Transformer

__all__ = [
    "AGNN",
    "APPNP",
    "ARMA",
    "EG",
    "FAGCN",
    "FC",
    "GAT",
    "GCN",
    "GCNII",
    "GIN",
    "GPR",
    "GPS",
    "LE",
    "LG",
    "MF",
    "PDN",
    "RGCN",
    "SAGE",
    "SGC",
    "SSG",
    "TAGCN",
    "AntiSymmetric",
    "BernNet",
    "ChebNet",
    "ChebNetII",
    "ClusterGCN",
    "Conv",
    "DirGNN",
    "FeaSt",
    "GATv2",
    "GatedGraph",
    "GraphConv",
    "JacobiConv",
    "LearnedArcs",
    "Linear",
    "MixHop",
    "MoNet",
    "NNConv",
    "NonParametric",
    "Polynomial",
    "ResGated",
    "Spline",
    "SplineCNN",
    "Transformer",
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
    "graphconv": GraphConv,
    "ssg": SSG,
    "lg": LG,
    "clustergcn": ClusterGCN,
    "mixhop": MixHop,
    "le": LE,
    "mf": MF,
    "dirgnn": DirGNN,
    "gcnii": GCNII,
    "transformer": Transformer,
    "agnn": AGNN,
    "fagcn": FAGCN,
    "feast": FeaSt,
    "eg": EG,
    "resgated": ResGated,
    "rgcn": RGCN,
    "monet": MoNet,
    "nnconv": NNConv,
    "pdn": PDN,
    "splinecnn": SplineCNN,
    "gin": GIN,
    "arma": ARMA,
    "gatedgraph": GatedGraph,
    "antisymmetric": AntiSymmetric,
    "gps": GPS,
    "bernnet": BernNet,
    "chebnetii": ChebNetII,
    "jacobiconv": JacobiConv,
}
