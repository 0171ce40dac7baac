"""The run command, as a user meets it."""

import io
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
import torch

from suites import cli
from suites.config import defaults
from suites.core import storage
from suites.store.results import Results
from tests.suites import toys
from tests.suites.reporting import made_up
from tests.suites.toys import HEAT, OWN, QUICK, run, write_tables

COLUMNS = {
    "trial_id", "dataset", "model", "recipe", "implementation", "split", "seed", "status", "reason",
    "test_accuracy", "test_auc", "parameters", "step_ms", "pyg_step_ms", "peak_mib", "device",
}  # fmt: skip
TRANSPOSED = """
from unified import layers

class Wrong(layers.SAGE):
    def allocation(self, x, graph):
        return super().allocation(x, graph).mT
"""


@pytest.fixture(autouse=True)
def _folder(scratch):
    write_tables(scratch)
    Path("my_layers.py").write_text(HEAT, encoding="utf-8")


def test_the_default_suite_trains_the_six_and_the_head(capsys):
    assert cli.main(["run", *QUICK, "--models", "core,head"]) == 0
    table = pd.read_csv("runs/digits/results.csv").set_index("model", drop=False)
    assert set(table) >= COLUMNS
    assert list(table.index) == ["fc", "conv", "chebnet", "gcn", "gat", "tagcn", "head"]
    assert (table.test_accuracy > 0.7).all()
    assert (table[["step_ms", "pyg_step_ms"]] > 0).all(axis=None)
    assert (table.equivalence_error.drop("head") < 1e-4).all()
    assert table.loc["head", ["parameters", "layer_parameters"]].tolist() == [64 * 10 + 10, 0]
    assert table.loc["chebnet", ["slices", "layer_parameters"]].tolist() == [3, 3 * 16 + 16]
    assert table.loc["chebnet", "parameters"] == 3 * 16 + 16 + 64 * 16 * 10 + 10
    printed = capsys.readouterr().out
    assert all(model in printed for model in table.index)
    assert "suites.sync" in printed


@pytest.mark.usefixtures("untimed", "unchecked")
def test_all_models_run_on_a_users_vertices():
    table = run(*OWN, "--models", "all", "--no-test").set_index("model")
    assert table.loc["fc", "layer"] == "linear"
    assert table.loc["conv", "status"] == "skipped"
    assert "regular grid" in table.loc["conv", "reason"]
    assert set(table.drop("conv").status) == {"ok"}
    assert set(table.index) == {*defaults.VERTEX_MODELS, "boosting", "forest", "propagation"}
    assert table.drop("conv").validation_accuracy.notna().all()
    assert table.test_accuracy.isna().all()


@pytest.mark.usefixtures("untimed", "unchecked")
def test_pyg_trains_to_the_same_result():
    words = [*OWN, "--models", "gcn,gat,gpr", "--set", "dropout=0", "--set", "input_dropout=0"]
    ours, theirs = run(*words), run(*words, "--implementation", "pyg")
    assert set(theirs.implementation) == {"pyg"}
    assert list(theirs.status) == ["ok", "ok", "skipped"]
    assert list(theirs.parameters[:2]) == list(ours.parameters[:2])
    assert list(theirs.test_loss[:2]) == pytest.approx(list(ours.test_loss[:2]), rel=1e-3)


@pytest.mark.needs("igraph")
@pytest.mark.usefixtures("untimed", "unchecked")
def test_splits_cross_seeds_and_controls():
    table = run(*OWN, "--models", "gcn", "--splits", "2", "--seeds", "2", "--controls", "--no-test")
    assert len(table) == table.trial_id.nunique() == table.validation_loss.nunique() == 16
    assert table.groupby(["split", "seed"]).size().tolist() == [4] * 4


def test_a_users_layer_trains_and_an_edit_retrains_it():
    words = [*OWN, "--models", "gcn,my_layers.py:Heat", "--epochs", "30"]
    first = run(*words)
    heat = first.iloc[1]
    assert (heat.model, heat.status, heat.slices) == ("my_layers.py:Heat", "ok", 2)
    assert heat.test_accuracy > 0.9
    assert heat.equivalence_error < 1e-4
    assert pd.isna(heat.pyg_step_ms)
    Path("my_layers.py").write_text(HEAT.replace("(0.5, 2.0)", "(1.0,)"), encoding="utf-8")
    second = run(*words)
    assert list(second.trial_id == first.trial_id) == [True, False]
    assert second.slices[1] == 1


