import subprocess
import sys
from pathlib import Path

import pytest
import torch

from suites import cli
from suites.config.spec import Code
from suites.inspection import pictures, subjects
from suites.models import registry
from suites.networks.constructors import Constructor
from suites.runtime.faults import Unsuited
from suites.store.results import Results
from tests.suites import toys
from unified import layers

LAYER = """
import torch
from unified import Layer

class Mean(Layer):
    def allocation(self, x, graph):
        return torch.ones(1, graph.num_vertices, graph.num_vertices) / graph.num_vertices
"""
OWN = ["--edges", "edges.csv", "--nodes", "nodes.csv", "--label", "label"]


def write_files(folder):
    (folder / "mine.py").write_text(LAYER)
    edges = [f"v{n},v{(n + 1) % 12}" for n in range(12)]
    (folder / "edges.csv").write_text("\n".join(["source,target", *edges]))
    nodes = [f"v{n},{'ab'[n % 2]},{n / 7},{n % 3}" for n in range(12)]
    (folder / "nodes.csv").write_text("\n".join(["id,label,f,g", *nodes]))


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    write_files(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        toys.run("--models", "gat,gpr,conv", *OWN, "--splits", "1")
    return Results(folder / "out")


def show(*words):
    assert cli.main(["show", "--out", "out", *map(str, words)]) == 0
    drawn = [path for path in Path("out").iterdir() if path.name != "thetasx.sha256"]
    assert all(path.read_bytes().startswith(b"\x89PNG") for path in drawn)
    return {path.stem for path in drawn}


def test_a_model_gets_the_pictures_that_suit_it():
    names = ["slices", "sharing", "receives", "response", "attention"]
    assert show("--models", "GAT") == {"allocations", *(f"gat-{name}" for name in names)}


def test_an_own_layer_on_an_own_directed_graph_skips_what_is_undefined(capsys):
    words = ["--models", "mine.py:Mean,conv,spline", "--figures", "receives,response"]
    assert show(*words, "--edges", "edges.csv", "--directed") == {"mean-receives"}
    notes = capsys.readouterr().err
    assert all(f"{name} is left out" in notes for name in ("conv", "spline", "mean-response"))


def test_a_built_in_data_set():
    assert show("--models", "conv", "--datasets", "digits", "--figures", "sharing") == {
        "conv-sharing"
    }


def test_trained_layers_hold_the_saved_weights_and_their_own_inputs(results):
    first, second = subjects.trained(
        results, None, ["gat"], subjects.Source(), trust=False, notify=print
    )
    saved = torch.load(results.weights_path(first.trial))["network"]
    assert any(torch.equal(second.layer.weight, value) for value in saved.values())
    assert first.x.to_dense().shape == (12, first.layer.in_channels)
    assert second.x.shape == (12, first.layer.out_channels)


def test_a_trial_is_found_by_the_start_of_its_id(results):
    (trial,) = [record.trial_id for record in results.asked() if record.spec.model == "gat"]
    drawn = show("--results", results.folder, "--trial", trial[:8], "--figures", "filters")
    assert drawn == {"gat-layer-1-filters", "gat-layer-2-filters"}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--models", "chebnt"], "did you mean 'chebnet'"),
        (["--figures", "slice"], "did you mean 'slices'"),
        (["--datasets", "corra"], "did you mean 'cora'"),
        (["--datasets", "cora", "--edges", "edges.csv"], "not both"),
        (["--vertex", "16"], "0 to 15"),
        (["--models", "conv", "--edges", "edges.csv"], "nothing to draw"),
        (["--trial", "abc"], "no results"),
        (["--results", "RUN", "--trial", "xyz"], "0 trials"),
        (["--results", "RUN", "--models", "gcn"], "the choices are gat, gpr"),
        (["--results", "RUN", "--datasets", "cora"], "unknown data set"),
        (["--results", "RUN", "--figures", "allocations"], "draw slices"),
    ],
)
def test_bad_input_is_status_2_and_writes_nothing(words, cause, results, capsys):
    words = [str(results.folder) if word == "RUN" else word for word in words]
    assert cli.main(["show", "--out", "out", *words]) == 2
    assert cause in capsys.readouterr().err
    assert not Path("out").exists()


def test_the_reports_picture_passes_over_a_layer_that_does_not_suit_its_grid():
    class Fussy(layers.GCN):
        def form(self, x, graph):
            raise Unsuited("not on a grid")

    mean = registry.resolve(Code("gone.py:Mean", LAYER)).layer
    assert "Mean, K = 1" in [text.get_text() for text in pictures.card("gone.py:Mean", mean).texts]
    assert pictures.card("fussy", Constructor(Fussy)) is None


def test_fixed_slices_are_not_drawn_as_heads(capsys):
    assert show("--models", "conv,chebnet,gat", "--figures", "attention") == {"gat-attention"}
    assert "conv-attention is left out" in capsys.readouterr().err
    assert cli.main(["show", "--models", "conv", "--figures", "attention"]) == 0


def test_help_does_not_import_torch():
    script = (
        "import sys; sys.modules['torch'] = None; from suites import cli; cli.main(['show', '-h'])"
    )
    root = Path(cli.__file__).parents[1]
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True, cwd=root)
    assert b"--models" in done.stdout


def test_the_figure_for_a_class_needs_no_models(tmp_path):
    assert cli.command("show", ["--figures", "class", "--out", str(tmp_path / "out")]) == 0
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"class.png", "thetasx.sha256"}


def test_a_pyg_modules_s_is_read_from_its_sums_new_or_trained(capsys):
    (subject,) = subjects.untrained(["pyg:GCNConv"], subjects.Source(), print)
    x = torch.randn(16, subjects.CHANNELS)
    expected = layers.GCN(subjects.CHANNELS, 1).materialize(x, subject.graph)
    for sparse in (False, True):
        s = subject.layer.materialize(x, subject.graph, sparse=sparse)
        torch.testing.assert_close(s.to_dense(), expected)
    assert cli.main(["show", "--models", "pyg:GATConv,pyg:GENConv", "--figures", "slices"]) == 0
    assert [path.name for path in Path("runs/show").glob("*.png")] == ["gatconv-slices.png"]
    assert "GENConv is left out" in capsys.readouterr().err
    toys.run("--models", "pyg:SAGEConv", *OWN, "--splits", "1")
    trained = subjects.trained(Results(Path("out")), None, None, subjects.Source(), False, print)
    assert [subject.layer.slices for subject in trained] == [1, 1]
