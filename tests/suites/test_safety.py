"""No command replaces a user's file, loses an earlier command's results, or runs stored code."""

import html
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import suites
from suites import cli
from suites.reporting import figures
from suites.store import ownership
from suites.store.results import REPORTS, Results
from tests.suites import toys
from tests.suites.sweeping import layer

pytestmark = pytest.mark.usefixtures("tables", "untimed", "unchecked")

RUN = ["run", *toys.OWN, *toys.QUICK, "--models", "gcn"]


@pytest.fixture
def tables(scratch):
    toys.write_tables(scratch)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", [*REPORTS, "experiment.toml", "manifest.json"])
@pytest.mark.parametrize("command", [RUN, ["assess", "gcn"]], ids=["run", "assess"])
def test_a_users_file_stops_the_command_before_anything_is_written(command, name, capsys):
    Path("paper", name).parent.mkdir(parents=True)
    Path("paper", name).write_text("mine")
    assert cli.main([*command, "--out", "paper"]) == cli.BAD_INPUT
    assert f"would replace paper/{name}" in capsys.readouterr().err
    assert contents("paper") == {Path("paper", name): b"mine"}


def test_compare_refuses_a_users_file_too():
    Path("paper.tex").write_text("mine")
    with pytest.raises(ValueError, match=r"would replace paper\.tex"):
        suites.compare(toys.pyg_data(), "gcn", out=".")


def test_our_files_are_replaced_until_the_user_edits_one(capsys):
    Path("out").mkdir()
    Path("out/README.md").write_text("mine")
    assert cli.main([*RUN, "--out", "out"]) == 0
    first = Path("out/paper.tex").read_text()
    shutil.move("out", "moved")
    assert cli.main([*RUN, "--models", "fc", "--out", "moved"]) == 0
    assert Path("moved/paper.tex").read_text() != first
    assert Path("moved/README.md").read_text() == "mine"

    Path("moved/paper.tex").write_text(first + "% a better caption")
    for words in ([*RUN, "--out", "moved"], ["report", "moved"]):
        assert cli.main(words) == cli.BAD_INPUT
        assert "moved/paper.tex" in capsys.readouterr().err
    assert Path("moved/paper.tex").read_text().endswith("caption")


def test_an_input_is_never_an_output():
    Path("C").mkdir()
    shutil.copy("nodes.csv", "C/results.csv")
    Path("E").mkdir()
    Path("E/experiment.toml").write_text('# Why these?\ndatasets = ["digits_knn"]\n')
    assert cli.main([*RUN, "--out", "out"]) == 0
    before = contents(".")
    assert cli.main([*RUN, "--nodes", "C/results.csv", "--out", "C"]) == cli.BAD_INPUT
    assert cli.main(["run", "--config", "E/experiment.toml", "--out", "E"]) == cli.BAD_INPUT
    assert cli.main(["predict", "--results", "out", "--out", "nodes.csv"]) == cli.BAD_INPUT
    assert contents(".") == before


def test_our_own_experiment_file_and_predictions_can_be_written_again():
    assert cli.main([*RUN, "--out", "out"]) == 0
    assert cli.main(["predict", "--results", "out", "--out", "p.csv"]) == 0
    first = Path("p.csv").read_text()
    again = ["run", "--config", "out/experiment.toml", "--epochs", "4", "--no-tracking"]
    assert cli.main([*again, "--out", "out"]) == 0
    assert cli.main(["predict", "--results", "out", "--out", "p.csv"]) == 0
    assert Path("p.csv").read_text() != first


def test_a_figure_that_the_user_renamed_or_edited_is_not_tidied_away():
    folder = Path("out/figures")
    for name in ("old.svg", "edited.svg"):
        ownership.write(folder.parent, folder / name, figures.CREATOR)
    shutil.copy(folder / "old.svg", folder / "figure-1.svg")
    (folder / "edited.svg").write_text(f"{figures.CREATOR}, with an arrow")
    assert figures.ours(folder) == [folder / "old.svg"]


def test_show_replaces_only_its_own_pictures():
    words = ["show", "--models", "gcn", "--figures", "slices", "--out", "."]
    assert cli.main(words) == cli.main([*words, "--vertex", "1"]) == 0
    Path("gcn-slices.png").write_text("mine")
    assert cli.main(words) == cli.BAD_INPUT
    assert Path("gcn-slices.png").read_text() == "mine"


def test_the_default_folder_is_named_after_the_data():
    Path("other").mkdir()
    toys.write_tables(Path("other"))
    elsewhere = ["--edges", "other/edges.csv", "--nodes", "other/nodes.csv"]
    for more in ([], elsewhere, ["--task", "link"], ["--models", "fc"], elsewhere):
        assert cli.main([*RUN, *more]) == 0
    for dataset in ("warmth", "digits_knn"):
        assert cli.main(["run", *toys.QUICK, "--models", "fc", "--datasets", dataset]) == 0
    names = sorted(re.sub("-[0-9a-f]{6}$", "-HASH", path.name) for path in Path("runs").iterdir())
    assert names == ["edges", "edges-HASH", "edges-links", "semi-supervised", "warmth"]


def test_each_commands_manifest_is_kept_and_brings_its_tables_back():
    assert cli.main([*RUN, "--out", "out"]) == 0
    names = ("paper.tex", "results.csv", "experiment.toml", "report.html")
    first = {name: Path("out", name).read_text() for name in names}
    (manifest,) = Path("out/manifests").iterdir()
    assert cli.main([*RUN, "--models", "fc", "--out", "out"]) == 0
    assert Path("out/results.csv").read_text() != first["results.csv"]
    assert cli.main(["report", "--manifest", str(manifest)]) == 0
    assert {name: Path("out", name).read_text() for name in names} == first


