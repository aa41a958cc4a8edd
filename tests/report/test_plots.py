import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier

from kexp.core.errors import InputError
from kexp.report import plots, sampling
from kexp.report.plots.fit_figures import compute_confusion_counts


def fit_and_plot(output_directory, dataset, model=None, title="title", **settings):
    model = model or (LinearRegression() if dataset.task == "regression" else RidgeClassifier())
    y_pred = model.fit(dataset.X_train, dataset.y_train).predict(dataset.X_test)
    return plots.write_run_figures(
        plots.get_defaults() | settings, output_directory, dataset, model, y_pred, title
    )


def get_line_data(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        ("xsinx", "curve"),
        ("sinxcosy", "surface"),
        ("moons", "regions"),
        ("friedman", "scatter"),
        ("breast_cancer", "confusion"),
    ],
)
def test_auto_selects_the_first_applicable_plot_kind(load_dataset, source, kind):
    assert plots.select_plot_kind(plots.get_defaults(), load_dataset(source)) == kind


def test_an_inapplicable_kind_error_lists_the_applicable_kinds(load_dataset):
    with pytest.raises(InputError, match=r"two numeric inputs.*use plot=curve or scatter"):
        plots.select_plot_kind({"kind": "surface"}, load_dataset("xsinx"))


def test_none_draws_nothing(load_dataset, tmp_path):
    assert (
        fit_and_plot(tmp_path, load_dataset("xsinx"), kind="none") == list(tmp_path.iterdir()) == []
    )


def test_plot_selection_and_metrics_do_not_import_matplotlib():
    modules = "sys, kexp.report.plots, kexp.evaluation.metrics"
    code = f"import {modules}; print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.parametrize(
    ("file_format", "signature"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml")]
)
def test_each_format_has_its_file_signature(load_dataset, tmp_path, file_format, signature):
    [path] = fit_and_plot(tmp_path, load_dataset("cubic"), format=file_format)
    assert path.name == f"fit.{file_format}"
    assert path.read_bytes().startswith(signature)


def test_the_curve_and_its_interval_use_unscaled_inputs(load_dataset, tmp_path, saved_figures):
    class WithInterval(LinearRegression):
        def predict_interval(self, X, coverage):
            return self.predict(X) - coverage, self.predict(X) + coverage

    fit_and_plot(tmp_path, load_dataset("cubic", scale=True), WithInterval())
    [ax] = saved_figures[0].axes
    plotted, unscaled = get_line_data(ax), load_dataset("cubic")
    line = np.polyfit(unscaled.X_train[:, 0], unscaled.y_train, 1)
    x, fit = plotted["fit"].T
    assert plotted["15 samples"][:, 0] == pytest.approx(unscaled.X_train[:, 0])
    assert fit == pytest.approx(np.polyval(line, x))
    assert plotted["truth"][:, 1] == pytest.approx(x**3 + 3 * x**2 - x - 4)
    [band] = ax.collections
    x, bound = band.get_paths()[0].vertices.T
    assert band.get_label() == "90% interval"
    assert np.abs(bound - np.polyval(line, x)) == pytest.approx(0.9)


def test_surface_panels_share_a_scale_and_show_their_difference(
    load_dataset, tmp_path, saved_figures
):
    fit_and_plot(tmp_path, load_dataset("sinxcosy", n_train=200))
    samples, error, truth, model = saved_figures[0].axes
    [error], [truth], [model] = error.images, truth.images, model.images
    left, right, bottom, top = truth.get_extent()
    x, y = np.linspace(left, right, 100), np.linspace(bottom, top, 100)[:, None]
    assert np.allclose(truth.get_array(), np.sin(x * np.cos(y)))
    assert np.allclose(error.get_array(), np.abs(truth.get_array() - model.get_array()))
    assert samples.collections[0].norm is truth.norm is model.norm


