"""Lists as features, features of edges, and features that would mislead."""

import json

import numpy as np
import pytest

BITS = [[0, 1, 0, 0, 1], [1, 1, 0, 0, 0], [0, 0, 1, 1, 0]]
RING = "from,to\na,b\nb,c\n"


@pytest.mark.parametrize("form", ["{}", "[{}]", "({})"])
@pytest.mark.parametrize("sign", [",", ", ", " ", ";", "|"])
def test_a_vector_in_one_cell(nodes, form, sign):
    columns = {"feature": [form.format(sign.join(map(str, row))) for row in BITS], "label": "aba"}
    data = nodes(sign="\t", **columns)
    assert data.features.tolist() == BITS


def test_a_vector_is_scaled_and_filled_as_columns_are(nodes):
    data = nodes(sign=";", v=["[1.5 -2e1]", "", "[2.5 nan]", "[2 20.]"], age=[1, 2, 3, 4])
    plain = nodes(a=[1.5, "", 2.5, 2], b=[-20, "", "", 20], age=[1, 2, 3, 4])
    assert data.fingerprint == plain.fingerprint


def test_pixels_in_one_cell(load):
    data = load(signals="label,pixels\na,0 1 2 4\nb,4 2 1 0\n", shape=[2, 2])
    assert data.features.tolist() == [[0, 0.25, 0.5, 1], [1, 0.5, 0.25, 0]]


@pytest.mark.parametrize(
    "cells",
    [
        ["06 12 34", "07 11 35"],
        ["1,5", "2,5"],
        ["1 200", "1 300"],
        ["1-2-3", "4-5-6"],
        ["(5)", "(1,200)"],
    ],
)
def test_what_is_no_vector(nodes, cells):
    data = nodes(sign=";", v=cells)
    assert "vector_features" not in [note.code for note in data.notes]
    assert data.structural or data.features.shape == (2, 1)


def test_lists_of_ids_in_a_column(nodes):
    data = nodes(sign="\t", words=["7,30,9", "30", "", "9,7,7,30"], flag=[1, 0, 1, 1])
    assert data.features.toarray().tolist() == [[1, 1, 1, 1], [0, 0, 1, 0], [0, 0, 0, 1], [1] * 4]


def test_id_lists_that_could_pass_for_numbers(nodes):
    data = nodes(sign="\t", words=["4,17,250", "7,250", "17"])
    assert data.features.toarray().tolist() == [[1, 0, 1, 1], [0, 1, 0, 1], [0, 0, 1, 0]]


@pytest.mark.parametrize("given", [[59], range(1, 61)], ids=["one of 60", "counted from 1"])
def test_features_whose_ids_hardly_match_are_asked_about(answers, given):
    edges = "from,to\n" + "".join(f"{n},{n + 1}\n" for n in range(59))
    (data,) = answers(edges=edges, features=json.dumps({n: ["word"] for n in given}))
    assert data.features.sum() == len({*given} - {60})


def test_a_slip_among_numbers_is_no_list(nodes):
    with pytest.raises(ValueError, match="row 4: '3 4 5' in column 'age' is not a number"):
        nodes(age=[1, 2, "3 4 5"])


def test_a_vector_that_is_cut_short_is_no_list_of_ids(nodes, load):
    with pytest.raises(ValueError, match=r"column 'v'.* lengths '5', '6'"):
        nodes(sign="\t", v=["0,1,0,0,1,0", "1,1,0,0,0,0", "0,0,1,1,0"])
    with pytest.raises(ValueError, match="lengths '5', '6'"):
        load(edges=RING, features='{"a": [0, 1, 0, 0, 1, 0], "b": [0, 0, 1, 1, 0]}')
    gap = load(edges=RING, features='{"a": [0, 1, 1], "b": null, "c": [1, 1, 0]}')
    assert gap.features[1].tolist() == [0.5, 1, 0.5]


def test_json_lists_of_ids(load, noted):
    lists = json.dumps({"c": [17, 4, 4], "a": [9], "z": [1]})
    data = load(edges=RING, nodes="id,label,old\na,x,1\nb,y,0\nc,x,1\n", features=lists)
    assert data.features.toarray().tolist() == [[1, 0, 1, 0], [0, 0, 0, 0], [1, 1, 0, 1]]
    assert (data.features.dtype, data.structural) == (np.float32, False)
    for code, name in [("vertices_without_features", "'b'"), ("features_without_vertices", "'z'")]:
        assert noted(data, code, "features.json").warning
        assert name in noted(data, code).text


def test_json_words_and_vectors(load):
    words = load(edges=RING, features='{"a": ["x"], "b": ["y"], "c": ["x"]}')
    assert words.features.toarray().tolist() == [[1, 0], [0, 1], [1, 0]]
    assert load(edges="1,0\n2,1\n", features=json.dumps(BITS)).features.tolist() == BITS


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ('{"a": [1],', "can't be read as JSON: .*line 1"),
        ("3", "must hold a list for each vertex"),
        ('{"a": [1], "a": [2]}', "the id 'a' twice"),
        ('{"a": {"x": 1}}', "'a' must have a plain list"),
        ('{"a": [1], "b": [0.5, 2]}', "look like vectors, but have the lengths"),
        ('{"0": [1]}', "has the ids '0', and the vertices are 'a'"),
        ('{"a": [1e99], "b": [1]}', "too large"),
    ],
)
def test_bad_json(load, text, fault):
    with pytest.raises(ValueError, match=fault):
        load(edges=RING, features=text)


