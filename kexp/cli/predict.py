"""`kexp predict`: write predictions to a file or to standard output."""

import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from kexp.cli.terminal import format_count, print_message
from kexp.core.errors import InputError
from kexp.execution.predict import (
    find_model_file,
    format_predictions,
    predict_file,
    validate_output_path,
    write_predictions,
)


def predict(
    run_path: Path,
    input_path: Path,
    overrides: Sequence[str],
    output_path: Path | None,
    force: bool,
    step_count: int | None = None,
) -> None:
    model_path = find_model_file(run_path)
    if output_path is not None:
        validate_output_path(output_path, input_path, force)
    predictions = predict_file(
        model_path, input_path, overrides, partial(print, file=sys.stderr), step_count
    )
    if output_path is None:
        for index, table in enumerate(predictions):
            _write_standard_output(format_predictions(table, header=index == 0))
    else:
        row_count = write_predictions(predictions, output_path)
        print_message(f"{format_count(row_count, 'prediction')} written to {output_path}")


def _write_standard_output(text: str) -> None:
    try:
        print(text, end="", flush=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        # Otherwise the flush at exit would fail again, and replace the exit status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise InputError(
            f"Cannot write to standard output: {error.strerror}. Check the free disk space."
        ) from None
