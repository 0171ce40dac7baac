"""Each skeleton trains as a plain script does: from the same weights, with the same dropout."""

import pytest
import torch

from baselines import scripts
from suites.train.setup import Setup
from tests.suites.toys import communities, images, plan

EPOCHS, DECAY = 8, 0.01
RESIDUAL = {"residual": True, "norm": "layer", "activation": "gelu", "depth": 3, "input_dropout": 0}
CASES = {
    "stack": ("gcn", {"input_dropout": 0.3}, lambda: scripts.KipfWelling(6, 4, 3, 0.3)),
    "residual": ("sage", RESIDUAL, lambda: scripts.Platonov(6, 4, 3, 3, 0.3)),
    "classic": (
        "sage",
        {"block": "classic", "skip": True, "norm": "batch", "loops": True, "input_dropout": 0},
        lambda: scripts.Luo(6, 4, 3, 2, 0.3),
    ),
    "signals": (
        "conv",
        {"network": "C2-P4-FC5", "kernel_size": 3, "input_dropout": 0},
        lambda: scripts.LeNet(4, 2, 5, 2, 0.3),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_skeleton_gives_the_losses_of_its_script(case):
    model, settings, make_script = CASES[case]
    data = images() if case == "signals" else communities()
    common = {"width": 4, "dropout": 0.3, "rate": 0.01, "weight_decay": DECAY, "decay_on": "all"}
    (spec,) = plan(data, models=[model], implementation="pyg", **common, **settings).specs
    setup, script = Setup(spec, data), make_script()
    network, task = setup.implemented(setup.network()), setup.task()
    for theirs, ours in zip(script.parameters(), network.parameters(), strict=True):
        theirs.data = ours.detach().clone().view_as(theirs)

    rows, x = torch.tensor(data.split(0).train), torch.from_numpy(data.features)
    labels = torch.tensor(data.labels)[rows]

    def outputs():
        return script(x[rows]) if case == "signals" else script(x, data.graph.edge_index)[rows]

    torch.manual_seed(1)
    expected = scripts.train(script, outputs, labels, EPOCHS, DECAY)
    torch.manual_seed(1)
    step = setup.step(network, task)
    assert [float(step(rows)) for _ in range(EPOCHS)] == pytest.approx(expected, rel=1e-4)
