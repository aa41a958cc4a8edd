"""`python -m benchmarks.solvers [MODEL ...] [ROWS ...]`: times `solver=auto` and every solver.

`auto` should be faster than scikit-learn, and take at most 1.5 times the fastest solver's time.
"""

import sys
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
from sklearn.base import clone
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import kexp
from benchmarks.batch import create_kexp_krr, create_kexp_rff, create_peer_krr, create_peer_rff
from benchmarks.workloads import Workload, make_workload
from kexp.core.progress import use_progress_callback
from kexp.core.timing import read_work_clock
from kexp.solvers import list_solver_names

INPUT_COUNTS = (1, 2, 3, 8, 50)
ROW_COUNTS = (100, 1500, 5000)
TIME_BUDGET_SECONDS = 0.5


def _compute_spread(workload: Workload) -> float:
    return float(np.linalg.norm(workload.X.std(axis=0)))


def _create_cmac(workload: Workload, overlay: str, smoothing: float):
    input_count = workload.X.shape[1]
    width = round(40 * input_count * workload.sigma / _compute_spread(workload)) + 1
    width = width if overlay == "full" else min(width, 256)  # the overlays are enumerated
    n_overlays = float(width) ** (input_count if overlay == "full" else 1)
    ridge = workload.ridge * n_overlays
    return kexp.KernelCMAC(width=width, overlay=overlay, smoothing=smoothing, ridge=ridge)


# The factories of kexp's model and of its peer, and the multiplier of the row count.
MODELS = {
    "krr": (create_kexp_krr, create_peer_krr, 1),
    "rff": (create_kexp_rff, create_peer_rff, 4),
    "nystrom": (
        lambda workload: kexp.Nystrom(
            sigma=workload.sigma, ridge=workload.ridge, n_centers=min(300, len(workload.X))
        ),
        lambda workload: make_pipeline(
            Nystroem(gamma=workload.gamma, n_components=min(300, len(workload.X))),
            Ridge(workload.ridge),
        ),
        20,
    ),
    "mse": (
        lambda workload: kexp.LeastSquares(ridge=workload.ridge),
        lambda workload: Ridge(workload.ridge),
        200,
    ),
    "kcmac": (partial(_create_cmac, overlay="full", smoothing=0), None, 1),
    "kcmac_diagonal": (partial(_create_cmac, overlay="diagonal", smoothing=1), None, 1),
}


def build_variants(workload: Workload) -> dict[str, Workload]:
    spread = _compute_spread(workload)
    workload = replace(workload, sigma=spread / 2, ridge=0.05)
    clusters = (
        workload.X[np.random.default_rng(0).integers(10, size=len(workload.X))] + 0.05 * workload.X
    )
    return {
        "plain": workload,
        "wide": replace(workload, sigma=3 * spread),
        "narrow": replace(workload, sigma=spread / (2.5 + 40 / workload.X.shape[1] ** 2)),
        "tiny ridge": replace(workload, ridge=1e-8),
        "clustered": replace(workload, X=clusters),
    }


def measure_fit_seconds(model, workload: Workload, timeout: float = np.inf) -> float:
    """Return infinity if the solver rejects the problem or exceeds `timeout` seconds."""
    durations: list[float] = []

    def check_timeout(_: str) -> None:
        if read_work_clock() - start > timeout:
            raise TimeoutError

    with (
        suppress(TimeoutError, kexp.InputError, kexp.FitError),
        use_progress_callback(check_timeout),
    ):
        while sum(durations) < TIME_BUDGET_SECONDS and len(durations) < 5:
            time.sleep(0.02)  # lets the last run's BLAS threads stop spinning
            start = read_work_clock()
            model.fit(workload.X, workload.y)
            durations.append(read_work_clock() - start)
    return min(durations, default=np.inf)


def main(names: list[str], sizes: list[int]) -> None:
    print("| Model | Rows | Inputs | Problem | Solver | Seconds | Peer/auto | Auto/best |")
    print("|---|---|---|---|---|---|---|---|")
    for name, size, input_count in product(names or MODELS, sizes or ROW_COUNTS, INPUT_COUNTS):
        create_kexp_model, create_peer_model, row_multiplier = MODELS[name]
        row_count = size * row_multiplier if size > 100 else size
        for problem, workload in build_variants(make_workload(row_count, input_count)).items():
            model = create_kexp_model(workload)
            auto_seconds = measure_fit_seconds(model, workload)
            solvers = list_solver_names(model.family_class.space_class)
            solver_seconds = {
                solver: measure_fit_seconds(
                    clone(model).set_params(solver=solver), workload, auto_seconds
                )
                for solver in solvers
            }
            speedup = ""
            if create_peer_model:
                peer_seconds = measure_fit_seconds(create_peer_model(workload), workload)
                speedup = f"{peer_seconds / auto_seconds:.2f}"
            best, best_seconds = min(solver_seconds.items(), key=lambda item: item[1])
            print(
                f"| {name} | {row_count} | {input_count} | {problem} | {model.solver_} "
                f"| {auto_seconds:.3g} | {speedup} | {max(auto_seconds / best_seconds, 1):.2f} "
                f"{best if best_seconds < auto_seconds else ''} |",
                flush=True,
            )


if __name__ == "__main__":
    arguments = sys.argv[1:]
    main(
        [value for value in arguments if not value.isdigit()],
        [int(value) for value in arguments if value.isdigit()],
    )