def test_the_rerun_line_works_from_any_folder(monkeypatch, capsys, tmp_path_factory):
    assert cli.main([*RUN, "--out", "my results"]) == 0
    line = html.unescape(
        re.search("<pre>(.*)</pre>", Path("my results/report.html").read_text())[1]
    )
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    cd, folder, and_, _, _, module, *words = shlex.split(line)
    assert (cd, and_, module) == ("cd", "&&", "suites.run")
    monkeypatch.chdir(folder)
    assert cli.main(["run", *words]) == 0
    assert "1 of 1 trials are already in" in capsys.readouterr().err


def test_a_page_of_data_in_memory_offers_no_rerun_that_would_fail():
    suites.compare(toys.pyg_data(), "gcn", out="out", seeds=1, epochs=1, device="cpu")
    assert "<pre>" not in Path("out/report.html").read_text()
    assert not Path("out/experiment.toml").exists()


def test_records_without_a_manifest_are_reported_by_their_latest_settings():
    for more in (["--seeds", "3"], ["--models", "fc"], ["--epochs", "4", "--seeds", "2"]):
        assert cli.main([*RUN, *more, "--out", "out"]) == 0
    Path("out/manifest.json").unlink()
    assert cli.main(["report", "out"]) == 0
    assert list(pd.read_csv("out/results.csv").model) == ["gcn", "gcn"]
    shutil.rmtree("out/manifests")
    assert cli.main(["report", "out"]) == 0
    table = pd.read_csv("out/results.csv")
    assert list(zip(table.model, table.epochs, strict=True)) == [("fc", 3), ("gcn", 4), ("gcn", 4)]
    assert len(Results(Path("out")).trial_ids()) == 6


def test_show_runs_stored_code_only_with_trust(capsys):
    Path("mine.py").write_text(f"{toys.HEAT}\nopen('ran', 'w').close()\n")
    assert cli.main([*RUN, "--models", "mine.py:Heat", "--out", "out"]) == 0
    Path("ran").unlink()
    for name in [name for name in sys.modules if name.startswith("thetasx_user_")]:
        del sys.modules[name]
    words = ["show", "--results", "out", "--figures", "slices"]
    assert cli.main(words) == cli.BAD_INPUT
    assert "--trust" in capsys.readouterr().err
    assert not Path("ran").exists()
    assert cli.main([*words, "--trust"]) == 0
    assert Path("ran").exists()


@pytest.mark.system
def test_relate_goes_on_past_layers_that_crash_or_take_all_the_memory(capsys):
    models = f"{layer('Segfaults')},{layer('Hoards')},linear"
    assert cli.main(["relate", "--models", models, "--json"]) == 1
    printed = capsys.readouterr()
    assert "Segfaults failed: its process crashed" in printed.err
    assert re.search("Hoards failed: .*can't allocate memory", printed.err)
    assert printed.out.startswith('{"linear": ')


LISTS = [
    word for key in ("width", "depth", "epochs") for word in ("--set", f"{key}={[*range(1, 101)]}")
]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "--tune", "1000000000"], "the limit is 1,000"),
        (["run", "--splits", "1000000000"], "the limit is 1,000"),
        (["run", "--seeds", "1000000000"], "over 100,000 trials"),
        (["run", "--threads", "1000000000"], "the limit is 1,024"),
        (["run", "--workers", "1000000000"], "the limit is 10,000"),
        (["run", *LISTS], "over 100,000 trials"),
        (["run", *toys.OWN, *(word.replace("width", "gcn.width") for word in LISTS)], "100,000"),
        (["assess", "gcn", "--tune", "1000000000"], "the limit is 1,000"),
        (["run", "--set", f"width={'[' * 5000}{']' * 5000}"], "nested more than 16"),
        (["run", "--set", f"gcn.a={'{a=' * 200}1{'}' * 200}"], "nested more than 16"),
        (["run", "--search", "2", "--range", f"norm={'[' * 900}a{']' * 900}"], "nested more"),
        (["run", "--config", "deep.toml"], "nested more than 16"),
    ],
    ids=lambda value: " ".join(value)[:30] if isinstance(value, list) else "",
)
def test_what_is_too_large_is_refused_in_one_line_before_torch_loads(words, message):
    Path("deep.toml").write_text(f"width = {'[' * 5000}{']' * 5000}")
    script = "import sys; sys.modules['torch'] = None; from suites import cli; sys.exit(cli.main())"
    done = subprocess.run(
        [sys.executable, "-c", script, *words],
        env={"PYTHONPATH": str(Path(suites.__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr.count("\n")) == (cli.BAD_INPUT, 1)
    assert message in done.stderr


@pytest.mark.parametrize("asked", [{"tune": 10**9}, {"splits": 10**9}, {"width": range(10**9)}])
def test_compare_refuses_what_is_too_large(asked):
    with pytest.raises(ValueError, match=r"the limit is|split it up"):
        suites.compare(toys.pyg_data(), "gcn", **asked)


def test_a_manifest_outside_any_results_is_refused_and_nothing_is_written():
    assert cli.main([*RUN, "--out", "runs/g"]) == 0
    shutil.copy("runs/g/manifest.json", "runs/copy.json")
    assert cli.main(["report", "--manifest", "runs/g/manifest.json"]) == 0
    assert cli.main(["report", "--manifest", "runs/copy.json"]) == cli.BAD_INPUT
    assert sorted(path.name for path in Path("runs").iterdir()) == ["copy.json", "g"]
