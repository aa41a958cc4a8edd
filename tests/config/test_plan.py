import shutil
from pathlib import Path

import pytest
from hydra import compose, initialize_config_dir

import kexp
from kexp.config import cache_keys
from kexp.config.catalog import PACKAGED_CONFIG_DIRECTORY
from kexp.config.snapshot import format_config
from kexp.core.errors import InputError
from tests.harness import write_file

TABLE = "a,b,y\n" + "".join(f"{i},{i * i % 7},{i / 3}\n" for i in range(20))
STUDY = """
description: A study
overrides:
  - data=xsinx seed=range(2)
  - model.ridge=0.5
grids:
  exact: model=krr model.sigma=1,2
  features:
    - model=rff model.ridge=3
    - paired: model.n_frequencies=10,20 model.sigma=0.1,0.2
"""


def get_column(plan, name):
    return [job.build_columns().get(name) for job in plan.jobs]


def get_job_ids(plan):
    return [job.id for job in plan.jobs]


def test_a_key_applies_to_the_models_that_have_it(build_plan):
    planned = build_plan("model=krr,rff", "model.n_frequencies=10,100")
    assert get_column(planned, "model") == ["krr", "rff", "rff"]
    assert get_column(planned, "model.n_frequencies") == [None, 10, 100]


def test_a_key_makes_no_jobs_where_it_is_ignored(build_plan):
    planned = build_plan("model=mse", "model.cost=mse,consecutive", "model.lag=1,2")
    assert get_column(planned, "model.lag") == [None, 1, 2]


def test_equal_configs_are_one_job(build_plan):
    assert get_job_ids(build_plan("model.ridge=1,1.0,1e0", "data.n_train=1e2")) == get_job_ids(
        build_plan("data.n_train=100", "model.ridge=1", "model.kernel=gaussian", "plot=none")
    )


def test_the_last_override_wins_and_a_tilde_resets(build_plan):
    assert get_column(build_plan("model.ridge=1,2", "model.ridge=3"), "model.ridge") == [3]
    assert get_column(build_plan("model=consecutive_mse", "~model.cost"), "model.cost") == ["mse"]


def test_interpolation(build_plan):
    planned = build_plan(
        "data.n_train=50,60", "data.n_test=${data.n_train}", "model.ridge=${seed}", "seed=4"
    )
    assert get_column(planned, "data.n_test") == [50, 60]
    assert get_column(planned, "model.ridge") == [4, 4]


def test_settings_equal_what_hydra_composes(build_plan):
    overrides = [
        "model=variance_mse",
        "data=cubic",
        "++model.degree=3",
        "++data.noise=1e-2",
        "seed=7",
    ]
    with initialize_config_dir(str(PACKAGED_CONFIG_DIRECTORY), version_base="1.3"):
        composed = compose("config", overrides)
    (job,) = build_plan(*overrides).jobs
    assert job.seed == composed.seed
    assert job.model.settings.items() >= dict(composed.model).items()
    assert job.data.settings.items() >= dict(composed.data).items()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model=krrr", "Unknown model 'krrr'. Did you mean krr?"),
        ("data=wine.csv", "write data=file data.path=wine.csv"),
        ("model=../data/file", "Unknown model"),
        ("experiment=nothing", "Unknown experiment 'nothing'"),
        ("model.sigam=2", "Did you mean model.sigma?"),
        ("+model.sigam=2", "Did you mean model.sigma?"),
        ("++model.sigam=2", "Did you mean model.sigma?"),
        ("model.sigma.x=2", "has no key model.sigma.x"),
        ("sigma=2", "Did you mean model.sigma?"),
        ("modle=krr", "Did you mean model?"),
        ("model=krr,mse model.n_frequencies=5", "model=krr,mse has no key model.n_frequencies"),
        ("model=mse model.lag=2", "model.lag would be ignored by model=mse"),
        ("data.path=table.csv", "Add data=file"),
        ("model.kernel=gaussian,gauss", "got 'gauss'"),
        ("model.ridge=1,-1", "model.ridge must be"),
        ("seed=1.5", "seed must be a whole number"),
        ("plot.format=png,pdf", "one plot setting"),
        ("data=xsinx plot=surface", "plot=surface needs"),
        ("data=file data.path=missing.csv", "missing.csv"),
        ("data.noise=${nowhere}", "Cannot resolve data.noise"),
        ("seed=range(1000) model.ridge=range(1000) model.sigma=range(1000)", "1,000,000,000 jobs"),
    ],
)
def test_invalid_input_is_rejected(build_plan, overrides, message):
    with pytest.raises(InputError) as raised:
        build_plan(*overrides.split())
    assert message in str(raised.value)


def test_a_users_file_overrides_the_packaged_one(build_plan):
    write_file("conf/model/krr.yaml", "_target_: kexp.KernelRidge\nridge: 1e-3\n")
    assert get_column(build_plan("model=krr"), "model.ridge") == [0.001]


