import dataclasses

import pytest

from suites.config.recipes import Recipe
from suites.core.notes import Note
from suites.reporting import appendix, overview, tables
from suites.store.manifests import DatasetSummary, Origin, Published
from suites.store.records import NetworkFacts
from suites.tracking import views
from tests.suites.reporting.made_up import (
    CHECK,
    compared,
    constant,
    every,
    finding,
    seeds,
    sweep,
    trial,
    widths,
)

PUBLISHED = {"gcn": [Published(81.5, "Kipf"), Published(80.0, "A rerun")]}


def cells(table):
    headings = [column.heading for column in table.columns]
    return {line.cells[0]: dict(zip(headings, line.cells, strict=False)) for line in table.lines}


def results(records, **fields):
    table = tables.results(compared(records, **fields))
    return cells(table), " ".join(table.notes)


def test_a_row_in_full():
    rows, notes = results(sweep()[:-1], published=PUBLISHED)
    low, high = (
        float(end.replace("−", "-")) for end in rows["gcn"].pop("95% interval").split(" to ")
    )
    assert low < -0.7 < 0 < high
    assert rows["gcn"] == {
        "model": "gcn", "test accuracy %": "81.10 ± 0.85", "seeds": "3",
        "gap points": "−0.70", "among best": "yes",
        "published %": "81.50 [1]", "ours − publ.": "−0.40",
        "layer params": "1,000", "head params": "100", "K": "1",
        "step CPU ms": "2.00", "PyG CPU ms": "6.00", "equiv. error": "2e-07",
    }  # fmt: skip
    assert (rows[""]["published %"], rows[""]["ours − publ."]) == ("80.00 [2]", "+1.10")
    assert "[1] Kipf; [2] A rerun" in notes


def test_a_control_has_its_gap_from_the_real_graph_and_no_published_figure():
    control = results(sweep(), published=PUBLISHED)[0]["gcn, no-edges"]
    assert (control["gap points"], control["published %"]) == ("−26.27*", "")


def test_fc_is_called_an_mlp_only_where_it_is_one():
    assert list(results([trial("fc", layer="linear")])[0]) == ["fc (per-vertex MLP)"]
    assert list(results([trial("fc")])[0]) == ["fc"]


def test_lost_trials_are_counted_and_skipped_rows_give_their_reason():
    failed = seeds("sgc", [0, 0], status="failed", reason="out of memory")
    diverged = trial("gat", seed=3, status="diverged", reason="the loss was not finite")
    table = tables.results(compared([*sweep()[:-1], *failed, diverged]))
    assert {line.cells[0]: line.reason for line in table.lines if line.reason} == {
        "conv": "this graph has no grid",
        "sgc": "2 of 2 trials failed (out of memory)",
    }
    assert cells(table)["gat"]["seeds"] == "3 (1 of 4 diverged)"
    assert any("gat: 1 of 4 trials diverged (the loss was not finite)" in n for n in table.notes)


def test_splits_are_counted_apart_from_seeds():
    records = [trial("gcn", 80 + s, split=s, seed=n) for s in range(3) for n in range(2)]
    row = results(records)[0]["gcn"]
    assert (row["splits × seeds"], row["test accuracy %"]) == ("3 × 2", "81.00 ± 1.00")


def test_a_trial_without_the_ranking_score_is_reported():
    records = [trial("gcn", 80, metrics={"test_auc": 0.9}), trial("gcn", 70, seed=1)]
    rows, notes = results(records, metrics=["auc"])
    assert (rows["gcn"]["test ROC AUC %"], rows["gcn"]["seeds"]) == ("90.00", "1 of 2")
    assert "1 trial finished without a test ROC AUC" in notes


def test_validation_scores_are_never_set_beside_published_test_scores():
    rows, notes = results([trial("gcn", 80, test=False)], published=PUBLISHED)
    assert rows["gcn"]["validation accuracy %"] == "79.00"
    assert "published %" not in rows["gcn"]
    assert "test rows were not looked at" in notes


