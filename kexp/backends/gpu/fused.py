"""Packs points for the Triton kernels, and launches those."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from kexp.backends.base import RadialProfile
from kexp.backends.gpu import triton_kernels

PADDING = 256  # a multiple of every tile's sides
MAX_VECTORS = 8  # per launch, since each one's sums occupy registers
MIN_PROGRAMS = 4096  # fewer leave multiprocessors idle at the end of a launch
MIN_SPLIT_COLUMNS = 1024
STORED_TILE_ROWS, STORED_TILE_COLUMNS = 32, 64


class TileShape(NamedTuple):
    rows: int
    columns: int
    warps: int
    stages: int


# By the type of the packed points, and whether distances use subtraction.
TILE_SHAPES = {
    (torch.float16, False): TileShape(64, 128, 4, 3),
    (torch.float32, True): TileShape(256, 8, 2, 1),
    (torch.float64, False): TileShape(128, 32, 4, 2),
    (torch.float64, True): TileShape(256, 4, 2, 1),
}


class PackedPoints(NamedTuple):
    values: Tensor
    length: int  # before padding

    @property
    def padded_length(self) -> int:
        return self.length + -self.length % PADDING


def _split_halves(values: Tensor, count: int) -> list[Tensor]:
    """Return `count` float16 terms that sum to `values`, with 11 more bits for each."""
    terms = []
    for _ in range(count):
        terms.append(values.half())
        values = values - terms[-1]
    return terms


@dataclass(frozen=True)
class FusedKernel:
    """A radial kernel of scaled inputs z.

    With `by_subtraction`, packed points have a row per input. Otherwise they have a row per point,
    such that a matrix product on tensor cores gives the exponent. For float32 that product has
    float16 terms, which carry 22 bits where TF32 would carry 11.
    """

    profile: RadialProfile
    by_subtraction: bool
    float32: bool = False

    def pack_points(self, Z: Tensor, as_columns: bool) -> PackedPoints:
        """Pack float64 points as the rows or the columns of a kernel matrix."""
        log2e, length = math.log2(math.e), len(Z)
        Z = pad(Z, (0, 0, 0, -length % PADDING))
        if self.by_subtraction:  # scaled after subtraction, which keeps distant points exact
            return PackedPoints((Z.float() if self.float32 else Z).T.contiguous(), length)
        Z = Z * math.sqrt(self.profile * log2e**2 if self.profile else log2e / 2)
        norms = -(Z * Z).sum(1, keepdim=True)
        if self.float32:
            (high, low), norm_terms = _split_halves(Z, 2), _split_halves(norms, 3)
            terms = [2 * high, 2 * low, 2 * high] if as_columns else [high, high, low]
        else:
            terms, norm_terms = [2 * Z if as_columns else Z], [norms]
        ones = [torch.ones_like(term) for term in norm_terms]
        values = torch.hstack(terms + (ones + norm_terms if as_columns else norm_terms + ones))
        return PackedPoints(pad(values, (0, -values.shape[1] % self._depth)), length)

    def multiply_vectors(self, A: PackedPoints, B: PackedPoints, vectors: Tensor) -> Tensor:
        """Return vectors @ k(B, A) in float64."""
        options = self._get_options(A)
        program_count = A.padded_length // options["TILE_ROWS"]
        step = max(B.padded_length * program_count // MIN_PROGRAMS, MIN_SPLIT_COLUMNS)
        step = min(step + -step % PADDING, B.padded_length)
        split_count = math.ceil(B.padded_length / step)
        vectors = pad(vectors, (0, B.padded_length - B.length))
        if self.float32:  # the vectors' range may exceed float32's
            scales = vectors.abs().amax(1, keepdim=True).clamp(min=1e-300)
            vectors = (vectors / scales).float()
        products = []
        for group in vectors.contiguous().split(MAX_VECTORS):
            out = group.new_empty((split_count, len(group), A.padded_length), dtype=torch.float64)
            triton_kernels.multiply_tiles[program_count, split_count](
                *(A.values, B.values, group, out, A.padded_length, B.padded_length, step),
                VECTOR_COUNT=len(group),
                **options,
            )
            products.append(out.sum(0)[:, : A.length])
        return torch.vstack(products) * scales if self.float32 else torch.vstack(products)

    def compute_matrix(
        self, A: PackedPoints, B: PackedPoints, dtype: torch.dtype = torch.float64
    ) -> Tensor:
        options, out = self._get_options(A), A.values.new_empty((A.length, B.length), dtype=dtype)
        options |= {"TILE_ROWS": STORED_TILE_ROWS, "TILE_COLUMNS": STORED_TILE_COLUMNS}
        tile_size = STORED_TILE_ROWS * STORED_TILE_COLUMNS
        triton_kernels.store_tiles[A.padded_length * B.padded_length // tile_size,](
            A.values, B.values, out, A.padded_length, B.padded_length, *out.shape, **options
        )
        return out

    @property
    def _depth(self) -> int:
        return 0 if self.by_subtraction else 32 if self.float32 else 16

    def _get_options(self, points: PackedPoints) -> dict[str, int]:
        shape = TILE_SHAPES[points.values.dtype, self.by_subtraction]
        return {
            "WIDTH": points.values.shape[0 if self.by_subtraction else 1],
            "DEPTH": self._depth,
            "PROFILE": int(self.profile),
            "TILE_ROWS": shape.rows,
            "TILE_COLUMNS": shape.columns,
            "num_warps": shape.warps,
            "num_stages": shape.stages,
            "enable_fp_fusion": True,
        }


def compute_cos_sin(phases: Tensor, scale: float) -> Tensor:
    """Return scale·[cos(phases), sin(phases)] in one pass."""
    (height, count), block = phases.shape, 1024
    out = phases.new_empty((height, 2 * count))
    # Triton would round a scalar argument to float32.
    triton_kernels.store_cos_sin[math.ceil(phases.numel() / block),](
        phases, out, phases.new_full((1,), scale), height, count, BLOCK=block, enable_fp_fusion=True
    )
    return out
