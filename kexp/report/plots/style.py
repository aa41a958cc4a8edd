"""Fonts, colors, panel layouts and file output shared by all figures."""

import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names

from kexp.core.atomic_files import atomic_write
from kexp.report.plots.scales import format_log_ticks

# Colorblind-safe colors by Okabe and Ito and by Paul Tol. Models also differ by marker,
# because no palette is distinguishable for this many models.
BLUE, ORANGE, GREEN, RED, PINK, SKY_BLUE = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
)
GRAY, NEAR_BLACK = "#8C8C8C", "#222222"
PALETTE = (BLUE, ORANGE, GREEN, PINK, NEAR_BLACK, SKY_BLUE, RED, "#999933")
MARKERS = "o^sDvPXp*h<>"
LINE_STYLES = ("-", "--", ":", "-.")
HIGHLIGHT_STYLE: dict[str, Any] = {
    "marker": "*",
    "markersize": 12,
    "color": RED,
    "markeredgecolor": "white",
    "markeredgewidth": 0.6,
    "linestyle": "none",
    "zorder": 4,
}
_MODEL_STYLES = {
    "mse": ("#555555", "o"),
    "variance_mse": (RED, "s"),
    "consecutive_mse": (SKY_BLUE, "^"),
    "krr": (BLUE, "o"),
    "krmse": ("#332288", "D"),
    "rff": (ORANGE, "^"),
    "kcmac": (GREEN, "s"),
    "nystrom": (PINK, "v"),
    "rbf_network": ("#882255", "P"),
    "svm": ("#999933", "X"),
    "random_forest": ("#DDCC77", "p"),
    "sklearn_krr": ("#AA3377", "X"),
    "lms": ("#AA4499", "o"),
    "nlms": ("#DDAA33", "^"),
    "rlms": ("#44AA99", "s"),
    "rls": ("#004488", "D"),
    "consecutive_rls": ("#CC6677", "v"),
    "klms": ("#EE7733", "^"),
    "krlms": ("#117733", "s"),
    "qklms": ("#88CCEE", "v"),
    "krls": ("#000000", "D"),
    "cmac": ("#997700", "P"),
    "sw_krls": (BLUE, "s"),
    "fb_krls": (GREEN, "v"),
    "krls_t": (RED, "o"),
    "knlms": (PINK, "X"),
    "kap": (ORANGE, "P"),
    "kmcc": (GRAY, "h"),
    "gradient_boosting": ("#117733", "h"),
    "gaussian_process": ("#CC6677", "*"),
    "mean": (GRAY, "<"),
}
_FALLBACK_COLORS = ("#994455", "#6699CC", "#225555", "#EE99AA", "#666633", "#222255", "#BBCC33")
# DejaVu Sans has no Chinese, Japanese or Korean.
_FALLBACK_FONTS = ("Noto Sans CJK JP", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic")
_RC_PARAMS: dict[Any, Any] = {
    # User text is literal: a $ in a column name does not start mathtext.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.limits": (-4, 5),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9.5,
    "axes.titley": 1.0,  # a fixed position avoids measuring every label
    "axes.axisbelow": True,
    "figure.constrained_layout.h_pad": 0.06,
    "figure.constrained_layout.w_pad": 0.06,
    "figure.titlesize": 10.5,
    "font.size": 9,
    "grid.color": "#E6E6E6",
    "legend.fontsize": 8.5,
    "legend.frameon": False,
    "lines.markersize": 4.5,
    "pdf.fonttype": 42,
    "savefig.dpi": 130,
    "svg.hashsalt": "kexp",
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
}


@contextmanager
def apply_style() -> Iterator[None]:
    """Apply kexp's rcParams. Figures must be created and saved inside this context."""
    fonts = ["DejaVu Sans", *sorted(set(_FALLBACK_FONTS) & set(get_font_names()))]
    with matplotlib.rc_context(_RC_PARAMS | {"font.family": fonts}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def get_model_style(name: str) -> dict[str, Any]:
    """Return a model's color and marker, which are the same in every figure."""
    checksum = zlib.crc32(name.encode())
    fallback = _FALLBACK_COLORS[checksum % len(_FALLBACK_COLORS)], MARKERS[checksum % len(MARKERS)]
    color, marker = _MODEL_STYLES.get(name, fallback)
    return {"color": color, "marker": marker}


def format_label(text: Any, max_length: int = 40) -> str:
    """Return `text` on one line, with its center elided if it exceeds `max_length`."""
    line = "".join(c if c.isprintable() else " " for c in str(text)).strip()
    half = max_length // 2
    return line if len(line) <= max_length else f"{line[: half - 1]}…{line[-half:]}"


def create_panels(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (3.4, 2.8), **options: Any
) -> tuple[Figure, np.ndarray]:
    """Create a grid of panels with constrained layout. `size` is in inches, labels included."""
    figure = Figure((size[0] * columns, size[1] * rows + 0.3), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def create_fixed_panels(
    rows: int = 1,
    columns: int = 1,
    size: tuple[float, float] = (4.6, 3.2),
    has_colorbar: bool = False,
    footer: float = 0.0,
    top: float = 0.33,
) -> tuple[Figure, np.ndarray]:
    """Create panels of `size` inches for numeric ticks. Fixed margins halve the drawing time."""
    left, bottom, title_height = 0.85, 0.52, 0.27
    right = 1.0 if has_colorbar else 0.3
    width = columns * (left + size[0]) + right
    height = rows * (bottom + size[1] + top) + title_height + footer
    figure = Figure((width, height))
    margins = {
        "left": left / width,
        "right": 1 - right / width,
        "bottom": (bottom + footer) / height,
        "top": 1 - (top + title_height) / height,
        "wspace": left / size[0],
        "hspace": (bottom + top) / size[1],
    }
    axes = figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins)
    for ax in axes.flat:
        ax.locator_params(nbins=5)
    return figure, axes


def add_colorbar(ax: Axes, mappable: ScalarMappable, name: str = "") -> Colorbar:
    bar = ax.figure.colorbar(mappable, cax=ax.inset_axes((1.03, 0, 0.045, 1)), label=name)
    if bar.ax.get_yscale() == "log":
        format_log_ticks(bar.ax.yaxis)
    else:
        bar.ax.locator_params(nbins=5)
        bar.ax.yaxis.set_offset_position("left")
    return bar


def add_legend_above(ax: Axes) -> None:
    """Add a one-row legend above the axes, where it covers no data."""
    ax.legend(
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=4,
        borderaxespad=0.1,
        columnspacing=1.2,
        handlelength=1.5,
        handletextpad=0.5,
    )


def add_legend_below(figure: Figure, columns: int = 5) -> None:
    """Add one legend for all panels, without duplicate labels."""
    entries = {
        name: handle
        for ax in figure.axes
        for handle, name in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    location: Any = "outside lower center" if figure.get_layout_engine() else "lower center"
    figure.legend(entries.values(), entries, loc=location, ncols=columns)


def save_figure(figure: Figure, path: Path, title: str = "") -> Path:
    width, height = figure.get_size_inches()
    engine = figure.get_layout_engine()
    if title:
        location = {} if engine else {"y": 1 - 0.08 / height}
        figure.suptitle(format_label(title, int(11 * width)), **location)
    if engine:
        # Run the layout engine here. Otherwise `savefig` draws the figure twice.
        figure.set_dpi(_RC_PARAMS["savefig.dpi"])
        engine.execute(figure)
        figure.set_layout_engine(None)
    with atomic_write(path) as temporary_path:
        figure.savefig(temporary_path, format=path.suffix[1:])
    return path


def render_png(figure: Figure) -> bytes:
    """Return `figure` as PNG bytes, for embedding in an HTML page."""
    image = BytesIO()
    figure.savefig(image, format="png")
    return image.getvalue()
