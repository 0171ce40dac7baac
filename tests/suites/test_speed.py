import json
import re

import pandas as pd
import pytest

from suites import cli
from suites.benchmark import race, single_layers
from suites.store import ownership
from suites.tracking import stores
from tests.suites import toys

TINY = ["--scale", "0.0001", "--seconds", "1e-6", "--skip", "compiled,sparse_tensor"]


@pytest.fixture
def speed(tmp_path, monkeypatch):
    monkeypatch.setattr(race, "MOST_IN_A_TURN", 1)
    monkeypatch.setattr(race, "FEWEST_ROUNDS", 1)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    usual = [*TINY, "--device", "cpu", "--threads", "1", "--out", str(tmp_path)]
    return lambda *words: cli.command("speed", [*usual, *words])


@pytest.mark.needs("mlflow")
def test_a_run_in_two_parts_gives_one_page_with_plots_and_runs_in_mlflow(speed, tmp_path):
    assert speed("--models", "chebnet", "--cases", "terms", "--no-tracking") == 0
    assert speed("--models", "gcn", "--cases", "large,arcs") == 0
    page, table = (tmp_path / "README.md").read_text(), pd.read_csv(tmp_path / "results.csv")
    assert set(table.case.str.partition("/")[0]) == {"large", "arcs", "terms"}
    for text in ("gcn, large graph: time", "growth with arcs", "(terms.png)", "torch CSR failed"):
        assert text in page
    assert "not judged at this scale" in page
    assert not re.search(r"\b(met|MISSED) \|", page)
    assert (tmp_path / "arcs.png").read_bytes().startswith(b"\x89PNG")

    tracker = stores.Tracker("", tmp_path, "speed")
    runs = {run.info.run_name: run for run in tracker.client.search_runs([tracker.experiment_id])}
    assert len(runs) == table.case.str.contains("/gcn/").sum() + 1
    row = table.query("case == 'large/gcn/128 → 128' and contender == 'csr'").iloc[0]
    logged = runs["large/gcn/128 → 128 · csr"].data
    assert logged.metrics["train_ms"] == pytest.approx(row.train_ms)
    assert logged.params["device"] == "cpu"
    artifacts = tracker.client.list_artifacts(runs["speed summary"].info.run_id)
    assert {"README.md", "arcs.png"} <= {artifact.path for artifact in artifacts}


def test_results_at_another_thread_count_are_not_mixed_in(speed, tmp_path):
    assert speed("--models", "gcn", "--cases", "large", "--no-tracking", "--threads", "2") == 0
    assert speed("--models", "gat", "--cases", "large", "--no-tracking") == 0
    assert set(pd.read_csv(tmp_path / "results.csv").case) == {"large/gat/128 → 128"}


@pytest.mark.parametrize("name", ["README.md", "results.csv", "terms.png", "records/trial.json"])
def test_a_file_that_speed_did_not_write_is_never_replaced(speed, tmp_path, capsys, name):
    mine = tmp_path / name
    mine.parent.mkdir(exist_ok=True)
    mine.write_text("mine")
    assert speed("--models", "chebnet", "--cases", "terms", "--no-tracking") == 2
    assert "name another --out" in capsys.readouterr().err
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [mine]
    assert mine.read_text() == "mine"


def test_nor_is_its_own_page_once_it_has_been_edited(speed, tmp_path):
    (tmp_path / "arcs.png").write_text("mine, and in nobody's way")
    words = "--models", "gcn", "--cases", "large", "--no-tracking"
    assert speed(*words) == 0
    page = tmp_path / "README.md"
    edited = page.read_text() + "My remarks."
    page.write_text(edited)
    assert speed(*words) == 2
    assert page.read_text() == edited


def test_a_folder_of_format_1_is_ours_though_it_has_no_list_of_our_files(speed, tmp_path):
    words = "--models", "chebnet", "--cases", "terms", "--no-tracking"
    assert speed(*words) == 0
    (tmp_path / ownership.LIST).unlink()
    assert speed(*words) == 2
    for path in (tmp_path / "cases").iterdir():
        path.write_text(path.read_text().replace('"format": 2', '"format": 1'))
    page = (tmp_path / "README.md").read_text()
    assert speed(*words) == 0
    assert (tmp_path / "earlier" / "README.md").read_text() == page


def test_a_newer_format_is_refused(speed, tmp_path, capsys):
    speed("--models", "gcn", "--cases", "large", "--no-tracking")
    (path,) = (tmp_path / "cases").iterdir()
    path.write_text(json.dumps({"format": 3}))
    assert speed("--models", "gat", "--cases", "large", "--no-tracking") == 2
    assert "has format 3" in capsys.readouterr().err


def test_a_users_layer_is_timed_beside_its_einsum(speed, tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(toys.HEAT)
    assert speed("--models", f"{file}:Heat", "--no-tracking") == 0
    table = pd.read_csv(tmp_path / "results.csv").set_index("contender")
    assert list(table.index[table.status == "ok"]) == ["ours", "einsum"]
    assert table.reason["edge_index"] == "PyG has no counterpart of Heat"
    assert speed("--models", f"{file}:Heat,gcn", "--cases", "large", "--no-tracking") == 0
    assert set(pd.read_csv(tmp_path / "results.csv").case) == {"large/gcn/128 → 128"}


def test_a_mismatch_sets_the_exit_status(speed, monkeypatch):
    monkeypatch.setattr(single_layers, "contract", lambda theta, s, x: x)
    assert speed("--models", "gcn", "--cases", "small", "--no-tracking") == 1


def test_without_its_data_a_step_is_a_row_with_the_reason(speed, tmp_path):
    empty = tmp_path / "data"
    empty.mkdir()
    words = ["--models", "gcn", "--cases", "steps", "--data-dir", str(empty), "--no-tracking"]
    assert speed(*words) == 0
    (row,) = pd.read_csv(tmp_path / "results.csv").itertuples()
    assert row.status == "skipped"
    assert "cora" in row.reason


@pytest.mark.parametrize("flag", ["--cases", "--skip", "--models", "--device"])
def test_an_unknown_name_is_one_line(speed, capsys, flag):
    assert speed(flag, "nonesuch") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "nonesuch" in line
