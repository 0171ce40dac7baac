"""What the columns of labels ask to be predicted."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

NAN = np.nan


def test_a_price_is_a_number(nodes, said):
    prices = ["12.5", "", "1e3", "NA", "-7.25"]
    data = nodes(label=prices)
    assert (data.target, data.classes, data.labels.dtype) == ("numbers", ("label",), np.float64)
    assert_array_equal(data.labels, [[12.5], [NAN], [1000], [NAN], [-7.25]])
    assert said(data, "has fractions")
    assert nodes({"target": "classes"}, label=prices).classes == ("-7.25", "12.5", "1e3")


@pytest.mark.parametrize(
    ("sign", "cells", "values"),
    [
        (";", ["1,5", "1.200,25", "−3"], [1.5, 1200.25, -3]),
        ("\t", ["1,200.5", "2", "3"], [1200.5, 2, 3]),
        (",", ["1.234", "2.500", "3.125"], [1.234, 2.5, 3.125]),
        (",", ["1000000.125", "1000000.25", "3"], [1000000.125, 1000000.25, 3]),
    ],
)
def test_numbers_as_people_write_them(nodes, sign, cells, values):
    assert nodes(sign=sign, label=cells).labels[:, 0].tolist() == values


@pytest.mark.parametrize(
    ("cells", "fault"),
    [
        (["1,5", "2,5", "#DIV/0!"], "row 4: '#DIV/0!' in column 'label' is not a number"),
        (["1,5", "2,5", "inf"], "row 4: 'inf' in column 'label' is infinite"),
        (["1,234", "2,500", "3"], "row 2: '1,234' in column 'label' can be read in two ways"),
    ],
)
def test_unclear_numbers_are_refused_unless_they_are_declared_classes(nodes, cells, fault):
    with pytest.raises(ValueError, match=fault):
        nodes(sign=";", label=cells)
    assert len(nodes({"target": "classes"}, ";", label=cells).classes) == 3


def test_whole_numbers_stay_classes(nodes, said):
    many = nodes(label=[f"{7 * n}.0" for n in range(60)])
    assert (many.target, len(many.classes), said(many, "--target numbers")) == ("classes", 60, True)
    assert not said(nodes(label=[1, 2, 3] * 20), "--target")
    assert said(nodes(label=["$12.50", "$3.25"]), "--target numbers")
    assert nodes({"target": "numbers"}, label=[-1, 0, 7]).labels.tolist() == [[-1], [0], [7]]


@pytest.mark.parametrize("word", ["-1", "-1.0", "−1", "-100", "-999"])
def test_minus_one_is_no_label(nodes, said, word):
    data = nodes(label=["0", "1", word] * 20)
    assert (data.classes, np.sum(data.labels == -1)) == (("0", "1"), 20)
    assert said(data, "means no label")
    assert said(data, "--missing empty")
    data = nodes({"missing": ["empty"]}, label=["0", "1", word] * 20)
    assert np.bincount(data.labels).tolist() == [20] * 3


@pytest.mark.parametrize("values", [[-1, 1], [-1, "+1"], [-1, 0], [-2, -1, 0, 1], [-5, 0, 5]])
def test_a_negative_class(nodes, values):
    data = nodes(label=values * 5)
    assert (len(data.classes), data.labels.min()) == (len(values), 0)


def test_hidden_test_labels_are_no_class(nodes):
    data = nodes(label=[0, 1, 0, 1, -1], split=["train", "train", "val", "val", "test"])
    assert (data.labels.tolist(), len(data.split(0).test)) == ([0, 1, 0, 1, -1], 0)


def test_missing_says_which_words_are_no_label(nodes, said):
    regions = ["NA", "EU", "AS", "", "Unknown"]
    assert said(nodes(label=regions), "'NA'", "--missing empty")
    assert nodes({"missing": ["empty"]}, label=regions).classes == ("AS", "EU", "NA", "Unknown")
    assert nodes({"missing": ["unknown"]}, label=regions).labels.tolist() == [2, 1, 0, -1, -1]
    data = nodes({"missing": ["-999"]}, label=["1.5", "-999.0", "NA", "-999"])
    assert_array_equal(data.labels[:, 0], [1.5, NAN, NAN, NAN])


@pytest.mark.parametrize(
    "cells",
    [
        ["a;b", "b;a", "b", ""],
        ["a|b", "b | a|", "b", "NA"],
        ["a, b", "b,a", "b", ""],
        ["['a', 'b']", "['b' 'a']", "['b']", ""],
    ],
)
def test_lists_of_labels(nodes, said, cells):
    data = nodes(sign="\t", label=cells)
    assert (data.target, data.classes) == ("labels", ("a", "b"))
    assert_array_equal(data.labels, [[1, 1], [1, 1], [0, 1], [NAN, NAN]])
    assert said(data, "lists of labels")
    assert nodes({"target": "classes"}, "\t", label=cells).labels.tolist() == [0, 0, 1, -1]


def test_an_empty_list_has_none_of_the_labels(nodes):
    data = nodes(sign=";", label=["[2, 10]", "[]", "[10]"])
    assert (data.classes, data.labels.tolist()) == (("2", "10"), [[1, 1], [0, 0], [0, 1]])


@pytest.mark.parametrize("cells", [["Paris, France", "Lyon, France"], ["cat;wild", "cat;tame"]])
def test_a_name_with_a_sign_in_it_is_one_class(nodes, cells):
    assert set(nodes(sign="\t", label=cells).classes) == set(cells)
    assert len(nodes({"target": "labels"}, "\t", label=cells).classes) == 3


def test_several_columns(nodes):
    columns = {"a": [1, 0, ""], "b": ["yes", "", ""], "c": [2.5, 3, 4], "age": [1, 2, 3]}
    marks = nodes({"label": "A, b"}, **columns)
    assert (marks.target, marks.classes, marks.features.shape) == ("labels", ("a", "b"), (3, 2))
    assert_array_equal(marks.labels, [[1, 1], [0, NAN], [NAN, NAN]])
    amounts = nodes({"label": "c,2"}, **columns)
    assert (amounts.target, amounts.classes) == ("numbers", ("c", "a"))
    assert nodes({"label": "a", "target": "labels"}, **columns).classes == ("a",)
    with pytest.raises(ValueError, match=r"row 2: '2\.5' in column 'c' is not 0, 1 or a gap"):
        nodes({"label": "a,c", "target": "labels"}, **columns)
    with pytest.raises(ValueError, match="no column 'd'"):
        nodes({"label": "a,d"}, **columns)


def test_one_hot_columns_name_their_classes(nodes):
    data = nodes({"label": "dog,cat"}, cat=[1, 0, 1], dog=[0, 1, 0])
    assert [data.classes[i] for i in data.labels] == ["cat", "dog", "cat"]


def test_a_name_may_hold_a_comma(nodes):
    columns = {"size, m": [1.5, 2], "size": [3, 4], "m": [5, 6], "sizem2": [7, 8]}
    assert nodes({"label": "size, m"}, ";", **columns).classes == ("size, m",)
    assert nodes({"label": "m,Size,M"}, ";", **columns).classes == ("m", "size, m")
    assert nodes({"label": "size,m2"}, ";", **columns).classes == ("7", "8")


def test_a_stored_split_of_numbers_without_test_rows(nodes):
    data = nodes(label=[0.5, "", 1.5, 2.5], split=["train", "train", "val", "train"])
    assert [part.tolist() for part in data.split(0)] == [[0, 3], [2], []]


def test_a_stored_split_of_classes_without_test_rows(nodes):
    data = nodes(label="abab", split=["train", "train", "val", "validation"])
    assert [part.tolist() for part in data.split(0)] == [[0, 1], [2, 3], []]


def test_signals_and_attributes_have_targets_too(load):
    signals = load(signals="a,b,u,v\n1,2,0.5,3\n2,1,1.5,4\n", label="u,v")
    assert (signals.features.shape, signals.labels.tolist()) == ((2, 2), [[0.5, 3], [1.5, 4]])
    node = '<node id="{0}"><data key="price">{0}.5</data></node>'
    graph = load(graph=f"<graphml><graph>{node.format(1)}{node.format(2)}</graph></graphml>",
                 label="price")  # fmt: skip
    assert (graph.target, graph.labels.tolist()) == ("numbers", [[1.5], [2.5]])
