"""Whole networks, as users write them."""

import torch
from torch import nn
from torch.nn import functional as F
from torch_geometric.nn import APPNP, GCNConv, MessagePassing, global_add_pool


class Net(nn.Module):
    """It serves every task. `nhid` is a width under a name that we don't know."""

    search_ranges = {"scale": [0.5, 2.0]}

    def __init__(self, data, hidden=8, dropout=0.25, scale=1.0, nhid=None):
        super().__init__()
        self.first = GCNConv(data.num_features, nhid or hidden)
        self.last = nn.Linear(nhid or hidden, data.num_classes)
        self.dropout, self.scale = dropout, scale

    def forward(self, data):
        data.x = self.first(data.x.float(), data.edge_index).relu()
        x = F.dropout(data.x, self.dropout, self.training)
        if data.batch is not None:
            x = global_add_pool(x, data.batch, data.num_graphs)
        return self.scale * self.last(x)


class Penalised(Net):
    def extra_loss(self):
        return 3 + self.last.weight.square().sum()


class Phased(Net):
    """From epoch 4 its outputs are ruined for good, so the kept weights are of the first phase."""

    ruined = False

    def on_epoch(self, epoch):
        if epoch == 4:
            self.ruined = True

    def forward(self, data):
        outputs = super().forward(data)
        return -100 * outputs if self.ruined else outputs


class Scheduled(Net):
    """It has all three hooks, and its second phase matters to the end."""

    gain = 1.0

    def optimizer(self, recipe):
        optimiser = torch.optim.RMSprop(self.parameters(), recipe.rate)
        self.schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda epoch: 0.8**epoch)
        return optimiser

    def on_epoch(self, epoch):
        if epoch:
            self.schedule.step()
        if epoch == 2:
            self.gain = 1.5

    def extra_loss(self):
        return 0.01 * self.last.weight.abs().sum()

    def forward(self, data):
        return self.gain * super().forward(data)


class Forgetful(Net):
    """Its hook keeps a number that depends on the training so far, and in no buffer."""

    def on_epoch(self, epoch):
        self.scale = float(self.last.weight.detach().abs().sum()) ** 4


class Cheat(Net):
    """It answers with any label that it can see."""

    def forward(self, data):
        outputs = 0 * super().forward(data)
        return outputs + 10 * F.one_hot(data.y + 1, outputs.shape[1] + 1)[:, 1:]


class OnItsGraph(Net):
    def __init__(self, data):
        super().__init__(data)
        self.offsets = nn.Parameter(torch.zeros(data.num_nodes, data.num_classes))

    def forward(self, data):
        return super().forward(data) + self.offsets


class Lazy(nn.Module):
    def __init__(self, data):
        super().__init__()
        self.only = GCNConv(-1, data.num_classes)

    def forward(self, data):
        return self.only(data.x, data.edge_index)


class Probabilities(Net):
    def forward(self, data):
        return super().forward(data).softmax(1)


class Pair(Net):
    def forward(self, data):
        return super().forward(data), 0.0


class Narrow(Net):
    def forward(self, data):
        return super().forward(data)[:, :1]


class Scribbler(Net):
    def forward(self, data):
        data.x.mul_(0.99)
        return super().forward(data)


class WithArguments(nn.Module):
    """GPR-GNN's shape: an MLP, a propagation and a log-softmax."""

    def __init__(self, dataset, args):
        super().__init__()
        self.linear = nn.Linear(dataset.num_features, dataset.num_classes)
        self.propagate = APPNP(args["K"], 0.1)

    def forward(self, data):
        return self.propagate(self.linear(data.x), data.edge_index).log_softmax(1)


def with_arguments(data, K=2):
    return WithArguments(data, {"K": K})


class TwoSizes(nn.Module):
    """Polynormer's shape."""

    def __init__(self, in_channels, hidden_channels, out_channels, dropout=0.1):
        super().__init__()
        self.first = GCNConv(in_channels, hidden_channels)
        self.last = GCNConv(hidden_channels, out_channels)

    def forward(self, x, edge_index):
        return self.last(self.first(x, edge_index).relu(), edge_index)


def two_sizes(in_channels, out_channels, hidden_channels=4):
    return TwoSizes(in_channels, hidden_channels, out_channels)


def inner_width(in_channels, out_channels, hidden_channels=4):
    return GCNConv(in_channels, out_channels)


class NeedsDropout(nn.Module):
    def __init__(self, in_channels, out_channels, dropout):
        super().__init__()
        self.only, self.dropout = GCNConv(in_channels, out_channels), dropout

    def forward(self, x, edge_index):
        return self.only(F.dropout(x, self.dropout, self.training), edge_index)


class OnMatrix(nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.linear = nn.Linear(in_features, out_features)

    def forward(self, input, adj):
        return torch.spmm(adj, self.linear(input))


class Prop(MessagePassing):
    def __init__(self, K, alpha):
        super().__init__()
        self.weights = [(1.0 - alpha) ** (1000 * k) for k in range(K)]

    def forward(self, x, edge_index):
        return x


class OptionalGraph(nn.Module):
    def __init__(self, c_in, c_out):
        super().__init__()
        self.linear = nn.Linear(c_in, c_out)

    def forward(self, x, adj=None):
        return self.linear(x)


class DataAndEdges(OptionalGraph):
    def forward(self, data, edges):
        return self.linear(data)


def default_size(c_in, c_out=16):
    return OptionalGraph(c_in, c_out)


class Embedded(nn.Module):
    """OGB's shape: a table for each column of the atoms and of the bonds."""

    def __init__(self, data):
        super().__init__()
        self.table = nn.Embedding(5, data.num_classes)

    def forward(self, data):
        x = self.table(data.x).sum(1) + self.table(data.edge_attr).sum() / 100
        return global_add_pool(x, data.batch).squeeze(1)


class LossAsValue(Net):
    def forward(self, data):
        self.extra_loss = 3 + self.last.weight.square().sum()
        return super().forward(data)


class LossAsProperty(Net):
    @property
    def extra_loss(self):
        return 3 + self.last.weight.square().sum()


class British(Net):
    def optimiser(self, recipe):
        return torch.optim.SGD(self.parameters(), 1.0)


class Preparing(Net):
    def __init__(self, data):
        data.x = data.x / 2
        super().__init__(data)


class Counting(Net):
    def forward(self, data):
        self.scale *= 1.5 if self.training else 1
        return super().forward(data)


class Late(Net):
    def forward(self, data):
        if not hasattr(self, "head"):
            self.head = nn.Linear(3, 3)
        return self.head(super().forward(data))


class Spare(Net):
    def __init__(self, data):
        super().__init__(data)
        self.decoder = nn.Linear(4, 4)
        self.register_buffer("matrix", torch.eye(3).to_sparse())


class Seeded(Net):
    def __init__(self, data):
        torch.manual_seed(12345)
        super().__init__(data)


class Squashed(Net):
    def forward(self, data):
        return super().forward(data).sigmoid().view(-1)


class OtherNames(TwoSizes):
    def __init__(self, nfeat, hidden_channels, num_classes=10):
        super().__init__(nfeat, hidden_channels, num_classes)


class NoOutputs(TwoSizes):
    def __init__(self, nfeat, nhid, labels=10):
        super().__init__(nfeat, nhid, labels)
