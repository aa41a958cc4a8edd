"""Parquet files."""

from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

import pyarrow as pa
lazy from pyarrow.parquet import ParquetFile

from kexp.datasets.disk import PARQUET_BYTES_PER_CELL, PARQUET_SIGNATURE, check_file_memory
from kexp.datasets.readers.formats import convert_read_errors, register_reader
from kexp.datasets.tabular.table import ReadOptions, Table, build_table


@register_reader("parquet", lambda content: content.startswith(PARQUET_SIGNATURE))
def read_parquet(content: bytes, file_name: str, options: ReadOptions) -> Table:
    with convert_read_errors(file_name, "Parquet"):
        parquet_file = ParquetFile(pa.BufferReader(content))
        cell_count = parquet_file.metadata.num_rows * parquet_file.metadata.num_columns
        check_file_memory(PARQUET_BYTES_PER_CELL * cell_count, file_name)
        return _convert_table(parquet_file.read(use_threads=False), file_name)


def iterate_parquet(stream: BinaryIO, file_name: str, batch_bytes: int) -> Iterator[Table]:
    """Yield the rows in batches of about `batch_bytes`. The last includes any remainder."""
    with convert_read_errors(file_name, "Parquet"):
        parquet_file = ParquetFile(stream, buffer_size=2**16, pre_buffer=False)
        row_count = parquet_file.metadata.num_rows
        batch_rows = max(1, batch_bytes // (8 * parquet_file.metadata.num_columns))
        start, stop, pending = 0, 0, []
        for batch in parquet_file.iter_batches(batch_rows, use_threads=False):
            pending.append(batch)
            stop += len(batch)
            if stop == row_count or row_count - stop >= batch_rows:
                table = _convert_table(pa.Table.from_batches(pending), file_name)
                yield replace(table, row_numbers=start + table.row_numbers)
                start, pending = stop, []


def _convert_table(table: pa.Table, file_name: str) -> Table:
    # pandas stores its index last, where it would become the default target.
    index_columns = (table.schema.pandas_metadata or {}).get("index_columns", [])
    table = table.select(sorted(table.column_names, key=lambda name: name not in index_columns))
    return build_table(file_name, "Parquet", table.column_names, table.columns)
