# mypy: disable-error-code="no-untyped-def, assignment, var-annotated"
"""Triton kernels that compute tiles of a radial kernel or of Fourier features in registers.

`fused` describes the layout of the points. They are padded to whole tiles, so loads need no mask.
"""

import triton
import triton.language as tl


@triton.jit
def _compute_exp2(x):
    """Return 2ˣ for x ≤ 0."""
    if x.dtype == tl.float32:
        return tl.exp2(x)
    else:  # noqa: RET505  (Triton compiles the statements after a return)
        # The library's float64 exp2 spends a third of its time on cases that cannot occur here.
        x = tl.maximum(x, -1000.0)
        shifted = x + 6755399441055744.0  # 1.5·2⁵², which leaves round(x) in the low bits
        f = x - (shifted - 6755399441055744.0)
        # A Chebyshev interpolant of 2ᶠ on [−½, ½].
        p = f * 4.4558179083360645e-10 + 7.074194297288521e-09
        p = p * f + 1.0178057087733941e-07
        p = p * f + 1.3215432535912375e-06
        p = p * f + 1.5252733841556773e-05
        p = p * f + 0.00015403530463724353
        p = p * f + 0.001333355814640647
        p = p * f + 0.009618129107587256
        p = p * f + 0.055504108664821625
        p = p * f + 0.24022650695910158
        p = p * f + 0.6931471805599453
        p = p * f + 1.0
        bits = p.to(tl.int64, bitcast=True) + (shifted.to(tl.int64, bitcast=True) << 52)
        return bits.to(tl.float64, bitcast=True)


@triton.jit
def _apply_profile(exponents, PROFILE: tl.constexpr):
    """`exponents` is −r²/2·log₂e for the Gaussian, and −(t·log₂e)² for a Matérn kernel."""
    if PROFILE == 0:
        values = _compute_exp2(exponents)
    else:
        scaled = tl.sqrt(tl.minimum(tl.maximum(-exponents, 0.0), 1e6))
        values = _compute_exp2(-scaled)
        t = scaled * 0.6931471805599453
        if PROFILE == 3:
            values *= 1.0 + t
        if PROFILE == 5:
            values *= 1.0 + t * (1.0 + t * 0.3333333333333333)
    return values


@triton.jit
def _compute_tile(
    A,
    B,
    rows,
    columns,
    row_count,
    column_count,
    WIDTH: tl.constexpr,
    DEPTH: tl.constexpr,
    PROFILE: tl.constexpr,
):
    """Return the kernel's values. `DEPTH` is that of one matrix product, or 0 to subtract."""
    dtype: tl.constexpr = tl.float64 if A.dtype.element_ty == tl.float64 else tl.float32
    exponents = tl.zeros((rows.shape[0], columns.shape[0]), dtype)
    if DEPTH == 0:
        for _ in tl.range(WIDTH, loop_unroll_factor=8):
            differences = tl.load(A + rows)[:, None] - tl.load(B + columns)[None, :]
            exponents -= differences * differences
            A += row_count
            B += column_count
        if PROFILE == 0:
            exponents *= 0.7213475204444817  # log₂e/2
        else:
            exponents *= PROFILE * 2.0813689810056077  # (log₂e)²
    else:
        for start in range(0, WIDTH, DEPTH):
            k = start + tl.arange(0, DEPTH)
            a = tl.load(A + rows[:, None] * WIDTH + k[None, :])
            b = tl.load(B + columns[None, :] * WIDTH + k[:, None])
            exponents = tl.dot(a, b, exponents, out_dtype=dtype)
    return _apply_profile(exponents, PROFILE)


@triton.jit(do_not_specialize=["columns_per_split"])
def multiply_tiles(
    A,
    B,
    vectors,
    out,
    row_count,
    column_count,
    columns_per_split,
    WIDTH: tl.constexpr,
    DEPTH: tl.constexpr,
    PROFILE: tl.constexpr,
    VECTOR_COUNT: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    TILE_COLUMNS: tl.constexpr,
):
    """Set out[split, v, i] = Σⱼ k(aᵢ, bⱼ)·vectors[v, j], over one split of the columns."""
    rows = tl.program_id(0).to(tl.int64) * TILE_ROWS + tl.arange(0, TILE_ROWS)
    split = tl.program_id(1)
    first = split * columns_per_split
    axis: tl.constexpr = 1 if DEPTH else 0
    sums = ()
    for _ in tl.static_range(VECTOR_COUNT):
        sums += (tl.zeros((TILE_ROWS,), tl.float64),)
    compensations = sums
    for start in range(first, tl.minimum(first + columns_per_split, column_count), TILE_COLUMNS):
        columns = tl.multiple_of(start, TILE_COLUMNS) + tl.arange(0, TILE_COLUMNS).to(tl.int64)
        # Threads lie along a plain tile's last axis, so its transpose sums without shuffles.
        if DEPTH:
            tile = _compute_tile(
                A, B, rows, columns, row_count, column_count, WIDTH, DEPTH, PROFILE
            )
        else:
            tile = _compute_tile(
                B, A, columns, rows, column_count, row_count, WIDTH, DEPTH, PROFILE
            )
        new_sums, new_compensations = (), ()
        for v in tl.static_range(VECTOR_COUNT):
            weights = tl.load(vectors + v * column_count.to(tl.int64) + columns)
            terms = tile * tl.expand_dims(weights, 1 - axis)
            # The error of a sum must not grow with the columns: float32 tiles are added in
            # float64, and float64 tiles by Kahan's summation.
            addend, compensation = tl.sum(terms, axis).to(tl.float64), compensations[v]
            if tile.dtype == tl.float64:
                addend -= compensation
                compensation = ((sums[v] + addend) - sums[v]) - addend
            new_sums += (sums[v] + addend,)
            new_compensations += (compensation,)
        sums, compensations = new_sums, new_compensations
    for v in tl.static_range(VECTOR_COUNT):
        tl.store(out + (split * VECTOR_COUNT + v).to(tl.int64) * row_count + rows, sums[v])


@triton.jit(do_not_specialize=["height", "width"])
def store_tiles(
    A,
    B,
    out,
    row_count,
    column_count,
    height,
    width,
    WIDTH: tl.constexpr,
    DEPTH: tl.constexpr,
    PROFILE: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    TILE_COLUMNS: tl.constexpr,
):
    """Set out[i, j] = k(aᵢ, bⱼ), where `out` has the unpadded shape (height, width)."""
    index, tiles_per_row = tl.program_id(0).to(tl.int64), column_count // TILE_COLUMNS
    rows = index // tiles_per_row * TILE_ROWS + tl.arange(0, TILE_ROWS)
    columns = index % tiles_per_row * TILE_COLUMNS + tl.arange(0, TILE_COLUMNS)
    tile = _compute_tile(A, B, rows, columns, row_count, column_count, WIDTH, DEPTH, PROFILE)
    mask = (rows < height)[:, None] & (columns < width)[None, :]
    tl.store(out + rows[:, None] * width + columns[None, :], tile, mask)


@triton.jit(do_not_specialize=["height", "count"])
def store_cos_sin(phases, out, scale, height, count, BLOCK: tl.constexpr):
    """Set out = scale[0]·[cos(phases), sin(phases)], for `phases` of shape (height, count)."""
    indices = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    rows = indices // count
    mask = rows < height
    values, factor = tl.load(phases + indices, mask, other=0.0), tl.load(scale)
    tl.store(out + indices + rows * count, factor * tl.cos(values), mask)
    tl.store(out + indices + (rows + 1) * count, factor * tl.sin(values), mask)
