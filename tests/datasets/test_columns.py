"""Parsing of numbers, dates, categories and missing values, and the notes that report it."""

import io

import numpy as np
import pandas as pd
import pytest

from kexp.core.errors import InputError


def make_csv(*cells, name="x"):
    return f"{name};y\n" + "".join(f"{cell};{i}.5\n" for i, cell in enumerate(cells))


def test_text_is_one_hot_encoded_from_the_training_rows(load_content):
    data = load_content(make_csv("red", "None", " Red", "red", "", "red", "green", "None"))
    assert data.feature_names == ["x=None", "x=red"]
    assert data.X_train.tolist() == [[0, 1], [1, 0], [0, 1], [0, 1], [0, 1], [0, 1]]
    assert data.X_test.tolist() == [[0, 0], [1, 0]]
    assert data.test_inputs["x"].tolist() == ["green", "None"]
    assert any("categories that no training row has" in note for note in data.notes)


def test_short_codes_and_named_columns_retain_their_spelling(load_content):
    assert load_content(make_csv("a", "A", "a", "A")).feature_names == ["x=A", "x=a"]
    assert load_content(make_csv("01", "1", "5more", "1"), categorical="x").feature_names == [
        "x=01",
        "x=1",
        "x=5more",
    ]


@pytest.mark.parametrize("missing_text", ["", "NA", "?", " n/a ", "-", "#DIV/0!", "-999", "lost"])
@pytest.mark.parametrize("sep", ";,")
def test_a_missing_input_gets_the_training_mean(load_content, missing_text, sep):
    text = make_csv(1, missing_text, 5, 2, 2, 5, 1000, missing_text).replace(";", sep)
    data = load_content(text, missing=[-999, "lost"])
    assert (data.X_train[1, 0], data.X_test[1, 0]) == (3, 3)
    assert "Missing values filled from the training rows: 2, in 'x'." in data.notes


def test_rows_without_a_target_are_dropped(load_content):
    data = load_content("x,y\n1,10\n2,\nsubtitle,NA\n4,40\n\n5,50\n6,60\n")
    assert data.X_train.ravel().tolist() == [1, 4, 5]
    assert "Rows of table.csv dropped for a missing target: 2." in data.notes


@pytest.mark.parametrize("invalid_text", ["oops", "12 kg", "<0.5", "inf", "1.2.3"])
@pytest.mark.parametrize("row_index", [0, 1, 3])
def test_one_invalid_cell_does_not_make_a_column_categorical(load_content, invalid_text, row_index):
    cells = [1.5, 2.5, 3.5, 4.5]
    cells[row_index] = invalid_text
    with pytest.raises(
        InputError, match=f"line {row_index + 2}: '{invalid_text}' in column 'x'.*data.missing"
    ):
        load_content(make_csv(*cells))


def test_a_repeated_text_among_numbers_is_invalid(load_content):
    with pytest.raises(InputError, match="'low' in column 'x' is not a number"):
        load_content(make_csv("low", "low", "low", 1.5, "low"))


def test_an_invalid_cell_in_the_only_column_of_numbers_is_not_a_header(load_content):
    with pytest.raises(InputError, match="line 2: 'oops' in column 'y'"):
        load_content("color,y\nred,oops\nblue,1\nred,2\nblue,3\nred,4\n")


def test_an_unused_invalid_column_is_ignored(load_content):
    assert load_content("a,b,y\n1,2,3\nx,4,5\n5,6,7\n7,8,9\n", features="b").X_test.tolist() == [
        [8]
    ]


@pytest.mark.parametrize("template", ["{} kg", "${}", "{}%", "{}°C"])
def test_a_unit_on_every_number_is_dropped(load_content, template):
    assert load_content(make_csv(*map(template.format, [1.5, 2, 30, 4]))).X_train.T.tolist() == [
        [1.5, 2, 30]
    ]


