import dataclasses
import functools
import html
import json
import re
from pathlib import Path

import pytest

from suites import cli
from suites.assess import CHECKING, COMPARING, SKILLS_STEP
from suites.config.experiments import Experiment
from suites.data import skills
from suites.plan import assessment, planner
from suites.relations import candidates, inspections
from suites.relations.candidates import Candidate
from suites.reporting import answers, tables
from suites.store.records import NetworkFacts
from suites.store.results import Results
from suites.train import trial
from tests.suites import toys
from tests.suites.relations.constructors import target_of
from tests.suites.reporting import made_up

QUICK = ["--epochs", "2", "--seeds", "2", "--tune", "1"]
QUESTIONS = ["Is it correct?", "Is it new?", answers.ABLE, "Is it better, and at what cost?"]
pytestmark = pytest.mark.needs("igraph")


@pytest.fixture(autouse=True)
def _less_work(monkeypatch, untimed):
    """Train on few draws, and search a short atlas."""
    monkeypatch.setattr(skills, "DRAWS", (2, 1, 1))
    monkeypatch.setattr(candidates, "atlas", lambda _: map(Candidate, ("gat", "gatv2", "tagcn")))


@pytest.fixture
def inspected_here(monkeypatch):
    """A user's layer is otherwise inspected in another process, against the whole atlas."""
    monkeypatch.setattr(inspections, "inspect", inspections._inspect_here)


@pytest.fixture
def one_skill(monkeypatch):
    only_lookup = functools.partial(assessment.Experiment, datasets=["lookup"])
    monkeypatch.setattr(assessment, "Experiment", only_lookup)


def assess(name, *flags):
    return cli.command("assess", [target_of(name), *QUICK, *flags])


