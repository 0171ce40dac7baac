"""`report --all`, and the parts of a study, on trials that really ran."""

import itertools
import re
from pathlib import Path

import pandas as pd
import pytest

import suites
from suites import cli
from suites.reporting import smoothing, sweeps
from suites.reporting.report import Report
from suites.store.results import Results
from tests.suites import toys

pytestmark = [pytest.mark.needs("igraph"), pytest.mark.usefixtures("untimed", "unchecked")]

LAYER = """
from torch_geometric.nn import SAGEConv


class Mine(SAGEConv):
    def __init__(self, in_channels, out_channels, root=True):
        super().__init__(in_channels, out_channels, root_weight=root, aggr="mean")
"""


@pytest.fixture(autouse=True)
def files(scratch):
    toys.write_tables(scratch)


def run(flags):
    toys.run(*toys.OWN, *flags.split())


def summary():
    return pd.read_csv("out/summary.csv").query("not trivial")


def joined():
    assert cli.main(["report", "--all", "--out", "out"]) == 0
    return summary()


def tables(rows):
    return {recipe: set(of_table.model) for recipe, of_table in rows.groupby("recipe")}


def test_a_baseline_that_is_added_later_is_tested_with_the_others_as_in_one_command():
    run("--models gcn,sage --seeds 3")
    run("--models gat --seeds 3")
    rows = joined()
    assert tables(rows) == {"paper": {"gcn", "sage", "gat"}}
    assert "gat" in Path("out/tables/main.tex").read_text()

    run("--models gcn,sage,gat --seeds 3")
    assert cli.main(["report", "--out", "out"]) == 0
    columns = ["model", "mean", "gap", "gap_low", "gap_high", "among_best"]
    pd.testing.assert_frame_equal(rows[columns], summary()[columns])


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--epochs 1", "epochs=1"),
        ("--set width=8", "width=8"),
        ("--splits 2", "splits=2"),
        ("--recipe matched", "matched"),
        ("--budget 500", "budget=500"),
        ("--set gat.epochs=1", "epochs=1"),
    ],
)
def test_a_command_under_other_terms_has_its_own_table_and_its_recipe_says_why(flags, named):
    run("--models gcn,sage")
    run(f"--models gat {flags}")
    by_models = {frozenset(models): recipe for recipe, models in tables(joined()).items()}
    assert by_models.keys() == {frozenset(["gcn", "sage"]), frozenset(["gat"])}
    assert named in by_models[frozenset(["gat"])].split()


def test_other_data_of_the_same_name_shares_no_table():
    run("--models gcn")
    edges = Path("edges.csv")
    edges.write_text("\n".join(edges.read_text().splitlines()[:-5]))
    run("--models gat")
    assert sorted(map(sorted, tables(joined()).values())) == [["gat"], ["gcn"]]


def test_more_seeds_extend_a_row_and_no_trial_counts_twice():
    run("--models gcn,gat --seeds 2")
    run("--models gcn --seeds 3")
    assert joined().set_index("model").trials.to_dict() == {"gcn": 3, "gat": 2}
    assert pd.read_csv("out/results.csv").trial_id.is_unique


def test_a_rows_versions_are_a_sweep_that_validation_data_chooses_from():
    run("--models gcn,gat --set gat.heads=1")
    run("--models gat --set gat.heads=2")
    rows = joined().query("model == 'gat'")
    assert set(rows.recipe) == {"paper heads=1", "paper heads=2"}
    assert rows.validation[rows.chosen].item() == rows.validation.max()


def test_the_newest_version_of_an_edited_layer_stands_for_it():
    Path("mine.py").write_text(LAYER)
    run("--models gcn,mine=mine.py:Mine,bare=mine.py:Mine --set bare.root=false")
    Path("mine.py").write_text(LAYER.replace('"mean"', '"max"'))
    newest = toys.run(*toys.OWN, "--models", "mine=mine.py:Mine").trial_id.item()
    assert tables(joined()) == {"paper": {"gcn", "mine"}}
    assert pd.read_csv("out/results.csv").query("model == 'mine'").trial_id.item() == newest
    assert "The code of bare has been edited" in Path("out/report.html").read_text()