def test_a_test_file_in_another_unit_is_rejected(load_content):
    with pytest.raises(InputError, match="'900 g' in column 'x'"):
        load_content(make_csv("1 kg", "2 kg", "3 kg"), test=make_csv("900 g"))


def test_measurements_in_an_unknown_notation_are_not_categories(load_content):
    with pytest.raises(InputError, match="'1 ± 1' in column 'x' is not a number"):
        load_content(make_csv(*(f"{i % 60 + 1} ± 1" for i in range(120))))


DAYS = pd.to_datetime(
    ["2024-01-02 00:00", "2024-02-29 00:00", "1999-12-13 00:00", "2024-03-04 00:00"]
)
NOON = DAYS + pd.Timedelta(hours=12)


@pytest.mark.parametrize(
    ("template", "fraction"),
    [
        *[
            (template, 0)
            for template in ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%y"]
        ],
        *[(template, 0) for template in ["%d-%b-%y", "%B %d, %Y", "%d %b %Y"]],
        *[
            (template, 0.5)
            for template in ["%Y-%m-%d %H:%M", "%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M %p"]
        ],
        ("%Y-%m-%dT%H:%M:%S+06:00", 0.25),
    ],
)
def test_a_date_becomes_days_since_1970(load_content, template, fraction):
    data = load_content(make_csv(*NOON.strftime(template)))
    assert data.X_train.ravel().tolist() == [day + fraction for day in (19724, 19782, 10938)]


@pytest.mark.parametrize("method", ["to_excel", "to_parquet"])
def test_native_dates_categories_and_missing_values_equal_their_csv_form(load_content, method):
    frame = pd.DataFrame(
        {
            "d": NOON,
            "c": list("abab"),
            "f": [True, False] * 2,
            "n": [1, None, 3, 4],
            "y": [1, 2, 3, 4],
        }
    )
    frame.loc[1, "d"] = None
    getattr(frame.astype({"c": "category"}), method)(buffer := io.BytesIO(), index=False)
    assert np.array_equal(
        load_content(buffer.getvalue()).X_train, load_content(frame.to_csv(index=False)).X_train
    )


def test_an_ambiguous_date_requires_date_format(load_content):
    text = make_csv("01/02/1970", "02/02/1970", "03/02/1970")
    with pytest.raises(InputError, match=r"'01/02/1970'.*data\.date_format"):
        load_content(text)
    assert load_content(text, date_format="day_first").X_train[0, 0] == 31
    assert load_content(text, date_format="%m/%d/%Y").X_train[0, 0] == 1
    assert (
        load_content(make_csv(19700103, 19700201, 19700301), date_format="%Y%m%d").X_train[0, 0]
        == 2
    )
    assert load_content(text + "13/02/1970;1\n", test=text).X_test[0, 0] == 31


def test_spreadsheet_month_format_is_parsed(load_content):
    text = make_csv("Nov-70", "Dec-70", "JAN-71", "Feb-71")
    assert load_content(text).X_train.ravel().tolist() == [304, 334, 365]
    assert load_content(text, test=make_csv("Feb-05", "Feb-09")).X_test[0, 0] == 12815
    assert load_content(make_csv("Nov-20", "Dec-20", "Jan-21", "Feb-21")).X_train[-1, 0] == 18628
    days = make_csv("Jan-30", "Jan-31", "Feb-01", "Feb-02")
    with pytest.raises(InputError, match=r"'Jan-30'.*a year or a day.*%b-%d"):
        load_content(days)
    assert np.diff(load_content(days, date_format="%b-%d").X_train.ravel()).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("template", "date_format"),
    [("%b-%y", None), ("%d.%m.%y", None), ("%d-%b-%y", None), ("%y%m%d", "%y%m%d")],
)
@pytest.mark.parametrize("years", [(1960, 1976), (1935, 2012), (1972, 1990), (1990, 2030)])
def test_two_digit_years_are_continuous_across_centuries(
    load_content, template, date_format, years
):
    months = pd.date_range(str(years[0]), str(years[1] + 3), freq="MS")
    texts = months.strftime(template)
    data = load_content(
        make_csv(*texts[:-30]), test=make_csv(*texts[-30:]), date_format=date_format
    )
    days = np.vstack([data.X_train, data.X_test]).ravel()
    assert days.tolist() == (months - pd.Timestamp("1970")).days.tolist()


