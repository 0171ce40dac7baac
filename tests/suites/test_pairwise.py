"""Each two features of the harness work together: faults have hidden where they meet.

Every case is held to the plainest run of the same experiment, in which nothing is stacked or
resumed. On a machine with a GPU, or under the stand-in for one, the cases are run there too.
"""

import itertools
import random

import pytest

import suites
from suites.data import controls, generated, links
from suites.execute.sweep import Sweep
from suites.reporting.report import Report
from suites.store.results import Results
from suites.train import checkpoints
from tests.suites import toys, user_networks

DATA = {
    "vertex": toys.communities,
    "signal": toys.images,
    "graph": lambda: generated.colourings("toy", None, 30),
    "link": lambda: links.as_link_task(toys.communities()),
}
MODELS = {
    "layer": "gcn",
    "module": toys.module("Blend"),
    "network": f"{user_networks.__file__}:Scheduled",
    "estimator": "svm",
}
FEATURES = {
    "task": list(DATA),
    "model": list(MODELS),
    "stack": [0, 2],
    "selection": ["none", "search", "tune"],
    "controls": [False, True],
    "resumed": [False, True],
    "device": ["cpu", "cuda"],
}
UNSUITED = {("signal", "network"), ("graph", "estimator"), ("link", "estimator")}


def pairs_of(case):
    return set(itertools.combinations(case.items(), 2))


def covering(features, seed=0):
    """Choose few cases, in which each value of each feature meets each value of every other."""
    every = itertools.product(*features.values())
    cases = [dict(zip(features, values, strict=True)) for values in every]
    cases = [case for case in cases if (case["task"], case["model"]) not in UNSUITED]
    random.Random(seed).shuffle(cases)
    candidates = [(case, pairs_of(case)) for case in cases]
    uncovered, chosen = set().union(*(pairs for _, pairs in candidates)), []
    while uncovered:
        case, pairs = max(candidates, key=lambda candidate: len(candidate[1] & uncovered))
        chosen.append(case)
        uncovered -= pairs
    return chosen


def parameter(case):
    marks = pytest.mark.cuda if case["device"] == "cuda" else pytest.mark.needs("igraph")
    return pytest.param(case, marks=marks, id="-".join(map(str, case.values())))


# Each device gets a whole covering, since most machines have only one of them.
CASES = [
    parameter(case)
    for seed, device in enumerate(FEATURES["device"])
    for case in covering(FEATURES | {"device": [device]}, seed)
]


class Interrupted(BaseException):
    pass


def run(case, folder, stack):
    asked = {"seeds": 2, "epochs": 3, "width": 4, "batch": 16, "stack": stack}
    asked |= {key: case[key] for key in ("controls", "device")}
    asked |= {} if case["selection"] == "none" else {case["selection"]: 2}
    plan = toys.plan(DATA[case["task"]](), models=[MODELS[case["model"]]], **asked)
    folder.mkdir(exist_ok=True)
    return Sweep(plan, Results(folder)).run()


def interrupt(case, folder, monkeypatch):
    """Stop the run just after the second checkpoint of a trial that scores the test rows."""
    saves, in_file = itertools.count(1), checkpoints.in_file

    def stopping(path):
        checkpoint = in_file(path)

        def save(content):
            checkpoint.save(content)
            if path.parents[1] == folder and next(saves) == 2:
                raise Interrupted

        return checkpoints.Checkpoint(checkpoint.load, save, 0)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "in_file", stopping)
        with pytest.raises(Interrupted):
            run(case, folder, case["stack"])
    assert list(folder.glob("checkpoints/*.pt"))


@pytest.mark.usefixtures("no_workers", "untimed")
@pytest.mark.parametrize("case", CASES)
def test_the_features_work_together(case, scratch, monkeypatch):
    if case["device"] == "cuda":  # rewiring needs igraph, which a GPU node may lack
        monkeypatch.setattr(controls, "STANDARD", ("no-edges", "shuffled"))
    is_trained = case["model"] != "estimator"
    folder = scratch / "out"
    if case["resumed"] and is_trained:
        interrupt(case, folder, monkeypatch)
    records = run(case, folder, case["stack"])

    assert [record.reason for record in records if record.status != "ok"] == []
    rows = 1 + len(controls.STANDARD) if case["controls"] and is_trained else 1
    assert len(records) == rows * (2 if is_trained else 1)
    (comparison,) = Report(Results(folder)).comparisons
    assert [bool(row.estimate and row.description) for row in comparison.rows] == [True] * rows
    assert suites.load(folder, records[0].trial_id, trust=True).network is not None

    if is_trained and (case["stack"] or case["resumed"]):
        plain = run(case, scratch / "plain", stack=0)
        assert [record.spec for record in records] == [record.spec for record in plain]
        is_exact = case["device"] == "cpu" and not case["stack"]
        for record, expected in zip(records, plain, strict=True):
            losses = expected.curves["train_loss"]
            assert record.curves["train_loss"] == pytest.approx(losses, rel=0 if is_exact else 1e-3)
