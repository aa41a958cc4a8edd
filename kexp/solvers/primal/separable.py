"""Weighted sums of Fourier features over a tensor grid, through a low-rank separable basis.

On one axis, an SVD expands the cosines in a few even functions, and the sines in a few odd ones.
A feature's cosine then needs only the products over the axes that are even, and its sine those
that are odd. Far fewer of these products are significant than the grid has nodes.
"""

from collections.abc import Sequence
from functools import reduce
from operator import getitem, iadd
from typing import NamedTuple

import numpy as np

from kexp.backends import chebyshev
from kexp.backends.linalg import apply_kronecker
from kexp.core.arrays import Array
from kexp.core.parallel import limit_to_one_thread, make_slices, map_items

MAX_TRUNCATION_ERROR = 2e-15  # the root mean square over the frequencies and the nodes
BLOCK_ROWS = 64


class AxisBasis(NamedTuple):
    """The even functions alternate with the odd ones, and all have a mean square of 1."""

    values: Array  # functions × nodes
    coefficients: Array  # functions × frequencies: of the cosine if even, and of the sine if odd


def _build_axis_basis(frequencies: Array, nodes: Array) -> AxisBasis:
    count = chebyshev.count_nodes(np.abs(frequencies).max())
    phases = np.outer(frequencies, chebyshev.compute_nodes(count)[: count // 2])
    waves, scale = np.array([np.cos(phases), np.sin(phases)]), (count / 2) ** 0.5
    vectors = np.linalg.svd(np.linalg.qr(waves, "r"), full_matrices=False).Vh
    mirrored = np.dstack([vectors, vectors[..., ::-1] * [[[1]], [[-1]]]])
    values = scale * mirrored @ chebyshev.build_interpolation_matrix(count, nodes)
    coefficients = vectors @ waves.mT / scale
    return AxisBasis(*(np.concatenate(part.swapaxes(0, 1)) for part in (values, coefficients)))


def _select_terms(axes: Sequence[AxisBasis]) -> Array:
    """Return the significant products, as one row of function indices per axis."""
    *leading, last = (axis.coefficients**2 for axis in axes)
    products = reduce(lambda a, b: a[..., None, :] * b, leading, np.full(last.shape[1], 1.0))
    energies = products @ last.T / last.shape[1]
    order = np.argsort(energies, axis=None)
    is_significant = np.cumsum(energies.flat[order]) > MAX_TRUNCATION_ERROR**2
    return np.array(np.unravel_index(np.sort(order[is_significant]), energies.shape))


class SeparableExpansion:
    """The features [real part, imaginary part] of factors[a]·exp(i·uₐᵀx) on a grid in [−1, 1]ᵈ."""

    def __init__(self, frequencies: Array, nodes: Sequence[Array], factors: Array) -> None:
        self._factors = factors
        pairs = list(zip(frequencies, nodes, strict=True))
        with limit_to_one_thread(len(pairs) == 1):
            axes = map_items(lambda pair: _build_axis_basis(*pair), pairs)
        with limit_to_one_thread():
            terms = _select_terms(axes)
        # Each odd factor contributes an i, so the parity of their count tells cosine from sine.
        odd_counts = (terms % 2).sum(axis=0)
        order = np.argsort(odd_counts % 2, stable=True)
        self._terms, self._even_count = terms[:, order], int(np.count_nonzero(odd_counts % 2 == 0))
        self._values, coefficients = [], (-1.0) ** (odd_counts[order, None] // 2)
        for axis, indices in zip(axes, self._terms, strict=True):
            self._values.append(axis.values[: indices.max() + 1])
            coefficients = coefficients * axis.coefficients[indices]
        self._cos, self._sin = np.split(coefficients, [self._even_count])

    def sum_features(self, weights: Array) -> Array:
        """Return the features' sums, with one column for each row of `weights`."""
        indices = np.ravel_multi_index(tuple(self._terms), [len(v) for v in self._values])
        with limit_to_one_thread():
            term_sums = apply_kronecker(self._values, weights)
            sums = self._expand_terms(term_sums[:, indices], slice(None))
        return np.vstack([sums.real.T, sums.imag.T])

    def sum_products(self, weights: Array) -> Array:
        """Return the features' weighted Gram matrix."""
        M = len(self._factors)
        even, odd = np.split(self._sum_term_products(weights), [self._even_count])
        gram = np.empty((2, M, 2, M))

        def fill_block(rows: slice) -> None:
            cos, sin = self._cos[:, rows].T @ even, self._sin[:, rows].T @ odd
            real, imag = self._factors.real[rows, None], self._factors.imag[rows, None]
            term_sums = np.vstack([real * cos - imag * sin, imag * cos + real * sin])
            columns = slice(rows.start, M)
            sums = self._expand_terms(term_sums, columns).reshape(2, len(cos), -1)
            for index, part in enumerate((sums.real, sums.imag)):
                gram[:, rows, index, columns] = part
                gram[index, columns, :, rows] = part.transpose(2, 0, 1)

        map_items(fill_block, make_slices(M, BLOCK_ROWS))
        return gram.reshape(2 * M, 2 * M)

    def _expand_terms(self, term_sums: Array, columns: slice) -> Array:
        """Convert each row of sums of the terms to sums of these complex features."""
        even, odd = np.hsplit(term_sums, [self._even_count])
        sums = np.empty((len(term_sums), len(self._factors[columns])), complex)
        sums.real, sums.imag = even @ self._cos[:, columns], odd @ self._sin[:, columns]
        sums *= self._factors[columns]
        return sums

    def _sum_term_products(self, weights: Array) -> Array:
        """Return the terms' weighted Gram matrix, from that of each axis's pairs of functions."""
        products: list[Array] = []
        offsets: list[Array] = []
        for values, indices in zip(self._values, self._terms, strict=True):
            first, second = np.triu_indices(len(values))
            products.append(values[first] * values[second])
            pair_indices = np.empty((len(values),) * 2, np.intp)
            pair_indices[first, second] = pair_indices[second, first] = np.arange(len(first))
            offsets = [*(len(first) * table for table in offsets), pair_indices.take(indices, 1)]
        with limit_to_one_thread():
            pair_sums = apply_kronecker(products, weights.reshape(1, -1))
        gram = np.empty((self._terms.shape[1],) * 2)
        for rows in make_slices(len(gram), BLOCK_ROWS):
            flat_indices = reduce(iadd, map(getitem, offsets, self._terms[:, rows], strict=True))
            pair_sums.take(flat_indices, out=gram[rows], mode="clip")
        return gram
