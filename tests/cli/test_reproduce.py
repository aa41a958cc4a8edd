from pathlib import Path

from kexp.config.catalog import PACKAGED_CONFIG_DIRECTORY
from tests.harness import read_csv, write_file

SMALL_OVERRIDES = ["krr_vs_rbf", "seed=0,1", "plot=none"]


def test_a_reproduction_resumes_and_is_rebuilt_from_its_records(kexp):
    text = kexp("reproduce", *SMALL_OVERRIDES, "--jobs", 2).assert_ok().text
    directory = Path("outputs/reproduce/krr_vs_rbf")
    for claim in read_csv(directory, "claims.csv").itertuples():
        assert f"{claim.verdict:<7} {claim.claim}" in text
    assert set(read_csv(directory).seed) == {0, 1}
    before = {file: file.read_bytes() for file in directory.glob("*.csv")}
    assert directory / "claims.csv" in before

    assert ", 0 to run" in kexp("reproduce", *SMALL_OVERRIDES).assert_ok().text
    for file in [*before, directory.parent / "index.html"]:
        file.unlink()
    kexp("report", directory.parent).assert_ok()
    assert {file: file.read_bytes() for file in directory.glob("*.csv")} == before
    assert "krr_vs_rbf" in (directory.parent / "index.html").read_text()


def test_all_plans_every_experiment_with_an_override_that_applies_to_a_subset(kexp):
    text = kexp("reproduce", "all", "seed=0", "model.n_centers=7", "--dry-run").assert_ok().text
    files = (PACKAGED_CONFIG_DIRECTORY / "experiment").glob("*.yaml")
    names = [file.stem for file in files if "\nreport:" in file.read_text()]
    assert text.count("This was a dry run") == len(names) > 0
    assert not Path("outputs").exists()


def test_an_unknown_record_is_rejected_before_any_job_runs(kexp):
    kexp("run", "records=[learning_curv]").assert_input_error("Did you mean learning_curve?")
    assert not Path("outputs").exists()


def test_an_unknown_report_is_rejected_before_any_job_runs(kexp):
    write_file("conf/experiment/custom.yaml", "report: krr_vs_rfb\n")
    kexp("reproduce", "custom", "--config-dir", "conf").assert_input_error(
        "Did you mean krr_vs_rbf?"
    )
    assert not Path("outputs").exists()
