"""Minimizes a loss over a grid of candidates, in a bounded number of evaluations."""

import math
from collections.abc import Callable, Sequence
from itertools import combinations, product

type GridIndex = tuple[int, ...]
# Whether a fit did not converge, and the validation error. A converged candidate always wins.
type Loss = tuple[bool, float]

MAX_EXHAUSTIVE_CANDIDATES, MAX_EVALUATIONS = 40, 60
FAILED: Loss = (True, math.inf)


def search_grid(sizes: Sequence[int], evaluate: Callable[[GridIndex, Loss], Loss]) -> GridIndex:
    """Return the best index. `evaluate` also receives the best loss so far, to stop early.

    A large grid is searched by coordinate descent, with diagonal steps for coupled keys such as an
    SVM's C and gamma. The grid's center is evaluated first, and wins ties.
    """
    best, best_loss = tuple((size - 1) // 2 for size in sizes), FAILED
    visited: set[GridIndex] = set()

    def visit_candidates(candidates: Sequence[GridIndex]) -> None:
        nonlocal best, best_loss
        for index in sorted(candidates, key=lambda index: math.dist(index, best)):
            is_inside = all(0 <= i < size for i, size in zip(index, sizes, strict=True))
            if is_inside and index not in visited and len(visited) < MAX_EVALUATIONS:
                visited.add(index)
                if (loss := evaluate(index, best_loss)) < best_loss:
                    best, best_loss = index, loss

    def offset_best(offsets: dict[int, int]) -> GridIndex:
        return tuple(i + offsets.get(axis, 0) for axis, i in enumerate(best))

    if math.prod(sizes) <= MAX_EXHAUSTIVE_CANDIDATES:
        visit_candidates(list(product(*map(range, sizes))))
        return best
    start = None
    while start != best:
        start = best
        for axis, size in enumerate(sizes):
            visit_candidates([offset_best({axis: i - best[axis]}) for i in range(size)])
        for a, b in combinations(range(len(sizes)), 2):
            visit_candidates([offset_best({a: i, b: j}) for i, j in product((-1, 1), repeat=2)])
    return best
