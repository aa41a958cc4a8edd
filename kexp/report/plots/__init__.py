"""Figures. Matplotlib is imported only when one is drawn."""

from kexp.report.plots.kinds import (
    PLOT_PARAMETERS,
    get_defaults,
    select_plot_kind,
    validate_plot_settings,
)
from kexp.report.plots.run_figures import (
    write_diagnostics_figure,
    write_importance_figure,
    write_learning_curve_figure,
    write_reliability_figure,
    write_run_figures,
)

__all__ = [
    "PLOT_PARAMETERS",
    "get_defaults",
    "select_plot_kind",
    "validate_plot_settings",
    "write_diagnostics_figure",
    "write_importance_figure",
    "write_learning_curve_figure",
    "write_reliability_figure",
    "write_run_figures",
]
