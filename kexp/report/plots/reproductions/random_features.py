"""The figures of the random Fourier feature reproductions."""

import pandas as pd
from matplotlib.figure import Figure

from kexp.evaluation.settings import format_value, select_rows
from kexp.report.plots import planes, scales, style
from kexp.report.sampling import compute_bounding_box


def plot_fit_times(times: pd.DataFrame, reference_solver: str) -> Figure:
    figure, [axes] = style.create_panels(1, 2, (4.3, 3.9), sharex=True, sharey=True)
    sizes = sorted(times["n_frequencies"].dropna().unique())
    for ax, solver, title in zip(
        axes,
        (reference_solver, "auto"),
        ("textbook solvers", "kexp's default solvers"),
        strict=True,
    ):
        for (model, frequency_count), rows in select_rows(times, solver=solver).groupby(
            ["model", "n_frequencies"], dropna=False, sort=False
        ):
            properties = style.get_model_style(model) | {
                "label": "mse, polynomial" if model == "mse" else model
            }
            if pd.notna(frequency_count):
                properties |= {
                    "label": f"rff, {format_value(frequency_count)} frequencies",
                    "linestyle": style.LINE_STYLES[
                        (len(sizes) - 1 - sizes.index(frequency_count)) % 4
                    ],
                }
            ax.plot(rows["n_train"], rows["seconds"], **properties)
        ax.set(title=title, xlabel="training rows")
        ax.grid()
    for which in "xy":
        scales.set_log_scale(axes[0], which)
    axes[0].set_ylabel("seconds, fastest repeat")
    style.add_legend_below(figure, 3)
    return figure


def plot_surface(surface: pd.DataFrame, samples: pd.DataFrame, target: str) -> Figure:
    truth, fit = (surface.pivot_table(name, "x2", "x1").to_numpy() for name in ("truth", "fit"))
    X, y = samples[["x1", "x2"]].to_numpy(), samples["y"].to_numpy()
    box = compute_bounding_box(surface[["x1", "x2"]].to_numpy())
    return planes.plot_surface_panels((X, y), truth, fit, box, ["x", "y", target])