def test_a_test_file_takes_its_century_from_the_training_file(load_content):
    data = load_content(make_csv("Oct-68", "Nov-68", "Dec-68"), test=make_csv("Jan-69", "Feb-69"))
    assert data.X_test[0, 0] - data.X_train[-1, 0] == 31


@pytest.mark.parametrize(
    "names", ["store,Jan-24,Feb-24", "Jan-24,Feb-24,total", "2024-01,2024-02,2024-03"]
)
def test_dates_above_plain_numbers_are_names(load_content, names):
    data = load_content(names + "\n" + "".join(f"{i * i}.5,{i % 3},{i}.25\n" for i in range(8)))
    assert data.feature_names == names.split(",")[:2]


def test_a_date_in_another_field_order_is_rejected(load_content):
    with pytest.raises(InputError, match="line 4: '01/13/2020' in column 'x' is not a date"):
        load_content(make_csv("13/01/2020", "14/01/2020", "01/13/2020"))


def test_row_labels_are_excluded_but_a_counter_input_is_retained(load_content):
    rows = "".join(f"{i + 1},{i},name{i}x,{i % 5}\n" for i in range(12))
    data = load_content("No.,t,who,y\n" + rows)
    assert data.feature_names == ["t"]
    assert "Left out as row numbers or row names: 'No.', 'who'." in data.notes
    assert load_content("No.,t,who,y\n" + rows, features=["No."]).feature_names == ["No."]
    assert load_content("index,y\n1.33,1\n1.5,2\n2.42,3\n").feature_names == ["index"]


def test_the_header_of_a_text_table_is_optional(load_content):
    rows = "low,good\nhigh,bad\nlow,bad\nhigh,good\n"
    assert (
        load_content(rows).y_train.tolist()
        == load_content("price,verdict\n" + rows).y_train.tolist()
    )
    assert load_content(rows).y_train.tolist() == ["good", "bad", "bad"]


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        ("-1.0 1.0 1 -1", [-1, 1, 1]),
        ("2D 3D 3D 2D", ["2D", "3D", "3D"]),
        (".5 1.5 .5 .5", ["0.5", "1.5", "0.5"]),
    ],
)
def test_classes_keep_their_labels(load_content, cells, labels):
    assert load_content(make_csv(*cells.split()), target="x").y_train.tolist() == labels


def test_a_class_may_be_the_only_one_or_occur_only_in_the_test_rows(load_content):
    one_class_data = load_content(make_csv(*"aaaa"), target="x")
    assert (one_class_data.task, one_class_data.y_train.tolist()) == ("classification", ["a"] * 3)
    data = load_content(make_csv("yes", "no", "yes"), test=make_csv("Yes.", "maybe"), target="x")
    assert data.y_test.tolist() == ["yes", "maybe"]
    assert "No training row has the class 'maybe', so no model can predict it." in data.notes


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"target": "x", "task": "regression"}, "'x' holds text"),
        ({"features": ["x", "y"]}, "'y' is the target"),
        ({"target": 5}, "position from 0 to 1"),
    ],
)
def test_invalid_column_roles_are_rejected(load_content, settings, message):
    with pytest.raises(InputError, match=message):
        load_content(make_csv(*"abab"), **settings)


def test_oversized_one_hot_encodings_are_rejected(load_content, monkeypatch):
    text = make_csv(*(f"c{i % 1500}" for i in range(3000)))
    with pytest.raises(InputError, match="'x' has 1,500 categories, and the limit is 1,000"):
        load_content(text)
    with pytest.raises(InputError, match="3,000 classes, and the limit is 1,000"):
        load_content(text, task="classification")
    monkeypatch.setenv("KEXP_MEMORY_GB", "0.01")
    with pytest.raises(InputError, match="encoding 2,250 rows into 900 inputs needs"):
        load_content(make_csv(*(f"c{i % 900}" for i in range(3000))))


