import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from kexp.evaluation.paired import compute_paired_differences
from kexp.evaluation.summary import summarize_results
from kexp.report import plots
from kexp.report.plots import sweep_figures
from kexp.report.sweep import write_report

NO_FIGURES = {"kind": "none", "format": "png"}


def make_results(model, seed_count=4, data="sine", metric="rmse", **swept):
    """Generate random results for a grid. `swept` has model keys, and data keys prefixed data_."""
    keys = [key.replace("data_", "data.") if "data_" in key else f"model.{key}" for key in swept]
    table = pd.DataFrame(
        itertools.product(*swept.values(), range(seed_count)), columns=[*keys, "seed"]
    )
    rng = np.random.default_rng(list(model.encode()))
    table[[metric, "fit_seconds"]] = rng.uniform(0.1, 1, (len(table), 2))
    return table.assign(status="ok", error=None, model=model, data=data)


def write_report_files(output_directory, *tables, settings=None):
    results = pd.concat(tables, ignore_index=True)
    return [
        path.name
        for path in write_report(output_directory, results, settings or plots.get_defaults(), "t")
    ]


def test_the_summary_has_students_interval_and_counts_failures(tmp_path):
    results = make_results("krr", 6, sigma=[1, 2])
    results.loc[0, ["status", "error", "rmse"]] = "diverged", "Lower the step.", np.nan
    write_report_files(tmp_path, results, settings=NO_FIGURES)
    row = pd.read_csv(tmp_path / "summary.csv").iloc[0]
    sample = results["rmse"][1:6]
    interval = stats.t.interval(0.95, 4, sample.mean(), stats.sem(sample))
    assert row[["model.sigma", "n", "n_failed"]].tolist() == [1, 5, 1]
    assert row[["rmse_mean", "rmse_std", "rmse_ci_low", "rmse_ci_high"]].tolist() == pytest.approx(
        [sample.mean(), sample.std(), *interval]
    )
    assert "Lower the step." in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(("seed_count", "sample_key", "n"), [(1, "fold", 5), (3, "seed", 3)])
def test_folds_are_samples_only_where_there_is_one_seed(seed_count, sample_key, n):
    results = make_results("krr", seed_count, fold=range(5)).rename(columns={"model.fold": "fold"})
    [row] = summarize_results(results).summary.to_dict("records")
    assert row["n"] == n
    assert row["rmse_std"] == pytest.approx(results.groupby(sample_key)["rmse"].mean().std())


def test_a_key_determined_by_others_is_not_swept():
    results = pd.concat(
        [make_results("lms", step=[0.1], epochs=[1, 2]), make_results("klms", step=[0.5])]
    )
    assert summarize_results(results).swept_keys == ["model.epochs"]


def test_paired_differences_equal_the_paired_t_interval():
    a, b = make_results("krr", 8), make_results("rff", 7)
    [pair] = compute_paired_differences(summarize_results(pd.concat([a, b[::-1]]))).to_dict(
        "records"
    )
    expected = stats.ttest_rel(a["rmse"][:7], b["rmse"]).confidence_interval()
    assert (pair["model_a"], pair["model_b"], pair["n"]) == ("krr", "rff", 7)
    assert (pair["difference_ci_low"], pair["difference_ci_high"]) == pytest.approx(expected)


def test_models_are_paired_on_the_same_data_at_equal_settings_and_at_their_best():
    results = pd.concat(
        [
            make_results("krr", sigma=[1, 2]),
            make_results("rff", sigma=[1, 2]),
            make_results("mse", data="x"),
        ]
    )
    results["rmse"] = np.where(results["model"] == "krr", 1, -1) * results["model.sigma"].fillna(0)
    pairs = compute_paired_differences(summarize_results(results))
    assert pairs[["settings_a", "settings_b", "difference_mean"]].to_numpy().tolist() == [
        ["sigma=1", "sigma=1", 2],
        ["sigma=1", "sigma=2", 3],
        ["sigma=2", "sigma=2", 4],
    ]


def test_models_without_shared_seeds_are_not_paired():
    results = pd.concat([make_results("krr"), make_results("rff").assign(seed=range(10, 14))])
    assert compute_paired_differences(summarize_results(results)).empty


@pytest.mark.parametrize(
    ("tables", "figures"),
    [
        ([make_results("krr")], ["models"]),
        ([make_results("krr", 1, sigma=["auto", 0.1, 1])], ["curve_model_sigma", "fit_time"]),
        ([make_results("krr", sigma=[1, 2], ridge=[0, 1e-3, 1])], ["heat_map", "fit_time"]),
        ([make_results("krr", fit_intercept=[True, False])], ["models", "fit_time"]),
        (
            [make_results("krr"), make_results("krr", data="moons", metric="accuracy")],
            ["models", "fit_time"],
        ),
        (
            [
                make_results("krr", data_n_train=[9, 99]),
                make_results("rff", data_n_train=[9, 99], sigma=[1, 2]),
            ],
            ["heat_map", "curve_data_n_train", "models", "fit_time"],
        ),
    ],
)
def test_swept_keys_determine_the_figures(tmp_path, saved_figures, tables, figures):
    names = write_report_files(tmp_path, *tables)
    assert [name.removesuffix(".png") for name in names if name.endswith(".png")] == figures