def test_times_name_their_device_and_shared_hardware():
    rows, notes = results([trial("gcn", device="cuda", shared=True), trial("gat", device="cuda")])
    assert [row["step GPU ms"] for row in rows.values()] == ["2.00†", "2.00"]
    assert "GPU: Loom 9" in notes
    assert "other work" in notes
    assert "GPU" not in str(results([trial("gcn")]))


def test_a_time_on_pygs_layers_is_not_shown_as_ours():
    row = results([trial("gcn", implementation="pyg")])[0]["gcn"]
    assert row["PyG CPU ms"] == "2.00"
    assert "step CPU ms" not in row


def test_unlike_recipes_are_pointed_out():
    assert (
        "need not be due to S" in results([trial("a"), trial("b", settings=Recipe.of(rate=1))])[1]
    )
    assert "need not be due to S" not in results([trial("a"), trial("b")])[1]
    for recipe, pointed_out in (("tuned", True), ("wide", True), ("matched", False)):
        pair = [trial("a", recipe=recipe), trial("b", recipe=recipe, settings=Recipe.of(rate=1))]
        assert ("need not be due to S" in results(pair)[1]) == pointed_out


def test_notes_on_other_data_sets_are_left_out():
    notes = [
        Note("scaled", "scaled", dataset="cora"),
        Note("padded", "padded", dataset="citeseer"),
        Note("widths", "Widths differ"),
    ]
    assert [note.code for note in compared([trial("gcn")], notes=notes).notes] == [
        "scaled",
        "widths",
    ]
    assert results([trial("gcn")], notes=notes)[1].endswith("cora: scaled. Widths differ.")


def test_a_warning_on_the_data_is_repeated_in_the_finding_and_the_papers_caption():
    warning = Note("copies", "rows have copies", warning=True, dataset="cora")
    comparison = compared([trial("gcn")], notes=[warning, Note("scaled", "it is scaled")])
    for text in (finding(comparison), " ".join(overview.paper([comparison]).notes)):
        assert warning.text in text
        assert "scaled" not in text


def test_a_wrapped_module_and_a_whole_network_are_shown_as_what_they_are():
    records = [
        trial("GCN", network=NetworkFacts("two blocks", "module", wrapped=True)),
        trial("Net", network=NetworkFacts("as it is written", "whole")),
    ]
    rows, notes = results(records)
    assert list(rows) == ["GCN (as a layer)", "Net"]
    assert "GCN (as a layer): two blocks. Net: as it is written." in notes
    caption = " ".join(overview.paper([compared(records)]).notes)
    assert "trained as written: Net." in caption
    assert "(as a layer) is not its authors' network" in caption


def test_the_best_come_first_and_are_bold_with_their_controls_below_them():
    lines = tables.results(compared(sweep()[:-1])).lines
    assert [(line.cells[0], bool(line.bold), line.minor) for line in lines] == [
        ("gat", True, False), ("gcn", True, False), ("gcn, no-edges", False, True),
        ("fc (per-vertex MLP)", False, False), ("conv", False, False),
    ]  # fmt: skip


def test_a_sweep_shows_the_validation_scores_that_chose():
    rows, _ = results(widths())
    assert [row["validation accuracy %"] for row in rows.values()] == ["80.00", "70.00", "75.00"]


def test_the_table_says_where_settings_came_from():
    records = [trial("gcn"), trial("sgc")]
    luo, search = Origin("Luo"), Origin("a search", searched=True)
    rows, _ = results(records, origins={"paper": {"gcn": luo, "sgc": search}})
    assert [row["settings from"] for row in rows.values()] == ["Luo", "a search"]
    _, notes = results(records, origins={"paper": {"gcn": luo, "sgc": luo}})
    assert "Every network's settings are from Luo." in notes


def test_a_note_that_several_models_have_is_given_once():
    note = Note("not_timed", "it was not timed")
    records = [dataclasses.replace(trial(model), notes=[note]) for model in "ab"]
    assert results(records)[1].endswith(f"a and b: {note.text}.")