def test_a_mismatch_stops_the_run_before_training(capsys):
    Path("wrong.py").write_text(TRANSPOSED)
    assert cli.main(["run", *QUICK, *OWN, "--models", "gcn,wrong.py:Wrong", "--out", "out"]) == 1
    assert "wrong.py:Wrong" in capsys.readouterr().err
    assert not list(Path("out").glob("records/*"))


@pytest.mark.usefixtures("unchecked", "no_workers")
def test_the_saved_experiment_reruns_from_another_folder(tmp_path, monkeypatch):
    Path("asked.toml").write_text(
        'models = ["gat", "my_layers.py:Heat"]\nrecipe = "matched"\nwidth = [4, 8]\ntest = false\n'
        '[data]\nedges = "edges.csv"\nnodes = "nodes.csv"\nlabel = "kind"\n'
        '[gat]\nheads = 1\n["my_layers.py:Heat"]\nwidth = 6\n'
    )
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    first = run("--config", "../asked.toml", "--set", "gat.heads=2")
    assert list(first.recipe) == ["matched width=4", "matched width=8", "matched"]
    assert list(zip(first.width, first.slices, strict=True)) == [(4, 2), (8, 2), (6, 2)]

    monkeypatch.chdir(tmp_path)
    again = run("--config", "elsewhere/out/experiment.toml", usual=["--no-tracking"])
    same = ["trial_id", "validation_loss"]
    pd.testing.assert_frame_equal(again[same], first[same])


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ("--models gnc", ["unknown model 'gnc'", "chebnet, gcn, gat"]),
        ("--suite citations", ["unknown suite 'citations'", "did you mean 'citation'", "mnist"]),
        ("--suite own", ["needs data", "--edges"]),
        ("--datasets reddit", ["unknown data set 'reddit'", "cora"]),
        ("--suite mnist --datasets cora", ["mnist suite 'cora'"]),
        ("--device tpu", ["unknown device 'tpu'", "auto, cpu"]),
        ("--recipe match", ["unknown recipe 'match'", "paper, matched"]),
        ("--datasets cora --data-dir nowhere", ["nowhere is not a folder"]),
        ("--datasets cora --data-dir .", ["missing ind.cora.y", "Cora", "https://"]),
        ("--edges lost.csv", ["lost.csv does not exist"]),
        ("--edges edges.csv", ["no labels", "--label"]),
        ("--edges edges.csv --suite citation", ["not both"]),
        ("--edges edges.csv --nodes nodes.csv --label knd", ["no column 'knd'", "'kind'"]),
        ("--config lost.toml", ["no such experiment file: lost.toml"]),
        ("--config edges.csv", ["edges.csv", "line 1"]),
        ("--set widht=3", ["unknown key 'widht'", "did you mean 'width'"]),
        ("--set gta.heads=2", ["unknown model in the settings 'gta'"]),
        ("--set residual=true", ["not for signals"]),
        ("--models lost.py:Heat", ["no such layer file", "lost.py"]),
        ("--models my_layers.py", ["name the class too"]),
        ("--models my_layers.py:Heta", ["did you mean 'Heat'"]),
        ("--datasets digits_knn --splits 11", ["10 split(s)"]),
        ("--budget 500 --set width=[4,8]", ["--budget chooses width"]),
        ("--tune 2 --set rate=[0.1,0.2]", ["--tune chooses rate"]),
        ("--seeds 0", ["--seeds", "positive whole number"]),
        ("--implementation dgl", ["'dgl'", "pyg"]),
        ("--model gcn", ["unrecognized", "--help"]),
    ],
)
def test_bad_input_is_one_line_and_status_2(words, text, capsys):
    try:
        status = cli.main(["run", "--no-tracking", *words.split()])
    except SystemExit as stop:
        status = stop.code
    printed = capsys.readouterr()
    (line,) = printed.err.splitlines()
    assert status == 2
    assert [part for part in text if part not in line] == [], line
    assert not printed.out
    assert not Path("runs").exists()


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_missing_gpu_is_not_replaced_by_the_cpu(capsys):
    assert cli.main(["run", "--device", "cuda"]) == 2
    assert "torch sees no GPU" in capsys.readouterr().err


