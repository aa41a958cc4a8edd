"""The CSV files of a run."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from kexp.core.atomic_files import atomic_write
from kexp.core.parallel import make_slices, map_items
from kexp.evaluation.metrics import Interval, reshape_to_columns
from kexp.evaluation.probabilities import Probabilities

MIN_ARROW_CELLS = 100_000
BLOCKS_PER_BATCH = 32
LINE_END = "\r\n"  # makes the writer quote cells that contain either CR or LF
# Text that a spreadsheet would evaluate as a formula. Leading apostrophes match too, so that
# escaping is reversible. Signed numbers do not match.
_FORMULA = re.compile(r"(?![+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\Z)'*(\s*[=+\-@]|[\t\r])")
_TEXT_COLUMNS = ("job", "status", "error", "model", "data", "grid", "solver", "device")


def _escape_formula(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _unescape_formula(cell: Any) -> Any:
    quoted = isinstance(cell, str) and cell.startswith("'") and _FORMULA.match(cell[1:])
    return cell[1:] if quoted else cell


def _map_text(frame: pd.DataFrame, transform: Callable[[Any], Any]) -> pd.DataFrame:
    frame = frame.rename(columns=transform)
    for index, dtype in enumerate(frame.dtypes):
        if dtype.kind in "OU":
            cells = frame.iloc[:, index].tolist()
            transformed = [transform(cell) for cell in cells]
            if any(new is not old for new, old in zip(transformed, cells, strict=True)):
                frame.isetitem(index, pd.Series(transformed, frame.index, dtype=object))
    return frame


def write_csv(frame: pd.DataFrame, path: Path) -> Path:
    write_csv_batches([frame], path)
    return path


def write_csv_batches(frames: Iterable[pd.DataFrame], path: Path) -> int:
    """Write consecutive parts of one table, and return its row count."""
    row_count = 0
    with atomic_write(path) as temporary_path, temporary_path.open("wb") as file:
        for index, frame in enumerate(frames):
            write_csv_stream(frame, file, header=index == 0)
            row_count += len(frame)
    return row_count


def write_csv_stream(frame: pd.DataFrame, file: BinaryIO, header: bool = True) -> None:
    """Write `frame` at full precision, prefixing spreadsheet formulas with an apostrophe."""
    frame = _map_text(frame, _escape_formula)
    pandas_row_count = len(frame) if header and frame.size < MIN_ARROW_CELLS else 0
    frame.head(pandas_row_count).to_csv(file, header=header, index=False, lineterminator=LINE_END)
    blocks = make_slices(
        len(frame) - pandas_row_count, MIN_ARROW_CELLS // max(frame.shape[1], 1) + 1
    )
    for batch in make_slices(len(blocks), BLOCKS_PER_BATCH):
        file.writelines(map_items(lambda rows: _serialize_rows(frame.iloc[rows]), blocks[batch]))


def _serialize_rows(frame: pd.DataFrame) -> Any:
    """Serialize with Arrow, which is faster than pandas but quotes either all text or none."""
    columns = [
        pa.array(cells if cells.dtype.kind in "fiu" else cells.astype("string"))
        for _, cells in frame.items()
    ]

    def write_buffer(quoting: str) -> Any:
        text = pa.BufferOutputStream()
        options = pyarrow.csv.WriteOptions(
            include_header=False, eol=LINE_END, quoting_style=quoting
        )
        pyarrow.csv.write_csv(pa.table(columns, [""] * len(columns)), text, options)
        return text.getvalue()

    with suppress(pa.ArrowInvalid):
        return write_buffer("none")
    return write_buffer("needed")


def read_results(path: Path) -> pd.DataFrame:
    frame = pd.read_csv(
        path,
        dtype=dict.fromkeys(_TEXT_COLUMNS, str),
        keep_default_na=False,
        na_values=[""],
        low_memory=False,
    )
    return _map_text(frame, _unescape_formula)


def _split_by_target(
    name: str, values: np.ndarray, targets: Sequence[str]
) -> dict[str, np.ndarray]:
    columns = reshape_to_columns(values).T
    names = [name] if len(columns) == 1 else [f"{name}.{target}" for target in targets]
    return dict(zip(names, columns, strict=True))


def build_predictions_table(
    inputs: pd.DataFrame,
    target_names: Sequence[str],
    y_pred: np.ndarray,
    y_true: np.ndarray | None = None,
    interval: Interval | None = None,
    probabilities: Probabilities | None = None,
) -> pd.DataFrame:
    """Return the inputs, y_true, y_pred, and y_lower and y_upper or `y_proba.CLASS`.

    With several targets, each column is repeated as in `y_pred.NAME`.
    """
    lower, upper = interval or (None, None)
    outputs: dict[str, np.ndarray] = {}
    for name, values in {
        "y_true": y_true,
        "y_pred": y_pred,
        "y_lower": lower,
        "y_upper": upper,
    }.items():
        if values is not None:
            outputs |= _split_by_target(name, values, target_names)
    if probabilities is not None:
        names = [f"y_proba.{label}" for label in probabilities.classes]
        outputs |= dict(zip(names, probabilities.values.T, strict=True))
    inputs = inputs.rename(columns={name: f"input.{name}" for name in outputs})
    return pd.concat([inputs.reset_index(drop=True), pd.DataFrame(outputs)], axis=1)


def build_learning_curve_table(curve: Any) -> pd.DataFrame:
    """Return a row per update: its prior error and, where measured, the test error after it."""
    n_updates, n_outputs = curve.errors.shape
    errors = _split_by_target("error", curve.errors, [str(i + 1) for i in range(n_outputs)])
    table = pd.DataFrame(errors, index=pd.RangeIndex(1, n_updates + 1, name="update"))
    table["test_error"] = pd.Series(curve.test_errors, index=curve.steps)
    return table.reset_index()
