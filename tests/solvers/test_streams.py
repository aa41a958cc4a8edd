import numpy as np
import pytest
from numpy.testing import assert_allclose

from kexp.core.errors import InputError
from kexp.core.training_set import TrainingSet
from kexp.costs import MSECost, OutputVarianceCost
from kexp.features.cmac import CMACSpace, OverlayLayout
from kexp.features.fourier_grid import FourierGrid
from kexp.features.quantizer import Quantizer
from kexp.features.random_fourier import RandomFourierFeatures
from kexp.kernels import GaussianKernel
from kexp.solvers import solve_problem
from kexp.solvers.streams import CMACStream, FourierStream, GramStream, RefittingStream

X = np.random.default_rng(0).uniform(-2, 2, (300, 2))
DATA = TrainingSet(X, 5 + np.sin(X * X[:, ::-1]), np.linspace(0.5, 2, len(X)))
RIDGE, COST, RANGE = 0.2, OutputVarianceCost(0.5), (np.full(2, -2.0), np.full(2, 2.0))
KERNEL, GRID = GaussianKernel(), FourierGrid.from_range(*RANGE, np.ones(2))
FEATURES = RandomFourierFeatures.from_kernel(KERNEL, X, 20, seed=0)
CMAC = CMACSpace(OverlayLayout(Quantizer(*RANGE, 16), "diagonal", 4, 0, seed=0), smoothing=1.0)


def fit_batch(data, space=KERNEL, cost=COST):
    return solve_problem(cost.build_problem(space, data, RIDGE)).function


@pytest.mark.parametrize(
    ("create_stream", "space", "cost"),
    [
        (lambda: GramStream(FEATURES, COST, RIDGE, True), FEATURES, COST),
        (lambda: FourierStream(GRID, COST, RIDGE, True, RANGE), KERNEL, COST),
        (lambda: RefittingStream(fit_batch), KERNEL, COST),
        (lambda: CMACStream(CMAC, "auto", RIDGE, True, RANGE), CMAC, MSECost()),
    ],
)
def test_a_stream_equals_the_batch_fit(create_stream, space, cost):
    stream = create_stream()
    for rows in (slice(0, 70), slice(70, 71), slice(71, None)):
        stream.add_rows(DATA[rows])
    assert_allclose(stream.solve()(X), fit_batch(DATA, space, cost)(X), rtol=0, atol=1e-6)


def test_a_rejected_chunk_leaves_the_stream_unchanged():
    stream = FourierStream(GRID, COST, RIDGE, True, RANGE)
    stream.add_rows(DATA)
    with pytest.raises(InputError, match="the chunk was not added"):
        stream.add_rows(TrainingSet(X + 1, DATA.targets))
    assert_allclose(stream.solve()(X), fit_batch(DATA)(X), rtol=0, atol=1e-6)
