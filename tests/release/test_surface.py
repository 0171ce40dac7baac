"""Today's surface holds all of each release's. A release's snapshot is never remade."""

import json
from pathlib import Path

import pytest

from tests.release.surface import surface

SNAPSHOTS = sorted(Path(__file__).parent.glob("*/surface.json"))


@pytest.fixture(scope="module")
def today():
    return surface()


@pytest.fixture(params=SNAPSHOTS, ids=lambda path: path.parent.name)
def released(request):
    return json.loads(request.param.read_text())


def accepts(new, old):
    """Whether every call that fitted the old parameters means the same to the new ones."""
    if old is None or new is None:
        return old is None

    def by_position(parameters):
        return [one.split()[0] for one in parameters if " positional_" in one]

    # A parameter may gain a default, and a new one must have one.
    kept = all(any(f"{now} ".startswith(f"{one} ") for now in new) for one in old)
    optional = all(one in old or one.count(" ") > 1 or " var_" in one for one in new)
    return kept and optional and by_position(new)[: len(by_position(old))] == by_position(old)


@pytest.mark.parametrize(
    ("new", "fits"),
    [
        (["x positional_or_keyword", "k keyword_only 1", "n keyword_only 2"], True),
        (["x positional_or_keyword None", "k keyword_only 1"], True),
        (["x positional_or_keyword", "k keyword_only 10"], False),
        (["x positional_or_keyword", "k keyword_only 1", "n keyword_only"], False),
        (["w positional_or_keyword 0", "x positional_or_keyword 0", "k keyword_only 1"], False),
        (["y positional_or_keyword", "k keyword_only 1"], False),
        (None, False),
    ],
)
def test_what_counts_as_a_break(new, fits):
    assert accepts(new, ["x positional_or_keyword", "k keyword_only 1"]) == fits


def test_names_and_signatures_stay(released, today):
    old, new = released["names"], today["names"]
    assert [name for name in old if name not in new or not accepts(new[name], old[name])] == []


@pytest.mark.parametrize(
    "part",
    [
        "flags", "experiment keys", "layer states", "network states", "trial ids", "repeats",
        "rows", "tuned",
    ],
)  # fmt: skip
def test_entries_are_added_and_never_changed(released, today, part):
    assert released[part]
    assert {key: today[part].get(key) for key in released[part]} == released[part]


def test_new_columns_come_after_the_released_ones(released, today):
    assert today["columns"][: len(released["columns"])] == released["columns"]