@pytest.mark.needs("mlflow")
@pytest.mark.usefixtures("one_skill")
@pytest.mark.system
def test_one_page_has_four_answers_and_a_rerun_repeats_nothing(scratch, capsys, monkeypatch):
    from mlflow import MlflowClient

    flags = ["--datasets", "digits_500", "--tune", "2"]
    assert assess("Legendre", *flags) == 0
    printed, (folder,) = capsys.readouterr(), Path("runs").iterdir()
    assert re.fullmatch("assess-legendre-small-[0-9a-f]{6}", folder.name)
    steps = [printed.err.index(step) for step in (CHECKING, SKILLS_STEP, COMPARING)]
    assert steps == sorted(steps)
    assert "Is it new? No: it equals TAGCN with hops=2." in printed.out
    assert [path.name for path in folder.glob("*.html")] == ["report.html"]
    page = html.unescape((folder / "report.html").read_text())
    assert re.findall("<h2>(.*)</h2>", page)[:4] == QUESTIONS
    assert "the same number of parameters, within 5%." in page
    assert "Each has 2 trials of tuning" in page

    records = Results(folder).asked()
    compared = {r.spec.model: r for r in records if r.spec.dataset == "digits_500"}
    assert compared.pop("boosting").status == "ok"
    assert list(compared) == ["related_layers.py:Legendre", "gcn", "gat", "sage", "tagcn"]
    assert compared["tagcn"].settings["hops"] == 2
    ours, *others = (record.metrics["parameters"] for record in compared.values())
    assert others == pytest.approx([ours] * 4, rel=0.05)
    skilled = [record.spec.model for record in records if record.spec.dataset == "lookup"]
    assert skilled == ["related_layers.py:Legendre", "gcn", "tagcn"]

    client = MlflowClient(f"sqlite:///{folder.absolute()}/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("thetasx/assess").experiment_id])
    (summary,) = (run for run in runs if run.data.tags["kind"] == "summary")
    assert len(runs) == len(records) + 1
    assert "equals TAGCN" in summary.data.tags["mlflow.note.content"]
    assert "report.html" in [file.path for file in client.list_artifacts(summary.info.run_id)]

    monkeypatch.setattr(inspections, "inspect", None)
    monkeypatch.setattr(trial, "run_trial", None)
    assert assess("Legendre", *flags) == 0
    assert capsys.readouterr().out == printed.out
    assert Results(folder).asked() == records  # the patch does not reach a worker
    (folder / "report.html").unlink()
    assert cli.command("report", ["--all"]) == 0
    assert html.unescape((folder / "report.html").read_text()) == page


@pytest.mark.usefixtures("inspected_here", "no_workers", "one_skill")
def test_a_wrong_form_is_not_trained_and_nothing_is_claimed_for_it(scratch, capsys):
    assert assess("WrongForm", "--no-tracking", "--out", "out") == 1
    printed = " ".join(capsys.readouterr().out.split())
    assert "Is it correct? No: it fails on" in printed
    assert printed.count("Not shown: it failed the check.") == 2
    assert Results(Path("out")).trial_ids() == []
    assert "dense vs optimised" in Path("out", "report.html").read_text()


@pytest.mark.system  # it trains three models on every skill
@pytest.mark.usefixtures("unchecked")
def test_a_module_on_the_users_data_is_correct_only_as_the_layer_that_it_equals(scratch, capsys):
    Path("e.csv").write_text("a,b\n" + "".join(f"{n},{(n + 2) % 60}\n" for n in range(60)))
    Path("n.csv").write_text(
        "id,f,label\n" + "".join(f"{n},{n % 7},{'xy'[n % 2]}\n" for n in range(60))
    )
    flags = ["--edges", "e.csv", "--nodes", "n.csv", "--set", "<i>.K=2", "--out", "out"]
    assert cli.command("assess", ["<i>=pyg:TAGConv", *QUICK, "--no-tracking", *flags]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "Is it correct? Yes, if you meant tagcn" in printed
    assert "times gcn's, with both as PyG runs them" in printed
    # Two hops, with a weight of its own for the vertex: only symmetry is known to stand in its way.
    assert "It can't pick out one neighbour by its features or tell left from right" in printed
    assert "<i>" not in Path("out", "report.html").read_text()
    ours = [r for r in Results(Path("out")).asked() if r.spec.model == "<i>"]
    assert {json.dumps(record.spec.options) for record in ours} == {'{"K": 2}'}
    assert len({record.spec.dataset for record in ours}) == 9


@pytest.mark.system  # it assesses two layers that are not linear
@pytest.mark.usefixtures("inspected_here", "no_workers", "one_skill", "unchecked")
def test_every_answer_is_of_the_layer_with_its_own_heads_and_so_is_its_relative(scratch):
    toys.write_tables(scratch)
    flags = [*toys.OWN, "--no-tracking"]
    assert assess("FourHeads", "--set", "FourHeads.heads=2", *flags, "--out", "a") == 0
    assert assess("pyg:GATv2Conv", *flags, "--out", "b") == 0
    for folder, model, heads in (("a", "gat-nearest", 2), ("b", "pyg:GATv2Conv", 1)):
        records = [r for r in Results(Path(folder)).asked() if r.spec.model == model]
        assert [record.spec.options for record in records] == [
            {"heads": heads}
        ] * 3  # a skill, two seeds
    assert "settings of their own" not in Results(Path("a")).manifest().assessed["fairness"]


@pytest.mark.parametrize(
    ("means", "seeds", "short"),
    [
        ((0.7, 0.6), 4, "Yes: on cora it is ahead of a and b."),
        (
            (0.8, 0.6),
            4,
            "Not shown: on cora it is ahead of b; it shows no detectable difference from a.",
        ),
        ((0.8, 0.8), 4, "Not shown: on cora it shows no detectable difference"),
        ((0.9, 0.8), 4, "No: on cora it is behind a; it shows no"),
        ((0.9, 0.6), 4, "No: on cora it is ahead of b; it is behind a."),
        ((0.7, 0.6), 1, "Not shown: on cora it has too few trials"),
    ],
)
def test_better_is_said_only_of_a_gap_that_is_detected(means, seeds, short):
    records = [
        made_up.trial(model, 100 * mean + 0.2 * (seed * (n + 1) % 3), seed=seed, dataset="cora")
        for n, (model, mean) in enumerate(zip(("mine", "a", "b"), (0.8, *means), strict=True))
        for seed in range(seeds)
    ]
    assert better(records).startswith(short)


@pytest.mark.parametrize(
    ("reasons", "short"),
    [
        (["KeyError: 3"], "No: it fails on cora (KeyError: 3)."),
        (["out of memory"], "Not shown: it fails on cora (out of memory)."),
        (["out of memory", "KeyError: 3"], "No: it fails on cora (KeyError: 3)."),
    ],
)
def test_a_layer_that_crashes_on_the_data_is_not_correct(reasons, short):
    soundness = {"short": "Yes: all agree.", "points": [], "checks": {}, "failed": False}
    assessed = {"model": "mine", "soundness": soundness, "mismatch": ""}
    records = [
        made_up.trial("mine", seed=seed, status="failed", reason=reason)
        for seed, reason in enumerate(reasons)
    ]
    assert answers._correct(assessed, made_up.every(records)).short == short


def better(records, **fields):
    comparisons = made_up.every(records, against="mine", **fields)
    return answers._better({"model": "mine", "fairness": ""}, comparisons).short


def test_no_plain_yes_rests_on_lost_trials_or_on_a_rival_that_was_still_learning():
    mine, rival = made_up.seeds("mine", [80, 81, 80.5, 80]), made_up.seeds("a", [60, 61, 60, 62])
    assert better([*mine, *rival]).startswith("Yes")
    below_a_guess = better([*mine, *rival], **made_up.constant({"test_accuracy": 0.9}))
    assert below_a_guess.startswith("Not shown")

    failed = better([*mine, *rival, made_up.trial("mine", seed=4, status="failed")])
    assert failed.startswith("Not shown")
    assert "Trials were lost: mine (1 of 5 failed)." in failed

    diverged = better([*mine, *rival, made_up.trial("a", seed=4, status="diverged")])
    assert not diverged.startswith("Yes")
    assert "Trials were lost: a (1 of 5 diverged)." in diverged

    falling = {"validation_loss": [2 - epoch / 200 for epoch in range(200)]}
    learning = better([*mine, *(dataclasses.replace(r, curves=falling) for r in rival)])
    assert learning.startswith("Not shown")
    assert "a had not converged" in learning


def test_a_step_is_compared_with_one_that_ran_in_the_same_way():
    gcn = made_up.seeds("gcn", [80, 81], metrics={"step_ms": 2.0, "pyg_step_ms": 10.0})
    mine = made_up.seeds("mine", [80, 81], metrics={"step_ms": 6.8, "pyg_step_ms": 7.0})
    assert "3.4 times gcn's, with both on our kernels (6.80 and 2.00 ms)" in better([*mine, *gcn])

    module = [dataclasses.replace(record, network=NetworkFacts(kind="module")) for record in mine]
    answer = better([*module, *gcn])
    assert "0.7 times gcn's, with both as PyG runs them (7.00 and 10.0 ms)" in answer
    table = tables.results(made_up.compared([*module, *gcn]))
    places = [n for n, column in enumerate(table.columns) if column.top in ("step", "PyG")]
    times = {line.cells[0]: [line.cells[n] for n in places] for line in table.lines}
    assert times == {"mine": ["", "7.00"], "gcn": ["2.00", "10.0"]}

    no_twin = made_up.seeds("gcn", [80, 81], metrics={"pyg_step_ms": None})
    assert "times" not in better([*module, *no_twin])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("tagnc", "did you mean 'tagcn'"),
        ("all", "name one layer"),
        ("gcn,gat", "name one layer"),
        ("gcn=sage", "names one of the rivals"),
        ("fc", "assess that as linear"),
        ("svm", "classical model"),
        ("gcn --datasets degree", "is a skill"),
        ("gcn --set width=[8,16]", "several values"),
        ("gcn --edges lost.csv", "does not exist"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(scratch, flags, cause, capsys):
    assert cli.command("assess", flags.split()) == 2
    assert cause in capsys.readouterr().err
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(("model", "is_named"), [("agnn", True), ("tagcn", False)])
def test_the_claim_of_fairness_names_a_layer_with_another_skeleton(model, is_named):
    asked = Experiment(models=[model], datasets=["warmth"], recipe=["matched"], device="cpu")
    _, fairness = assessment.comparison(planner.plan(asked), asked, None)
    assert fairness.endswith(f"a linear input and head: {model}.") is is_named