def test_a_surface_without_a_known_truth_shows_the_test_rows(load_dataset, tmp_path, saved_figures):
    dataset = replace(load_dataset("sinxcosy", n_train=50, n_test=20), true_function=None)
    fit_and_plot(tmp_path, dataset)
    ax = saved_figures[0].axes[2]
    assert ax.get_title() == "20 test rows"
    assert np.allclose(ax.collections[0].get_array(), dataset.y_test)


@pytest.mark.parametrize("model", [RidgeClassifier(), KNeighborsClassifier()])
def test_margins_are_positive_for_the_predicted_class(load_dataset, model):
    dataset = load_dataset("moons")
    margins = sampling.compute_class_margins(
        model.fit(dataset.X_train, dataset.y_train), dataset.X_test
    )
    assert np.array_equal(margins > 0, model.predict(dataset.X_test) == [[0], [1]])


def test_outliers_are_counted_and_excluded_from_the_axis_limits(
    load_dataset, tmp_path, saved_figures
):
    fit_and_plot(tmp_path, load_dataset("outliers"))
    [ax] = saved_figures[0].axes
    assert -6 < ax.get_xlim()[0] < -3
    assert [text.get_text() for text in ax.texts] == ["← 15 more"]
    assert [len(points) for points in get_line_data(ax).values()] == [100, 100]


def test_rows_are_subsampled_and_the_legend_gives_both_counts(
    load_dataset, tmp_path, saved_figures
):
    fit_and_plot(tmp_path, load_dataset("xsinx", n_train=200_000))
    assert len(get_line_data(saved_figures[0].axes[0])["4,000 of 200,000 samples"]) == 4000


@pytest.mark.parametrize("kind", ["scatter", "residuals", "series"])
def test_each_target_has_a_panel_of_its_test_rows(load_dataset, tmp_path, saved_figures, kind):
    dataset = load_dataset("friedman", n_train=50, n_test=9)
    y_train, y_test = (np.outer(y, [1, 2, 3]) for y in (dataset.y_train, dataset.y_test))
    dataset = replace(dataset, y_train=y_train, y_test=y_test, target_names=["a", "b", "c"])
    fit_and_plot(tmp_path, dataset, kind=kind)
    x, y = saved_figures[0].axes[2].lines[0].get_data()
    assert len(saved_figures[0].axes) == 3
    assert {"scatter": x, "residuals": x + y, "series": y}[kind] == pytest.approx(y_test[:, 2])


def test_confusion_has_true_classes_in_rows():
    names, counts = compute_confusion_counts(np.array(["a", "a", "b"]), np.array(["b", "b", "c"]))
    assert (names, counts.tolist()) == (["a", "b", "c"], [[0, 2, 0], [0, 0, 1], [0, 0, 0]])


def test_infrequent_classes_are_pooled():
    y = np.repeat(np.arange(25), np.arange(1, 26))
    names, counts = compute_confusion_counts(y, y)
    assert (names[0], names[-1], counts[-1, -1], counts.trace()) == ("5", "5 others", 15, len(y))


@pytest.mark.parametrize("source", ["cubic", "moons", "breast_cancer"])
def test_user_text_is_rendered_literally(load_dataset, tmp_path, source):
    name = r"$\nope{$ <b>&" + "\x07"
    dataset = load_dataset(source)
    names = [name] * len(dataset.feature_names)
    dataset = replace(dataset, feature_names=names, target_names=[name])
    [path] = fit_and_plot(tmp_path, dataset, title="$a^$ 温度", format="svg")
    assert ElementTree.parse(path).getroot().tag.endswith("svg")
    assert r"$\nope{$ &lt;b&gt;&amp;" in path.read_text("utf-8")