def test_an_ablation_of_edited_code_is_never_held_against_the_old_version():
    Path("mine.py").write_text(LAYER)
    run("--models gcn,mine=mine.py:Mine")
    Path("mine.py").write_text(LAYER.replace('"mean"', '"max"'))
    run("--models second=mine.py:Mine")
    assert tables(joined()) == {"paper": {"gcn", "mine", "second"}}
    run("--models bare=mine.py:Mine --set bare.root=false")
    assert tables(joined()) == {"paper": {"gcn", "second", "bare"}}


def main_table():
    joined()
    return re.findall(r"^(?!model)(\w+) &", Path("out/tables/main.tex").read_text(), re.M)


@pytest.mark.parametrize("change", ["heads=1", "weight_decay=0.0"])
def test_a_variant_stays_an_ablation_when_its_models_command_is_repeated(change):
    run("--models gcn,gat")
    run(f"--models variant=gat --set variant.{change}")
    run("--models gcn,gat")
    assert sorted(main_table()) == ["gat", "gcn"]
    assert "variant has" in Path("out/tables/ablations.tex").read_text()


def test_a_model_with_settings_of_its_own_stays_the_model_until_a_command_says_otherwise():
    model, variant = "--set mine.dropout=0.1", "--set bare.dropout=0.1 --set bare.heads=1"
    run(f"--models mine=gat {model}")
    run(f"--models gcn,bare=gat {variant}")
    assert sorted(main_table()) == ["gcn", "mine"]
    run(f"--models gcn,mine=gat {model}")
    run(f"--models bare=gat,gcn {variant}")
    assert sorted(main_table()) == ["gcn", "mine"]
    run(f"--models bare=gat,mine=gat {model} {variant}")
    assert sorted(main_table()) == ["bare", "gcn"]


def test_a_sweep_that_is_extended_becomes_one_once_every_model_has_every_point():
    run("--models gcn,sage --set depth=[1,2]")
    run("--models gcn --set depth=[3,4]")
    assert joined().recipe.str.contains("depth=[3,4]", regex=False).any()
    run("--models sage --set depth=[3,4]")
    run("--models gat --set depth=[4,3,2,1]")
    (comparison,) = Report(Results(Path("out")), joins_all=True).on_data
    points = {(row.model, row.spec.point["depth"]) for row in comparison.rows}
    assert points == set(itertools.product(["gcn", "sage", "gat"], [1, 2, 3, 4]))
    assert len(comparison.ranked) == 3


def test_a_search_is_reported_even_if_it_chose_the_recipes_own_settings():
    run("--models gcn,sage")
    before = set(Path("out/records").iterdir())
    run("--models gcn --search 2 --range rate=1e-9..1e-8")
    tested = {record.trial_id for record in Results(Path("out")).asked()}
    assert tested < {path.stem for path in before}
    joined()
    assert "No settings were tuned" not in Path("out/section.tex").read_text()


def test_two_files_of_one_name_are_told_apart_by_the_names_that_they_are_given():
    run("--models gcn --name Paris")
    edges = Path("edges.csv")
    edges.write_text("\n".join(edges.read_text().splitlines()[:-5]))
    run("--models gcn --name Rome")
    assert set(joined().dataset) == {"Paris", "Rome"}
    assert "We evaluate on Paris and Rome." in Path("out/section.tex").read_text()
    assert cli.main(["predict", "--results", "out"]) == 2
    trial = pd.read_csv("out/results.csv").query("dataset == 'Rome'").trial_id.item()
    assert cli.main(["predict", "--results", "out", "--trial", trial]) == 0


def test_predict_takes_the_best_trial_of_the_joined_report(capsys):
    run("--models gcn --epochs 60")
    run("--models sage --epochs 1 --set rate=1e-6")
    run("--models gat --no-test")
    joined()
    assert cli.main(["predict", "--results", "out"]) == 0
    assert "predictions of gcn" in capsys.readouterr().out


