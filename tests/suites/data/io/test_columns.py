"""Labels, splits and features from a table of vertices."""

import numpy as np
import pytest

from suites.data import structure


def test_classes_are_ordered_and_missing_labels_join_no_split(nodes, noted):
    data = nodes(
        {"target": "classes"}, label=["10", "9.0", "", "NA", "?", "None", *["9", "10"] * 5]
    )
    assert data.classes == ("9", "10", "None")
    assert data.labels[:6].tolist() == [1, 0, -1, -1, -1, 2]
    assert sorted(np.concatenate(data.split(0))) == [0, 1, *range(5, 16)]
    assert "3 rows" in noted(data, "unlabelled_rows", "label").text
    assert "'None'" in noted(data, "class_of_one", "label").text


def test_spellings_of_one_label_are_merged_and_reported(nodes, noted):
    data = nodes(label=["Red", "red", " red ", "red.", "ｒｅｄ", "A", "a"])
    assert [data.classes[i] for i in data.labels] == ["red"] * 5 + ["A", "a"]
    assert "'Red', 'red.', 'ｒｅｄ'" in noted(data, "spellings_merged", "label").text


def test_each_kind_of_column(nodes, noted):
    data = nodes(
        size=[1, "n/a", 3, 2],
        flag=["TRUE", "false", "true", "true"],
        town=["Rome", "oslo", "", "Rome"],
        title=["p", "q", "r", "s"],
        remark=["ok"] * 4,
        void=[""] * 4,
        secret=[1, 2, 3, 4],
        label=list("abab"),
        flags={"ignore": ["SECRET"]},
    )
    root = 2**0.5
    expected = [[-root, 1, 0, 1], [0, 0, 1, 0], [root, 1, 0, 0], [0, 1, 0, 1]]
    np.testing.assert_allclose(data.features, expected, rtol=1e-6)
    assert data.features.dtype == np.float32
    for name in ("title", "remark", "void"):
        assert noted(data, "column_left_out", name)
    assert " 1 " in noted(data, "gaps_filled", "size").text


def test_text_of_many_values_is_left_out(nodes):
    data = nodes(age=range(130), word=[f"w{i % 65}" for i in range(130)])
    assert data.features.shape == (130, 1)
    assert (
        nodes({"allow": ["word"]}, word=[f"w{i % 65}" for i in range(130)]).features.shape[1] == 65
    )


@pytest.mark.parametrize("sentinel", [-999, -9999])
def test_a_sentinel_among_measurements_is_a_gap(nodes, sentinel):
    assert nodes(age=[10, 30, sentinel]).scaling.centre == [20]
    assert nodes(age=[-100, 28_100, sentinel]).scaling.centre == [14_000]
    assert nodes(debt=[-20_000, 20_000, sentinel]).scaling.centre == [sentinel / 3]


def test_words_among_measurements_are_asked_about(answers, tables):
    gap, ignored, words = answers(**tables(label="abab", age=[1, "ND", 3, 3]))
    assert (gap.scaling.fill, gap.classes) == ([7 / 3], ("a", "b"))
    assert (ignored.structural, words.features.shape) == (True, (4, 3))


def test_features_do_not_depend_on_labels(nodes):
    columns = {"age": [1, "", 7, 2], "town": list("xyxx")}
    first, second = (nodes(**columns, label=labels) for labels in ("aabb", ["b", "a", "", "a"]))
    np.testing.assert_array_equal(first.features, second.features)


@pytest.mark.parametrize("cell", ["#DIV/0!", "about 3", "inf", "1e39"])
def test_a_bad_number_is_refused(nodes, cell):
    with pytest.raises(ValueError, match=r"nodes\.csv, row 3: .* in column 'age'"):
        nodes(age=[1, cell, 3])


def test_default_features(load, monkeypatch):
    star = "0,1\n0,2\n0,3\n"
    degree = [[0, 1], [1, 0], [1, 0], [1, 0]]
    assert load(edges=star).features.toarray().tolist() == np.hstack([degree, np.eye(4)]).tolist()
    monkeypatch.setattr(structure, "MOST_INDICATORS", 3)
    assert load(edges=star).features.toarray().tolist() == degree


@pytest.mark.parametrize(
    "columns",
    [
        {"Split": ["Train", "training", "valid", "test", "", "test"]},
        {"set": ["train", "train", "dev", "test", "unlabeled", "test"]},
        {"splits": ["train", "train", "val", "test", "", "test"]},
        {"is_train": "110000", "valid_mask": "001000", "test_idx": "000101"},
        {"train": "110000", "val": "001000", "test": "000101"},
        {
            "train_mask": [1, 1, 0, 0, 0, 0],
            "val_mask": [False, False, True, False, False, False],
            "test_mask": [0, 0, "", 1, 0, 1],
        },
    ],
)
def test_a_stored_split_is_used_and_is_no_feature(nodes, columns, noted):
    data = nodes(label=[*"ababa", ""], age=range(6), **columns)
    assert [part.tolist() for part in data.split(0)] == [[0, 1], [2], [3]]
    assert data.features.shape == (6, 1)
    assert " 1 " in noted(data, "rows_in_no_split").text


