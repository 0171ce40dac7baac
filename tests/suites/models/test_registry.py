import pytest

from suites.models import registry
from tests.suites.toys import HEAT, communities, plan
from unified import Graph, layers

GRAPH = Graph.grid(2, 2)


def test_groups_are_spelled_out_once():
    assert registry.expand(["GAT", "core", "A.py:B"]) == [
        "gat", "fc", "conv", "chebnet", "gcn", "tagcn", "A.py:B",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"class Heat: ...", "defines no subclass of unified.Layer"),
        (b"def broken(:", "failed to load: SyntaxError"),
        (b"import not_installed_anywhere", "failed to load: ModuleNotFoundError"),
        (HEAT.encode("utf-16"), "not Python source in UTF-8"),
        (HEAT.replace("times=(0.5, 2.0)", "times").encode(), r"callable as Heat\(in_.*'times'"),
    ],
    ids=["no layer", "syntax", "import", "encoding", "signature"],
)
def test_a_faulty_layer_file_is_refused(tmp_path, source, message):
    (tmp_path / "mine.py").write_bytes(source)
    with pytest.raises(ValueError, match=message):
        plan(communities(), models=[f"{tmp_path / 'mine.py'}:Heat"])


def test_a_trial_carries_its_layer_to_a_machine_without_the_file():
    assert registry.resolve("gone.py:Heat", HEAT)(2, 3).slices == 2


def test_two_files_of_one_name_stay_two_models(tmp_path):
    for folder, times in (("a", "(1.0,)"), ("b", "(1.0, 2.0, 3.0)")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "mine.py").write_text(HEAT.replace("(0.5, 2.0)", times), "utf-8")
    names = [f"{tmp_path / folder / 'mine.py'}:Heat" for folder in "ab"]
    specs = plan(communities(), models=names).specs
    assert [spec.model for spec in specs] == names
    assert [registry.resolve(spec.layer, spec.source)(2, 2).slices for spec in specs] == [1, 3]


def test_a_layer_gets_only_the_options_that_it_takes():
    options = {"terms": 5, "heads": 2, "hops": None}
    assert registry.build(layers.ChebNet, 3, 8, GRAPH, None, **options).slices == 5
    assert registry.build(layers.TAGCN, 3, 8, GRAPH, None, **options).hops == 3
    gat = registry.build(layers.GAT, 3, 8, GRAPH, None, **options)
    assert (gat.heads, gat.out_channels) == (2, 8)


def test_heads_must_share_the_width():
    with pytest.raises(registry.Unsuited, match="3 heads can't share a width of 8"):
        registry.build(layers.GAT, 3, 8, GRAPH, None, heads=3)
