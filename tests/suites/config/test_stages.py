import pytest

from suites.config.stages import parse


@pytest.mark.parametrize(
    ("text", "stages"),
    [
        ("GC32-P4-GC64-P4-FC512", [("GC", 32), ("P", 4), ("GC", 64), ("P", 4), ("FC", 512)]),
        ("C32-P4-C64-P4-FC512", [("C", 32), ("P", 4), ("C", 64), ("P", 4), ("FC", 512)]),
        ("FC2500-FC500", [("FC", 2500), ("FC", 500)]),
        ("gc10 - p2", [("GC", 10), ("P", 2)]),
        ("", []),
    ],
)
def test_the_papers_networks_parse(text, stages):
    assert parse(text) == stages


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("GC32-Q4", "'Q4' is not GC, C, P or FC"),
        ("GC0", "'GC0' is not"),
        ("GC32-", "'' is not"),
        ("FC10-GC4", "only FC can follow FC"),
        ("P4-GC4", "P follows a filter"),
        ("GC4-P2-P2", "P follows a filter"),
        ("GC4-P3", "power of two"),
        ("C4-GC4", "use one"),
    ],
)
def test_a_bad_network_is_refused_with_its_fault(text, message):
    with pytest.raises(ValueError, match=message):
        parse(text)
