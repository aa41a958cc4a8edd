"""ARFF, MATLAB and LIBSVM files."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

from kexp import KernelRidge
from kexp.core.errors import InputError
from kexp.datasets.readers.libsvm import is_libsvm

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 3)).round(3) * (RNG.random((40, 3)) < 0.7)
Y = (X @ [1, -2, 0.5] + RNG.normal(size=40) / 10).round(3)


def make_mat(options=None, **variables):
    savemat(buffer := io.BytesIO(), variables, **options or {})
    return buffer.getvalue()


def make_libsvm(X, y, zero_based=False):
    dump_svmlight_file(X, y, buffer := io.BytesIO(), zero_based=zero_based, comment="A table")
    return buffer.getvalue()


def make_arff(declarations, *rows):
    lines = ["% A table", "@RELATION 'a table'", *(f"@ATTRIBUTE {text}" for text in declarations)]
    return "\n".join([*lines, "", "@DATA", *rows]) + "\n"


def make_serializations(X, y):
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=y)
    frame.to_excel(workbook := io.BytesIO(), index=False)
    label_type = "{-1,1}" if y.dtype.kind == "i" else "numeric"
    declarations = ["a real", "b\tNUMERIC", "c integer [0, 9]", f"y {label_type}"]
    rows = frame.to_csv(index=False, header=False).split()
    sparse_rows = [
        ",".join(f"{j} {cell}" for j, cell in enumerate(row.split(",")) if float(cell))
        for row in rows
    ]
    return {
        "csv": frame.to_csv(index=False),
        "xlsx": workbook.getvalue(),
        "arff": make_arff(declarations, *rows),
        "arff in utf-16": make_arff(declarations, *rows).replace("\n", "\r\n").encode("utf-16"),
        "sparse arff": make_arff(declarations, *(f"{{{row}}}" for row in sparse_rows)),
        "libsvm": make_libsvm(X, y),
        "zero-based libsvm": gzip.compress(make_libsvm(X, y, zero_based=True)),
        "mat": make_mat(y=y, X=X, ridge=0.1, description="A table"),
        "mat with one matrix": make_mat({"do_compression": True}, data=frame.to_numpy()),
        "mat with examples as columns": make_mat(P=X.T, T=y),
        "mat with a sparse matrix": make_mat(fea=sparse.csc_array(X), gnd=y),
        "mat with a struct": make_mat(data={"X": X, "y": y}),
        "mat with vectors": make_mat(y=y, **dict(zip("abc", X.T, strict=True))),
        "mat version 4": make_mat({"format": "4"}, X=X, y=y.astype(float)),
    }


@pytest.mark.parametrize("y", [Y, np.where(Y > 0, 1, -1)], ids=["regression", "classification"])
def test_every_format_gives_the_same_predictions(load_content, request, y):
    expected = KernelRidge(sigma=2, ridge=0.1).fit(X[:30], y[:30]).predict(X[30:])
    for name, content in make_serializations(X, y).items():
        data = load_content(content)
        assert data.task == request.node.callspec.id, name
        assert np.array_equal(data.y_test, y[30:]), name
        model = KernelRidge(sigma=2, ridge=0.1).fit(data.X_train, data.y_train)
        assert np.allclose(model.predict(data.X_test), expected, rtol=0, atol=1e-12), name


def test_arff_declarations_decide_the_column_types(load_content):
    declarations = [
        "'zip code' { 1, 2, '3'} % coded as numbers",
        "'owner\\'s note' string",
        "when date \"dd 'of' MMM yyyy HH:mm\"",
        "stamp date",
        "x real",
        "class{1,2,3}",
    ]
    rows = [
        "1, 'a, 5%', '02 of Jan 1970 12:00', 1970-01-03T06:00:00, 2, 3 % a comment",
        "% between the rows",
        "2, 007, '03 of Jan 1970 00:00', 1970-01-04T00:00:00, ?, 1",
        "3, \"a, 5%\", '04 of Jan 1970 00:00', 1970-01-05T00:00:00, 4, 2",
    ]
    content = make_arff(declarations, *rows)
    data = load_content(content, test=content)
    assert data.feature_names == [
        *(f"zip code={code}" for code in "123"),
        *("owner's note=007", "owner's note=a, 5%", "when", "stamp", "x"),
    ]
    assert data.X_train.tolist() == [
        [1, 0, 0, 0, 1, 1.5, 2.25, 2],
        [0, 1, 0, 1, 0, 2, 3, 3],
        [0, 0, 1, 0, 1, 3, 4, 4],
    ]
    assert (data.task, data.y_test.tolist()) == ("classification", [3, 1, 2])
    assert load_content(content, task="regression").y_train.tolist() == [3, 1]


def test_a_sparse_arff_row_defaults_to_the_first_label(load_content):
    content = make_arff(["x real", "y {mean,other}"], "{0 1,1 other}", "{0 2, 1 other}", "{}")
    data = load_content(content, test=content)
    assert data.X_train.tolist() == [[1], [2], [0]]
    assert data.y_train.tolist() == ["other", "other", "mean"]


def test_a_libsvm_test_file_may_omit_or_add_inputs(load_content):
    training = "1 1:5 3:7\n-1 2:6\n"
    assert load_content(training, test="1 1:2\n-1\n").X_test.tolist() == [[2, 0, 0], [0, 0, 0]]
    assert load_content(training, test="1 qid:4 3:2 9:1 # a note\n").X_test.tolist() == [[0, 0, 2]]


def test_a_column_of_times_is_not_libsvm(load_content):
    data = load_content("1.5 06:00\n2.5 12:00\n0.5 18:00\n3.5 21:00\n", target=0)
    assert data.X_train.tolist() == [[0.25], [0.5], [0.75]]


@pytest.mark.parametrize("content", [b"12:30 13:45\n11:10 14:20\n", b"1:30.5 2\n1:31.5 3\n"])
def test_rows_that_start_with_a_time_are_not_libsvm(content):
    assert not is_libsvm(content)


def test_matlab_labels_may_be_a_cell_array(load_content):
    labels = np.where(Y > 0, "high", "low").astype(object)
    data = load_content(make_mat(meas=X, species=labels, names=np.array([*"abc"], dtype=object)))
    assert data.feature_names == ["meas1", "meas2", "meas3"]
    assert data.y_test.tolist() == labels[30:].tolist()


def test_a_matlab_test_file_may_have_other_variable_names(load_content):
    data = load_content(make_mat(X=X, y=Y), test=make_mat(Xtest=X[:5], ytest=Y[:5]))
    assert np.array_equal(data.X_test, X[:5]) and np.array_equal(data.y_test, Y[:5])


def test_the_variables_key_selects_matlab_variables(load_content):
    content = make_mat(X=X, y=Y, other=X + 1)
    assert np.array_equal(load_content(content, variables=["other", "y"]).X_test, X[30:] + 1)
    with pytest.raises(InputError, match="has no array 'x'"):
        load_content(content, variables="x")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (make_arff(["x real", "y {a,b}"], "1,a", "2,c"), "line 8: '2,c' has a value that"),
        (make_arff(["x real", "y real"], "1,2", "3,4,5%"), "line 8.*match the 2 attributes"),
        (make_arff(["x real", "y real"], "a,2", "b,3"), "line 7: 'a' in column 'x' is not a num"),
        (make_arff(["x real", "y real"], "1,2", "'3,4"), "line 8.*not valid ARFF"),
        (make_arff(["x date yyyy-MM-dd", "y real"], "2024-13-01,2"), "line 7.*date format"),
        (make_arff(["x relational"]), "line 3.*needs a name, and then numeric"),
        (make_arff(["x real"]), "no rows after @data"),
        ("@relation r\n@attribute x real\n", "no @data line"),
        ("1 2:1 1:3\n", "as LIBSVM.*sorted"),
        ("1:0.5 2:0.3\n1:0.1 3:7\n", "line 1 has LIBSVM's index:value pairs but no label"),
        ("# rows\n 2:1\n-1 1:1 2:4\n", "line 2 has LIBSVM's.*no label"),
        ("1 1:5\r\n\r\n1:2 3:7\r\n", "line 3 has LIBSVM's.*no label"),
        ("1 1:1 900000:3\n", "the limit is 100,000"),
        (make_mat(X=X, y=Y, Xt=X[:5], yt=Y[:5]), r"X \(40×3\), y \(1×40\), Xt.*data.variables"),
        (make_mat(X=X, Y=X), "data.variables"),
        (make_mat(X=X, y=Y[:9]), "no common number of rows"),
        (make_mat(X=X * 1j), "complex128"),
        (make_mat(X=X, y=Y)[:300], "as a MATLAB file"),
        (b"MATLAB 7.3 MAT-file" + bytes(600), "-v7"),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else "bytes",
)
def test_an_invalid_file_error_names_the_cause(load_content, content, message):
    with pytest.raises(InputError, match=message):
        load_content(content)


def test_a_column_of_ratios_is_not_libsvm():
    assert not is_libsvm(b"16:9\n4:3\n")
