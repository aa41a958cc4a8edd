"""A sheet's merged ranges, each of which stores its value in its first cell only."""

from kexp.datasets.tabular.layout import Layout, Record

# The zero-based (row, column) of the first and the last cell.
CellRange = tuple[tuple[int, int], tuple[int, int]]


def fill_down(records: list[Record], ranges: list[CellRange]) -> None:
    """Fill each range's first column, in place. `records` holds every row of the sheet.

    A row with no cell of its own stays blank: it would only duplicate the row above it.
    """
    for (top, left), (bottom, _) in ranges:
        for record in records[top + 1 : bottom + 1]:
            if left < len(record.cells) and any(record.cells):
                record.cells[left] = records[top].cells[left]


def fill_across(records: list[Record], ranges: list[CellRange], layout: Layout) -> None:
    """After `fill_down`, fill the ranges' other columns in the data rows, in place.

    Titles and footnotes are not filled, and a column with no name or cell of its own stays
    empty: it would only duplicate the column to its left.
    """
    columns = {*layout.used_indices, *(index for index, name in enumerate(layout.names) if name)}
    for (top, left), (bottom, right) in ranges:
        indices = [index for index in columns if left < index <= right]
        for record in records[max(top, layout.start - 1) : bottom + 1] if indices else []:
            if not record.is_annotation:
                for index in indices:
                    record.cells[index] = record.cells[left]
