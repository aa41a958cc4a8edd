"""Every packaged experiment, run at a small size through the CLI."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from kexp.config.catalog import Catalog
from kexp.config.protocol import get_default_settings, load_protocol
from kexp.core.errors import InputError
from kexp.execution.job import unpack_arrays
from kexp.execution.store import open_store
from kexp.report.tables import read_results
from kexp.reproductions import reports
from kexp.reproductions.experiments import EXPERIMENTS
from kexp.reproductions.experiments.base import JobResults
from kexp.reproductions.records import RECORDERS
from tests.harness import Command

SMALL_OVERRIDES = {
    "cmac_kernels": "",
    "cmac_smoothing": "model.width=12,16,18",
    "cmac_overlays": "",
    "batch_costs": "seed=range(6) data=outliers model.penalty=1,2,100",
    "online_costs": "seed=range(6) data=outliers model.step=0.04 model.penalty=0.001",
    "kernel_costs": "seed=0 data=rings data.balanced=false model.sigma=1,4.5,5",
    "krr_model_selection": "seed=0,1 model.sigma=0.1,3",
    "krr_vs_rbf": "seed=0,1 model.ridge=0.1,1",
    "rff_timing": "seed=0 data.n_train=100,200",
    "rff_sinxcosy": "seed=0 data.n_train=800 model.n_frequencies=200 model.sigma=0.7",
    "klms_mackey_glass": "seed=0,1",
    "klms_channel": "seed=0,1 data.n_test=500",
    "convergence": "seed=0 data.n_test=100 data.noise_kind=gaussian",
    "error_whitening": "seed=0 data.n_train=1000,50000 data.input_noise=0.56",
}


@pytest.fixture(scope="module")
def run_reproduction(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("reproductions")

    @cache
    def run_reproduction(name):
        arguments = ["reproduce", name, *SMALL_OVERRIDES[name].split(), "--out", output_directory]
        Command(arguments, output_directory, output_directory / f"{name}.log").wait().assert_ok()
        return output_directory / name

    return run_reproduction


def read_stored_run(output_directory):
    results = read_results(output_directory / "results.csv")
    with open_store(output_directory) as store:
        return results, {job: unpack_arrays(store.read_records(job)) for job in results["job"]}


def get_verdict(name, results, records, expected_text):
    claims = EXPERIMENTS[name].analyze(JobResults.from_table(results, records.get)).claims
    [claim] = (claim for claim in claims if expected_text in claim.text)
    return claim.verdict


def test_every_experiment_file_has_a_report_and_a_test():
    files = set(Catalog(None).list_files("experiment"))
    assert files - {"tracking"} == set(EXPERIMENTS) == set(SMALL_OVERRIDES)


@pytest.mark.parametrize("name", SMALL_OVERRIDES)
def test_each_experiment_writes_figures_tables_claims_and_an_index_section(run_reproduction, name):
    output_directory = run_reproduction(name)
    figures = list(output_directory.glob("*.png"))
    claims = pd.read_csv(output_directory / "claims.csv")
    section = (output_directory.parent / "index.html").read_text("utf-8").split(f">{name}</h2>")[1]
    section = section.split("<h2")[0]
    assert set(read_results(output_directory / "results.csv")["status"]) == {"ok"}
    assert {path.stem for path in output_directory.glob("*.csv")} > {"results", "summary", "claims"}
    assert list(claims.columns[:3]) == ["claim", "measured", "verdict"]
    has_few_seeds = any(f"seed={seeds} " in f"{SMALL_OVERRIDES[name]} " for seeds in ("0", "0,1"))
    expected = ["too few seeds"] if has_few_seeds else ["holds", "partly", "fails"]
    assert claims["verdict"].isin(expected).any()
    assert section.count("data:image/png") == len(figures) > 0
    assert section.count("<td class=") == len(claims)


@pytest.mark.parametrize(
    (
        "name",
        "expected_text",
        "initial_verdict",
        "job_query",
        "column",
        "value",
        "modified_verdict",
    ),
    [
        (
            "cmac_overlays",
            "learns the product",
            "holds",
            "`model.overlay` == 'diagonal'",
            "rmse_truth",
            0,
            "fails",
        ),
        (
            "batch_costs",
            "robust cost resists (best",
            "holds",
            "`model.cost` == 'robust'",
            "error_rate",
            0.2,
            "fails",
        ),
        (
            "batch_costs",
            "only MSE fails (balanced",
            "fails",
            "model != 'mse'",
            "error_rate",
            0.01,
            "holds",
        ),
        (
            "online_costs",
            "only RLMS resists (caption",
            "fails",
            "model == 'rlms'",
            "error_rate",
            0.01,
            "holds",
        ),
        (
            "kernel_costs",
            "rings, all three methods succeed (best",
            "holds",
            "model == 'klms'",
            "error_rate",
            0.2,
            "partly",
        ),
        ("krr_model_selection", "overfits", "holds", "`model.sigma` == 0.1", "rmse", 0.1, "fails"),
        ("krr_vs_rbf", "about as accurate", "holds", "model == 'krr'", "rmse_truth", 2, "fails"),
        ("rff_sinxcosy", "reproduces", "holds", "model == 'rff'", "rmse_truth", 0.1, "fails"),
        ("klms_mackey_glass", "far better", "holds", "model == 'klms'", "mse", 0.02, "fails"),
        (
            "klms_channel",
            "near kernel ridge (noise 0.4",
            "holds",
            "model == 'klms'",
            "error_rate",
            0.15,
            "fails",
        ),
        ("convergence", "gaussian", "holds", "model == 'cmac'", "r2", 0.5, "partly"),
        ("error_whitening", "recovers", "holds", "model == 'mse'", "weight_error", 0.01, "fails"),
    ],
)
def test_a_verdict_depends_on_its_metric(
    run_reproduction,
    name,
    expected_text,
    initial_verdict,
    job_query,
    column,
    value,
    modified_verdict,
):
    results, records = read_stored_run(run_reproduction(name))
    assert get_verdict(name, results, records, expected_text) == initial_verdict
    results.loc[results.query(job_query).index, column] = value
    assert get_verdict(name, results, records, expected_text) == modified_verdict


@pytest.mark.parametrize(
    ("name", "expected_text"),
    [
        ("cmac_kernels", "triangle"),
        ("cmac_kernels", "finite support"),
        ("cmac_smoothing", "removes"),
    ],
)
def test_a_verdict_depends_on_its_recorded_fit(run_reproduction, name, expected_text):
    results, records = read_stored_run(run_reproduction(name))
    assert get_verdict(name, results, records, expected_text) == "holds"
    for record in records.values():
        record["fit"] += 2
    assert get_verdict(name, results, records, expected_text) == "fails"


@pytest.mark.parametrize(
    ("exponent", "linear", "quadratic"),
    [(1, "holds", "fails"), (2, "fails", "holds"), (3, "fails", "partly")],
)
def test_timing_verdicts_depend_on_the_exponent(run_reproduction, exponent, linear, quadratic):
    results, records = read_stored_run(run_reproduction("rff_timing"))
    results["fit_seconds"] = 1e-6 * results["n_train"] ** exponent
    assert get_verdict("rff_timing", results, records, "random features") == linear
    assert get_verdict("rff_timing", results, records, "quadratic") == quadratic


def test_one_diverged_seed_makes_the_mean_error_infinite(run_reproduction):
    results, records = read_stored_run(run_reproduction("klms_mackey_glass"))
    results.loc[results.query("model == 'klms'").index[0], ["status", "mse"]] = "diverged", np.nan
    assert get_verdict("klms_mackey_glass", results, records, "far better") == "fails"


@pytest.mark.parametrize("name", SMALL_OVERRIDES)
def test_without_finished_jobs_every_claim_is_untested(run_reproduction, name, tmp_path):
    results = read_stored_run(run_reproduction(name))[0].assign(status="failed")
    reports.write_reproduction(
        name,
        tmp_path,
        results,
        {}.get,
        {"kind": "auto", "format": "png"},
        load_protocol(name),
        get_default_settings,
    )
    assert set(pd.read_csv(tmp_path / "claims.csv")["verdict"]) == {"untested"}


def test_cmac_numbers_equal_their_closed_forms(run_reproduction):
    errors = pd.read_csv(run_reproduction("cmac_smoothing") / "errors.csv")
    errors = errors.pivot(index="smoothing", columns="width", values="largest_error")
    assert errors.loc[0].tolist() == pytest.approx([0, 1 / 6, 1 / 5], abs=1e-6)
    assert errors.loc[1].tolist() == pytest.approx([0, 1 / 14, 1 / 11], abs=1e-6)

    kernels = pd.read_csv(run_reproduction("cmac_kernels") / "kernels.csv")
    full = kernels[kernels["grid"].isin(["continuous", "quantised"])]
    triangles = (1 - full[["x1", "x2"]].abs() / 8).clip(lower=0)
    assert np.allclose(full["kernel"], triangles.prod(axis=1), atol=1e-6)

    weights = pd.read_csv(run_reproduction("cmac_overlays") / "weights.csv").iloc[0]
    assert weights[["full", "diagonal"]].tolist() == [19**5, 4**5 + 3 * 5**5]


def test_the_held_out_record_is_leave_one_out(load_dataset):
    data, model = load_dataset("cubic"), KernelRidge(kernel="rbf")
    record = RECORDERS["held_out"](data, model.fit(data.X_train, data.y_train), None)
    residuals = data.y_train - cross_val_predict(
        model, data.X_train, data.y_train, cv=LeaveOneOut()
    )
    assert record["held_out"] == pytest.approx(np.sqrt(np.mean(residuals**2)))


def test_an_unknown_report_error_suggests_the_nearest_name():
    with pytest.raises(InputError, match="Did you mean rff_timing"):
        reports.validate_report_name("rff_timings")