def on_arcs(data):
    """In the file's units."""
    ends = map(tuple, data.graph.edge_index.T.tolist())
    return dict(zip(ends, data.measurements.edge_attr.tolist(), strict=True))


def test_each_reverse_arc_has_its_own_edges_features(load):
    edges = "source,target,km\n2,1,20\n0,1,10\n"
    assert on_arcs(load(edges=edges, edge_features=["km"])) == {
        (0, 1): [10], (1, 0): [10], (1, 2): [20], (2, 1): [20],
    }  # fmt: skip
    one_way = load(edges=edges, edge_features=["km"], directed=True)
    assert on_arcs(one_way) == {(0, 1): [10], (2, 1): [20]}
    assert load(edges=edges).edge_attr is None


def test_edge_features_are_scaled_as_the_columns_of_vertices_are(load):
    edges = "source,target,metres,lit\n0,1,1000,1\n1,2,3000,0\n2,3,,1\n"
    data = load(edges=edges, edge_features=["metres", "lit"], directed=True)
    np.testing.assert_allclose(data.edge_attr, [[-(1.5**0.5), 1], [1.5**0.5, 0], [0, 1]], rtol=1e-6)


def test_edge_features_follow_the_vertex_table(load, arcs):
    edges = "from,to,kind,weight,v\na,b,road,2,-1\nb,c,rail,3,4\nc,b,rail,1,6\nc,c,road,1,0\n"
    data = load(
        edges=edges, nodes="id,label\nc,x\nb,y\na,x\n", edge_features=["kind", "v"], undirected=True
    )
    rail, road = [1, 0, 5], [0, 1, -1]
    assert on_arcs(data) == {
        (0, 0): [0, 1, 0], (0, 1): rail, (1, 0): rail, (1, 2): road, (2, 1): road,
    }  # fmt: skip
    assert arcs(data)[0, 1] == 3


def test_a_feature_is_not_also_the_weight(load, arcs):
    data = load(edges="1 2 -5\n", edge_features=["3"], directed=True)
    assert (arcs(data), on_arcs(data)) == ({(0, 1): 1}, {(0, 1): [-5]})


@pytest.mark.parametrize(
    ("name", "fault"),
    [("km", "no column 'km'"), ("remark", "whose text never repeats"), ("to", "ends of the edges")],
)
def test_bad_edge_features(load, name, fault):
    with pytest.raises(ValueError, match=fault):
        load(edges="from,to,remark\na,b,x\nb,c,y\n", edge_features=[name])


NOISE = np.random.default_rng(0).normal(size=60).round(3)


@pytest.mark.parametrize(
    ("label", "copy"),
    [
        ("abc" * 20, "abc" * 20),
        ("abc" * 20, [2, 0, 1] * 20),
        ([0, 1] * 30, ["no", "yes"] * 30),
        ("abc" * 20, [f"subtype {n % 12}" for n in range(60)]),
        (sorted("abc" * 20), range(1, 61)),
        (NOISE[::-1], 1000 - 3 * NOISE[::-1]),
        (NOISE[::-1], np.exp(NOISE[::-1])),
    ],
    ids=["copy", "codes", "words", "subtype", "row number", "other units", "exponential"],
)
def test_a_column_that_gives_the_label_away_is_asked_about(answers, tables, label, copy):
    ignored, allowed = answers(**tables(label=label, age=NOISE, outcome=copy))
    assert [column.name for column in ignored.schema.columns] == ["age"]
    assert [column.name for column in allowed.schema.columns] == ["age", "outcome"]


def test_one_piece_of_advice_covers_every_such_column(answers, tables):
    label = "abc" * 20
    ignored, _ = answers(**tables(label=label, age=NOISE, a=label, b=label, c=NOISE), ignore=["c"])
    assert ignored.features.shape == (60, 1)


def test_few_rows_or_a_strong_measurement_are_not_taken_for_a_leak(nodes, noted):
    assert nodes(label="aabb" * 2, town="xxyy" * 2).features.shape == (8, 2)
    assert noted(nodes(label=[0, 1] * 30, size=NOISE + [0, 50] * 30), "label_leak", "size").warning
    shuffled = np.random.default_rng(0).permutation(list("abc" * 20))
    assert noted(nodes(label=shuffled, age=NOISE, row=range(60)), "id_feature", "row").warning


def test_noise_is_never_taken_for_a_leak(nodes):
    random = np.random.default_rng(0)
    for rows in (20, 30, 60, 200):
        columns = {f"c{n}": random.integers(2 + n % 9, size=rows) for n in range(40)}
        label = (random.random(rows) < 0.3).astype(int)
        assert nodes(label=label, **columns).features.shape == (rows, 40)


def test_a_feature_that_only_helps_is_no_copy(nodes):
    assert not any(
        note.warning for note in nodes(label=[0, 1] * 30, size=NOISE + [0, 4] * 30).notes
    )


def test_an_id_as_a_feature(nodes, noted):
    assert noted(nodes(label="ab" * 6, code=range(100, 184, 7)), "id_feature", "code").warning
    assert noted(nodes(age=NOISE[:12], row=range(1, 13)), "id_feature", "row").warning
    assert noted(nodes(age=NOISE[:4], userId=[5, 9, 2, 70]), "id_feature", "userId").warning
    assert not any(note.warning for note in nodes(paid=[5, 9, 2, 70], age=[31, 45, 22, 58]).notes)