def test_the_papers_table_is_models_by_data_sets_with_its_protocol():
    records = [*sweep()[:-1], *widths(dataset="toy")]
    search = Origin("a search of 9 trials", searched=True)
    cora = DatasetSummary(origins={"paper": dict.fromkeys(("gcn", "gat", "fc"), search)})
    table = overview.paper(every(records, datasets={"cora": cora}))
    assert [(line.cells, set(line.bold)) for line in table.lines] == [
        (["gat", "81.80 ± 0.72", ""], {1}),
        (["gcn", "81.10 ± 0.85", "78.00 ± 0.50"], {1}),
        (["fc (per-vertex MLP)", "55.10 ± 1.05", ""], set()),
        (["conv", "skipped", ""], set()),
    ]
    caption = " ".join(table.notes)
    parts = [
        "3 seeds on one split",
        "lowest validation loss",
        "a search of 9 trials (cora)",
        "saw validation data only",
        "Hsu's",
    ]
    assert [part for part in parts if part not in caption] == []


def test_two_recipes_are_set_side_by_side_and_tested():
    records = seeds("gcn", [80, 81, 82]) + seeds("gcn", [90, 91.1, 92], recipe="matched")
    both = every(records)
    assert cells(overview.paper(both))["gcn"] == {
        "model": "gcn",
        "cora (paper) accuracy %": "81.00 ± 1.00",
        "cora (matched) accuracy %": "91.03 ± 1.00",
    }
    (effect,) = map(cells, overview.recipes(both))
    assert effect["gcn"]["gain of matched over paper, points"] == "+10.03*"
    assert effect["gcn"]["verdict"] == "matched is ahead"


def test_settings_show_what_differs_and_tuned_ranges():
    used = [
        (trial("gcn"), {"width": 64, "rate": 0.01}),
        (trial("sgc"), {"width": 64, "hops": 2, "rate": 0.2}),
        (trial("sgc", split=1), {"width": 64, "hops": 2, "rate": 0.005}),
    ]
    records = [dataclasses.replace(record, settings=settings) for record, settings in used]
    table = appendix.settings(compared(records))
    assert [column.heading for column in table.columns] == ["model", "hops", "rate"]
    assert [line.cells for line in table.lines] == [
        ["gcn", "", "0.01"], ["sgc", "2", "0.005 to 0.2"],
    ]  # fmt: skip
    assert "width 64" in table.notes[0]


def test_equivalence_has_the_worst_layer_with_its_limit_and_keeps_its_notes_to_itself():
    wide = CHECK | {
        "float32": 4e-6,
        "limits": {"float32": 3e-5},
        "notes": ["it ran on 32 vertices"],
    }
    records = [
        dataclasses.replace(trial(n), equivalence=c)
        for n, c in (("a", [CHECK, wide]), ("b", [CHECK]))
    ]
    table = appendix.equivalence([compared(records)])
    assert [line.cells[1:7] for line in table.lines] == [
        ["pass", "3.0e-16", "1.0e-10", "4.0e-06", "3.0e-05", "GCNConv"],
        ["pass", "3.0e-16", "1.0e-10", "2.0e-07", "1.0e-05", "GCNConv"],
    ]
    assert table.notes[-1] == "a: it ran on 32 vertices."
    assert "32 vertices" not in results(records)[1]


def test_provenance_lists_every_version_that_took_part():
    later = dataclasses.replace(trial("gat"), environment={"commit": "def456"})
    lost = dataclasses.replace(trial("sgc", status="failed"), environment={})
    facts = appendix.provenance([trial("gcn"), later, lost])
    assert facts["commit"] == ["abc123", "def456"]
    assert facts["trained on"][0] == "CPU: Abacus, 2 cores, using 1 thread"


