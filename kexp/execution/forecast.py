"""`kexp predict --steps`: a free run of a saved model."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kexp.config.catalog import Settings
from kexp.core.errors import DivergedError, InputError
from kexp.datasets.future_rows import load_future_rows
from kexp.datasets.lags import group_lag_columns
from kexp.estimators.simulation.free_run import Feedback, Simulator
from kexp.execution import simulation
from kexp.execution.callbacks import MessageCallback
from kexp.report import tables
from kexp.serialization.run_model import RunModel


def forecast_file(
    run_model: RunModel,
    extra: dict[str, Any],
    input_path: Path,
    overrides: Settings,
    step_count: int,
    on_message: MessageCallback,
) -> pd.DataFrame:
    """Return the predictions table. `extra` holds the values that the run saved with its model."""
    settings, preprocessor, targets = extra["data"], run_model.preprocessor, extra["targets"]
    if not settings.get("lags") or hasattr(run_model.model, "classes_"):
        raise InputError(
            "--steps needs a regression model of a series, fitted with data.lags. Remove --steps."
        )
    if settings.get("horizon", 1) != 1:
        raise InputError(
            "--steps advances one step at a time, but the model was fitted with "
            f"data.horizon={settings['horizon']}. Fit it with data.horizon=1, or remove --steps."
        )
    lag_columns = group_lag_columns(preprocessor.columns)
    # A generator's target is its only series, under another name.
    output_names = targets if settings["source"] == "file" else list(lag_columns)
    lag_indices = [
        preprocessor.get_feature_indices(lag_columns[name]) if name in lag_columns else None
        for name in output_names
    ]
    state = extra.get("simulation", {})  # absent for a generator's series, and in model format 1
    rows = load_future_rows(
        input_path,
        preprocessor,
        settings,
        overrides,
        output_names,
        np.array(state["last_values"]) if state else None,
        step_count,
    )
    for note in rows.notes:
        on_message(note)
    target_range = state.get("target_range", np.zeros((2, len(targets))))
    feedback = Feedback.from_preprocessor(preprocessor, lag_indices, target_range)
    simulator = Simulator(run_model.model, feedback)
    try:
        y_pred = simulator.simulate(rows.X, rows.ticks)
    except DivergedError as error:
        raise InputError(f"Cannot predict {step_count:,} steps of {input_path}. {error}") from None
    y_pred = y_pred[:, 0] if len(targets) == 1 else y_pred
    interval = simulation.compute_interval(
        simulator, rows.X, rows.ticks, y_pred, extra["coverage"], state.get("interval_scale", 1.0)
    )
    return tables.build_predictions_table(rows.inputs, targets, y_pred, interval=interval)
