"""`python -m benchmarks [ROW ...]` prints the table of docs/speed.md."""

import argparse
import sys
from functools import partial
from pathlib import Path

from benchmarks import batch, commands, defaults, gpu, online, simulation, tracking
from benchmarks.measure import Comparison, Measurement
from benchmarks.workloads import KIN40K_DIRECTORY
from kexp.backends.devices import find_gpu_problem


def format_measurement(measurement: Measurement | None) -> str:
    return f"{measurement.seconds:.3g} s, {measurement.peak_gb:.2f} GB" if measurement else ""


def format_row(number: int, result: Comparison) -> str:
    ratio = f"{result.peer.seconds / result.kexp_result.seconds:.3g}×" if result.peer else ""
    goal = result.goal + ("" if result.is_goal_met else " **missed**")
    difference = f"{result.difference:.0e}" + (
        "" if result.difference <= result.max_difference else " **disagree**"
    )
    row = [
        number,
        result.description,
        format_measurement(result.kexp_result),
        format_measurement(result.peer),
        ratio,
        goal,
        difference,
    ]
    return f"| {' | '.join(map(str, row))} |"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument(
        "rows", nargs="*", type=int, help="the rows to run; all CPU rows by default"
    )
    parser.add_argument(
        "--kin40k", type=Path, default=KIN40K_DIRECTORY, help="the directory of the kin40k files"
    )
    options = parser.parse_args()
    cpu_benchmarks = [
        batch.benchmark_krr_many_inputs,
        batch.benchmark_krr_two_inputs,
        batch.benchmark_krr_ten_million,
        batch.benchmark_krr_billion,
        partial(batch.benchmark_krr_kin40k, options.kin40k),
        batch.benchmark_rff_two_inputs,
        batch.benchmark_rff_many_inputs,
        batch.benchmark_cmac_diagonal,
        batch.benchmark_cmac_full,
        batch.benchmark_tuning,
        online.benchmark_linear_filters,
        online.benchmark_kernel_filters,
        batch.benchmark_prediction,
        commands.benchmark_sweep,
        commands.benchmark_small_run,
        commands.benchmark_tuned_million,
        commands.benchmark_csv_file,
        defaults.benchmark_tuned_krr,
        defaults.benchmark_large_auto,
        tracking.benchmark_tracking_filters,
        simulation.benchmark_free_run,
    ]
    cpu_rows = dict(enumerate(cpu_benchmarks, start=1))
    gpu_rows = {
        22: gpu.benchmark_product,
        23: gpu.benchmark_medium_krr,
        24: gpu.benchmark_large_krr,
        25: gpu.benchmark_nystrom,
    }
    rows = cpu_rows | gpu_rows
    if not rows.keys() >= set(options.rows):
        parser.error(f"the rows are {list(cpu_rows)} and, on a GPU, {list(gpu_rows)}")
    if gpu_rows.keys() & options.rows and (problem := find_gpu_problem()):
        parser.error(f"rows 22 to 25 need a GPU and the kexp[gpu] extra, but {problem}")
    print("| Row | Work | kexp | Peer | Ratio | Goal | Gap |\n|---|---|---|---|---|---|---|")
    outputs_agree = True
    for number in options.rows or cpu_rows:
        for result in rows[number]():
            print(format_row(number, result), flush=True)
            outputs_agree &= result.difference <= result.max_difference
    return 0 if outputs_agree else 1


if __name__ == "__main__":
    sys.exit(main())