def test_several_columns_are_several_splits_and_the_flag_picks_one(nodes):
    columns = {
        "label": "ababab",
        "a": ["train", "val", "test"] * 2,
        "b": ["test", "val", "train"] * 2,
    }
    both, second = nodes(**columns), nodes({"split": "b"}, **columns)
    assert [split.test.tolist() for split in both.stored_splits] == [[2, 5], [0, 3]]
    assert [split.test.tolist() for split in second.stored_splits] == [[0, 3]]
    assert both.structural
    assert second.structural


def test_a_column_of_folds_is_asked_about(answers, tables):
    folds, ignored, feature = answers(**tables(label="ab" * 6, fold=[0, 1, 2] * 4))
    assert [split.test.tolist() for split in folds.stored_splits] == [
        [*range(n, 12, 3)] for n in range(3)
    ]
    assert (ignored.stored_splits, ignored.structural, feature.structural) == ((), True, False)


@pytest.mark.parametrize(
    "columns",
    [{"is_train": "111100"}, {"is_test": "000011"}, {"set": ["train"] * 4 + ["holdout"] * 2}],
)
def test_a_split_in_two(nodes, columns):
    (split,) = nodes(label="ababab", **columns).stored_splits
    assert (split.train.tolist(), split.test.tolist()) == ([0, 1, 2, 3], [4, 5])


def test_categories_that_resemble_a_split_are_features(nodes):
    assert nodes(dept=["sales", "training", "dev", "hr", "ops"] * 2).features.shape == (10, 5)
    assert nodes({"allow": ["set"]}, set=["train", "test"] * 2).features.shape == (4, 2)


def test_a_lone_column_called_training_is_a_feature(nodes):
    assert nodes(label="abab", training=[0, 0, 1, 1]).features.shape == (4, 1)


def test_gephis_label_is_a_name(load):
    nodes = "Id,Label,modularity_class\n0,Ann,1\n1,Bob,0\n2,Eve,1\n"
    assert load(edges="Source,Target\n0,1\n", nodes=nodes).classes == ()
    data = load(edges="Source,Target\n0,1\n", nodes=nodes, label="modularity_class")
    assert (data.classes, data.structural) == (("0", "1"), True)


def test_validation_comes_out_of_training_where_there_is_none(nodes):
    train, validation, test = nodes(label="ab" * 6, split=["train"] * 10 + ["test"] * 2).split(0)
    assert sorted([*train, *validation]) == list(range(10))
    assert sorted(validation % 2) == [0, 1]
    assert test.tolist() == [10, 11]


@pytest.mark.parametrize(
    ("table", "given", "fault"),
    [
        ("id,label\n0,a\n1,b\n0,a\n", {}, "row 4: '0' in column 'id' is an id for the second"),
        ("id,label\n0,a\n1,b\n,a\n", {}, "row 4: an empty cell in column 'id'"),
        ("id,label\n0,a\n1,b\n", {"label": "kind"}, "no column 'kind'; its columns are 'id', "),
        ("0,a\n1,b\n", {"label": "1"}, "is also the id; positions count from 1"),
        ("id,label,label\n0,a,a\n1,b,b\n", {}, "columns 2 and 3 are both called 'label'"),
        ("id,label\n0,\n1,\n", {}, "holds no label"),
        ("id,age\n0,1\n1,2\nTotal,3\n", {}, "row 4: this is a row of totals"),
        ("id,label,split\n0,a,train\n1,b,tset\n", {}, "row 3: 'tset' in column 'split'"),
        ("id,label,split\n0,a,train\n1,b,train\n", {}, "needs labelled rows to train and to test"),
        ("id,label,train_mask,test_mask\n0,a,1,0\n1,b,1,1\n", {}, "row 3: .* a second part"),
        ("paper,2019,topic\n0,5,a\n1,6,b\n", {"label": "3"}, "is a header: pass --header"),
    ],
)
def test_refusals(load, table, given, fault):
    with pytest.raises(ValueError, match=fault):
        load(edges="0,1\n", nodes=table, **given)


def test_a_vertex_may_be_called_total(load):
    assert load(edges="from,to\na,total\n", nodes="id,label\na,x\ntotal,y\n").classes == ("x", "y")


def test_the_id_column_can_be_named(load, arcs):
    data = load(
        edges="5,6\n", nodes="age,key,y\n1,6,a\n2,5,b\n", id="key", label="Y", directed=True
    )
    assert arcs(data) == {(1, 0): 1}
    assert data.features.tolist() == [[-1], [1]]
