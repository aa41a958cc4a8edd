"""`kexp compare`, on generated results and on directories of format 1."""

import shutil
import subprocess
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from kexp.core.errors import InputError
from kexp.evaluation.comparison.ranks import adjust_holm, rank_blocks
from kexp.execution.compare import compare_runs
from kexp.report.comparison import LATEX, TEXT, format_estimate
from kexp.report.plots import rank_diagram, style
from kexp.report.tables import write_csv
from tests.harness import read_csv, write_file

FORMAT_1 = Path(__file__).resolve().parents[1] / "fixtures" / "format_1"
BASE = np.array([1.0, 2.0, 3.0, 4.0, 5.0])
NOISE = np.array([0.1, -0.1, 0.05, -0.05, 0.02])
SPECIAL_TEXT = r"[a]_b & 5% $x^2$ #{\}~<|>*--`"


@pytest.fixture(autouse=True)
def skip_rendering(monkeypatch, request):
    if "kexp" not in request.fixturenames:
        monkeypatch.setattr(style, "save_figure", lambda _, path: path)


def write_run(directory, model, scores, data="sine", metric="rmse", first_seed=0, **columns):
    table = pd.DataFrame({metric: scores, "seed": first_seed + np.arange(len(scores))})
    status = np.where(np.isnan(scores), "failed", "ok")
    jobs = [f"{directory}{seed}" for seed in table.seed]
    Path(directory).mkdir()
    table = table.assign(job=jobs, status=status, model=model, data=data, **columns)
    write_csv(table, Path(directory, "results.csv"))
    return Path(directory)


def compare(*directories, metric=None, maximize=False):
    result = compare_runs(directories, Path("table"), metric, maximize, "png")
    return read_csv("table", "comparison.csv").set_index("model"), result


def test_cells_match_scipy_and_ties_use_the_pairing():
    scores = {"a": BASE, "tied": BASE + NOISE, "worse": BASE + 0.5 + NOISE}
    cells, result = compare(*(write_run(name, name, values) for name, values in scores.items()))
    assert cells["mean"].tolist() == pytest.approx([v.mean() for v in scores.values()])
    assert cells["standard_error"].tolist() == pytest.approx(list(map(stats.sem, scores.values())))
    assert cells.p_value["worse"] == pytest.approx(stats.ttest_rel(scores["worse"], BASE).pvalue)
    assert not result.comparison.notes
    for name, marker in (("md", "**"), ("tex", r"\textbf")):
        lines = Path(f"table/comparison.{name}").read_text().splitlines()
        assert [line.lstrip("| ").split()[0] for line in lines if marker in line] == ["a", "tied"]


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"first_seed": 3}, "seed (0,1,2,3,4 for a; 3,4,5,6,7 for b)"),
        ({"data.test_size": 0.5}, "data.test_size (0.2 for a; 0.5 for b)"),
        ({"chosen.split": "ordered"}, "data.split (random for a; ordered for b)"),
        ({"n_train": 90}, "n_train (80 for a; 90 for b)"),
    ],
)
def test_runs_on_other_seeds_or_splits_are_not_paired(changes, phrase):
    shared = {"data": "diabetes", "data.test_size": 0.2, "data.split": "auto", "n_train": 80}
    worse = BASE + 0.5 + NOISE
    runs = write_run("a", "a", BASE, **shared), write_run("b", "b", worse, **shared | changes)
    cells, _ = compare(*runs)
    assert phrase in Path("table/comparison.md").read_text()
    assert not cells.is_paired["b"]
    assert cells.p_value["b"] == pytest.approx(stats.ttest_ind(BASE, worse, equal_var=False).pvalue)


def test_only_settings_that_differ_on_one_data_set_make_separate_rows():
    cells, _ = compare(
        write_run("a", "krr", BASE, **{"model.sigma": 1, "model.validation": "auto"}),
        write_run("b", "krr", BASE + 1, **{"model.sigma": "auto", "model.validation": "auto"}),
        write_run("c", "krr", BASE, "fir", **{"model.sigma": 1.0, "model.validation": "ordered"}),
        write_run("d", "krr", BASE, "fir", **{"model.sigma": 1, "data.noise": 7}),
        Path("a"),
    )
    assert list(cells.index) == ["krr, sigma=1", "krr, sigma=auto", *["krr, sigma=1"] * 2]
    assert cells.data.nunique() == 3
    assert set(cells.n) == {5}


def test_equal_settings_with_different_scores_are_not_averaged():
    cells, _ = compare(write_run("old", "own", BASE), write_run("new", "own", BASE / 2))
    assert cells["mean"].to_dict() == {"own, run=old": 3, "own, run=new": 1.5}


def test_a_model_with_a_failed_job_is_never_best():
    split = {"data.split": "auto", "chosen.split": "ordered"}
    partial_split = split | {"chosen.split": ["ordered"] * 4 + [None]}
    cells, result = compare(
        write_run("a", "a", BASE, **split),
        write_run("b", "b", np.r_[BASE[:4] / 2, np.nan], **partial_split),
        write_run("c", "c", BASE * np.nan, **{"data.split": "auto"}),
    )
    assert cells.is_best.tolist() == [True, False, False]
    assert cells.mean_rank.tolist() == [1, 2.5, 2.5]
    assert not result.comparison.notes


