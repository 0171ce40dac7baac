import pytest

from suites.relations import soundness
from tests.suites.relations.constructors import constructor_of


@pytest.mark.parametrize(
    ("name", "short", "failing", "dense"),
    [
        ("gcn", "Yes: its dense S, its form and its outside reference agree", [], False),
        ("gpr", "Yes, against its own definition", [], False),
        ("Legendre", "No fault was found, but nothing independent", [], False),
        ("DenseGAT", "No fault was found", [], True),
        ("pyg:GENConv", "Not verified", [], False),
        ("Summed", "Not verified", [], False),
        (
            "Careless",
            "No: it fails on 4 of 8",
            ["directed", "isolated", "no edges", "one vertex"],
            False,
        ),
        ("Lower", "In doubt", ["equivariant"], False),
        ("Leaky", "In doubt", ["finite differences", "parameter is used", "stay apart"], False),
    ],
)
def test_correct_says_no_more_than_was_checked(name, short, failing, dense):
    profile = {
        "equivariant": name != "Lower",
        "words": {"equivariant": "no"},
        "reach": 1,
        "equal": [],
        "caveats": [],
    }
    answer = soundness.of_layer(constructor_of(name), profile)
    assert answer["short"].startswith(short)
    failed = [check for check, result in answer["checks"].items() if not result.startswith("pass")]
    assert len(failed) == len(failing)
    assert all(map(str.endswith, failed, failing))
    assert answer["dense"] == dense
