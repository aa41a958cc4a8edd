import pytest

from kexp.core import memory
from kexp.core.errors import InputError
from kexp.core.problem import SolverCache


@pytest.mark.parametrize(
    ("membership", "files", "limit"),
    [
        ("0::/\n", {"memory.max": "2000\n"}, 2000),
        ("0::/job/step\n", {"job/memory.max": "700\n", "job/step/memory.max": "max\n"}, 700),
        ("5:cpu:/\n4:memory:/docker/a\n", {"memory/memory.limit_in_bytes": "900\n"}, 900),
        ("0::/\n", {"memory.max": "max\n"}, float("inf")),
    ],
)
def test_container_limits_are_read(tmp_path, membership, files, limit):
    texts = {"proc/self/cgroup": membership} | {f"sys/fs/cgroup/{k}": v for k, v in files.items()}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert memory.read_container_limit(tmp_path) == limit


def test_workers_divide_the_budget(monkeypatch):
    single_worker_budget = memory.get_memory_budget()
    monkeypatch.setenv(memory.WORKERS_VARIABLE, "4")
    assert memory.get_memory_budget() == single_worker_budget / 4


def test_the_memory_error_gives_both_sizes_and_the_hint(monkeypatch):
    monkeypatch.setenv(memory.LIMIT_VARIABLE, "1")
    memory.check_memory(7e8, "The solve", "Lower n.")
    with pytest.raises(InputError, match=r"The solve needs 2 GB .* may use 0.75 GB. Lower n."):
        memory.check_memory(2e9, "The solve", "Lower n.")


def test_the_solver_cache_stores_only_small_matrices(monkeypatch):
    monkeypatch.setenv(memory.LIMIT_VARIABLE, "1")
    get = SolverCache().get_or_compute
    assert get("small", 500, object) is get("small", 500, object)
    assert get("large", 5000, object) is not get("large", 5000, object)


@pytest.mark.parametrize("text", ["2GB", "0", "-1", "nan"])
def test_an_invalid_memory_limit_names_its_variable(monkeypatch, text):
    monkeypatch.setenv(memory.LIMIT_VARIABLE, text)
    with pytest.raises(InputError, match=f"KEXP_MEMORY_GB is '{text}'"):
        memory.get_memory_budget()