def test_a_captured_time_is_marked_and_never_averaged_with_an_eager_one():
    def timed(model, captured, step_ms, **spec):
        record = trial(model, device="cuda", metrics={"step_ms": step_ms}, **spec)
        return dataclasses.replace(record, captured=captured)

    records = [timed("gcn", True, 0.2), timed("mine", False, 3)]
    records += [timed("gat", True, 0.4), timed("gat", False, 5, seed=1)]
    rows, notes = results(records)
    steps = {model: (row["step GPU ms"], row["PyG GPU ms"]) for model, row in rows.items()}
    assert steps == {
        "gcn": ("0.20‡", "6.00"), "mine": ("3.00", "6.00"), "gat": ("0.40‡ / 5.00", "6.00"),
    }  # fmt: skip
    assert "marked ‡ is of a step replayed as a CUDA graph" in notes
    comparison = compared(records)
    assert views.by_model(comparison, comparison.rows[2]).items() >= {
        "cuda_captured_step_ms_by_model": 0.4, "cuda_step_ms_by_model": 5,
    }.items()  # fmt: skip
    assert "‡" not in str(results([trial("gcn")]))


def test_a_reference_is_listed_only_if_every_layer_met_one():
    checks = [CHECK, CHECK | {"routes": ["dense", "optimised"]}]
    (line,) = appendix.equivalence(
        [compared([dataclasses.replace(trial("gpr"), equivalence=checks)])]
    ).lines
    assert line.cells[-2:] == ["none", "dense, optimised"]


def test_the_trivial_row_is_no_trial_and_the_finding_names_who_fails_to_beat_it():
    balanced = {"metrics": {"test_balanced_accuracy": 0.4}}
    records = [*seeds("gcn", [96, 97], **balanced), *seeds("sgc", [95, 95], **balanced)]
    known = constant({"test_accuracy": 0.95, "test_balanced_accuracy": 1 / 3})
    known["metrics"] = ["accuracy", "balanced_accuracy"]
    comparison = compared(records, **known)
    table = tables.results(comparison)
    assert [line.cells[:4] for line in table.lines[1:]] == [
        ["sgc", "95.00 ± 0.00", "40.00", "2"],
        ["(majority class)", "95.00", "33.33", ""],
    ]
    assert len(comparison.gaps_from_best) == 2
    assert finding(comparison).count("score (majority class: 95.00%): sgc.") == 1
    assert "No model has a better mean" in finding(compared(records[2:], **known))


@pytest.mark.parametrize(
    ("error", "shown"), [(1.23456, "1.235"), (123456.7, "123457"), (1.23456e-5, "0.00001235")]
)
def test_an_error_has_the_digits_that_its_units_need(error, shown):
    scores = {"test_accuracy": None, "validation_accuracy": None, "test_rmse": error}
    assert tables.results(compared(seeds("gcn", [0], metrics=scores))).lines[0].cells[1] == shown


def test_a_row_that_ignores_edge_features_says_so():
    note = Note("ignores_edge_features", "it ignores them")
    blind = dataclasses.replace(trial("gcn"), notes=[note])
    table = tables.results(compared([blind, trial("gine")]))
    column = table.columns.index(tables.EDGE_FEATURES)
    assert [line.cells[column] for line in table.lines] == ["ignored", ""]
    assert note.text not in " ".join(table.notes)


def test_times_on_a_sample_stand_beside_each_other_and_not_beside_a_whole_step():
    sampled = {"pyg_step_ms": None, "sample_step_ms": 11.5, "sample_pyg_step_ms": 77.5}
    table = tables.results(compared([trial("gcn", metrics=sampled), trial("gat", 70.0)]))
    (column,) = (n for n, column in enumerate(table.columns) if column.top == "PyG")
    assert [bool(line.cells[column]) for line in table.lines] == [False, True]
    (note,) = (note for note in table.notes if "77.5" in note)
    assert "11.5" in note


def test_winners_of_any_kind_are_listed_across_splits():
    won = [{"block": "classic", "lambda_max": "exact"}, {"block": "plain", "lambda_max": 2.0}]
    records = [
        dataclasses.replace(trial("a", split=n), settings=settings)
        for n, settings in enumerate(won)
    ]
    assert appendix.settings(compared(records)).notes == [
        "For every model: block classic, plain, lambda_max exact, 2."
    ]


def test_a_manifest_that_does_not_say_how_it_was_tuned_makes_no_claim():
    assert "tuned" not in " ".join(overview.paper([compared(sweep())]).notes)
