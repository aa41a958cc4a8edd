"""Single runs, from the command line."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest
import yaml

from tests.harness import (
    TINY_OVERRIDES,
    drop_timings,
    has_exited,
    read_csv,
    read_fit_numbers,
    wait_until,
    write_file,
)


def write_linear_csv(path="line.csv", slope=2):
    rows = "".join(f"{x},{x * x % 5},{slope * x + 1}\n" for x in range(40))
    return write_file(path, f"x,other,y\n{rows}")


def test_a_run_writes_its_results_and_prints_the_directory(kexp):
    result = kexp(
        "run", "model=krr", "model.sigma=1.5", "model.ridge=0.1", "data=xsinx"
    ).assert_ok()
    (directory,) = Path("outputs").iterdir()
    assert directory.name.startswith("krr-xsinx-")
    assert str(directory) in result.text
    assert "200 training" in result.text
    assert (directory / "fit.png").read_bytes().startswith(b"\x89PNG")

    (row,) = read_csv(directory).to_dict("records")
    assert list(row)[:6] == ["job", "status", "error", "model", "data", "seed"]
    assert (row["status"], row["model.sigma"], row["n_train"]) == ("ok", 1.5, 200)
    assert row["rmse_truth"] < 0.3
    predictions = read_csv(directory, "predictions.csv")
    assert row["rmse"] == pytest.approx(
        np.hypot.reduce(predictions.y_true - predictions.y_pred) / 1000**0.5
    )
    assert f"{row['rmse']:.4g}" in result.text

    config = yaml.safe_load((directory / "config.yaml").read_text())
    assert (config["model"]["kernel"], config["data"]["n_test"]) == ("gaussian", 1000)
    assert config["versions"]["numpy"] == np.__version__


def test_models_with_one_seed_see_the_same_data(kexp):
    for name, extra in {"a": ["model=rff"], "b": [], "c": ["seed=1"]}.items():
        kexp("run", *TINY_OVERRIDES, *extra, "--out", name).assert_ok()
    a, b, c = (read_csv(name, "predictions.csv").y_true for name in "abc")
    assert a.equals(b)
    assert not a.equals(c)


def test_the_saved_config_runs_it_again(kexp):
    kexp("run", *TINY_OVERRIDES, "model=rff", "seed=5", "--out", "first").assert_ok()
    kexp("run", "experiment=first/config.yaml", "--out", "second").assert_ok()
    kexp("run", "--config-dir", "first", "--out", "third").assert_ok()
    for rerun in ("second", "third"):
        assert drop_timings(read_csv(rerun)).equals(drop_timings(read_csv("first")))


def test_options_go_anywhere_among_the_overrides(kexp):
    kexp(
        "run",
        "--out",
        "o",
        *TINY_OVERRIDES[:2],
        "-m",
        "seed=1,2",
        "--jobs",
        2,
        *TINY_OVERRIDES[2:],
        "--force",
    ).assert_ok()
    assert read_csv("o").seed.tolist() == [1, 2]


def test_a_dry_run_lists_the_jobs_and_writes_nothing(kexp, scripted_arguments):
    result = kexp(*scripted_arguments, "model.number=11,22", "--dry-run").assert_ok()
    assert "200 training" in result.text
    assert [line.split()[-1] for line in result.text.splitlines() if " scripted " in line] == [
        "11",
        "22",
    ]
    assert [path.name for path in Path().iterdir()] == ["conf"]


def test_a_finished_job_runs_again_only_when_forced_or_its_files_are_missing(
    kexp, scripted_arguments
):
    command = [*scripted_arguments, "--out", "o"]
    assert "No model was saved" in kexp(*command).assert_ok().text
    assert "already done" in kexp(*command).assert_ok().text
    assert len(read_fit_numbers()) == 1
    kexp(*command, "--force").assert_ok()
    Path("o/predictions.csv").unlink()
    kexp(*command).assert_ok()
    assert len(read_fit_numbers()) == 3
    assert len(read_csv("o", "predictions.csv")) == 1000


def test_runs_that_start_together_keep_their_own_results(start):
    for command in [start("run", *TINY_OVERRIDES, f"model.degree={degree}") for degree in (1, 2)]:
        command.wait().assert_ok()
    assert sorted(
        read_csv(directory)["model.degree"][0] for directory in Path("outputs").iterdir()
    ) == [
        1,
        2,
    ]


def test_another_run_in_the_same_directory_keeps_the_earlier_files(kexp):
    kexp("run", *TINY_OVERRIDES, "--out", "o").assert_ok()
    before = {name: Path("o", name).read_bytes() for name in ("results.csv", "predictions.csv")}
    assert "o/earlier/1" in kexp("run", *TINY_OVERRIDES, "seed=1", "--out", "o").assert_ok().text
    assert {name: Path("o/earlier/1", name).read_bytes() for name in before} == before
    assert read_csv("o").seed.tolist() == [1]


def test_a_users_own_files_are_never_overwritten(kexp):
    user_file = write_file("o/results.csv", "custom")
    kexp("run", *TINY_OVERRIDES, "--out", "o").assert_input_error("results.csv", "another --out")
    assert user_file.read_text() == "custom"
    user_file.rename("o/fit.png")
    kexp("run", *TINY_OVERRIDES, "plot=auto", "--out", "o").assert_ok()
    assert Path("o/earlier/1/fit.png").read_text() == "custom"


@pytest.mark.parametrize("name", ["a=b [1] (é)~.csv", "../work/=x.csv"])
def test_a_path_with_special_characters_is_read_and_nothing_is_written_outside(
    kexp, tmp_path, name
):
    Path("work").mkdir()
    write_linear_csv(Path("work", name))
    kexp("run", "model=mse", "data=file", f"data.path=work/{name}", "plot=none").assert_ok()
    (directory,) = Path("outputs").iterdir()
    assert read_csv(directory).rmse[0] < 1e-9
    assert sorted(path.name for path in tmp_path.iterdir()) == ["outputs", "work"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run model.sigam=2", "Did you mean model.sigma?"),
        ("run model=krr,rff", "Add -m"),
        ("run data=file data.path=nothing.csv", "nothing.csv"),
        ("run data=file data.path=line.csv data.target=z", "'z'"),
        ("run --out line.csv/below", "Cannot write to line.csv/below"),
        ("run --out line.csv", "line.csv is a file"),
        ("run --config-dir nowhere", "not a config directory"),
        ("run --jobs 0", "--jobs"),
        ("run --jobs 2 --scheduler tcp://127.0.0.1:1", "only one"),
        ("run data.n_train=1e12", "GB"),
        ("run model=mse model.degree=50 data=friedman data.n_features=100", "GB"),
        ("report nowhere", "contains no kexp run"),
        ("list krrr", "Did you mean krr?"),
        ("reproduce nothing", "Unknown experiment"),
    ],
)
def test_bad_input_ends_with_status_2(kexp, arguments, message):
    write_linear_csv()
    kexp(*arguments.split()).assert_input_error(message)


@pytest.mark.parametrize(("action", "reason"), [("nan", "not finite"), ("hard_exit", "status 0")])
def test_a_failed_job_ends_with_status_1(kexp, scripted_arguments, action, reason):
    result = kexp(*scripted_arguments, f"model.action={action}", "--out", "o")
    assert result.exit_status == 1
    assert reason in result.text
    assert read_csv("o").status.tolist() == ["failed"]
    assert not Path("o/predictions.csv").exists()


def test_a_warning_is_printed_and_stored(kexp, scripted_arguments):
    assert (
        "a scripted warning"
        in kexp(*scripted_arguments, "model.action=warn", "--out", "o").assert_ok().text
    )
    assert read_csv("o").warning[0] == "a scripted warning"


def test_a_long_fit_shows_progress_and_stops_at_ctrl_c(start, scripted_arguments):
    command = start(*scripted_arguments, "model.action=wait")
    wait_until(lambda: "Fitting: step 1 of 2" in command.log.read_text())
    (worker,) = command.list_workers()
    os.killpg(command.process.pid, signal.SIGINT)
    assert command.wait().exit_status == 130
    assert has_exited(worker)


def test_folds_give_a_row_each(kexp):
    write_linear_csv()
    kexp(
        "run",
        "model=mse",
        "data=file",
        "data.path=line.csv",
        "data.folds=4",
        "plot=none",
        "--out",
        "o",
    ).assert_ok()
    results = read_csv("o")
    assert results.fold.tolist() == [0, 1, 2, 3]
    assert results.n_train.tolist() == [30] * 4
    assert len(read_csv("o", "summary.csv")) == 1


def test_list_names_the_options_and_explains_their_keys(kexp):
    write_file("conf/model/custom.yaml", "# My own model\n_target_: kexp.KernelRidge\nridge: 7\n")
    listed = kexp("list", "--config-dir", "conf").assert_ok().text
    assert all(name in listed for name in ("kcmac", "sinxcosy", "My own model"))
    explained = kexp("list", "custom", "--config-dir", "conf").assert_ok().text
    assert all(text in explained for text in ("model.ridge=7", "model.kernel=gaussian", "matern52"))
    assert "only with kernel=polynomial" in " ".join(explained.split())


def test_chosen_values_and_intervals_are_recorded(kexp):
    kexp("run", "model=krr", "data=xsinx", "plot=none", "--out", "o").assert_ok()
    row, rows = read_csv("o").iloc[0], read_csv("o", "predictions.csv")
    assert row["model.sigma"] == "auto"
    fixed = [f"model.{key}={json.dumps(row[f'chosen.{key}'])}" for key in ("sigma", "ridge")]
    kexp("run", "model=krr", *fixed, "data=xsinx", "plot=none", "--out", "fixed").assert_ok()
    assert read_csv("fixed").rmse[0] == pytest.approx(row.rmse, rel=1e-6)
    assert row.coverage == rows.y_true.between(rows.y_lower, rows.y_upper).mean()


def test_an_online_run_writes_its_learning_curve(kexp):
    kexp("run", "model=klms", "data=xsinx", "--out", "o").assert_ok()
    curve = read_csv("o", "learning_curve.csv")
    assert len(curve) == 200
    assert curve.test_error.iloc[-1] == pytest.approx(read_csv("o").rmse[0] ** 2)
    assert Path("o/learning_curve.png").exists()


def test_a_step_that_diverges_is_not_ok(kexp):
    result = kexp("run", *TINY_OVERRIDES, "model=lms", "model.step=1000", "--out", "o")
    assert result.exit_status == 1
    assert read_csv("o").status[0] == "diverged"
    assert "step" in read_csv("o").error[0]
    assert read_csv("o").error[0] in result.text
