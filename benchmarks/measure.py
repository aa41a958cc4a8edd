"""Measures the time and peak memory of an implementation in a separate process."""

import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from typing import Any

import numpy as np

TIME_BUDGET_SECONDS = 5
MAX_REPEATS = 15


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_gb: float
    output: Any


@dataclass(frozen=True)
class Comparison:
    description: str
    kexp_result: Measurement
    peer: Measurement | None
    goal: str
    is_goal_met: bool
    difference: float  # relative, between the two outputs
    max_difference: float


def read_peak_gb(usage_scope: int = resource.RUSAGE_SELF) -> float:
    return resource.getrusage(usage_scope).ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e9 / 1024
    )


def measure_best_time(
    function: Callable[[], Any],
    get_output: Callable[[Any], Any] = lambda result: result,
    reset: Callable[[], None] = lambda: None,
) -> Measurement:
    """Return the minimum time of several calls, which excludes imports and compilation."""
    durations: list[float] = []
    while len(durations) < MAX_REPEATS and (
        sum(durations) < TIME_BUDGET_SECONDS or len(durations) < 2
    ):
        result = None  # release the previous result, which would raise the peak memory
        reset()
        start = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - start)
        if durations[0] > 4 * TIME_BUDGET_SECONDS:
            break
    return Measurement(min(durations), read_peak_gb(), get_output(result))


def run_in_subprocess(measure: Callable[..., Measurement], *arguments: Any) -> Measurement:
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as executor:
        return executor.submit(measure, *arguments).result()


def compute_relative_difference(actual: Any, expected: Any) -> float:
    """Return the maximum difference, relative to the standard deviation or a scalar's magnitude."""
    return float(
        np.abs(np.subtract(actual, expected)).max() / (np.std(expected) or np.abs(expected).max())
    )


def compare_measurements(
    description: str,
    kexp_result: Measurement,
    peer: Measurement,
    min_speedup: float,
    max_difference: float = 1e-6,
) -> Comparison:
    is_goal_met = peer.seconds >= min_speedup * kexp_result.seconds
    return Comparison(
        description,
        kexp_result,
        peer,
        f"{min_speedup:,g}×",
        is_goal_met,
        compute_relative_difference(kexp_result.output, peer.output),
        max_difference,
    )