@pytest.mark.parametrize("notation", ["{}.5 ± 0.2", '"=""{}"""', '"8,27,5{}"'])
@pytest.mark.parametrize("row_count", [12, 80])
def test_measurements_in_an_unknown_notation_are_not_row_labels(load_content, notation, row_count):
    rows = "".join(f"{notation.format(10 + i)},{i % 5},{i}\n" for i in range(row_count))
    with pytest.raises(
        InputError, match=r"line 2: .* in column 'v' is not a number.*data.features"
    ):
        load_content("v,x,y\n" + rows)


@pytest.mark.parametrize("infinity", ["inf", "-Inf", "Infinity", "∞", "1.#INF"])
@pytest.mark.parametrize(
    ("template", "line_number"),
    [("x,y\n1.5,2\n{0},3\n2,4\n", 3), ("x,y\n{0},{0}\n1,2\n3,4\n", 2), ("{0},1\n2,3\n4,5\n", 1)],
)
def test_an_infinity_error_names_the_line(load_content, infinity, template, line_number):
    with pytest.raises(InputError, match=rf"line {line_number}: .* in column '\w+' is infinite"):
        load_content(template.format(infinity))


def test_inf_may_be_a_name_a_category_or_a_missing_value(load_content):
    data = load_content("inf,side,y\n1,inf,2\n3,sup,4\n5,inf,7\n6,sup,1\n")
    assert data.feature_names == ["inf", "side=inf", "side=sup"]
    data = load_content("x,y\n1,2\nInf,4\n3,7\n6,1\n", missing="Inf")
    assert data.X_train.tolist() == [[1], [2], [3]]


@pytest.mark.parametrize(
    ("name", "is_input"),
    [
        *((name, True) for name in ("acid", "ACID", "Lipid", "citric acid", "grid", "void")),
        *((name, False) for name in ("id", "ID", "user_id", "Order-ID", "userId", "rowid", "No.")),
    ],
)
def test_an_identifier_is_matched_as_a_whole_word(load_content, name, is_input):
    data = load_content(f"{name},x,y\n" + "".join(f"{i},{i % 3}.5,{i}.1\n" for i in range(1, 9)))
    assert data.feature_names == ([name, "x"] if is_input else ["x"])


@pytest.mark.parametrize(
    ("header", "row_template"),
    [
        ("x,y,Extra", "{},{},"),
        ("x,y,Extra,More", "{},{},NA,"),
        ("x\ty\tExtra", "{}\t{}"),
        ("x,y,Comment", "{},{}"),
        ("x y Notes", "{} {}"),
    ],
)
def test_empty_last_columns_are_neither_target_nor_input(load_content, header, row_template):
    content = "\n".join([header, *(row_template.format(i / 4, i * i) for i in range(8))])
    data = load_content(content, test=content)
    assert (data.feature_names, data.target_names) == (["x"], ["y"])
    assert data.y_test.tolist() == [i * i for i in range(8)]
    assert any(note.startswith("Left out for having no values") for note in data.notes)


def test_a_comment_field_may_be_present_in_a_few_rows(load_content):
    data = load_content("x\ty\tComment\n0.5\t1\tstart\n" + "1.5\t2\n2.5\t3\n" * 4)
    assert (data.target_names, data.y_train[:3].tolist()) == (["y"], [1, 2, 3])


def test_a_last_column_of_remarks_is_not_the_default_target(load_content):
    content = "x,y,Remarks\n" + "1.5,2,checked\n2.5,3,repeated\n" * 3
    with pytest.raises(InputError, match=r"'Remarks', may hold comments.*data\.target"):
        load_content(content)
    assert load_content(content, target="Remarks").task == "classification"
