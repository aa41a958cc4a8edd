import os
from pathlib import Path

from kexp import load_model, save_model
from kexp.core import memory
from tests.harness import read_csv, read_fit_numbers, write_file


def read_files(directory, names):
    return {name: Path(directory, name).read_bytes() for name in names}


def test_a_sweeps_files_are_rebuilt_without_fitting(kexp, scripted_arguments):
    kexp(*scripted_arguments, "model.number=0,1,2", "seed=0,1", "--out", "o").assert_ok()
    before = read_files("o", ["results.csv", "summary.csv", "report.html", "config.yaml"])
    for name in before:
        Path("o", name).unlink()
    Path("o").rename("moved")
    kexp("report", "moved").assert_ok()
    assert read_files("moved", before) == before
    kexp("report", "moved", "plot.kind=auto", "plot.format=svg").assert_ok()
    assert list(Path("moved").glob("*.svg"))
    assert len(read_fit_numbers()) == 6
    kexp("report", "moved", "model.number=1").assert_input_error("only plot.KEY=VALUE")


def test_a_single_run_is_redrawn_from_its_saved_model(kexp):
    write_file("t.csv", "x,y\n" + "".join(f"{x},{(x - 20) ** 2}\n" for x in range(40)))
    kexp("run", "model=krr", "data=file", "data.path=t.csv", "--out", "o").assert_ok()
    before = read_files("o", ["predictions.csv", "fit.png", "search.png"])
    for name in before:
        Path("o", name).unlink()
    kexp("report", "o").assert_ok()
    assert read_files("o", before) == before
    assert Path("o/report.html").read_text().count("data:image/png") == 2

    write_file("t.csv", "x,y\n" + "".join(f"{x},{x}\n" for x in range(40)))
    assert "data has changed" in kexp("report", "o").assert_ok().text
    assert read_files("o", before) == before


def test_a_run_whose_data_parses_differently_keeps_its_files(kexp):
    write_file("t.csv", "x,y\n" + "".join(f"{x},{x * x}\n" for x in range(40)))
    kexp("run", "model=mse", "data=file", "data.path=t.csv", "--out", "o").assert_ok()
    before = read_files("o", ["predictions.csv", "fit.png"])
    model, extra = load_model("o/model.npz")
    extra["preprocessor"]["columns"][0]["kind"] = "date"
    save_model("o/model.npz", model, extra)
    assert "no longer reads as it did" in kexp("report", "o").assert_ok().text
    assert read_files("o", before) == before


def limit_memory():
    os.environ[memory.LIMIT_VARIABLE] = "0.0001"


def test_a_report_explains_why_the_data_does_not_load(kexp):
    kexp("run", "model=mse", "data=sinxcosy", "data.n_train=20000", "--out", "o").assert_ok()
    assert "GB of memory" in kexp("report", "o", prepare=limit_memory).assert_ok().text


def test_a_run_on_dated_rows_records_its_split_and_is_restored(kexp):
    rows = "".join(f"2024-01-{day:02},{day % 7},{day * day}\n" for day in range(31, 0, -1))
    write_file("t.csv", f"day,x,y\n{rows}")
    kexp("run", "model=mse", "data=file", "data.path=t.csv", "plot=none", "--out", "o").assert_ok()
    assert read_csv("o")["chosen.split"].item() == "ordered"
    before = read_files("o", ["predictions.csv"])
    Path("o/predictions.csv").unlink()
    kexp("report", "o").assert_ok()
    assert read_files("o", before) == before