@pytest.mark.parametrize(
    ("column", "options", "best"),
    [
        ("accuracy", {}, "high"),
        ("r2", {"metric": "r2"}, "high"),
        ("own", {"metric": "own"}, "low"),
        ("own", {"metric": "own", "maximize": True}, "high"),
    ],
)
def test_the_metric_sets_the_direction(column, options, best):
    runs = [write_run(k, k, BASE * v, metric=column) for k, v in (("low", 1), ("high", 2))]
    cells, _ = compare(*runs, **options)
    assert cells.is_best.idxmax() == cells.mean_rank.idxmin() == best


@pytest.mark.parametrize("seed", range(3))
def test_ranks_match_scipy_and_cliques_contain_no_significant_pair(seed):
    rng = np.random.default_rng(seed)
    losses = pd.DataFrame(rng.uniform(1, 2, (14, 5)) + np.array([0, 0.1, 0.6, 0.7, 3]))
    ranking = rank_blocks(losses, "data set")
    expected = stats.rankdata(losses, axis=1).mean(axis=0)
    np.testing.assert_allclose(ranking.mean_ranks.sort_index(), expected)
    friedman = stats.friedmanchisquare(*losses.to_numpy().T)
    assert ranking.pairs.p_friedman[0] == pytest.approx(friedman.pvalue)
    for pair in ranking.pairs.itertuples():
        a, b = losses[pair.model_a], losses[pair.model_b]
        assert pair.p_value == pytest.approx(stats.wilcoxon(np.log(a / b)).pvalue)
    different = {(p.model_a, p.model_b) for p in ranking.pairs.itertuples() if p.is_significant}
    assert different and ranking.cliques
    for first, last in ranking.cliques:
        assert not different & set(combinations(ranking.mean_ranks.index[first : last + 1], 2))
    [ax] = rank_diagram.plot_ranks(ranking).axes
    assert len(ax.lines) == 5 + len(ranking.cliques)


def test_holm_adjustment_matches_a_worked_example():
    adjusted = adjust_holm(np.array([0.01, 0.04, 0.03, 0.005]))
    np.testing.assert_allclose(adjusted, [0.03, 0.06, 0.06, 0.02])


@pytest.mark.parametrize(
    ("mean", "error", "markup", "expected"),
    [
        (12.3456, 0.0789, TEXT, "12.346 ± 0.079"),
        (0.5, np.nan, TEXT, "0.5000"),
        (0, np.nan, TEXT, "0.000"),
        (-2.5e-7, 3e-8, LATEX, r"($-$2.50 $\pm$ 0.30)$\times 10^{-7}$"),
    ],
)
def test_estimates_are_rounded_by_their_error(mean, error, markup, expected):
    assert format_estimate(mean, error, markup) == expected


def write_special_runs():
    scores = {SPECIAL_TEXT: -1e-7 * BASE, "=1+1": np.r_[BASE[:4], np.nan]}
    return [write_run(str(i), *item, data=SPECIAL_TEXT) for i, item in enumerate(scores.items())]


def test_user_text_is_escaped():
    cells, _ = compare(*write_special_runs())
    assert cells.index[1] == "'=1+1"
    for line in Path("table/comparison.md").read_text().splitlines()[:4]:
        assert line.replace(r"\|", "").count("|") == 3
    assert r"{[}a{]}\_b \& 5\% \$x" in Path("table/comparison.tex").read_text()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_table_compiles():
    compare(*write_special_runs())
    preamble = r"\documentclass{article}\usepackage{booktabs}"
    write_file("a.tex", preamble + r"\begin{document}\input{table/comparison}\end{document}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-draftmode", "a.tex"]
    completed = subprocess.run(command, capture_output=True, text=True)
    assert completed.returncode == 0, completed.stdout


def test_invalid_input_is_rejected_and_overwrites_nothing():
    run = write_run("a", "a", BASE)
    with pytest.raises(InputError, match="missing has no results"):
        compare(run, Path("missing"))
    with pytest.raises(InputError, match="Did you mean rmse"):
        compare(run, metric="rmsee")
    write_file("table/comparison.tex", "mine")
    with pytest.raises(InputError, match="did not write"):
        compare(run)
    assert Path("table/comparison.tex").read_text() == "mine"


def test_a_format_1_run_is_paired_with_a_new_one_and_is_not_changed(kexp):
    old = Path(shutil.copytree(FORMAT_1 / "generator", "old"))
    before = {path: path.read_bytes() for path in old.iterdir()}
    kexp("run", "experiment=old/config.yaml", "model=mean", "plot=none", "--out", "new").assert_ok()
    assert "not paired" not in kexp("compare", "old", "new", "--out", "table").assert_ok().text
    cells = read_csv("table", "comparison.csv")
    assert cells[["model", "data"]].values.tolist() == [["krr", "xsinx"], ["mean", "xsinx"]]
    assert cells["mean"][0] == pytest.approx(read_csv(old).rmse[0])
    assert Path("table/ranks.png").read_bytes().startswith(b"\x89PNG")
    assert {path: path.read_bytes() for path in old.iterdir()} == before
