"""MATLAB .mat files, up to version 7."""

import io
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
lazy from scipy import sparse
lazy from scipy.io import loadmat, whosmat

from kexp.core.errors import InputError, suggest_name
from kexp.datasets.disk import check_file_memory
from kexp.datasets.readers.formats import convert_read_errors, register_reader
from kexp.datasets.tabular.table import ReadOptions, Table, build_table, check_column_count

_SIGNATURE = re.compile(
    rb"MATLAB \d\.\d MAT-file|"
    rb"[\0-\x34]\0{3}.{8}[\0\1]\0{3}[\2-\x41]\0{3}[A-Za-z]",  # version 4 has only an array header
    re.DOTALL,
)
_TARGET_NAME = re.compile(r"y|gnd|class(es)?|(label|target|output|response)s?", re.IGNORECASE)

type Variables = dict[str, np.ndarray]


@register_reader("matlab", lambda content: bool(_SIGNATURE.match(content)), ("variables",))
def read_matlab(content: bytes, file_name: str, options: ReadOptions) -> Table:
    if content.startswith(b"MATLAB 7.3"):
        raise InputError(f"{file_name} is a version 7.3 MAT-file. Save it with the option -v7.")
    with convert_read_errors(file_name, "a MATLAB file"):
        shapes = [shape for _, shape, _ in whosmat(io.BytesIO(content))]
        check_file_memory(2 * sum(map(math.prod, shapes)), file_name)
        variables = dict(_iterate_arrays(loadmat(io.BytesIO(content), spmatrix=False), file_name))
    if not variables:
        raise InputError(
            f"{file_name} has no array of numbers. Convert a MATLAB table with table2array, or "
            "save it as CSV with writetable."
        )
    selected_names = list(options.variables) or _select_variables(variables, file_name)
    for name in selected_names:
        if name not in variables:
            raise InputError(
                f"data.variables: {file_name} has no array {name!r}. "
                f"{suggest_name(name, variables)}"
            )
    matrices = _orient_matrices({name: variables[name] for name in selected_names}, file_name)
    check_column_count(sum(matrix.shape[1] for matrix in matrices.values()), file_name)
    names = [
        name if matrix.shape[1] == 1 else f"{name}{index + 1}"
        for name, matrix in matrices.items()
        for index in range(matrix.shape[1])
    ]
    arrays = [pa.array(column) for matrix in matrices.values() for column in matrix.T]
    format_name = f"MATLAB, {' and '.join(matrices)}"
    table = build_table(file_name, format_name, names if len(matrices) > 1 else [], arrays)
    return replace(table, is_positional=True)


def _iterate_arrays(
    values: dict[str, Any], file_name: str, prefix: str = ""
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the arrays of numbers or of strings. A struct's field is named STRUCT.FIELD."""
    for name, value in values.items():
        if sparse.issparse(value):
            check_file_memory(2 * math.prod(value.shape), file_name)
            value = value.toarray()
        if name.startswith("__") or type(value) is not np.ndarray or not value.size:
            continue
        if value.dtype.names and value.size == 1:
            fields = dict(zip(value.dtype.names, value.item(), strict=True))
            yield from _iterate_arrays(fields, file_name, f"{prefix}{name}.")
        elif value.dtype.kind in "biufcU":
            yield prefix + name, value.astype(value.dtype.newbyteorder("="), copy=False)
        elif value.dtype == object and all(map(_is_string, value.flat)):
            yield prefix + name, np.reshape(["".join(cell) for cell in value.flat], value.shape)


def _is_string(cell: Any) -> bool:
    return isinstance(cell, np.ndarray) and cell.size <= 1 and cell.dtype.kind == "U"


def _is_vector(array: np.ndarray) -> bool:
    return array.size == max(array.shape)


def _select_variables(variables: Variables, file_name: str) -> list[str]:
    """Return the only array, or the inputs and then the target; raise if it is ambiguous."""
    numeric_shapes = [array.shape for array in variables.values() if array.dtype.kind != "U"]
    longest_side = max(map(max, numeric_shapes), default=0)
    # Scalars are parameters, and short lists of strings are descriptions or column names.
    names = [
        name
        for name, array in variables.items()
        if array.size > 1 and (array.dtype.kind != "U" or array.size == longest_side)
    ]
    vector_names = [name for name in names if _is_vector(variables[name])]
    target_names = [name for name in names if _TARGET_NAME.fullmatch(name.rpartition(".")[2])]
    if len(names) == 1:
        return names
    if len(names) == 2 and len(vector_names) == 1 and target_names in ([], vector_names):
        return sorted(names, key=vector_names.__contains__)
    if vector_names == names and len(target_names) == 1:
        return sorted(names, key=target_names.__contains__)
    raise InputError(
        f"{file_name} has the variables {_describe_variables(variables)}. List those of the table "
        "in data.variables, with the target last, as in 'data.variables=[X,y]'."
    )


def _orient_matrices(variables: Variables, file_name: str) -> Variables:
    """Return matrices with equal row counts. MATLAB code stores examples as rows or as columns."""
    for name, array in variables.items():
        if array.ndim > 2 or array.dtype.kind == "c":
            raise InputError(
                f"{file_name}: {name!r} has type {array.dtype} and shape {array.shape}, expected "
                "a real vector or matrix. Convert it, or leave it out of data.variables."
            )
    matrices = {
        name: array.reshape(-1, 1) if _is_vector(array) else array
        for name, array in variables.items()
    }
    shapes = [matrix.shape for matrix in matrices.values()]
    for row_count in (*shapes[-1], *shapes[0]):
        if row_count > 1 and all(row_count in shape for shape in shapes):
            return {
                name: matrix if len(matrix) == row_count else matrix.T
                for name, matrix in matrices.items()
            }
    raise InputError(
        f"{file_name}: the variables {_describe_variables(variables)} have no common number of "
        "rows above 1. List those of the table in data.variables."
    )


def _describe_variables(variables: Variables) -> str:
    return ", ".join(
        f"{name} ({'×'.join(map(str, array.shape))})" for name, array in variables.items()
    )
