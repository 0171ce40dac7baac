"""What is too large is skipped before it takes memory, and what is missed says what would do."""

import re

import psutil
import pytest

from tests.suites.toys import communities, images, plan


@pytest.mark.parametrize("data", [communities(), images()], ids=["vertices", "signals"])
@pytest.mark.parametrize(
    ("asked", "limit"),
    [
        ({"budget": 10**12}, "536,870,912"),
        ({"depth": 100_000}, "10,000"),
        ({"hops": 1_000_000}, "10,000"),
    ],
)
def test_a_huge_size_is_skipped_with_its_limit(data, asked, limit):
    before = psutil.Process().memory_info().rss
    (spec,) = plan(data, models=["tagcn"], **asked).specs
    assert spec.skip_reason.endswith(f"the limit is {limit}")
    assert psutil.Process().memory_info().rss - before < 100 << 20


def test_a_budget_between_two_widths_names_one_that_suits_every_model():
    asked = {"models": ["gcn", "chebnet", "tagcn"], "terms": 12}
    missed = plan(communities(), budget=300, **asked)
    assert [bool(spec.skip_reason) for spec in missed.specs] == [False, True, False]
    (note,) = (note for note in missed.notes if note.code == "budget_missed")
    (other,) = re.findall(r"skips chebnet; --budget (\d+) suits", note.text)
    assert not any(
        spec.skip_reason for spec in plan(communities(), budget=int(other), **asked).specs
    )
