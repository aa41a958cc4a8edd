"""The rows of a delimited text file or a Parquet file, as a sequence of tables."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import pairwise
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from kexp.core import memory
from kexp.core.errors import InputError
from kexp.datasets.disk import MEMORY_PER_BYTE, PARQUET_SIGNATURE, LargeFile
from kexp.datasets.encoding import transcode_to_utf8
from kexp.datasets.readers import delimited
from kexp.datasets.readers.formats import (
    DEFAULT_READER,
    READERS,
    is_delimited,
    note_unsupported_keys,
)
from kexp.datasets.readers.parquet import iterate_parquet
from kexp.datasets.tabular.table import ReadOptions, Table
from kexp.datasets.tabular.totals import drop_summary_rows

MIN_BATCH_BYTES, MAX_BATCH_BYTES = 2**14, 2**23
BATCH_MEMORY_FRACTION = 0.25  # of the budget; the model gets the rest
HEAD_BYTES = 2**22  # the layout is inferred from these


def make_unsupported_error(file: LargeFile, feature: str, hint: str) -> InputError:
    return InputError(
        f"{file.path.name} needs more than the {memory.get_memory_budget() / 1e9:.3g} GB of memory "
        f"that a job may use, and reading it in batches does not support {feature}. {hint}"
    )


def iterate_tables(file: LargeFile, options: ReadOptions) -> Iterator[Table]:
    """Yield the rows of `read_table`. Every table has the same columns, and at least one row."""
    budget_bytes = BATCH_MEMORY_FRACTION * memory.get_memory_budget() / MEMORY_PER_BYTE
    batch_bytes = int(min(max(budget_bytes, MIN_BATCH_BYTES), MAX_BATCH_BYTES))
    previous = None
    for table in _iterate_aligned_tables(file, options, batch_bytes):
        if previous:
            yield previous
        previous = table
    if previous is None:
        raise InputError(f"{file.path.name} has no rows.")
    yield drop_summary_rows(previous, partial(_sum_earlier_rows, file, options, batch_bytes))


@lru_cache
def _sum_earlier_rows(file: LargeFile, options: ReadOptions, batch_bytes: int, name: str) -> float:
    """Return the sum of a column over all batches but the last."""
    return sum(
        pc.sum(table.columns[name].cast(pa.float64()), min_count=0).as_py()
        for table, _ in pairwise(_iterate_aligned_tables(file, options, batch_bytes))
    )


def _iterate_aligned_tables(
    file: LargeFile, options: ReadOptions, batch_bytes: int
) -> Iterator[Table]:
    """A reader omits an unnamed column from a batch in which it is empty."""
    names: list[str] = []
    for table in _iterate_format(file, options, batch_bytes):
        if not (row_count := len(table.row_numbers)):
            continue
        names = names or table.names
        for name in table.columns.keys() - set(names):
            feature = f"{name!r}, a column that has no name and is empty in the first rows"
            raise make_unsupported_error(file, feature, "Name every column in a header.")
        if table.names != names:
            nulls = pa.nulls(row_count, pa.string())
            table = replace(table, columns=dict.fromkeys(names, nulls) | table.columns)
        yield table


def _iterate_format(file: LargeFile, options: ReadOptions, batch_bytes: int) -> Iterator[Table]:
    with file.open_stream() as stream:
        head = stream.read(HEAD_BYTES)
        stream.seek(0)
        if head.startswith(PARQUET_SIGNATURE):
            reader, tables = "parquet", iterate_parquet(stream, file.path.name, batch_bytes)
        else:
            if not is_delimited(head):
                hint = "Save it as uncompressed CSV, or as Parquet."
                raise make_unsupported_error(file, "its format", hint)
            if b"\0" in head:
                feature = "zero bytes, as in UTF-16 text or a binary format"
                raise make_unsupported_error(file, feature, "Save it as CSV in UTF-8.")
            reader = DEFAULT_READER
            tables = _iterate_delimited(stream, file.path.name, options, batch_bytes)
        del head
        for table in tables:
            yield note_unsupported_keys(table, READERS[reader], options)


def _iterate_delimited(
    stream: BinaryIO, file_name: str, options: ReadOptions, batch_bytes: int
) -> Iterator[Table]:
    decode = partial(transcode_to_utf8, file_name=file_name, encoding=options.encoding)
    head = decode(next(_iterate_blocks(stream, HEAD_BYTES))[0])
    dialect, line_offset = delimited.infer_dialect(head, file_name, options), 0
    del head
    stream.seek(0)
    for block, is_last in _iterate_blocks(stream, batch_bytes):
        text = decode(block)
        delimited.check_zero_bytes(text, file_name)
        line_count = delimited.count_lines(text, dialect)
        if is_last or line_offset + line_count >= dialect.layout.start:
            yield delimited.read_lines(text, file_name, dialect, line_offset, is_last)
        line_offset += line_count


def _iterate_blocks(stream: BinaryIO, block_bytes: int) -> Iterator[tuple[bytes, bool]]:
    """Yield whole lines, and whether they are the last.

    The last block includes the remainder, so that it holds all footnotes and summary rows.
    """
    block = stream.read(block_bytes)
    while len(following := stream.read(block_bytes)) == block_bytes:
        if end := _find_row_end(block):
            yield block[:end], False
        block = block[end:] + following
    yield block + following, True


def _find_row_end(block: bytes) -> int:
    """Return the index after the last line break outside quotes, or 0 if there is no line break."""
    line_break = b"\n" if b"\n" in block else b"\r"
    end = last_end = block.rfind(line_break, 0, len(block) - (line_break == b"\r")) + 1
    is_quoted = b'"' in block and block.count(b'"', 0, end) % 2
    while is_quoted and end:
        start = block.rfind(line_break, 0, end - 1) + 1
        is_quoted, end = is_quoted ^ block.count(b'"', start, end) % 2, start
    # An unpaired quotation mark, as in 5", opens no cell. If one does, the reader reports it.
    return end or last_end
