import dataclasses
import json

import numpy as np
import pytest

from suites.data import links, origins
from suites.data.dataset import Dataset
from suites.data.io.load import in_memory
from tests.suites import toys
from unified import Graph


def graphs_with_copies():
    graphs = toys.pyg_graphs(12)
    return in_memory({"train": graphs[:10] * 2, "test": graphs[10:]})


def two_sided_links():
    return links.as_link_task(
        dataclasses.replace(toys.communities(64), graph=Graph.grid(8, 8, neighbours=4))
    )


@pytest.mark.parametrize(
    ("make", "fact"), [(graphs_with_copies, "copy_groups"), (two_sided_links, "sides")]
)
def test_copied_data_comes_back_whole(tmp_path, make, fact):
    data = make()
    assert getattr(data, fact) is not None
    origins.store_copy(tmp_path, data.fingerprint, data)
    back = origins.load_copy(tmp_path, data.fingerprint)
    assert back.fingerprint == data.fingerprint
    for field in dataclasses.fields(Dataset):
        if field.name != "graph":
            np.testing.assert_equal(getattr(back, field.name), getattr(data, field.name))


def test_a_copy_that_was_stored_without_notes_loads(tmp_path):
    data = graphs_with_copies()
    origins.store_copy(tmp_path, data.fingerprint, data)
    (path,) = tmp_path.glob("*.npz")
    with np.load(path) as stored:
        arrays = dict(stored)
    facts = json.loads(arrays["facts"].item())
    assert "copies" in [note["code"] for note in facts.pop("notes")]
    np.savez(path, **arrays | {"facts": json.dumps(facts)})
    assert origins.load_copy(tmp_path, data.fingerprint).notes == ()
