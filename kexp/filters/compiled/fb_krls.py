"""The loop of fixed-budget KRLS and of the KRLS tracker. `kexp.filters.fb_krls` defines the state.

The arrays have room for one more center than the budget. `size` is the number in use. Inner
loops run over the whole padded width, where the vectors that multiply a row are zero.
"""

import numpy as np

from kexp.core.arrays import Array
from kexp.filters.compiled.signatures import FLOAT, INDICES, INTEGER, MATRIX, VECTOR, compile_loop


@compile_loop(MATRIX, VECTOR, INTEGER, VECTOR)
def _multiply_transposed(matrix: Array, vector: Array, size: int, out: Array) -> None:
    """out = matrixᵀ·vector on the leading block. Four rows at a time share each store."""
    out[:] = 0.0
    for r in range(0, size - 3, 4):
        a, b, c, d = vector[r], vector[r + 1], vector[r + 2], vector[r + 3]
        for j in range(len(out)):
            out[j] += (
                a * matrix[r, j]
                + b * matrix[r + 1, j]
                + c * matrix[r + 2, j]
                + d * matrix[r + 3, j]
            )
    for r in range(size - size % 4, size):
        for j in range(len(out)):
            out[j] += vector[r] * matrix[r, j]


@compile_loop(MATRIX, VECTOR, INTEGER, VECTOR)
def _multiply_matrix(matrix: Array, vector: Array, size: int, out: Array) -> None:
    """out = matrix·vector on the leading block. Four rows at a time share each load."""
    for r in range(0, size - 3, 4):
        a = b = c = d = 0.0
        for j in range(len(vector)):
            a, b = a + matrix[r, j] * vector[j], b + matrix[r + 1, j] * vector[j]
            c, d = c + matrix[r + 2, j] * vector[j], d + matrix[r + 3, j] * vector[j]
        out[r], out[r + 1], out[r + 2], out[r + 3] = a, b, c, d
    for r in range(size - size % 4, size):
        a = 0.0
        for j in range(len(vector)):
            a += matrix[r, j] * vector[j]
        out[r] = a


@compile_loop(MATRIX, MATRIX, VECTOR, INTEGER, MATRIX)
def _find_least_useful(G: Array, mean: Array, diagonal: Array, size: int, work: Array) -> int:
    """Return the center with the least ‖αᵢ‖/Qᵢᵢ, where α = Gᵀ·mean and `diagonal` is that of Q."""
    weights, scores = work[0], work[1]
    scores[:size] = 0.0
    for t in range(len(mean)):
        _multiply_transposed(G, mean[t], size, weights)
        for j in range(size):
            scores[j] += (weights[j] / diagonal[j]) ** 2
    return int(np.argmin(scores[:size]))


@compile_loop(MATRIX, MATRIX, VECTOR, INTEGER, INTEGER, VECTOR, VECTOR)
def _replace_center(
    G: Array, mean: Array, diagonal: Array, index: int, last: int, v: Array, product: Array
) -> None:
    """Move the last center to `index`. Set v to the reflection I − vvᵀ that was applied.

    It maps the deleted center's column of G onto the last coordinate, which is then discarded.
    """
    square = 0.0
    for r in range(last + 1):
        v[r] = G[r, index]
        G[r, index] = G[r, last]
        square += v[r] * v[r]
    norm = np.sqrt(square)
    scale = 1 / np.sqrt(norm * (norm + abs(v[last])))
    v[last] += np.copysign(norm, v[last])
    for r in range(last + 1):
        v[r] *= scale
    _multiply_transposed(G, v, last + 1, product)
    diagonal[:] = 0.0
    for r in range(last):
        factor = v[r]
        for j in range(len(v)):
            value = G[r, j] - factor * product[j]
            G[r, j] = value
            diagonal[j] += value * value
    for t in range(len(mean)):
        total = 0.0
        for r in range(last + 1):
            total += v[r] * mean[t, r]
        for r in range(last):
            mean[t, r] -= total * v[r]