def test_help_imports_nothing_heavy():
    script = (
        "import contextlib, sys\n"
        "from suites import cli\n"
        "for words in [[], *([name] for name in cli.COMMANDS)]:\n"
        "    with contextlib.suppress(SystemExit):\n"
        "        cli.main([*words, '--help'])\n"
        "print({'torch', 'mlflow', 'numpy', 'pandas', 'sklearn'} & set(sys.modules))"
    )
    root = Path(__file__).parents[2]
    done = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("usage: thetasx") == len(cli.COMMANDS) + 1
    assert done.stdout.splitlines()[-1] == "set()"


def test_a_terminal_in_cp1252_gets_every_help_and_table(scratch, monkeypatch):
    monkeypatch.setattr(sys, "stdout", terminal := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    for words in ([], *([name] for name in cli.COMMANDS)):
        with pytest.raises(SystemExit, match="0"):
            cli.main([*words, "--help"])
    made_up.saved(scratch, made_up.sweep())
    assert cli.main(["report", "--out", str(scratch)]) == 0
    terminal.flush()
    text = terminal.buffer.getvalue().decode("cp1252")
    assert "Theta·S·X" in text
    assert " -26.70*" in text


@pytest.mark.parametrize("command", ["verify", "show"])
def test_a_layer_that_ends_the_program_is_no_success(command, scratch, capsys):
    source = toys.HEAT.replace("a = graph.dense()", "raise SystemExit(0)")
    Path("mine.py").write_text(source, "utf-8")
    assert cli.main([command, "--models", "mine.py:Heat"]) == 2
    assert "SystemExit: 0 (mine.py, line 14)" in capsys.readouterr().err


@pytest.mark.usefixtures("untimed", "unchecked")
def test_a_rerun_removes_the_partial_figures_of_a_killed_run(scratch):
    with subprocess.Popen([sys.executable, "-c", ""]) as gone:
        partial = Path(f"out/figures/.partial-{storage.HOST}-{gone.pid}-0-a.svg")
    partial.parent.mkdir(parents=True)
    partial.touch()
    toys.run("--datasets", "digits_knn", "--models", "fc", "--no-test")
    assert not partial.exists()


@pytest.mark.usefixtures("untimed", "unchecked")
def test_data_sets_of_two_suites_keep_their_own_trials_and_share_a_table(scratch, capsys):
    words = ["--models", "gcn,head", "--seeds", "1", "--epochs", "1", "--threads", "1"]
    words += ["--device", "cpu", "--no-tracking", "--no-test"]
    assert cli.main(["run", "--datasets", "digits_knn,digits", *words]) == 0
    text = capsys.readouterr().out.partition("All results")[2]
    assert text.split()[:3] == ["model", "digits_knn", "digits"]
    asked = {"epochs": 1, "test": False}
    alone = [
        *toys.plan(datasets=["digits_knn"], models=["gcn"], **asked).specs,
        *toys.plan(datasets=["digits"], models=["gcn", "head"], **asked).specs,
    ]
    folder = Path("runs", "digits_knn-digits")
    assert Results(folder).manifest().trials == [spec.trial_id for spec in alone]
    assert cli.main(["run", "--config", str(folder / "experiment.toml"), "--no-tracking"]) == 0
    assert "3 of 3 trials are already" in capsys.readouterr().err


def test_a_ctrl_c_that_lands_in_a_finaliser_still_interrupts(monkeypatch):
    class Hit:
        def __del__(self):
            raise KeyboardInterrupt

    def execute(options):
        Hit()
        for _ in range(1000):
            time.sleep(0.01)
        return 0

    monkeypatch.setattr("suites.report.execute", execute)
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    try:
        assert cli.main(["report"]) == cli.INTERRUPTED
    finally:
        signal.signal(signal.SIGINT, usual)