def test_the_search_plots_each_key_at_the_optimum_of_the_others(
    load_dataset, tmp_path, saved_figures
):
    model = LinearRegression()
    model.search_ = [
        {
            "stage": "folds",
            "per_input": False,
            "sigma": sigma,
            "ridge": ridge,
            "error": sigma + ridge,
            "chosen": sigma + ridge == 1,
        }
        for sigma in (1, 2, np.nan)
        for ridge in (0, 0.1, 10)
    ]
    paths = fit_and_plot(tmp_path, load_dataset("cubic"), model)
    by_sigma, by_ridge, map_ax = saved_figures[1].axes
    assert [path.name for path in paths] == ["fit.png", "search.png"]
    assert get_line_data(by_sigma)["folds"].tolist() == [[1, 1], [2, 2]]
    assert get_line_data(by_ridge)["folds"].tolist() == [[0, 1], [0.1, 1.1], [10, 11]]
    assert map_ax.lines[0].get_xydata().tolist() == [[1, 0]]
    assert by_ridge.get_xlim()[0] <= 0


def test_a_long_learning_curve_is_drawn_as_block_means(tmp_path, saved_figures):
    errors = np.repeat([3.0, -1.0], 500_000)[:, None]
    curve = SimpleNamespace(errors=errors, steps=[1, 10**6], test_errors=[0.5, 0.0])
    plots.write_learning_curve_figure(
        plots.get_defaults(), tmp_path, curve, "classification", "title"
    )
    prior_ax, test_ax = saved_figures[0].axes
    assert prior_ax.lines[0].get_ydata().tolist() == [9] * 100 + [1] * 100
    assert (test_ax.get_ylabel(), list(test_ax.lines[0].get_ydata())) == ("error rate", [0.5, 0])


def test_the_search_has_a_row_per_target_through_its_chosen_candidate(
    load_dataset, tmp_path, saved_figures
):
    model = LinearRegression()
    model.search_ = [
        {
            "stage": "folds",
            "per_input": False,
            "target": target,
            "sigma": sigma,
            "ridge": ridge,
            "error": 10 * target + sigma + ridge,
            "chosen": (sigma, ridge) == (2, 1),
        }
        for target in range(8)
        for sigma in (1, 2)
        for ridge in (0.5, 1)
    ]
    dataset = load_dataset("cubic")
    y_train, y_test = (np.tile(y[:, None], 8) for y in (dataset.y_train, dataset.y_test))
    names = list("abcdefgh")
    dataset = replace(
        dataset, y_train=y_train, y_test=y_test, target_names=names, true_function=None
    )
    fit_and_plot(tmp_path, dataset, model)
    axes = np.reshape(saved_figures[1].axes, (sampling.MAX_TARGETS, 3))
    assert [ax.get_ylabel()[-1] for ax in axes[:, 0]] == names[:6]
    assert get_line_data(axes[2, 0])["folds"].tolist() == [[1, 21.5], [2, 22.5]]
    assert get_line_data(axes[2, 1])["folds"].tolist() == [[0.5, 22.5], [1, 23]]
    assert get_line_data(axes[2, 1])["chosen"].tolist() == [[1, 23]]


@pytest.mark.parametrize("kind", ["curve", "scatter", "residuals", "series"])
def test_figures_show_each_targets_known_rows(load_dataset, tmp_path, saved_figures, kind):
    dataset = load_dataset("cubic", n_train=20, n_test=20)
    y_train, y_test = (np.column_stack([y, -y]) for y in (dataset.y_train, dataset.y_test))
    model = LinearRegression().fit(dataset.X_train, y_train)
    y_train[:5, 1] = y_test[:5, 1] = np.nan
    dataset = replace(
        dataset, y_train=y_train, y_test=y_test, target_names=["a", "b"], true_function=None
    )
    settings = plots.get_defaults() | {"kind": kind}
    plots.write_run_figures(
        settings, tmp_path, dataset, model, model.predict(dataset.X_test), "title"
    )
    points = [ax.lines[0] for ax in saved_figures[0].axes]
    assert [np.isfinite(line.get_xydata()).all(axis=1).sum() for line in points] == [20, 15]
    assert points[1].get_label().split()[0] == ("true" if kind == "series" else "15")
