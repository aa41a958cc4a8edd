"""The description and constraint of every data key."""

import encodings
import re

from kexp.core.constraints import (
    AUTO,
    BOOLEAN,
    NULL,
    NUMBER,
    STRING,
    Constraint,
    ParameterSpec,
    at_least,
    integer_at_least,
    is_number,
    list_of,
    one_of,
)

_COLUMN = Constraint(
    "a column's name or position",
    lambda value: isinstance(value, str) or (is_number(value) and value == int(value)),
)
_COLUMNS = Constraint(
    "a column's name or position, or a list of them", (_COLUMN | list_of(_COLUMN)).accepts
)
_CELL = STRING | NUMBER


def _is_encoding(value: object) -> bool:
    return isinstance(value, str) and encodings.search_function(value.lower()) is not None


DATA_PARAMETERS = {
    "source": ParameterSpec("The generator, the bundled set, or file.", STRING),
    "scale": ParameterSpec(
        "Standardize the inputs, except 0/1 indicators, by the training rows.", BOOLEAN
    ),
    "folds": ParameterSpec(
        "Evaluate by cross-validation with this many folds.", integer_at_least(2) | NULL
    ),
    # Generators
    "n_train": ParameterSpec("Training rows to draw.", integer_at_least()),
    "n_test": ParameterSpec("Test rows to draw.", integer_at_least()),
    "noise": ParameterSpec("The noise's standard deviation.", at_least(0)),
    "noise_kind": ParameterSpec(
        "The noise's distribution; student has 3 degrees of freedom.",
        one_of("gaussian", "laplace", "student"),
    ),
    "outlier_fraction": ParameterSpec(
        "The fraction of training targets moved by 5 to 10 standard deviations.",
        Constraint("a number from 0 to 1", lambda value: is_number(value) and 0 <= value <= 1),
    ),
    "sampling": ParameterSpec("How the training inputs are sampled.", one_of("random", "grid")),
    "n_features": ParameterSpec(
        "Inputs. friedman needs 5, and ignores any more.", integer_at_least()
    ),
    "input_noise": ParameterSpec(
        "The standard deviation of the noise on fir's input.", at_least(0)
    ),
    "spacing": ParameterSpec(
        "The distance between a lattice's training points.", integer_at_least()
    ),
    "function": ParameterSpec("A lattice's target.", one_of("constant", "sum", "product")),
    "order": ParameterSpec(
        "The training rows' order; scattered is by class, with corrupted rows anywhere in it.",
        one_of("by_class", "scattered", "shuffled"),
    ),
    "balanced": ParameterSpec(
        "Make the two labels equally frequent, corrupted rows included.", BOOLEAN
    ),
    # Tables
    "path": ParameterSpec("The file to read.", STRING),
    "target": ParameterSpec("The column or columns to predict. Positions count from 0.", _COLUMNS),
    "features": ParameterSpec("The input columns; null takes all but the target.", _COLUMNS | NULL),
    "task": ParameterSpec(
        "auto takes text labels, or exactly two values, as classes.",
        one_of("auto", "regression", "classification"),
    ),
    "test_path": ParameterSpec(
        "A file of test rows, whose columns are matched by name.", STRING | NULL
    ),
    "test_size": ParameterSpec(
        "The fraction of the rows that is held out for testing; 0 trains on all of them, and "
        "reports cross-validated metrics.",
        Constraint(
            "a number between 0 and 1, or 0", lambda value: is_number(value) and 0 <= value < 1
        ),
    ),
    "split": ParameterSpec(
        "Test on random rows, or on the latest; auto is ordered for a series or sorted dates.",
        one_of("auto", "random", "ordered"),
    ),
    "groups": ParameterSpec(
        "A column whose equal values stay on one side of every split.", _COLUMN | NULL
    ),
    # Series
    "lags": ParameterSpec(
        "Past values in each row of a series; auto decides by ordered validation.",
        integer_at_least() | AUTO | NULL,
    ),
    "exogenous": ParameterSpec(
        "A system's input signals, whose present and past values are inputs.", _COLUMNS | NULL
    ),
    "forecast": ParameterSpec(
        "one_step predicts from measured outputs; free_run feeds the predictions back.",
        one_of("one_step", "free_run"),
    ),
    "horizon": ParameterSpec(
        "Steps from the newest of those values to the target.", integer_at_least()
    ),
    "gaps": ParameterSpec(
        "break: no window crosses a gap. ignore: rows are evenly spaced. auto: break, or ask.",
        one_of("auto", "break", "ignore"),
    ),
    "difference": ParameterSpec(
        "Fit the change from the target's last value; auto decides by ordered validation.",
        AUTO | BOOLEAN,
    ),
    # File layout and cell parsing
    "skip_rows": ParameterSpec(
        "Lines to skip at the top, blank ones included.", integer_at_least(0)
    ),
    "header": ParameterSpec("Whether the table's first row holds names.", AUTO | BOOLEAN),
    "sep": ParameterSpec(
        "The field separator.",
        one_of("auto", "comma", "semicolon", "tab", "space", "pipe")
        | Constraint(
            "one ASCII character",
            lambda value: isinstance(value, str) and bool(re.fullmatch(r"[\t -!#-~]", value)),
        ),
    ),
    "decimal": ParameterSpec("The decimal mark.", one_of("auto", "point", "comma")),
    "encoding": ParameterSpec(
        "Needed for text that is not UTF-8, UTF-16 or Windows-1252.",
        Constraint("an encoding's name", _is_encoding) | NULL,
    ),
    "sheet": ParameterSpec(
        "An Excel sheet's name, or its position from 0.", STRING | at_least(0) | NULL
    ),
    "variables": ParameterSpec(
        "The variables of a MATLAB file that form the table's columns, in order.",
        Constraint("a name, or a list of names", (STRING | list_of(STRING)).accepts) | NULL,
    ),
    "date_format": ParameterSpec(
        "How dates are written.",
        one_of("day_first", "month_first")
        | Constraint(
            "a format such as %Y%m%d", lambda value: isinstance(value, str) and "%" in value
        )
        | NULL,
    ),
    "missing": ParameterSpec(
        "Additional strings or numbers that denote a missing value.",
        Constraint("a string or a number, or a list of them", (_CELL | list_of(_CELL)).accepts)
        | NULL,
    ),
    "not_missing": ParameterSpec(
        "Numbers such as 999 that are real values, not codes for a missing value.",
        Constraint("a number, or a list of them", (NUMBER | list_of(NUMBER)).accepts) | NULL,
    ),
    "categorical": ParameterSpec(
        "Columns to take as categories, exactly as written.", _COLUMNS | NULL
    ),
}
