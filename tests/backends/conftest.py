import os
from contextlib import contextmanager
from importlib import import_module
from types import SimpleNamespace

import pytest

from kexp.backends import devices


@pytest.fixture(scope="session")
def gpu():
    """The GPU modules. Without a GPU, they run on PyTorch's CPU device and Triton's interpreter."""
    torch = pytest.importorskip("torch", reason="the gpu extra is not installed")
    has_cuda = torch.cuda.is_available()
    if not has_cuda:
        os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this when it is imported
        torch.set_num_threads(1)
    pytest.importorskip("triton", reason="the gpu extra is not installed")
    session = import_module(devices.SESSION_MODULE)
    torch_device = torch.device("cuda" if has_cuda else "cpu")
    return SimpleNamespace(
        torch=torch,
        session=session,
        has_cuda=has_cuda,
        create_backend=lambda budget=1e9: session.TorchBackend(torch_device, budget),
    )


@pytest.fixture
def gpu_backend(gpu, monkeypatch):
    """A back end, which `device="cuda"` also selects during the test."""
    if not gpu.has_cuda:

        @contextmanager
        def reserve_backend(memory_fraction):
            yield gpu.create_backend(1e9 * memory_fraction)

        monkeypatch.setattr(devices, "find_gpu_problem", lambda: None)
        monkeypatch.setattr(gpu.session, "reserve_backend", reserve_backend)
        monkeypatch.setattr(gpu.session, "has_benchmarked_architecture", lambda: True)
        # The interpreter's time is per tile, whatever its size.
        fused = import_module("kexp.backends.gpu.fused")
        for key, shape in fused.TILE_SHAPES.items():
            monkeypatch.setitem(fused.TILE_SHAPES, key, shape._replace(rows=256, columns=256))
        monkeypatch.setattr(fused, "STORED_TILE_ROWS", 256)
        monkeypatch.setattr(fused, "STORED_TILE_COLUMNS", 256)
    return gpu.create_backend()