def test_a_later_baseline_never_pushes_a_swept_model_out_of_the_main_table():
    run("--models gcn --set width=[8,16]")
    run("--models gat")
    assert sorted(main_table()) == ["gat", "gcn"]


def test_a_setting_that_only_states_the_recipes_value_splits_no_table():
    run("--models gcn")
    run("--models sage --set depth=2")
    assert tables(joined()) == {"paper": {"gcn", "sage"}}


def test_the_section_names_no_model_that_was_only_validated():
    run("--models gcn")
    run("--models sage --no-test")
    joined()
    assert "sage" not in Path("out/section.tex").read_text()


def test_a_curve_and_the_energies_are_of_one_network():
    run("--models gcn,sage --set gcn.width=4")
    run("--models gcn,sage --set label_rate=0.5")
    run("--models gcn,sage --set depth=[2,4] --set residual=true")
    plain, thinned, residual = every = Report(Results(Path("out")), joins_all=True).on_data
    (panel,) = sweeps._panels_of_condition([plain, thinned], "label_rate")
    assert list(panel.lines) == ["sage"]
    layers = [smoothing._deepest(each, every, {"sage": {}})["sage"] for each in (plain, residual)]
    assert [energies.shape[1] for energies in layers] == [2, 4]


def test_a_part_needs_no_copy_of_the_row_that_all_are_tested_against():
    parts = '[[parts]]\nmodels = ["gat"]\n'
    Path("study.toml").write_text(f'models = ["gcn", "sage"]\nagainst = "sage"\n{parts}')
    assert cli.main(["run", *toys.QUICK, *toys.OWN, "--config", "study.toml", "--out", "out"]) == 0
    assert summary().set_index("model").against["gat"].startswith("sage")


def test_without_all_the_report_is_of_the_last_command_again():
    run("--models gcn")
    run("--models gat")
    joined()
    assert cli.main(["report", "--out", "out"]) == 0
    assert set(summary().model) == {"gat"}


def test_the_parts_of_a_file_make_one_report_and_its_saved_file_reruns_them_all():
    parts = '[[parts]]\nmodels = ["gat"]\n[[parts]]\nmodels = ["gcn"]\nlabel_rate = 0.5\n'
    Path("study.toml").write_text(f'models = ["gcn", "sage"]\n{parts}')
    assert cli.main(["run", *toys.QUICK, *toys.OWN, "--config", "study.toml", "--out", "out"]) == 0
    rows = summary()
    assert tables(rows) == {"paper": {"gcn", "sage", "gat"}, "paper label_rate=0.5": {"gcn"}}

    records = set(Path("out/records").iterdir())
    assert (
        cli.main(["run", "--config", "out/experiment.toml", "--out", "out", "--no-tracking"]) == 0
    )
    assert set(Path("out/records").iterdir()) == records
    assert tables(summary()) == tables(rows)


def test_a_fault_in_a_later_part_is_refused_before_any_training(capsys):
    Path("study.toml").write_text('models = ["gcn"]\n[[parts]]\nmodels = ["gnc"]\n')
    assert cli.main(["run", *toys.QUICK, *toys.OWN, "--config", "study.toml", "--out", "out"]) == 2
    assert "gnc" in capsys.readouterr().err
    assert not list(Path("out").glob("records/*.json"))


def test_compare_takes_several_named_data_sets():
    data = {"towns": toys.pyg_data(), "roads": toys.pyg_data(toys.communities(48, 2))}
    quick = {"seeds": 1, "epochs": 2, "threads": 1}
    trials = suites.compare(data, ["gcn"], out="out", **quick).set_index("dataset")
    assert set(summary().dataset) == {"towns", "roads"}
    for name, one in data.items():
        assert trials.test_loss[name] == suites.compare(one, ["gcn"], **quick).test_loss.item()
        assert len(suites.load("out", trials.trial_id[name]).predict()) == one.num_nodes


def test_a_fault_in_one_of_several_data_sets_names_it():
    broken = toys.pyg_data()
    del broken.y
    with pytest.raises(ValueError, match=r"^roads has no labels"):
        suites.compare({"towns": toys.pyg_data(), "roads": broken}, ["gcn"])
