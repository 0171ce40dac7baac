import re

import pytest

from suites.config import recipes
from suites.config.assignments import assignment
from suites.config.experiments import Experiment
from suites.store import experiment_files


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "asked.toml").write_text(text, encoding=encoding)
        return experiment_files.read(tmp_path / "asked.toml")[0]

    return read


def test_a_models_table_overrides_the_shared_settings(read):
    experiment = read("gat.heads = 2\nheads = 4\nrate = 1\n[gcn]\nrate = [0.1, 0.2, 0.1]")
    assert experiment.settings_for("gat") == {"heads": [2], "rate": [1.0]}
    assert experiment.settings_for("gcn") == {"heads": [4], "rate": [0.1, 0.2]}


def test_a_later_value_overrides_a_models_table(read):
    experiment = read("[gat]\nepochs = 1000\nheads = 2").changed({"epochs": 5})
    assert experiment.settings_for("gat") == {"epochs": [5], "heads": [2]}


def test_one_flag_of_the_data_can_be_set(read):
    experiment = read('[data]\nlabel = "a"\nid = "b"').changed(assignment("data.label=c"))
    assert experiment.data == {"label": "c", "id": "b"}


def test_paths_are_taken_from_the_files_folder(read, tmp_path):
    experiment = read('models = "gcn, a.py:B"\ndata_dir = "d"\n[data]\nedges = "e"\nlabel = "f"')
    assert experiment.models == ["gcn", str(tmp_path / "a.py:B")]
    assert experiment.data_dir == str(tmp_path / "d")
    assert experiment.data == {"edges": str(tmp_path / "e"), "label": "f"}


def test_what_is_written_reads_back(read, tmp_path):
    layer = str(tmp_path / 'a "b" é.c' / "mine.py:Heat")
    experiment = Experiment().changed(
        {
            "models": [layer, "chebnet-gc10"], "controls": True, "weight_decay": [1e-7, 0],
            "data": {"label": "a\\b\n😀\x7f", "shape": [2, 3]}, "lambda_max": ["exact", 2],
            layer: {"hops": 2, "times": [[1, 2]], "layer.dropout": [0.1, 0.2]},
            "chebnet-gc10": {"network": ""},
        }
    )  # fmt: skip
    (tmp_path / "asked.toml").write_text(experiment_files.as_toml(experiment))
    assert experiment_files.read(tmp_path / "asked.toml")[0] == experiment


def test_a_file_from_notepad_is_read(read):
    assert read("seeds = 2\r\n", encoding="utf-8-sig").seeds == 2
    with pytest.raises(ValueError, match="save it as UTF-8"):
        read("seeds = 2", encoding="utf-16")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dropuot = 0.1", "unknown key 'dropuot' (did you mean 'dropout'?)"),
        ("seed = 3", "did you mean 'seeds'?"),
        ("[gat]\nseeds = 2", "seeds holds for every model"),
        ("[width]\ndepth = 2", "width takes a value, not a table"),
        ("width = 1.5", "width must be a whole number, got 1.5"),
        ("width = true", "width must be a whole number, got True"),
        ("width = 0", "width must be finite and above 0"),
        ("width = []", "empty list"),
        ("models = []", "empty list"),
        ("rate = nan", "rate must be finite"),
        ("dropout = 1", "dropout must be at least 0 and below 1"),
        ('norm = "group"', "norm must be 'none' or 'layer' or 'batch'"),
        ('network = "GC3-P3"', "power of two"),
        ("seeds = -1", "seeds must be a whole number"),
        ("controls = 1", "controls must be true or false"),
        ('implementation = "dgl"', "the choices are unified, pyg"),
        ("format = 3", "upgrade"),
        ("width = ", "Invalid value"),
    ],
)
def test_a_fault_is_named_with_its_file(read, text, message):
    with pytest.raises(ValueError, match=rf"asked\.toml: .*{re.escape(message)}"):
        read(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rate = 1e-3", {"rate": 0.001}),
        ("norm=[layer,batch]", {"norm": ["layer", "batch"]}),
        ("network=GC8-P2", {"network": "GC8-P2"}),
        ("a.py:B.bias=false", {"a.py:B.bias": False}),
    ],
)
def test_set_reads_toml_or_a_bare_word(text, expected):
    assert assignment(text) == expected


def test_set_needs_a_value():
    with pytest.raises(ValueError, match="--set needs KEY=VALUE, got 'width'"):
        assignment("width")


def test_a_refit_cannot_choose_its_epoch():
    with pytest.raises(ValueError, match="keep must be 'last'"):
        recipes.Recipe().changed({"refit": True})