def test_a_curve_shows_means_and_a_horizontal_line_for_a_model_without_the_key(
    tmp_path, saved_figures
):
    rff, krr = make_results("rff", n_frequencies=[100, 10]), make_results("krr")
    write_report_files(tmp_path, rff, krr)
    plotted = {line.get_label(): line for line in saved_figures[0].axes[0].lines}
    means = rff.groupby("model.n_frequencies")["rmse"].mean().reset_index()
    assert plotted["rff"].get_xydata() == pytest.approx(means.to_numpy())
    assert plotted["krr"].get_ydata() == pytest.approx([krr["rmse"].mean()] * 2)


def test_a_heat_map_marks_the_highest_accuracy(tmp_path, saved_figures):
    results = make_results("krr", metric="accuracy", sigma=[3, 1, 2], ridge=[1, 2])
    write_report_files(tmp_path, results)
    ax = saved_figures[0].axes[0]
    means = results.pivot_table("accuracy", "model.ridge", "model.sigma").to_numpy()
    [(column, row)] = ax.lines[0].get_xydata().astype(int)
    assert np.allclose(ax.images[0].get_array(), means)
    assert means[row, column] == means.max()


def test_the_page_is_self_contained_and_escapes_user_text(tmp_path, saved_figures):
    text = r"<script>$\no{$</script>"
    results = pd.concat(
        [make_results(text, data=text, kernel=[text, "=1+1"]), make_results("_krr", data=text)]
    )
    write_report(tmp_path, results, {"kind": "auto", "format": "pdf"}, text)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert page.count("src=") == page.count('src="data:image/png;base64,iVBOR') == 2
    assert ",'=1+1," in (tmp_path / "summary.csv").read_text("utf-8")


def test_a_sweep_in_which_every_job_failed_still_has_its_report(tmp_path):
    results = make_results("lms", step=[5, 9]).drop(columns=["rmse", "fit_seconds"])
    names = write_report_files(tmp_path, results.assign(status="diverged", error="Lower the step."))
    assert names == ["summary.csv", "report.html"]
    assert pd.read_csv(tmp_path / "summary.csv")["n_failed"].tolist() == [4, 4]


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize("rounding", [0, 1e-13])
def test_seed_invariant_scores_get_no_interval(tmp_path, saved_figures, scale, rounding):
    results = pd.concat([make_results("krr", sigma=[1, 2]), make_results("mse")])
    results["rmse"] = scale * (results["model.sigma"].fillna(0.3) + rounding * results["rmse"])
    write_report_files(tmp_path, results)
    pairs, means = (pd.read_csv(tmp_path / name) for name in ("paired.csv", "summary.csv"))
    assert pairs["difference_mean"].tolist() == pytest.approx(
        [0.7 * scale, 1.7 * scale], abs=0, rel=1e-9
    )
    assert pairs[["difference_ci_low", "difference_ci_high"]].isna().all(axis=None)
    assert pairs["note"].str.contains("the seed changes neither score").all()
    assert means[["rmse_ci_low", "rmse_ci_high"]].isna().all(axis=None)
    assert means["fit_seconds_ci_low"].notna().all()
    assert set(means["note"]) == {"No interval for rmse: the same on every seed."}
    page = (tmp_path / "report.html").read_text("utf-8")
    assert pairs["note"][0] in page
    assert means["note"][0] in page
    assert "no intervals" in saved_figures[0].get_suptitle()


def test_a_difference_of_rounding_errors_gets_no_interval():
    a = make_results("krr", 8)
    b = a.assign(model="rff", rmse=a["rmse"] * (1 + np.linspace(1e-13, 2e-13, 8)))
    [pair] = compute_paired_differences(summarize_results(pd.concat([a, b]))).to_dict("records")
    assert np.isnan([pair["difference_ci_low"], pair["difference_ci_high"]]).all()
    assert "the difference is the same" in pair["note"]


def test_a_pair_with_one_constant_score_has_an_interval_and_a_note():
    a, b = make_results("krr").assign(rmse=0.5), make_results("rff")
    [pair] = compute_paired_differences(summarize_results(pd.concat([a, b]))).to_dict("records")
    expected = stats.ttest_rel(a["rmse"], b["rmse"]).confidence_interval()
    assert (pair["difference_ci_low"], pair["difference_ci_high"]) == pytest.approx(expected)
    assert "only b's variation" in pair["note"]


def test_the_last_value_baseline_is_summarized_but_is_not_the_score():
    results = make_results("krr").assign(rmse_last_value=[3, 4, 5, 8])
    sweep = summarize_results(results)
    assert sweep.summary["rmse_last_value_mean"].tolist() == [5]
    assert sweep.scores["mean"].tolist() == pytest.approx([results["rmse"].mean()])


def test_every_data_set_has_a_panel_in_each_figure():
    names = [f"set{index}" for index in range(sweep_figures.PANELS_PER_FIGURE + 1)]
    results = pd.concat(make_results("krr", 2, name, sigma=[1, 2]) for name in names)
    titles = {}
    for name, figure, _ in sweep_figures.plot_sweep(summarize_results(results)):
        titles.setdefault(name.removesuffix("_2"), []).extend(ax.get_title() for ax in figure.axes)
    assert titles == {"curve_model_sigma": names, "fit_time": names}


def test_the_panel_limit_omits_no_data_set():
    results = pd.concat(make_results("krr", 1, name, data_noise=range(40)) for name in "ab")
    sweep = summarize_results(results)
    pages = sweep_figures._plot_pages("models", sweep.scores, sweep.problem_keys, lambda r: (r, ""))
    counts = pd.concat(rows for _, rows, _ in pages)["data"].value_counts()
    assert counts.to_dict() == dict.fromkeys("ab", sweep_figures.MAX_PANELS // 2)
