"""LIBSVM (SVMlight) files: a label, then an index:value pair for each nonzero input."""

import io
import re
from dataclasses import replace

import pyarrow as pa
lazy from sklearn.datasets import load_svmlight_file

from kexp.core.errors import InputError
from kexp.datasets.disk import check_file_memory
from kexp.datasets.readers.formats import convert_read_errors, register_reader
from kexp.datasets.tabular.cells import DURATION
from kexp.datasets.tabular.table import ReadOptions, Table, build_table, check_column_count

SAMPLE_BYTES = 2**16
_LABEL = re.compile(rb"[-+]?[\d.][\d.,eE+-]*")
_PAIR = re.compile(rb"(\d+|qid):[^:,;]+")
_NUMERIC_PAIR = re.compile(rb"(\d+|qid):[-+]?[\d.][\d.eE+-]*")
_UNLABELED_LINE = re.compile(rb"\n[ \t]*(\d+|qid):")
_HOURS_AND_MINUTES = re.compile(rb"\d+:[0-5]\d")


def is_libsvm(text: bytes) -> bool:
    sample = text[:SAMPLE_BYTES]
    if b":" not in sample:
        return False
    if len(text) > SAMPLE_BYTES:
        sample = sample.rsplit(maxsplit=1)[0]  # the last token may be incomplete
    rows = [tokens for line in sample.splitlines() if (tokens := line.partition(b"#")[0].split())]
    if rows and _NUMERIC_PAIR.fullmatch(rows[0][0]):  # `read_libsvm` reports the missing label
        pairs = [token for row in rows for token in row[bool(_LABEL.fullmatch(row[0])) :]]
        are_times = all(DURATION.fullmatch(pair.decode(errors="replace")) for pair in pairs)
        is_one_column = all(len(row) == 1 for row in rows)  # such as the ratios 16:9 and 4:3
        return not (are_times or is_one_column) and all(map(_NUMERIC_PAIR.fullmatch, pairs))
    first_row = next((row for row in rows if len(row) > 1), None)
    if not first_row or not _LABEL.fullmatch(rows[0][0]):
        return False
    if not all(map(_PAIR.fullmatch, first_row[1:])):
        return False
    # Columns of times such as 12:30 have a fixed count, and varying hours.
    indices = {tuple(pair.partition(b":")[0] for pair in row[1:]) for row in rows[:-1] or rows}
    return not (
        len(indices) > 1
        and len(set(map(len, indices))) == 1
        and all(_HOURS_AND_MINUTES.fullmatch(pair) for row in rows for pair in row[1:])
    )


@register_reader("libsvm", is_libsvm, ("encoding",))
def read_libsvm(text: bytes, file_name: str, options: ReadOptions) -> Table:
    """Inputs are named by their indices as written, so that any two files agree on them."""
    text = b"\n" + text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if unlabeled := _UNLABELED_LINE.search(text):
        raise InputError(
            f"{file_name}, line {text.count(b'\n', 0, unlabeled.end())} has LIBSVM's index:value "
            "pairs but no label. Start each line with its label, or with 0 in rows to predict."
        )
    with convert_read_errors(file_name, "LIBSVM"):
        X, y = load_svmlight_file(io.BytesIO(text), zero_based=True)
    check_column_count(X.shape[1], file_name)
    check_file_memory(4 * X.shape[0] * X.shape[1], file_name)
    first_index = 0 if 0 in X.indices else 1
    names = [f"x{index}" for index in range(first_index, X.shape[1])]
    arrays = [pa.array(column) for column in (*X.toarray(order="F").T[first_index:], y)]
    table = build_table(file_name, "LIBSVM", [*names, "y"], arrays)
    return replace(table, zero_column_pattern=r"x\d+")
