"""Thread limits under concurrent callers, and on simulated hosts."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from threadpoolctl import ThreadpoolController, threadpool_limits

from kexp import KernelRidge
from kexp.core import threads
from kexp.core.parallel import map_items
from kexp.core.threads import get_thread_count, limit_to_one_thread

TIMEOUT_SECONDS = 60


def get_blas_thread_counts():
    return {library.num_threads for library in threads._get_blas_controller().lib_controllers}


@pytest.fixture
def set_cpu_quota(monkeypatch):
    """Simulate a host of 64 cores, whose BLAS has 4 threads."""

    def set_cpu_quota(cpu_count):
        monkeypatch.setattr(threads, "get_cpu_count", lambda: cpu_count)
        threads._has_cpu_restriction.cache_clear()

    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    set_cpu_quota(64)
    # From a thread that ends: threadpoolctl ignores other threads while the first is alive.
    with ThreadPoolExecutor(1) as pool:
        limiter = pool.submit(threadpool_limits, 4, "blas").result()
    yield set_cpu_quota
    with ThreadPoolExecutor(1) as pool:
        pool.submit(limiter.restore_original_limits).result()
    threads._has_cpu_restriction.cache_clear()


requires_blas = pytest.mark.skipif(not get_blas_thread_counts(), reason="no BLAS is visible")


@requires_blas
def test_overlapping_limits_restore_the_original(set_cpu_quota):
    has_entered, may_exit = threading.Event(), threading.Event()

    def hold_limit():
        with limit_to_one_thread():
            has_entered.set()
            may_exit.wait(TIMEOUT_SECONDS)
            return get_thread_count()

    with ThreadPoolExecutor(1) as pool:
        with limit_to_one_thread():
            future = pool.submit(hold_limit)
            has_entered.wait(TIMEOUT_SECONDS)
            assert get_blas_thread_counts() == {1}
        may_exit.set()
        assert future.result() == 1
    assert get_blas_thread_counts() == {4}


@requires_blas
def test_threaded_cross_validation_restores_the_limit(set_cpu_quota):
    X = np.random.default_rng(0).normal(size=(60, 2))
    with joblib.parallel_config("threading", n_jobs=4):
        cross_val_score(KernelRidge(sigma=1, ridge=0.1), X, X[:, 0], cv=12)
    assert get_blas_thread_counts() == {4}


@requires_blas
def test_a_cpu_quota_limits_kexp_and_blas(set_cpu_quota):
    set_cpu_quota(2)
    assert get_thread_count() == 2
    with limit_to_one_thread(when=False):
        assert get_blas_thread_counts() == {2}
    assert get_blas_thread_counts() == {4}


def test_the_cpu_count_follows_the_control_groups_quota(monkeypatch):
    context = joblib.externals.loky.backend.context
    monkeypatch.setattr(context, "_cpu_count_cgroup", lambda cpu_count: 1)
    assert threads.get_cpu_count.__wrapped__() == 1


def test_threads_are_used_without_a_visible_blas(set_cpu_quota, monkeypatch):
    empty_controller = ThreadpoolController().select(user_api="none")
    monkeypatch.setattr(threads, "_get_blas_controller", lambda: empty_controller)
    for name in threads.THREAD_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    set_cpu_quota(3)
    assert get_thread_count() == 3
    assert map_items(lambda _: get_thread_count(), range(3)) == [1, 1, 1]
    assert len(set(map_items(lambda _: threading.get_ident(), range(2)))) == 2
    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", "2")
    assert get_thread_count() == 2
