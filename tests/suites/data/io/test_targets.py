"""What the columns of labels ask to be predicted."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from suites.data.dataset import strata

NAN = np.nan


def test_a_price_is_a_number(nodes):
    prices = ["12.5", "", "1e3", "NA", "-7.25"]
    data = nodes(label=prices)
    assert (data.target, data.classes, data.labels.dtype) == ("numbers", ("label",), np.float64)
    assert_array_equal(data.labels, [[12.5], [NAN], [1000], [NAN], [-7.25]])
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


@pytest.mark.parametrize(
    "values", [range(20, 40), range(0, 420, 7), range(-5, 12), range(10**5, 10**5 + 9000)]
)
def test_many_whole_numbers_are_asked_about(answers, tables, values):
    numbers, classes = answers(**tables(label=[f"{n}.0" for n in values] * 2))
    assert numbers.labels[:, 0].tolist() == [*values] * 2
    assert (classes.classes, classes.labels.min()) == (tuple(map(str, values)), 0)


@pytest.mark.parametrize("values", [range(0, 100, 10), range(40), range(1, 41)])
def test_few_whole_numbers_or_a_full_run_are_classes(nodes, values):
    assert nodes(label=[*values] * 2).classes == tuple(map(str, values))


def test_amounts_with_units_are_asked_about(answers, tables):
    (classes,) = answers(**tables(label=[f"${n}.50" for n in range(20)] * 2))
    assert len(classes.classes) == 20


@pytest.mark.parametrize("numbers", [[0, 1] * 4, [0.5, 7.25] * 4])
def test_words_among_numeric_labels_are_asked_about_once(answers, tables, numbers):
    words = ["unknown", "ND", "#DIV/0!", "pending", ">10000"]
    gaps, classes = answers(**tables(label=[*numbers, *words, "null"]))
    assert (strata(gaps.labels) == -1).tolist() == [False] * 8 + [True] * 6
    assert gaps.target == ("classes" if numbers[0] == 0 else "numbers")
    assert len(classes.classes) == 7


def test_words_are_asked_about_even_where_most_rows_have_one(answers, tables):
    gaps, _ = answers(**tables(label=[0, 1, "pending", "ND", "pending"] * 4))
    assert gaps.classes == ("0", "1")


@pytest.mark.parametrize("word", ["-1", "-1.0", "−1", "-100", "-999"])
def test_a_sentinel_is_no_label(nodes, word):
    data = nodes(label=["0", "1", "2", word] * 20)
    assert (data.classes, np.sum(data.labels == -1)) == (("0", "1", "2"), 20)
    data = nodes({"missing": ["empty"]}, label=["0", "1", "2", word] * 20)
    assert np.bincount(data.labels).tolist() == [20] * 4


def test_a_sentinel_among_several_labels_or_amounts_is_a_gap(nodes):
    data = nodes({"label": "a,b"}, a=[1, 0, -999], b=[1, -999, 0])
    assert data.target == "labels"
    assert_array_equal(data.labels, [[1, 1], [0, NAN], [NAN, 0]])
    assert_array_equal(nodes(label=[1.5, -9999, 2]).labels[:, 0], [1.5, NAN, 2])


@pytest.mark.parametrize(
    "values", [["-1", "0", "1"], ["NA", "EU", "AS"], ["NA", "EU", "Asia"], ["Na", "K", "Cl"]]
)
def test_a_class_that_looks_like_a_gap_is_asked_about(answers, tables, values):
    as_gap, as_class = answers(**tables(label=[*values, "?"] * 5))
    assert (set(as_gap.classes), set(as_class.classes)) == (set(values[1:]), set(values))


@pytest.mark.parametrize("values", [[-1, 1], [-1, "+1"], [-1, 0], [-2, -1, 0, 1], [-5, 0, 5]])
def test_a_negative_class(nodes, values):
    data = nodes(label=values * 5)
    assert (len(data.classes), data.labels.min()) == (len(values), 0)


def test_hidden_test_labels_are_no_class(nodes):
    data = nodes(label=[0, 1, 0, 1, -1], split=["train", "train", "val", "val", "test"])
    assert (data.labels.tolist(), len(data.split(0).test)) == ([0, 1, 0, 1, -1], 0)


def test_missing_says_which_words_are_no_label(nodes):
    regions = ["NA", "EU", "AS", "", "Unknown"] * 2
    assert nodes(label=["NA", "red", "blue"] * 2).classes == ("blue", "red")
    assert nodes({"missing": ["empty"]}, label=regions).classes == ("AS", "EU", "NA", "Unknown")
    assert nodes({"missing": ["unknown"]}, label=regions).labels.tolist() == [2, 1, 0, -1, -1] * 2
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
def test_lists_of_labels(nodes, cells, noted):
    data = nodes(sign="\t", label=cells)
    assert (data.target, data.classes) == ("labels", ("a", "b"))
    assert_array_equal(data.labels, [[1, 1], [1, 1], [0, 1], [NAN, NAN]])
    assert noted(data, "label_lists", "label")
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
    columns = {"size, m": [1.5, 2], "size": [3, 4], "m": [5, 6]}
    assert nodes({"label": "size, m"}, ";", **columns).classes == ("size, m",)
    assert nodes({"label": "m,Size,M"}, ";", **columns).classes == ("m", "size, m")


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
    graph = load(
        graph=f"<graphml xmlns='http://graphml.graphdrawing.org/xmlns'><key id='price'/>"
        f"<graph>{node.format(1)}{node.format(2)}</graph></graphml>",
        label="price",
    )
    assert (graph.target, graph.labels.tolist()) == ("numbers", [[1.5], [2.5]])
