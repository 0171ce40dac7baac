import json

import pytest
import torch

from suites import cli
from suites.relations import candidates
from suites.relations.candidates import Candidate
from tests.suites.relations.constructors import target_of


@pytest.fixture(autouse=True)
def _short_atlas(monkeypatch):
    """This does not reach a user's layer, which is inspected in another process."""
    monkeypatch.setattr(candidates, "atlas", lambda _: map(Candidate, ("gcn", "tagcn")))


@pytest.mark.system
def test_the_command_prints_json_by_each_models_name_and_takes_options(capsys):
    random_state, lower = torch.get_rng_state(), target_of("Lower")
    flags = ["--models", f"pyg:TAGConv,{lower},mine=sgc", "--json"]
    assert cli.command("relate", [*flags, "--set", "TAGConv.K=1", "--set", "mine.hops=1"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert list(printed) == ["pyg:TAGConv", lower, "mine"]
    assert {"model": "tagcn", "options": {"hops": 1}} in printed["pyg:TAGConv"]["equal"]
    assert printed["mine"]["equal"] == [{"model": "gcn", "options": {}}]
    assert [profile["equivariant"] for profile in printed.values()] == [True, False, True]
    assert torch.equal(random_state, torch.get_rng_state())


def test_the_command_prints_the_verdict_above_the_properties(capsys):
    assert cli.command("relate", ["--models", "mixhop"]) == 0
    text = capsys.readouterr().out
    assert 0 < text.index("TAGCN with hops=2") < text.index("reach               2 hops")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--models tagnc", "did you mean 'tagcn'"),
        (f"--models {target_of('Noisy')}", "two outputs for one input in eval mode"),
        ("--models svm", "classical model"),
        ("--models lost.py:A", "no such layer file"),
        ("--models pyg:ChebConv", "--set NAME.K="),
        ("--models tagcn --set tagcn.hops=[1,2]", "takes one layer"),
        ("--models gcn --set gcn.hops=2", "unknown option of gcn"),
        ("--models gcn --set width=2", "width is no option"),
    ],
)
def test_bad_input_is_refused_with_its_cause(flags, cause, capsys):
    assert cli.command("relate", flags.split()) == 2
    assert cause in capsys.readouterr().err
