import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

from suites import cli

OWN = ["--edges", "edges.csv", "--nodes", "nodes.csv"]


@pytest.fixture
def describe(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    edges = "source,target,weight\na,b,0\nb,a,0\nb,c,2\nc,d,1\nd,e,1\nf,f,1\n"
    Path("edges.csv").write_text(edges, "utf-8")
    Path("nodes.csv").write_text("id,age,label\na,1,é\nb,2,é\nc,3,y\nd,4,y\ne,5,\nf,6,y\n", "utf-8")

    def describe(*words):
        return cli.main(["describe", *words]), *capsys.readouterr()

    return describe


@pytest.mark.parametrize(("flags", "arcs"), [([], 9), (["--directed"], 6)])
def test_json(describe, flags, arcs):
    status, out, _ = describe(*OWN, *flags, "--json")
    expected = {
        "vertices": 6,
        "edges": 4,
        "arcs": arcs,
        "directed": bool(flags),
        "weights": [0, 2],
        "loops": 1,
        "isolated": 1,
        "components": 2,
        "features": 1,
        "classes": 2,
        "class_sizes": {"y": 3, "é": 2},
        "unlabelled": 1,
        "homophily": pytest.approx(2 / 3),
    }
    facts = json.loads(out)
    assert (status, {key: facts[key] for key in expected}) == (0, expected)


def test_the_page_gives_counts_and_what_was_done(describe):
    lines = [" ".join(line.split()) for line in describe(*OWN)[1].splitlines()]
    assert {"edges 4", "class sizes 'y': 3, 'é': 2", "unlabelled 1"} <= set(lines)
    assert any(line.startswith("- merged 1 repeat") for line in lines)


def test_the_page_has_the_warnings_that_a_run_would_give(describe):
    Path("nodes.csv").write_text(
        "id,age,label\na,1,x\nb,2,y\n" + "".join(f"{v},3,\n" for v in "cdef")
    )
    status, out, _ = describe(*OWN)
    assert status == 0
    assert "- warning: " in out


def test_an_ascii_terminal(describe, monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)
    monkeypatch.setattr(sys, "stdout", stream)
    assert describe(*OWN)[0] == 0
    assert rb"'\xe9': 2" in stream.buffer.getvalue()


def test_a_graph_without_labels_or_edges(describe):
    Path("a.mtx").write_text("%%MatrixMarket matrix coordinate pattern general\n3 3 0\n")
    facts = json.loads(describe("--edges", "a.mtx", "--json")[1])
    assert [facts[key] for key in ("edges", "isolated", "classes", "homophily")] == [0, 3, 0, None]
    assert describe("--edges", "a.mtx")[0] == 0


def test_a_built_in_data_set(describe):
    facts = json.loads(describe("--datasets", "digits", "--json")[1])
    assert [facts[key] for key in ("vertices", "samples", "classes")] == [64, 1797, 10]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "give either --datasets"),
        ([*OWN, "--datasets", "cora"], "give either --datasets"),
        (["--datasets", "kora"], "did you mean 'cora'"),
        ([*OWN, "--label", "kind"], "no column 'kind'"),
    ],
)
def test_bad_input_is_one_line(describe, words, cause):
    status, out, error = describe(*words)
    assert (status, out, error.count("\n")) == (2, "", 1)
    assert cause in error


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "suites.describe", "--help"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, check=True)
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert b"suites.config.requests" in imported
    assert not imported & {b"torch", b"numpy", b"pandas", b"pyarrow"}


@pytest.mark.parametrize(
    ("words", "title", "line"),
    [
        ("compounds", "graph regression", "edge features 1"),
        ("tags", "several labels for each vertex", "other tasks --task link"),
        ("waves", "signal regression", "samples 300"),
        ("warmth --task link", "link prediction", "vertices 400"),
    ],
)
def test_it_says_which_task_it_found(words, title, line, capsys):
    assert cli.main(["describe", "--datasets", *words.split()]) == 0
    first, *rest = (" ".join(text.split()) for text in capsys.readouterr().out.splitlines())
    assert first.endswith(title)
    assert line in rest
