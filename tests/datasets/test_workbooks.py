"""Merged ranges and durations, in workbooks and in text."""

import io
from datetime import datetime, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from kexp.core.errors import InputError
from kexp.datasets import Preprocessor, get_defaults, load_new_rows
from kexp.estimators.preprocessing import Column


def make_workbook(rows, merged=(), first_column_format=None, epoch=None):
    workbook = openpyxl.Workbook()
    workbook.epoch = epoch or workbook.epoch
    for row in rows:
        workbook.active.append(row)
    for cell_range in merged:
        workbook.active.merge_cells(cell_range)
    for cell in workbook.active["A"][1:] if first_column_format else []:
        cell.number_format = first_column_format
    workbook.save(content := io.BytesIO())
    return content.getvalue()


def get_inputs(data):
    return np.vstack([data.X_train, data.X_test])


def test_merged_ranges_are_filled_in_the_data_rows_only(load_content):
    rows = [
        ["Reactor runs"],
        ["site", "low", "high", "rate"],
        ["north", 1, 2, 10.5],
        [None, 3, None, 11.5],
        ["south", 4, None, 12.5],
        [None, None, None, 13.5],
        ["Measured in March"],
    ]
    data = load_content(make_workbook(rows, ["A1:D1", "A3:A4", "A5:A6", "B4:C4", "B5:C6", "A7:D7"]))
    assert data.feature_names == ["site=north", "site=south", "low", "high"]
    assert get_inputs(data).tolist() == [[1, 0, 1, 2], [1, 0, 3, 3], [0, 1, 4, 4], [0, 1, 4, 4]]


def test_merged_targets_are_filled(load_content):
    rows = [["x", "y"], [1, 1.5], [2], [3, 2.5], [4, 3.5]]
    assert load_content(make_workbook(rows, ["B2:B3"])).y_train.tolist() == [1.5, 1.5, 2.5]


def test_merging_for_layout_duplicates_no_row_or_column(load_content):
    rows, merged = [["x", None, "y", None]], ["A1:B1", "C1:D1"]
    for index in range(4):
        rows += [[index, None, index + 0.5], []]
        top = 2 + 2 * index
        merged += [f"A{top}:B{top + 1}", f"C{top}:D{top + 1}"]
    data = load_content(make_workbook(rows, merged))
    assert get_inputs(data).tolist() == [[0], [1], [2], [3]]


@pytest.mark.parametrize("hours", [[1, 23.5, 25, 48, 2000], [25, 30, 49, 99], [24, 48, 72, 96]])
@pytest.mark.parametrize("number_format", ["hh:mm:ss", "[h]:mm:ss", "[h]:mm"])
def test_workbook_durations_are_days(load_content, hours, number_format):
    rows = [["runtime", "y"], *([value / 24, value + 0.25] for value in hours)]
    content = make_workbook(rows, first_column_format=number_format)
    data = load_content(content, split="auto")
    assert data.split == "random"
    np.testing.assert_allclose(get_inputs(data).ravel() * 24 + 0.25, [*data.y_train, *data.y_test])
    np.testing.assert_allclose(load_content(content, test=content).X_test.ravel() * 24, hours)


def test_durations_in_the_1904_date_system(load_content):
    rows = [["runtime", "y"], *([hours / 24, hours] for hours in [1, 25, 49, 60])]
    content = make_workbook(rows, first_column_format="hh:mm:ss", epoch=CALENDAR_MAC_1904)
    np.testing.assert_allclose(get_inputs(load_content(content)).ravel() * 24, [1, 25, 49, 60])


def test_historical_workbook_dates_stay_dates(load_content):
    rows = [["day", "y"], *([datetime(1900, 6, 1) + timedelta(200 * i), i] for i in range(8))]
    assert load_content(make_workbook(rows), split="auto").split == "ordered"


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["49:25:54", "0:00:01", "125:00:00", "-1:30:00"], [177954, 1, 450000, -5400]),
        (["149:25", "100:00", "230:30", "101:01"], [537900, 360000, 829800, 363660]),
        (["25:30.5", "1:00:00.25", "0:01.0", "59:59.9"], [1530.5, 3600.25, 1, 3599.9]),
        (
            ["1 day, 1:00:00", "2 days 00:00:01", "-1 days +23:00:00", "0:10:00"],
            [9e4, 172801, -3600, 600],
        ),
        (["1:30 pm", "12:00 AM", "06:00", "23:59:59"], [48600, 0, 21600, 86399]),
    ],
)
def test_text_durations_are_days_as_input_or_target(load_content, cells, seconds):
    text = "x;runtime\n" + "".join(f"{index}.5;{cell}\n" for index, cell in enumerate(cells))
    expected = np.array(seconds) / 86400
    np.testing.assert_allclose(get_inputs(load_content(text, target="x")).ravel(), expected)
    np.testing.assert_allclose(load_content(text, test=text).y_test, expected)


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_parquet_durations_are_days_in_any_unit(load_content, unit):
    runtime = pd.to_timedelta([12, 36, None, 60], unit="h").as_unit(unit)
    content = pd.DataFrame({"runtime": runtime, "y": [1, 2, 3, 4]}).to_parquet()
    assert get_inputs(load_content(content)).ravel().tolist() == [0.5, 1.5, 1, 2.5]


def test_an_ambiguous_duration_is_rejected(load_content):
    with pytest.raises(InputError, match=r"'59:30' could be hours and minutes, or minutes"):
        load_content("time,y\n59:30,1.5\n1:02:10,2.5\n58:00,3\n1:10:00,4\n")


def test_a_stored_date_column_still_reads_times_of_day(tmp_path):
    (path := tmp_path / "new.csv").write_text("start\n06:00\n18:00\n")
    stored = Preprocessor([Column("start", "date")], [0.5], [[]], ["start", "y"])
    assert load_new_rows(path, stored, get_defaults("file")).X.tolist() == [[0.25], [0.75]]


def make_sheets(states):
    """Return a workbook with a sheet per name, whose input is the sheet's index."""
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for index, (name, state) in enumerate(states.items()):
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = state
        for row in [("x", "y"), *((index + 0.5, y) for y in range(4))]:
            sheet.append(row)
    workbook.active = list(states.values()).index("visible")
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


def test_a_hidden_sheet_is_read_only_on_request(load_content):
    content = make_sheets({"lookup": "hidden", "data": "visible", "macro": "veryHidden"})
    assert "'data'" in load_content(content).notes[0]
    assert "'lookup'" in load_content(content, sheet="lookup").notes[0]
    with pytest.raises(InputError, match=r"one of \['a', 'c'\]"):
        load_content(make_sheets({"a": "visible", "b": "hidden", "c": "visible"}))


def test_a_sheet_name_that_yaml_reads_as_a_number_is_found(load_content):
    content = make_sheets(dict.fromkeys(["2024.09", "2024.10"], "visible"))
    assert "'2024.10'" in load_content(content, sheet=2024.10).notes[0]
    content = make_sheets(dict.fromkeys(["2024.1", "2024.10"], "visible"))
    assert "'2024.10'" in load_content(content, sheet="2024.10").notes[0]
    with pytest.raises(InputError, match=r"any of \['2024.1', '2024.10'\]"):
        load_content(content, sheet=2024.10)
