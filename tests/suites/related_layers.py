"""Layers as users write them: some are known ones in disguise, and some are new."""

import torch
from torch import nn
from torch_geometric.nn import GATConv, GCNConv, MessagePassing, SAGEConv
from torch_geometric.utils import softmax

from unified import Layer, forms, layers
from unified.operators import neighbourhoods


def normalised(a):
    root = a.sum(1).rsqrt().nan_to_num(posinf=0)
    return root[:, None] * a * root


def eye(graph):
    return torch.eye(graph.num_vertices, dtype=torch.float64)


class Legendre(Layer):
    """TAGCN with two hops, in another basis."""

    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels, slices=3)

    def allocation(self, x, graph):
        a = normalised(graph.dense())
        return torch.stack([eye(graph), a, (3 * a @ a - eye(graph)) / 2])


class Tied(Layer):
    """The same span, with one learned operator for all channels."""

    fixed = False

    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)
        self.mixture = nn.Parameter(torch.ones(3))

    def allocation(self, x, graph):
        a = normalised(graph.dense()).to(x)
        s = self.mixture[0] * eye(graph).to(x) + self.mixture[1] * a + self.mixture[2] * a @ a
        return s[None]


class Teleport(Layer):
    """APPNP with 3 hops and an alpha of 0.25."""

    def allocation(self, x, graph):
        a = graph.dense()
        g, s = normalised(a + (a.diagonal() == 0).diag()), eye(graph)
        for _ in range(3):
            s = 0.75 * g @ s + 0.25 * eye(graph)
        return s[None]


class Lower(Layer):
    def allocation(self, x, graph):
        return graph.dense().tril()[None]


class Backwards(Layer):
    def allocation(self, x, graph):
        return graph.dense().T[None]


class Heat(Layer):
    def allocation(self, x, graph):
        return torch.matrix_exp(normalised(graph.dense()) - eye(graph))[None]


class Triangles(Layer):
    """Each edge counts as often as it lies in a triangle."""

    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels, slices=2)

    def allocation(self, x, graph):
        a = graph.dense(weighted=False)
        return torch.stack([eye(graph), a * (a @ a)])


class DenseGAT(Layer):
    fixed = False
    smooth = False

    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)
        self.probes = nn.Linear(out_channels, 2, bias=False)

    def allocation(self, x, graph):
        source, target = self.probes(x @ self.weight[:, :, 0].T).unbind(-1)
        scores = nn.functional.leaky_relu(target[..., None] + source[..., None, :], 0.2)
        joined = graph.dense(weighted=False).fill_diagonal_(1) > 0
        return scores.masked_fill(~joined, -torch.inf).softmax(-1).unsqueeze(-3)


class DotAttention(MessagePassing):
    """The graph transformer layer."""

    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.maps = nn.ModuleList(nn.Linear(in_channels, out_channels) for _ in range(4))

    def forward(self, x, edge_index):
        q, k, v, root = (linear(x) for linear in self.maps)
        return root + self.propagate(edge_index, q=q, k=k, v=v)

    def message(self, q_i, k_j, v_j, index, size_i):
        return softmax((q_i * k_j).sum(-1), index, num_nodes=size_i)[:, None] * v_j


class Summed(nn.Module):
    """GIN."""

    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.first = nn.Linear(in_channels, out_channels)
        self.second = nn.Linear(out_channels, out_channels)

    def forward(self, x, edge_index):
        return self.second(self.first(x.index_add(0, edge_index[1], x[edge_index[0]])).relu())


class Largest(SAGEConv):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels, aggr="max")


class Diagonal(nn.Module):
    """GCN's S, and channels that never meet."""

    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.gcn, self.scale = GCNConv(1, 1), nn.Parameter(torch.ones(out_channels))

    def forward(self, x, edge_index, edge_weight=None):
        return self.scale * self.gcn(x.T[..., None], edge_index, edge_weight)[..., 0].T


class Bernstein(layers.BernNet):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels, hops=2)


class FourHeads(GATConv):
    def __init__(self, in_channels, out_channels, heads=4):
        super().__init__(in_channels, out_channels, heads=heads)


class Rooted(Layer):
    """Its parameter is only defined where it is positive."""

    fixed = False

    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)
        self.share = nn.Parameter(torch.tensor(0.1))

    def allocation(self, x, graph):
        return (self.share.sqrt() * eye(graph) + graph.dense())[None]


class Careless(Layer):
    """It divides by a degree of 0."""

    def allocation(self, x, graph):
        a = graph.dense()
        return (a / a.sum(1, keepdim=True))[None]


class WrongForm(layers.GCN):
    def form(self, x, graph):
        return forms.Weighted(graph.operator(neighbourhoods, like=x))


class WithoutForm(layers.GCN):
    form = Layer.form


class Leaky(nn.Module):
    """It mixes the graphs of a batch, cuts a gradient and forgets a parameter."""

    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.gcn, self.spare = GCNConv(in_channels, out_channels), nn.Parameter(torch.ones(1))

    def forward(self, x, edge_index):
        return self.gcn(x + x.mean(0).detach(), edge_index)


class Wrapped(nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.inner = GATConv(in_channels, out_channels // 2, heads=2)

    def forward(self, x, edge_index):
        return self.inner(x, edge_index)


class Rectified(GCNConv):
    def forward(self, x, edge_index, edge_weight=None):
        return super().forward(x, edge_index, edge_weight).relu()


class Noisy(SAGEConv):
    def forward(self, x, edge_index):
        return nn.functional.dropout(super().forward(x, edge_index), 0.2)


class InFloat32(nn.Module):
    """GraphConv, with tensors of its own making."""

    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.root = nn.Linear(in_channels, out_channels)
        self.neighbours = nn.Linear(in_channels, out_channels, bias=False)

    def forward(self, x, edge_index, edge_weight):
        a = torch.zeros(len(x), len(x)).index_put_(tuple(edge_index), edge_weight.float(), True)
        return self.root(x) + a.T @ self.neighbours(x)


class Central(nn.Module):
    """SAGE, and an embedding of the degree."""

    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.sage, self.table = SAGEConv(in_channels, out_channels), nn.Embedding(64, out_channels)

    def forward(self, x, edge_index):
        return self.sage(x, edge_index) + self.table(edge_index[1].bincount(minlength=len(x)))


class Differences(Layer):
    def allocation(self, x, graph):
        a = graph.dense()
        return (a.sum(1).diag() - a)[None]


class OnTriangles(Layer):
    def allocation(self, x, graph):
        a = graph.dense()
        return (a * (a @ a))[None]