def test_a_users_file_extends_a_packaged_one(build_plan):
    write_file("conf/model/custom.yaml", "defaults: [variance_mse, _self_]\ndegree: 4\n")
    (job,) = build_plan("model=custom").jobs
    assert (job.model.settings["cost"], job.model.settings["degree"]) == ("output_variance", 4)


def test_an_experiment_defines_grids_and_paired_values(build_plan):
    write_file("conf/experiment/study.yaml", STUDY)
    planned = build_plan("experiment=study")
    assert get_column(planned, "grid") == ["exact"] * 4 + ["features"] * 4
    assert get_column(planned, "model.ridge") == [0.5] * 4 + [3] * 4
    pairs = zip(
        get_column(planned, "model.n_frequencies"), get_column(planned, "model.sigma"), strict=True
    )
    assert set(pairs) == {(None, 1), (None, 2), (10, 0.1), (20, 0.2)}


def test_the_command_line_overrides_an_experiment(build_plan):
    write_file("conf/experiment/study.yaml", STUDY)
    planned = build_plan("experiment=study", "seed=9", "model=krr")
    assert get_column(planned, "seed") == [9] * 4
    assert get_column(planned, "model.sigma") == [1, 2, 0.1, 0.2]


def test_an_experiment_in_hydras_style(build_plan):
    write_file(
        "study.yaml", "defaults:\n  - override /model: rff\nmodel:\n  sigma: [1, 2]\nseed: 3\n"
    )
    (job,) = build_plan("experiment=study.yaml").jobs
    assert (job.model.name, job.model.settings["sigma"], job.seed) == ("rff", [1, 2], 3)


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("experiment", "grid: [model=krr]", "Did you mean grids?"),
        ("experiment", "grids: [[model=krr,rff]]", "'rff' is not a line of overrides"),
        ("experiment", "grids: [model=krr model.n_frequencies=5, model=rff]", "has no key"),
        ("experiment", "overrides:\n- paired: seed=1,2 model.ridge=1", "seed has 2"),
        ("experiment", "grids: [a: : b", "Cannot read"),
        ("experiment", "format: 99", "Upgrade kexp"),
        ("model", "ridge: 1", "needs a line such as `_target_"),
        ("model", "_target_: kexp.KernelRidge\nsigam: 1", "Did you mean sigma?"),
        ("model", "_target_: kexp.LeastSquares\nlag: 3", "sets lag to no effect"),
        ("model", "defaults: [nothing]", "Cannot resolve the `defaults`"),
    ],
)
def test_invalid_files_are_rejected(build_plan, file, text, message):
    write_file(f"conf/{file}/custom.yaml", text)
    with pytest.raises(InputError) as raised:
        build_plan(f"{file}=custom")
    assert message in str(raised.value)


@pytest.mark.parametrize(
    "overrides",
    [
        "model=rff model.sigma=0.5 seed=3",
        "model=krr,rff,consecutive_mse model.ridge=logrange(1e-3,1) model.n_frequencies=5",
        "model=consecutive_mse model.cost=mse",
        "model=svm data=xsinx,moons",
        "experiment=study model=krr",
        "data=file data.path=é'(1).csv data.target=a,b",
        "data=file data.path=é'(1).csv data.folds=3",
    ],
)
def test_the_saved_config_makes_the_same_jobs_elsewhere(build_plan, monkeypatch, overrides):
    write_file("conf/experiment/study.yaml", STUDY)
    write_file("é'(1).csv", TABLE)
    original = build_plan(*overrides.split())
    write_file("elsewhere/config.yaml", format_config(original))
    Path("conf").rename("renamed")
    monkeypatch.chdir("elsewhere")
    assert get_job_ids(build_plan("experiment=config.yaml")) == get_job_ids(original)


def test_job_id_depends_on_the_data_content(build_plan):
    overrides = ("data=file", "data.path=table.csv")
    write_file("table.csv", TABLE)
    first = get_job_ids(build_plan(*overrides))
    write_file("table.csv", TABLE.replace("19,", "18,"))
    assert get_job_ids(build_plan(*overrides)) != first
    write_file("table.csv", TABLE)
    assert get_job_ids(build_plan(*overrides)) == first


def test_ordered_rows_are_validated_in_order(build_plan):
    write_file("table.csv", TABLE)
    planned = build_plan("data=file", "data.path=table.csv", "data.split=random,ordered")
    assert get_column(planned, "model.validation") == ["auto", "ordered"]


def test_job_id_depends_on_the_source_and_library_versions(build_plan, monkeypatch):
    job_ids = get_job_ids(build_plan())
    monkeypatch.setattr(cache_keys, "get_library_versions", lambda: {"numpy": "0"})
    job_ids += get_job_ids(build_plan())
    shutil.copytree(kexp.__path__[0], "copy")
    with Path("copy/core/errors.py").open("a") as file:
        file.write("# an edit")
    monkeypatch.setattr(kexp, "__path__", ["copy"])
    for name in ("compute_source_digest", "_compute_package_digest"):
        monkeypatch.setattr(cache_keys, name, getattr(cache_keys, name).__wrapped__)
    assert len({*job_ids, *get_job_ids(build_plan())}) == 3
