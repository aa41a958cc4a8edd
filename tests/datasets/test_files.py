"""Each serialization of one table loads as that table; an ambiguous file raises an error."""

import bz2
import gzip
import io
import re
import unicodedata

import hypothesis
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xlwt
from hypothesis import strategies as st

from kexp.core.errors import InputError
from kexp.datasets import disk, load_dataset
from kexp.datasets.readers.formats import READERS, register_reader
from kexp.datasets.tabular.table import build_table

CLEAN = "größe,b,y\n1.5,-20,0.25\n2.25,1300,0.5\n-0.125,7,4\n8,40.5,1e-3\n"
HEADER, BODY = CLEAN.split("\n", 1)
VALUES = [[1.5, -20, 0.25], [2.25, 1300, 0.5], [-0.125, 7, 4], [8, 40.5, 0.001]]
FRAME = pd.DataFrame(VALUES, columns=["größe", "b", "y"])
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
SPACES = CLEAN.replace(",", "   ")


def get_values(data):
    X, y = np.vstack([data.X_train, data.X_test]), np.concatenate([data.y_train, data.y_test])
    return np.column_stack([X, y]).tolist()


def load_from_memory(content):
    settings = {"source": "file", "path": "/table.csv", "scale": False, "split": "ordered"}
    return load_dataset(settings, 0, files={"/table.csv": content})


def write_to_bytes(write, **arguments):
    write(buffer := io.BytesIO(), **arguments)
    return buffer.getvalue()


def make_npy(array):
    return write_to_bytes(lambda file: np.save(file, array))


def make_xlsx(**sheets):
    def write(file):
        with pd.ExcelWriter(file) as writer:
            for name, frame in sheets.items():
                frame.to_excel(writer, sheet_name=name, index=False)

    return write_to_bytes(write)


def make_xls():
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("data")
    for (i, j), cell in np.ndenumerate(np.array([FRAME.columns, *VALUES], dtype=object)):
        sheet.write(i, j, cell)
    return write_to_bytes(workbook.save)


def add_row_labels(header, label, sep=","):
    lines = (f"{label.format(i)}{sep}{row}" for i, row in zip("3712", BODY.split(), strict=True))
    return "\n".join([header, *lines]).replace(",", sep)


