"""NumPy .npy files."""

import io

import numpy as np
import pyarrow as pa

from kexp.core.errors import InputError
from kexp.datasets.readers.formats import convert_read_errors, register_reader
from kexp.datasets.tabular.table import MAX_COLUMNS, ReadOptions, Table, build_table


@register_reader("npy", lambda content: content.startswith(b"\x93NUMPY"))
def read_npy(content: bytes, file_name: str, options: ReadOptions) -> Table:
    with convert_read_errors(file_name, "a NumPy array"):
        array = np.load(io.BytesIO(content), allow_pickle=False)
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
        if array.ndim not in (1, 2) or array[:1].size > MAX_COLUMNS:
            raise InputError(
                f"{file_name} has shape {array.shape}. Save a 2-D array with one row for each "
                f"example, and at most {MAX_COLUMNS:,} columns."
            )
        names = list(array.dtype.names or [])
        columns = [array[name] for name in names] or np.atleast_2d(array.T)
        return build_table(
            file_name, "NumPy array", names, [pa.array(column) for column in columns]
        )
