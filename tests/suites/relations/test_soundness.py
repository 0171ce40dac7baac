import pytest

from suites.relations import soundness
from tests.suites.relations.constructors import constructor_of

UNCHECKED = "Not shown: no check found a fault"


@pytest.mark.parametrize(
    ("name", "short", "failing", "dense"),
    [
        ("gcn", "Yes: its definition, its fast code and an outside implementation", [], False),
        ("gpr", "Yes: its fast code agrees with its own definition", [], False),
        ("WithoutForm", "Yes: its definition agrees with an outside implementation.", [], False),
        ("Legendre", UNCHECKED, [], False),
        ("DenseGAT", UNCHECKED, [], True),
        ("pyg:GENConv", UNCHECKED, [], False),
        ("Summed", UNCHECKED, [], False),
        (
            "Careless",
            "No: it fails on 4 of 8",
            ["directed", "isolated", "no edges", "one vertex"],
            False,
        ),
        ("Lower", "Not shown: its output depends on the", ["equivariant"], False),
        (
            "Leaky",
            "Not shown: its gradients",
            ["finite differences", "parameter is used", "stay apart"],
            False,
        ),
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
