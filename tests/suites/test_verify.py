import pytest

from suites import cli
from suites.inspection import matrix
from tests.suites.relations.constructors import target_of


@pytest.fixture
def own_graph(tmp_path):
    (path := tmp_path / "ring.csv").write_text("source,target\na,b\nb,c\nc,d\nd,a\n")
    return ["--edges", str(path)]


def rows(text, model):
    return [line.split()[1:] for line in text.splitlines() if line.startswith(f"{model}  ")]


def test_the_core_models_agree_on_every_kind_of_graph_and_a_real_one(capsys):
    assert cli.command("verify", ["--models", "core"]) == 0
    text = capsys.readouterr().out
    assert text.rstrip().endswith("All 54 agree.")
    assert "digits_knn" in text
    for model in ("fc", "conv", "chebnet", "gcn", "gat", "tagcn"):
        doubles, singles = ([float(cell) for cell in row] for row in rows(text, model))
        assert len(doubles) == len(singles) == 9
        assert max(doubles) <= 1e-10
        assert max(singles) > 0


def test_a_wrong_form_fails_and_says_where(capsys, own_graph):
    model = target_of("WrongForm")
    assert cli.command("verify", ["--models", model, *own_graph]) == 1
    text = capsys.readouterr().out
    cells = dict(zip(matrix.awkward_graphs(), rows(text, model)[0], strict=False))
    assert cells["star"] == "FAIL"
    assert cells["one vertex"] != "FAIL"  # there the two are the same
    assert "on star, mix-first: dense vs optimised, output" in text
    assert "MISMATCH in 7 of 9 cells" in text


def test_a_model_that_refuses_a_graph_is_no_mismatch(capsys, own_graph):
    assert cli.command("verify", ["--models", "spline", *own_graph]) == 0
    text = capsys.readouterr().out
    assert rows(text, "spline")[0][0] == "n/a"
    assert "spline on directed: the Fourier basis needs an undirected graph" in text
    assert "spline: no outside reference" in text


def test_each_graph_is_of_the_kind_it_is_named_for():
    graphs = matrix.awkward_graphs()
    degree = {name: graph.dense(weighted=False).sum(1) for name, graph in graphs.items()}
    assert [name for name, graph in graphs.items() if not graph.is_undirected] == ["directed"]
    assert [name for name, graph in graphs.items() if graph.dense().trace()] == ["loops"]
    assert len(graphs["weighted"].weight.unique()) == 6
    assert degree["isolated"].eq(0).sum() == 2
    assert degree["star"].tolist() == [11] + [1] * 11
    assert not graphs["disconnected"].dense()[:5, 5:].any()


def test_an_unknown_model_is_one_line(capsys):
    assert cli.command("verify", ["--models", "gnc"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "'gnc'" in line
    assert "gcn" in line


def test_a_graph_layer_that_is_not_equivariant_gets_a_warning(capsys, own_graph):
    lower = target_of("Lower")
    assert cli.command("verify", ["--models", f"{lower},gcn,conv,fc,learned", *own_graph]) == 0
    assert capsys.readouterr().out.rstrip().endswith(f"agree. Warning, not equivariant: {lower}.")
