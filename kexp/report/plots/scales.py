"""Axis scales and limits, selected from the plotted values."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LogNorm, Normalize

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def _format_tick(axis: Axis, value: float, _position: int) -> str:
    """Format `value` as a decimal, unless a visible tick is outside [1e-3, 1e6)."""
    low, high = sorted(axis.get_view_interval())
    ticks = [abs(tick) for tick in axis.get_majorticklocs() if tick and low <= tick <= high]
    if value == 0 or all(1e-3 <= tick < 1e6 for tick in ticks):
        return f"{value:,g}"
    digits, exponent = f"{value:.2e}".split("e")
    power = "10" + str(int(exponent)).translate(_SUPERSCRIPTS)
    return power if float(digits) == 1 else f"{float(digits):g}×{power}"


def format_log_ticks(axis: Axis) -> None:
    """Use plain-text tick labels. Matplotlib's log labels need mathtext, which is disabled."""
    if axis.get_scale() == "log":
        axis.set_major_locator(_LogLocator())
    axis.set_major_formatter(ticker.FuncFormatter(partial(_format_tick, axis)))
    axis.set_minor_locator(ticker.NullLocator())


class _LogLocator(ticker.Locator):
    """Ticks at powers of ten, with intermediate ticks if the axis spans few decades."""

    def __call__(self) -> Any:
        assert self.axis is not None
        low, high = sorted(self.axis.get_view_interval())
        if high / low < 8:
            return ticker.MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(low, high)
        steps = (1, 2, 5) if high / low < 50 else (1, 3) if high / low < 500 else (1,)
        return ticker.LogLocator(subs=steps, numticks=7).tick_values(low, high)

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        return (v0, v1) if 0 < v0 < v1 else (v1 / 2, v1 * 2) if v1 > 0 else (1, 10)


def set_log_scale(ax: Axes, axis_name: str) -> None:
    ax.set(**{f"{axis_name}scale": "log"})
    format_log_ticks(getattr(ax, f"{axis_name}axis"))


def spans_decades(values: Any) -> bool:
    values = np.asarray(values, float)
    positive = values[np.isfinite(values) & (values > 0)]
    return positive.size > 0 and not (values < 0).any() and positive.max() >= 15 * positive.min()


def select_axis_scale(ax: Axes, axis_name: str, values: Any) -> None:
    """Make an axis logarithmic if its values span decades, unless they are evenly spaced.

    If the values include zero, the scale is symlog.
    """
    values = np.asarray(values, float)
    gaps = np.diff(np.unique(values[np.isfinite(values)]))
    if not spans_decades(values) or (len(gaps) > 1 and gaps.max() < 1.5 * gaps.min()):
        return
    if (values == 0).any():
        linear_threshold = 10 ** np.floor(np.log10(values[values > 0].min()))
        getattr(ax, f"set_{axis_name}scale")("symlog", linthresh=linear_threshold)
        axis = getattr(ax, f"{axis_name}axis")
        axis.get_major_locator().set_params(numticks=7)
        format_log_ticks(axis)
    else:
        set_log_scale(ax, axis_name)


def create_color_norm(values: Any) -> Normalize:
    low, high = np.min(values), np.max(values)
    return LogNorm(low, high) if 0 < 4 * low < high else Normalize(low, high)


def limit_axis_to_means(ax: Axes, means: Any) -> None:
    """Limit a logarithmic y axis to the range of `means`, since an interval can include zero."""
    if ax.get_yscale() == "log":
        low, high = ax.get_ylim()
        ax.set_ylim(max(low, np.min(means) / 3), min(high, np.max(means) * 3))
