"""--literal gives the data of version 0.1, whose fingerprints these are."""

import pytest

CHAIN = "from,to\n1,2\n2,3\n"
CASES = {
    "vector": {
        "edges": CHAIN,
        "nodes": "id\tfeature\tlabel\n1\t0,1,0\ta\n2\t1,1,0\tb\n3\t0,1,0\ta\n",
    },
    "minus one": {"edges": CHAIN, "nodes": "id,label\n1,0\n2,1\n3,-1\n"},
    "price": {"edges": CHAIN, "nodes": "id,label\n1,9.5\n2,10.25\n3,7\n"},
    "lists": {"edges": CHAIN, "nodes": "id,label\n1,a;b\n2,b;a\n3,a\n"},
    "floats": {"edges": "1,2.0\n2,3.0\n3,1.0\n"},
    "semicolons": {"edges": "1\t0;\n2\t0;\n2\t1;\n"},
    "adjacency": {"edges": "1 2 3\n2 1\n3 1\n"},
    "header": {"edges": "0,1\n10,20\n20,50\n"},
}
RELEASED = {
    "vector": "e7e595209faa",
    "minus one": "6c1eb8c848b8",
    "price": "6c1eb8c848b8",
    "lists": "6c1eb8c848b8",
    "floats": "0dce729099d5",
    "semicolons": "d3f327a8dbc3",
    "adjacency": "a1cf90d6d105",
    "header": "ace052a38176",
}


@pytest.mark.parametrize("case", CASES)
def test_a_correction_names_the_flag_that_undoes_it(load, said, case):
    literal, corrected = load(**CASES[case], literal=True), load(**CASES[case])
    assert (literal.fingerprint[:12], said(literal, "--literal")) == (RELEASED[case], False)
    assert corrected.fingerprint != literal.fingerprint
    assert said(corrected, "may change an experiment of version 0.1", "--literal")
