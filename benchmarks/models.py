"""`python -m benchmarks.models [MODEL ...]`: every model, small and large, tuned and fixed.

Each line is one `kexp run` on a file. `Fit` is the estimator's own time, as Python callers see it.
"""

import subprocess
import sys
import time
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.solvers import INPUT_COUNTS
from benchmarks.workloads import make_workload

KERNEL_SETTINGS, STEP_SETTINGS = "sigma={sigma} ridge=0.05", "step=0.01"
# Each model's maximum row count, and its fixed settings.
MODELS = {
    "mse": (10**6, "ridge=0"),
    "consecutive_mse": (10**6, "ridge=0"),
    "variance_mse": (10**6, "ridge=0"),
    "krr": (10**4, KERNEL_SETTINGS),
    "krmse": (10**4, KERNEL_SETTINGS),
    "rff": (10**5, KERNEL_SETTINGS),
    "nystrom": (10**5, KERNEL_SETTINGS),
    "rbf_network": (10**5, KERNEL_SETTINGS),
    "kcmac": (10**4, "width={width} smoothing=0 ridge={cmac_ridge}"),
    "cmac": (10**5, "width={width} smoothing=0 step=0.1"),
    "lms": (10**6, STEP_SETTINGS),
    "nlms": (10**6, STEP_SETTINGS),
    "rlms": (10**6, STEP_SETTINGS),
    "rls": (10**6, "ridge=1"),
    "consecutive_rls": (10**6, "ridge=1"),
    "klms": (2 * 10**4, "sigma={sigma} step=0.2"),
    "krlms": (2 * 10**4, "sigma={sigma} step=0.2"),
    "qklms": (2 * 10**4, "sigma={sigma} step=0.2 radius=0.3"),
    "krls": (3000, "sigma={sigma} threshold=0.01"),
    "sw_krls": (2 * 10**4, KERNEL_SETTINGS),
    "fb_krls": (2 * 10**4, KERNEL_SETTINGS),
    "krls_t": (2 * 10**4, KERNEL_SETTINGS),
    "knlms": (2 * 10**4, "sigma={sigma} step=0.2 coherence=0.8 epsilon=0.01"),
    "kap": (2 * 10**4, "sigma={sigma} step=0.2 coherence=0.8 epsilon=0.01"),
    "kmcc": (2 * 10**4, "sigma={sigma} step=0.2 error_scale=1"),
    "auto": (10**5, "effort=fast"),
}


def measure_run(model: str, table: Path, settings: str) -> str:
    with TemporaryDirectory() as output_directory:
        overrides = [f"model={model}", "data=file", f"data.path={table}", "--out", output_directory]
        overrides += [f"model.{setting}" for setting in settings.split()]
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "kexp", "run", *overrides], capture_output=True, check=True
        )
        seconds, row = (
            time.perf_counter() - start,
            pd.read_csv(f"{output_directory}/results.csv").iloc[0],
        )
    return f"{row.solver} | {row.fit_seconds:.3g} | {seconds:.3g} | {row.rmse:.3f}"


def main(names: list[str]) -> None:
    print("| Model | Rows | Inputs | Settings | Solver | Fit | Command | RMSE |")
    print("|---|---|---|---|---|---|---|---|")
    with TemporaryDirectory() as directory:
        for name, input_count in product(names, INPUT_COUNTS):
            max_rows, fixed = MODELS[name]
            width = 24 * input_count
            fixed = fixed.format(
                sigma=input_count**0.5 / 2, width=width, cmac_ridge=0.05 * width**input_count
            )
            for row_count, settings in product((100, max_rows), ("", fixed)):
                table = Path(directory) / f"{row_count}-{input_count}.npy"
                if not table.exists():
                    workload = make_workload(row_count * 5 // 4, input_count)
                    np.save(table, np.column_stack([workload.X, workload.y]))
                kind = "fixed" if settings else "default"
                cells = measure_run(name, table, settings)
                print(f"| {name} | {row_count} | {input_count} | {kind} | {cells} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(MODELS))
