"""Spreadsheet workbooks: .xlsx, .xls and .ods."""

import io
import zipfile
from typing import Any

lazy import python_calamine

from kexp.core.errors import InputError, suggest_name
from kexp.datasets.disk import check_file_memory
from kexp.datasets.readers.formats import convert_read_errors, make_archive_error, register_reader
from kexp.datasets.tabular.cells import normalize_text, parse_number
from kexp.datasets.tabular.layout import Layout, Record, sample_records
from kexp.datasets.tabular.merged_cells import CellRange, fill_across, fill_down
from kexp.datasets.tabular.table import ReadOptions, Table, name_columns

_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # ZIP, and OLE compound files


@register_reader(
    "workbook", lambda content: content.startswith(_SIGNATURES), ("skip_rows", "header", "sheet")
)
def read_workbook(content: bytes, file_name: str, options: ReadOptions) -> Table:
    with convert_read_errors(file_name, "an Excel workbook"):
        if content.startswith(b"PK"):
            members = zipfile.ZipFile(io.BytesIO(content)).infolist()
            if not any(member.filename.endswith(".xml") for member in members):
                raise make_archive_error(file_name)
            check_file_memory(sum(member.file_size for member in members), file_name)
        workbook = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        if options.sheet is None:
            names = _list_visible_sheets(workbook, file_name)
        else:
            names = [_find_sheet(workbook.sheet_names, options.sheet, file_name)]
        sheets, merged_ranges = {}, {}
        for name in names:
            sheets[name], merged_ranges[name] = _read_sheet(workbook, name, file_name)
    non_empty_sheets = [name for name in names if sheets[name]]
    numeric_sheets = [
        name
        for name in non_empty_sheets
        if sum(float in map(type, row) for row in sheets[name][:200]) > 1
    ]
    if len(candidate_sheets := numeric_sheets or non_empty_sheets or names[:1]) > 1:
        raise InputError(
            f"{file_name} has tables on several sheets. Set data.sheet to one of "
            f"{candidate_sheets}."
        )
    sheet_name = candidate_sheets[0]
    rows = sheets[sheet_name]
    if options.decimal == "auto" and any(
        type(cell) is float and cell % 1 for row in rows for cell in row
    ):
        options = options._replace(decimal="point")

    def format_cell(cell: object) -> str:
        if not isinstance(cell, float):
            return str(cell).strip()
        return (
            repr(cell).removesuffix(".0").replace(".", "," if options.decimal == "comma" else ".")
        )

    records = [
        Record(row_number, list(map(format_cell, row))) for row_number, row in enumerate(rows, 1)
    ]
    fill_down(records, merged_ranges[sheet_name])
    if not (sampled_records := sample_records(records[options.skip_rows :])):
        raise InputError(f"Sheet {sheet_name!r} of {file_name} has no rows. Check data.sheet.")
    layout = Layout(sampled_records, options, f"{file_name}, row")
    fill_across(records, merged_ranges[sheet_name], layout)
    arrays, row_numbers = layout.collect_columns(records)
    columns = name_columns(layout.names, arrays)
    format_name = f"Excel sheet {sheet_name!r}"
    decimal = layout.infer_decimal_mark()
    return Table(
        file_name,
        columns,
        bool(layout.names),
        row_numbers,
        "row",
        format_name,
        decimal,
        is_workbook=True,
    )


def _list_visible_sheets(workbook: Any, file_name: str) -> list[str]:
    visible = python_calamine.SheetVisibleEnum.Visible
    names = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == visible]
    if not names:
        raise InputError(
            f"{file_name} has no visible sheet. Set data.sheet to one of {workbook.sheet_names}."
        )
    return names


def _read_sheet(workbook: Any, name: str, file_name: str) -> tuple[list[list], list[CellRange]]:
    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        merged_ranges = sheet.merged_cell_ranges
    except python_calamine.MergedCellsNotSupported:  # OpenDocument
        sheet, merged_ranges = workbook.get_sheet_by_name(name, load_merged_cells=False), []
    last_row, last_column = sheet.end or (0, 0)
    check_file_memory(10 * (last_row + 1) * (last_column + 1), file_name)
    return sheet.to_python(skip_empty_area=False), merged_ranges


def _find_sheet(names: list[str], requested_sheet: str | float, file_name: str) -> str:
    if isinstance(requested_sheet, float):  # YAML reads 2024.10 as 2024.1
        matches = [name for name in names if parse_number(name, ".") == (requested_sheet, "")]
        if len(matches) > 1:
            raise InputError(
                f"data.sheet={requested_sheet} could be any of {matches} in {file_name}. "
                "Put the name in quotation marks."
            )
        requested_sheet = matches[0] if matches else requested_sheet
    for name in names:
        if normalize_text(name) == normalize_text(str(requested_sheet)):
            return name
    if isinstance(requested_sheet, int) and requested_sheet < len(names):
        return names[requested_sheet]
    raise InputError(
        f"data.sheet: {file_name} has no sheet {requested_sheet!r}. "
        f"{suggest_name(str(requested_sheet), names)}"
    )