@compile_loop(MATRIX, FLOAT, VECTOR, VECTOR, INTEGER, VECTOR)
def _reflect_covariance(
    S: Array, forgetting: float, gain: Array, v: Array, last: int, w: Array
) -> None:
    """S ← H·P·H without the last coordinate, in one pass over S.

    H = I − vvᵀ, and P = forgetting·S + (1 − forgetting)·I − gain·gainᵀ.
    """
    _multiply_matrix(S, v, last + 1, w)
    gain_dot = w_dot = 0.0
    for r in range(last + 1):
        gain_dot += gain[r] * v[r]
    for r in range(last + 1):
        w[r] = forgetting * w[r] + (1 - forgetting) * v[r] - gain_dot * gain[r]
        w_dot += w[r] * v[r]
    for r in range(last):
        w[r] -= 0.5 * w_dot * v[r]
    for r in range(last):
        a, b, c = gain[r], v[r], w[r]
        for j in range(len(v)):
            S[r, j] = forgetting * S[r, j] - a * gain[j] - b * w[j] - c * v[j]
        S[r, r] += 1 - forgetting


@compile_loop(MATRIX, FLOAT, VECTOR, INTEGER)
def _update_covariance(S: Array, forgetting: float, gain: Array, size: int) -> None:
    for r in range(size):
        a = gain[r]
        for j in range(len(S)):
            S[r, j] = forgetting * S[r, j] - a * gain[j]
        S[r, r] += 1 - forgetting


@compile_loop(MATRIX, VECTOR, INTEGER, FLOAT, FLOAT, MATRIX, MATRIX, MATRIX, INDICES, MATRIX)
def run_fixed_budget(
    K: Array,
    jitters: Array,
    max_size: int,
    noise: float,
    forgetting: float,
    G: Array,
    mean: Array,
    S: Array,
    columns: Array,
    errors: Array,
) -> int:
    """Add each row, and delete a center if there are too many. Return the number of replacements.

    The columns of K are the initial centers, then the block; `columns` maps each center to one.
    `mean` has a row per target. With an empty S, the mean interpolates the centers' targets.
    `errors` holds the targets on entry.
    """
    first_column = size = K.shape[1] - len(K)
    work, has_covariance, replacement_count = np.zeros((8, len(G))), len(S) > 0, 0
    k, z, gain, diagonal, extended_diagonal, v = (
        work[2],
        work[3],
        work[4],
        work[5],
        work[6],
        work[7],
    )
    for r in range(size):
        for j in range(size):
            diagonal[j] += G[r, j] ** 2
    for i in range(len(K)):
        for j in range(size):
            k[j] = K[i, columns[j]]
        k[size] = 0.0
        _multiply_matrix(G, k, size, z)
        _multiply_transposed(G, z, size, k)
        square = 0.0
        for j in range(size):
            square += z[j] * z[j]
        residual = max(K[i, first_column + i] - square, 0.0) + jitters[i]
        root = np.sqrt(residual)
        for j in range(size):
            G[size, j], G[j, size] = -k[j] / root, 0.0
            extended_diagonal[j] = diagonal[j] + G[size, j] ** 2
        G[size, size], extended_diagonal[size], columns[size] = (
            1 / root,
            1 / residual,
            first_column + i,
        )

        variance = residual + noise
        if has_covariance:
            _multiply_matrix(S, z, size, gain)
            spread = 0.0
            for j in range(size):
                gain[j] = forgetting * gain[j] + (1 - forgetting) * z[j]
                spread += gain[j] * z[j]
                S[size, j] = S[j, size] = 0.0
            S[size, size] = 1.0
            variance += max(spread, 0.0)
        else:
            gain[:size] = 0.0
        gain[size], scale, decay = root, 1 / np.sqrt(variance), np.sqrt(forgetting)
        for j in range(size + 1):
            gain[j] *= scale
        for t in range(len(mean)):
            output, mean[t, size] = 0.0, 0.0
            for j in range(size):
                output += z[j] * mean[t, j]
            innovation = scale * (errors[i, t] - decay * output)
            errors[i, t] -= output
            for j in range(size + 1):
                mean[t, j] = decay * mean[t, j] + innovation * gain[j]

        if size < max_size:
            size += 1
            diagonal[:size] = extended_diagonal[:size]
        else:
            index = _find_least_useful(G, mean, extended_diagonal, size + 1, work)
            if index < size:
                _replace_center(G, mean, diagonal, index, size, v, k)
                columns[index], replacement_count = columns[size], replacement_count + 1
                if has_covariance:
                    _reflect_covariance(S, forgetting, gain, v, size, k)
                continue
        if has_covariance:
            _update_covariance(S, forgetting, gain, size)
    return replacement_count
