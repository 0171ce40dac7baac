"""A user's file finds what lies beside it, and takes its modules along."""

import shutil

import pytest

from suites.config.spec import Spec
from suites.models import registry
from tests.suites.toys import communities, plan

MINE = """
from pathlib import Path

import helper
from parts.base import Base

class Mine(Base):
    scale = helper.SCALE
    table = Path(__file__).with_name("table.txt")
"""
BASE = """
from torch_geometric.nn import GraphConv
from . import sizes

class Base(GraphConv):
    size = sizes.SIZE
"""


def spec_in(folder, scale=2):
    files = {"mine.py": MINE, "helper.py": f"SCALE = {scale}", "table.txt": "read"}
    files |= {"parts/base.py": BASE, "parts/sizes.py": "SIZE = 7", "unused.py": "1 / 0"}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (spec,) = plan(communities(), models=[f"{folder / 'mine.py'}:Mine"]).specs
    return spec


def test_files_beside_it_are_read_and_imported(tmp_path):
    cls = registry.resolve(spec_in(tmp_path).code).maker.make
    assert (cls.scale, cls.size, cls.table.read_text()) == (2, 7, "read")


def test_imported_modules_enter_the_id_and_the_folder_does_not(tmp_path):
    first, moved, edited = (spec_in(tmp_path / n, k) for n, k in (("a", 2), ("b", 2), ("c", 3)))
    assert first.trial_id == moved.trial_id != edited.trial_id
    assert list(first.modules) == ["helper.py", "parts/base.py", "parts/sizes.py"]
    assert [registry.resolve(spec.code).maker.make.scale for spec in (first, edited)] == [2, 3]


def test_the_modules_travel_with_the_spec(tmp_path):
    plain = spec_in(tmp_path / "gone", scale=5).plain() | {"folder": str(tmp_path / "nowhere")}
    shutil.rmtree(tmp_path / "gone")
    assert registry.resolve(Spec.from_plain(plain).code).maker.make.scale == 5
    with pytest.raises(ModuleNotFoundError):
        __import__("helper")