FILES_WITH_HEADER = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1300", "1.300"),
    "thousands commas": CLEAN.replace("1300", '"1,300"'),
    "thousands spaces": SEMICOLONS.replace("1300", "1\u202f300"),
    "quoted decimal commas": re.sub(r"[^;\n]+", r'"\g<0>"', SEMICOLONS).replace(";", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": SEMICOLONS.replace(";", "\t"),
    "tabs for alignment": CLEAN.replace(",", "\t").replace("\t7", "\t\t7"),
    "spaces and one tab": re.sub(r" +(?=\S+\n)", "\t", SPACES),
    "pipes": CLEAN.replace(",", "|"),
    "runs of spaces": SPACES.replace("\n", " \n  "),
    "spaces and decimal commas": SEMICOLONS.replace(";", " "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "quoted names": '"größe", "b" ,"y"\n' + BODY,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in the rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "other notations": CLEAN.replace("-20", "(20)").replace("-0.", "−.").replace("e-", "D-"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.strip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n"),
    "blank rows of separators and spaces": CLEAN.replace("\n", "\n,,\n  \n"),
    "title": "Results, 2024\n\n" + CLEAN,
    "title from a spreadsheet": "Results 2024,,\nMade on,2024-01-31,\n,,\n" + CLEAN,
    "title as wide as the table": "My test results\n" + SPACES,
    "comments": "# a, b, c\n" * 300 + CLEAN.replace("\n8,", "\n# 1,2,3\n8,"),
    "names in a comment": "# " + SPACES,
    "names after a label": "Data: " + SPACES,
    "declared names": "@relation r\n@attribute größe real\n@attribute b real[0,1]\n"
    "@attribute y real\n@data\n" + BODY,
    "declared separator": "sep=;\n" + SEMICOLONS,
    "units under the names": f"{HEADER}\n(m),(s),(kg)\n{BODY}",
    "footer": CLEAN + "\nSource: a survey\n",
    "totals": CLEAN + "Total,1327.5,4.751\n",
    "several summaries": CLEAN + "Total,1327.5,4.751\nAverage,331.9,1.2\nMax,1300,4\n",
    "totals over a footnote": CLEAN + ",,\nTotal,1327.5,4.751\nSource: a survey,,\n",
    "totals labeled in a later column": CLEAN + ",Total:,4.751\n",
    "totals without a label": CLEAN + ",1327.5,4.751\n",
    "footnotes with commas": CLEAN + "\nOffice of Surveys, 2023\nPrinted in May, by hand\n",
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "joined identifier": add_row_labels("CustomerID," + HEADER, "7{}"),
    "pandas index": FRAME.set_axis([3, 0, 9, 1]).to_csv(),
    "pandas index, saved twice": FRAME.reset_index(names="Unnamed: 0").to_csv(),
    "named index": add_row_labels("ID," + HEADER, "{}"),
    "R's write.csv": add_row_labels('"",' + HEADER, '"car {}"'),
    "R's write.table": add_row_labels(HEADER, '"{}"', " "),
    "R's write.table with row names": add_row_labels(HEADER, '"car {}"', " "),
    "gzip": gzip.compress(SEMICOLONS.encode("utf-16")),
    "xlsx": make_xlsx(notes=pd.DataFrame(["Read me"]), data=FRAME),
    "xlsx with an offset and an index": write_to_bytes(FRAME.to_excel, startrow=3, startcol=2),
    "xls": make_xls(),
    "parquet": write_to_bytes(FRAME.to_parquet),
    "parquet with an index": write_to_bytes(FRAME.set_axis([3, 0, 9, 1]).to_parquet),
    "structured npy": make_npy(np.array(list(map(tuple, VALUES)), [(n, float) for n in FRAME])),
}
FILES_WITHOUT_HEADER = {
    "commas": BODY,
    "semicolons": SEMICOLONS.split("\n", 1)[1],
    "spaces": BODY.replace(",", " "),
    "title": "Results\n" + BODY,
    "pandas' own names": pd.DataFrame(VALUES).to_csv(index=False),
    "pandas' own names and index": pd.DataFrame(VALUES).to_csv(),
    "npy": make_npy(np.array(VALUES)),
    "big-endian npy": make_npy(np.array(VALUES, dtype=">f8")),
}


@pytest.mark.parametrize("variant", FILES_WITH_HEADER)
def test_a_table_is_equal_in_every_serialization(load_content, variant):
    data = load_content(FILES_WITH_HEADER[variant])
    assert get_values(data) == VALUES
    assert (data.feature_names, data.target_names) == (["größe", "b"], ["y"])


@pytest.mark.parametrize("variant", FILES_WITHOUT_HEADER)
def test_a_table_without_names_keeps_its_first_row(load_content, variant):
    assert get_values(load_content(FILES_WITHOUT_HEADER[variant])) == VALUES


@pytest.mark.parametrize("sep", [",", ";", "\t", " "])
@hypothesis.settings(max_examples=10, derandomize=True, deadline=None)
@hypothesis.given(
    seed=st.integers(0, 2**32 - 1),
    shape=st.tuples(st.integers(4, 400), st.integers(2, 5)),
    exponent=st.integers(-20, 20),
    has_decimal_comma=st.booleans(),
    has_header=st.booleans(),
)
def test_random_numbers_round_trip_exactly(
    sep, seed, shape, exponent, has_decimal_comma, has_header
):
    values = np.random.default_rng(seed).normal(size=shape) * 10.0**exponent
    decimal = "," if has_decimal_comma and sep != "," else "."
    frame = pd.DataFrame(values).add_prefix("c")
    text = frame.to_csv(sep=sep, decimal=decimal, index=False, header=has_header)
    assert get_values(load_from_memory(text.encode())) == values.tolist()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@hypothesis.settings(max_examples=20, derandomize=True, deadline=None)
@hypothesis.given(accents=st.lists(st.sampled_from("àäçéèíñöøüßšœ°²µ€"), min_size=1, max_size=3))
def test_a_short_file_with_few_accents_is_decoded(encoding, accents):
    name = "a" + "x".join(accents)
    data = load_from_memory(f"{name},b,y\n{BODY}".encode(encoding))
    assert data.feature_names == [name, "b"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_in_the_last_row_of_a_long_file_is_decoded(encoding):
    text = "x,y\n" + "1.5,tea\n2.5,milk\n" * 10_000 + "3.5,café\n"
    assert load_from_memory(text.encode(encoding)).y_test[-1] == "café"


def test_a_registered_reader_is_selected_by_content(load_content):
    @register_reader("raw_float64", lambda content: content.startswith(b"F64\0"))
    def read_raw_float64(content, file_name, options):
        columns = np.frombuffer(content[4:]).reshape(-1, 3).T
        return build_table(file_name, "raw float64", [], [pa.array(column) for column in columns])

    try:
        data = load_content(gzip.compress(b"F64\0" + np.array(VALUES).tobytes()), sep="tab")
    finally:
        READERS.unregister("raw_float64")
    assert get_values(data) == VALUES
    assert "data.sep does not apply to table.csv (raw float64)." in data.notes


def test_a_long_file_is_read_and_validated_completely(load_content):
    values = np.random.default_rng(0).normal(size=(150_000, 3)).round(3)
    text = pd.DataFrame(values, columns=list("aby")).to_csv(index=False)
    data = load_content(text, scale=True)
    train = values[:112_500, :2]
    assert np.allclose(data.X_test, (values[112_500:, :2] - train.mean(0)) / train.std(0))
    assert np.allclose(data.preprocessor.unscale_inputs(data.X_train), train)
    with pytest.raises(InputError, match="line 150002: 'oops' in column 'a'"):
        load_content(text + "oops,1,2\n")


@pytest.mark.parametrize("target", ["y", "Y", " y", 2, -1])
def test_a_target_is_found_in_any_case_and_without_surrounding_spaces(load_content, target):
    assert load_content(CLEAN.replace("y\n", "y \n"), target=target).target_names == ["y"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "a,b,c,d,e,f\n" + "3,2,3,4,5,6,7\n5,2,3,4,5,6,7\n",
            "line 1 has 6 names.* 7 fields.*skip_rows=1",
        ),
        ("a b\n" + "0.5 2 3\n0.7 2 3\n", "line 1 has 2 names.* 3 fields"),
        ("a,b,c,d\n" + BODY, "line 1 has 4 names.* 3 fields"),
        (CLEAN + "1,2\n", "line 6 has 2 fields, but other rows have 3"),
        (HEADER + "\n1,2,3,4\n" + BODY, "line 2 has 4 fields"),
        (CLEAN.replace("\n8", "\nword\n8"), "line 5 has 1 fields"),
        ('x,y\n1,a\n2,"b\n3,a\n4,b\n', "line 3 has a quotation mark"),
        (CLEAN + CLEAN, "line 6: 'y' in column 'y' is not a number"),
        ("0,1\n0.5,1.6\n1,2.7\n", "line 1 could be names or data"),
        ("x,1,2\n" + BODY, "line 1 could be names or data.*data.header"),
        ("land,2019,2020\na,1.5,2\nb,2.5,3\nc,1,1\n", "line 1 could be names or data"),
        ("x\ty\n1,234\t1\n2,500\t2\n", "column 'x'.*'1,234'.*data.decimal"),
        ("x;y\n1.234;1\n2.500;2\n", "column 'x'.*'1.234'.*data.decimal"),
        ("value\n1,5\n2,25\n", "one number or two.*data.decimal=comma"),
        ("".join(f"{i},{i % 3}.5,{i % 7}\n" for i in range(12)), r"row numbers or an input.*\[1\]"),
        ("y\n1\n2\n3\n", "no input column.*data.lags"),
        ("x,day\n1,2024-01-01\n2,2024-01-02\n", "'day', holds dates.*data.target"),
        ("", "has no rows"),
        (HEADER, "no rows of data"),
        (bz2.compress(CLEAN.encode()), "is an archive.*Unpack it"),
        (b"a,\x81\x8d\n1,2\n3,4\n", "not text in UTF-8.*data.encoding"),
        (CLEAN + "cut short,3\n", "line 6 has 2 fields"),
        (CLEAN.encode("utf-16-le"), "zero bytes.*data.encoding"),
        ("<!DOCTYPE html>\n<p>Not found", "HTML"),
        ("1," * 100_001, "the limit is 100,000"),
        (gzip.compress(CLEAN.encode())[:-9], "as gzip"),
        (FILES_WITH_HEADER["xlsx"][:900], "as an Excel workbook"),
        (FILES_WITH_HEADER["parquet"][:900], "as Parquet"),
        (make_npy(np.array([{}, {}])), "as a NumPy array"),
        (make_npy(np.ones((2, 2, 2))), r"shape \(2, 2, 2\)"),
        (write_to_bytes(FRAME.assign(b=[[1]] * 4).to_parquet), "column 'b' holds list"),
        (make_xlsx(one=FRAME, two=FRAME), r"data.sheet to one of \['one', 'two'\]"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_an_invalid_file_error_names_the_location_cause_and_fix(load_content, content, message):
    with pytest.raises(InputError, match=message):
        load_content(content)


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        ("a,b\n" + BODY, {"skip_rows": 1}),
        ("1 2\n\n3\n" + CLEAN, {"skip_rows": 3}),
        ("400,410,420\n" + BODY, {"header": True}),
        ("x,1,2\n" + BODY, {"header": True}),
        (CLEAN.replace(",", ":"), {"sep": ":"}),
        (CLEAN.encode("utf-16-le"), {"encoding": "utf-16-le"}),
        (make_xlsx(one=FRAME + 1, Two=FRAME), {"sheet": "two"}),
        (make_xlsx(one=FRAME + 1, two=FRAME), {"sheet": 1}),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_a_data_key_resolves_the_ambiguity(load_content, content, settings):
    assert get_values(load_content(content, **settings)) == VALUES


def test_the_decimal_key_decides_between_decimals_and_thousands(load_content):
    text = "x\ty\n1,234\t1\n2,500\t2\n"
    assert load_content(text, decimal="comma").X_train[0, 0] == 1.234
    assert load_content(text, decimal="point").X_train[0, 0] == 1234
    assert load_content("v\n1,5\n2,25\n3\n4\n", decimal="comma", lags=1).y_train.tolist() == [
        2.25,
        3,
    ]


def test_a_number_that_is_both_a_name_and_a_position_is_rejected(load_content):
    with pytest.raises(InputError, match="-2 for '1', or -3 for '0'"):
        load_content(FILES_WITHOUT_HEADER["pandas' own names and index"], target=1)


def test_a_test_file_is_matched_by_name(load_content):
    data = load_content(CLEAN, test="Y;extra;b;GRÖSSE\n9,5;x;2;1\n")
    assert get_values(data) == [*VALUES, [1, 2, 9.5]]
    with pytest.raises(InputError, match=r"test\.csv lacks the column 'b'"):
        load_content(CLEAN, test="größe,y\n1,2\n")
    with pytest.raises(InputError, match="no header, and columns are matched by name"):
        load_content(CLEAN, test=BODY)
    assert get_values(load_content(BODY, test=BODY)) == VALUES * 2


def test_a_changed_file_or_result_never_comes_from_the_cache(load_content):
    load_content(CLEAN, test=CLEAN).y_train[:] = 0
    assert get_values(load_content(CLEAN, test=CLEAN)) == VALUES * 2
    assert load_content(CLEAN.replace("1.5", "1.6"), test=CLEAN).X_train[0, 0] == 1.6


def test_a_file_too_large_for_memory_is_rejected_before_it_is_unzipped(load_content, monkeypatch):
    monkeypatch.setenv("KEXP_MEMORY_GB", "0.01")
    with pytest.raises(InputError, match=r"Reading table\.csv needs"):
        load_content(gzip.compress(b"1,2\n" * 1_000_000))


@pytest.mark.parametrize(
    ("name", "row_count", "input_count", "first_target"),
    [
        ("mcycle.csv", 133, 1, 0),
        ("synth.tr", 250, 2, 0),
        ("synth.te", 1000, 2, 0),
        ("banana.dat", 5300, 2, -1),
        ("winequality-red.csv", 1599, 11, 5),
        ("ENB2012_data.xlsx", 768, 9, 21.33),
        ("Concrete_Data.xls", 1030, 8, 79.98611076),
        ("yacht_commented.data", 308, 6, 0.11),
        ("Folds5x2_pp.csv", 9568, 4, 463.26),
        ("kin40k.csv.gz", 40_000, 8, 1.4012),
        ("kin40k_test_mask.csv.gz", 40_000, 9, 0),
    ],
)
def test_public_tables_load_without_settings(
    load_content, shared_data, name, row_count, input_count, first_target
):
    features = list(range(input_count))  # ENB2012 has a second result, which is no default input
    content = (shared_data / "tables" / name).read_bytes()
    values = np.array(
        get_values(load_content(content, features=features if "ENB" in name else None))
    )
    assert values.shape == (row_count, input_count + 1)
    assert values[0, -1] == first_target


def test_public_series_and_reference_sets_load_exactly(load_content, shared_data):
    for path in (shared_data / "series").iterdir():
        data = load_dataset({"source": "file", "path": str(path), "lags": 1}, 0)
        assert [*data.y_train, *data.y_test] == np.loadtxt(path)[1:].tolist()
    for path in (shared_data / "nist").iterdir():
        data = load_content(path.read_bytes(), skip_rows=60, target=0)
        assert get_values(data) == np.roll(np.loadtxt(path, skiprows=60), -1, axis=1).tolist()


def test_a_wrong_encoding_is_rejected_and_not_replaced_by_a_guess(load_content):
    with pytest.raises(InputError, match="not text in utf-8"):
        load_content(CLEAN.encode("cp1252"), encoding="utf-8")


@pytest.mark.parametrize("last_row", ["Max,4,5", "average,4,5", ",6,7"])
def test_a_last_row_that_only_resembles_a_summary_is_retained(load_content, last_row):
    data = load_content(f"name,x,y\naverage,1,1\nAnn,2,2\nAnn,3,3\n{last_row}\n")
    assert data.y_test.tolist() == [float(last_row[-1])]


@pytest.mark.parametrize("settings", [{}, {"categorical": "code"}])
def test_a_combining_accent_does_not_add_a_category(load_content, settings):
    data = load_content("code,y\n" + "\u00e9,1\ne\u0301,2\nf,3\n" * 4, **settings)
    assert data.feature_names == ["code=f", "code=\u00e9"]


def test_a_text_only_in_a_dropped_row_is_not_a_category(load_content):
    data = load_content("c,x,y\n" + "red,1,1\nblue,2,2\n,3,3\n" * 9 + "green,1,\n")
    assert data.preprocessor.columns[0].categories == ["blue", "red"]


def test_a_key_unsupported_by_the_format_is_reported(load_content):
    notes = load_content(write_to_bytes(FRAME.to_parquet), skip_rows=2).notes
    assert "data.skip_rows does not apply to table.csv (Parquet)." in notes
    assert not any(
        "does not apply" in note for note in load_content("title\n" + CLEAN, skip_rows=1).notes
    )


def test_category_codes_are_consistent_across_the_blocks_of_a_long_file(load_content):
    categories = np.repeat(["tin", "zinc", "iron", "tin"], 60_000)
    frame = pd.DataFrame({"metal_id": categories, "x": 1.25, "y": np.arange(len(categories))})
    data = load_content(frame.to_csv(index=False) + "Total,1,2\n", test_size=0.1)
    assert data.feature_names == ["metal_id=iron", "metal_id=tin", "metal_id=zinc", "x"]
    one_hot = np.vstack([data.X_train, data.X_test])[:, :3]
    assert np.array_equal(one_hot, categories[:, None] == np.array(["iron", "tin", "zinc"]))


def test_a_file_that_is_read_in_chunks_is_unchanged(tmp_path, monkeypatch):
    content = np.random.default_rng(0).bytes(1001)
    (tmp_path / "file").write_bytes(content)
    monkeypatch.setattr(disk, "CHUNK_BYTES", 100)
    assert disk.read_file_bytes(tmp_path / "file") == content
