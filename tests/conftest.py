import os
from pathlib import Path

import pytest
from hypothesis import settings

lazy from kexp.costs import COSTS
lazy from kexp.kernels import KERNELS
lazy from kexp.solvers import selection

# Idle BLAS and OpenMP threads would busy-wait on the cores that other test processes need.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

# Every run draws the same few examples, and none fails for being slow.
settings.register_profile("quick", max_examples=10, derandomize=True, database=None, deadline=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_data():
    """The directory of public data sets with known results, which is outside the repository."""
    directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip(f"the public data sets are not in {directory}")
    return directory


@pytest.fixture
def restore_registries(monkeypatch):
    """Discard the kernels, costs and solvers that the test registers."""
    for registry in (KERNELS, COSTS, *selection._registries.values()):
        monkeypatch.setattr(registry, "entries", dict(registry.entries))
    monkeypatch.setattr(selection, "_registries", dict(selection._registries))
