import sys

import numpy as np
import pytest

needs_rdkit = pytest.mark.needs("rdkit")
TABLE = """name,guess,SMILES,logS
ethanol,0.9,CCO ,1.1
benzene,-2,c1ccccc1,-1.6
salt,1,[Na+].[Cl-],0.8
"""


@needs_rdkit
def test_atoms_and_bonds_have_ogbs_codes(load, noted):
    data = load(smiles=TABLE, label="logS")
    assert (data.task, data.target, data.labels.tolist()) == (
        "graph",
        "numbers",
        [[1.1], [-1.6], [0.8]],
    )
    assert (list(data.ids), np.bincount(data.parts).tolist()) == (
        ["ethanol", "benzene", "salt"],
        [3, 6, 2],
    )
    assert data.features[[0, 2, 3, 9]].tolist() == [
        [5, 0, 4, 5, 3, 0, 2, 0, 0],
        [7, 0, 2, 5, 1, 0, 2, 0, 0],
        [5, 0, 3, 5, 1, 0, 1, 1, 1],
        [10, 0, 0, 6, 0, 0, 5, 0, 0],
    ]
    assert data.edge_attr.tolist() == [[0, 0, 0]] * 4 + [[3, 0, 1]] * 12
    assert (data.categories, data.arc_categories) == ((119, 5, 12, 12, 10, 6, 6, 2, 2), (5, 6, 2))
    assert noted(data, "column_left_out", "guess")


@needs_rdkit
def test_stereo_and_rare_values(load):
    data = load(smiles="smiles\nF/C=C/F\nN[C@H](C)F\n*[Os+8]\n")
    assert [1, 2, 0] in data.edge_attr.tolist()
    assert data.features[5, 1] in (1, 2)
    assert (data.features[8, 0], data.features[9, 3]) == (118, 11)


@needs_rdkit
@pytest.mark.parametrize(
    "text",
    ["CCO 1\nCC#N 0\n", "mol;y\nCCO;1\nCC#N;0\n", "y,canonical_smiles\n1,CCO\n0,CC#N\n"],
)
def test_the_column_is_found(load, text):
    data = load(smiles=("m.smi", text), **{"label": "y"} if "y" in text else {})
    assert (list(data.ids), data.labels.tolist()) == (["CCO", "CC#N"], [1, 0])


@needs_rdkit
def test_rows_that_do_not_parse_are_counted_and_named(load, capfd, noted):
    rows = ["CCO,a", "C1CC,z", "", ",b", "C C O,b", "CN,b", "CCé,a", "C(C)(C)(C)(C)C,a"]
    data = load(smiles="smiles,label\n" + "\n".join(rows))
    assert (list(data.ids), data.classes, data.labels.tolist()) == (
        ["CCO", "CN"],
        ("a", "b"),
        [0, 1],
    )
    note = noted(data, "unreadable_molecules")
    assert note.warning
    assert all(fact in note.text for fact in ("5 rows", "'C1CC'", "(3, 5, 6, 8, 9)"))
    assert capfd.readouterr().err == ""


@needs_rdkit
def test_no_scaffold_is_in_two_parts(load):
    rings = [("c1ccccc1", 10), ("C1CC1", 6), ("C1CCC1", 2), ("C1CCCC1", 1), ("c1ccncc1", 1)]
    rows = ["C" * n + f"{ring},{n}.5\n" for ring, count in rings for n in range(count)]
    data = load(smiles="smiles,label\n" + "".join(rows) + "CCO,\n")
    assert [part.tolist() for part in data.split(0)] == [[*range(16)], [16, 17], [18, 19]]


@needs_rdkit
def test_a_split_column_is_used_and_one_scaffold_is_not_split(load, noted):
    given = load(smiles="smiles,label,split\nC,1,test\nX,0,train\nN,0,train\nO,1,valid\n")
    assert [part.tolist() for part in given.split(0)] == [[1], [2], [0]]
    chains = load(smiles="smiles,label\n" + "".join(f"{'C' * n},{n}.5\n" for n in range(1, 11)))
    assert list(map(len, chains.split(0))) == [6, 2, 2]
    assert noted(chains, "no_scaffold_split").warning
    assert noted(chains, "no_scaffold_split").text.startswith("1 ")


@needs_rdkit
@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("drug,label\naspirin,1\n", "no column of SMILES among 'drug', 'label'"),
        ("smiles,label\naspirin,1\n", "row 2: RDKit can't read 'aspirin'"),
        ("mol,kind\nCCO,a\nCN,b\n", "is a header: pass --header"),
    ],
)
def test_refusals(load, text, fault):
    with pytest.raises(ValueError, match=fault):
        load(smiles=text)


@needs_rdkit
def test_names_beside_smiles_are_ids_and_no_label(load):
    data = load(smiles=("m.smi", "CCO ethanol\nCN methyl amine\nc1ccccc1 benzene\n"))
    assert (list(data.ids), data.classes) == (["ethanol", "methyl amine", "benzene"], ())


@needs_rdkit
def test_sdf_reads_as_the_table_does(load, tmp_path, noted):
    from rdkit import Chem

    rows = [
        ("alanine", Chem.CanonSmiles("C[C@H](N)C(=O)O"), 1.5),
        ("bad", "C(C)(C)(C)C", 0),
        ("butene", "C/C=C/C", -2),
    ]
    with Chem.SDWriter(tmp_path / "m.sdf") as writer:
        for name, smiles, value in rows:
            molecule = Chem.AddHs(Chem.MolFromSmiles(smiles))
            if name == "bad":
                molecule.GetAtomWithIdx(0).SetAtomicNum(9)
            molecule.SetProp("_Name", name)
            molecule.SetProp("logS", str(value))
            writer.write(molecule)
    data = load(smiles=tmp_path / "m.sdf", label="logS")
    table = "name,smiles,logS\n" + "".join("{},{},{}\n".format(*row) for row in rows[::2])
    assert (data.fingerprint, list(data.ids)) == (
        load(smiles=table, label="logS").fingerprint,
        ["alanine", "butene"],
    )
    note = noted(data, "unreadable_molecules")
    assert note.warning
    assert all(fact in note.text for fact in ("1 molecule (2)", "valence"))


def test_without_rdkit_the_extra_is_named(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "rdkit.Chem", None)
    with pytest.raises(ValueError, match=r"pip install 'thetasx\[molecules\]'"):
        load(smiles=TABLE)
