import pytest

from suites.config import model_names
from suites.config.spec import Code
from suites.models import registry
from suites.networks.constructors import Constructor
from suites.runtime.faults import Unsuited
from suites.train import trial
from tests.suites.toys import HEAT, communities, plan
from unified import Graph, layers

GRAPH = Graph.grid(2, 2)


def test_groups_are_spelled_out_once():
    assert model_names.expand(["GAT", "core", "A.py:B"], []) == [
        "gat", "fc", "conv", "chebnet", "gcn", "tagcn", "A.py:B",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"width = 3", "defines no subclass of unified.Layer"),
        (HEAT.encode("utf-16"), "not Python source in UTF-8"),
        (HEAT.replace("times=(0.5, 2.0)", "times").encode(), r"built as Class\(in_.*'times'"),
    ],
    ids=["no layer", "encoding", "signature"],
)
def test_a_faulty_layer_file_is_refused(tmp_path, source, message):
    (tmp_path / "mine.py").write_bytes(source)
    with pytest.raises(ValueError, match=message):
        plan(communities(), models=[f"{tmp_path / 'mine.py'}:Heat"])


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("def broken(:", "SyntaxError"),
        ("\nimport not_installed", "ModuleNotFoundError: No module named 'not_installed'"),
        ("import sys\nsys.exit(0)", "SystemExit: 0 (mine.py, line 2)"),
    ],
    ids=["syntax", "import", "exit"],
)
def test_a_file_that_raises_as_it_loads_fails_its_own_row(tmp_path, source, reason):
    (tmp_path / "mine.py").write_text(source)
    specs = plan(communities(), models=[f"{tmp_path / 'mine.py'}:Heat", "gcn"], epochs=1).specs
    broken, sound = (trial.run_trial(spec, communities()).record for spec in specs)
    assert (broken.status, sound.status) == ("failed", "ok")
    assert broken.reason.startswith(f"mine.py failed to load: {reason}")
    assert 'mine.py", line' in broken.traceback


def test_a_trial_carries_its_layer_to_a_machine_without_the_file():
    assert registry.resolve(Code("gone.py:Heat", HEAT)).maker.make(2, 3).slices == 2


def test_two_files_of_one_name_stay_two_models(tmp_path):
    for folder, times in (("a", "(1.0,)"), ("b", "(1.0, 2.0, 3.0)")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "mine.py").write_text(HEAT.replace("(0.5, 2.0)", times), "utf-8")
    asked = [f"{tmp_path / folder / 'mine.py'}:Heat" for folder in "ab"]
    specs = plan(communities(), models=asked).specs
    assert [spec.model for spec in specs] == asked
    assert [registry.resolve(spec.code).maker.make(2, 2).slices for spec in specs] == [1, 3]


def test_a_layer_gets_only_the_options_that_it_takes():
    options = {"terms": 5, "heads": 2, "hops": None}
    assert Constructor(layers.ChebNet).layer(3, 8, GRAPH, None, options).slices == 5
    assert Constructor(layers.TAGCN).layer(3, 8, GRAPH, None, options).hops == 3
    gat = Constructor(layers.GAT).layer(3, 8, GRAPH, None, options)
    assert (gat.heads, gat.out_channels) == (2, 8)


def test_heads_must_share_the_width():
    with pytest.raises(Unsuited, match="3 heads can't share a width of 8"):
        Constructor(layers.GAT).layer(3, 8, GRAPH, None, {"heads": 3})
