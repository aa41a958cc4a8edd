"""Thread parallelism that follows the BLAS thread limit, so that one limit governs both."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import takewhile
from threading import Event

from kexp.core.threads import get_thread_count as get_thread_count
from kexp.core.threads import limit_to_one_thread as limit_to_one_thread

MAX_SERIAL_FIT_ROWS = 500  # a fit to this many rows is no faster on several threads
MIN_PARALLEL_COLUMN_LENGTH = 100_000  # nor is a pass over shorter columns


# By process ID, since a fork needs its own pool. Starting a thread can cost more than its task.
_thread_pools: dict[int, ThreadPoolExecutor] = {}


def _get_thread_pool() -> ThreadPoolExecutor:
    if (process_id := os.getpid()) not in _thread_pools:
        _thread_pools.setdefault(process_id, ThreadPoolExecutor(os.cpu_count()))
    return _thread_pools[process_id]


def stop_thread_pool() -> None:
    """Join the pool's threads, before a fork. The next parallel call starts new ones."""
    if pool := _thread_pools.pop(os.getpid(), None):
        pool.shutdown()


def make_slices(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def make_balanced_slices(length: int, max_step: int) -> list[slice]:
    """Return slices of about equal length: one, or else the same number for each thread."""
    count = -(-length // max_step)
    if count > 1:
        count += -count % get_thread_count()
    return make_slices(length, -(-length // count))


def map_partitions[Item, Result](
    function: Callable[[Iterator[Item]], Result], items: Sequence[Item]
) -> list[Result]:
    """Call `function` on one partition per thread. Fixed partitions make sums reproducible."""
    thread_count = min(get_thread_count(), len(items)) if len(items) > 1 else 1
    if thread_count <= 1:
        return [function(iter(items))]
    cancelled = Event()
    partitions = [
        takewhile(lambda _: not cancelled.is_set(), items[i::thread_count])
        for i in range(thread_count)
    ]

    def run_serially(partition: Iterator[Item]) -> Result:
        with limit_to_one_thread():  # per thread: a nested call would wait for the pool forever
            return function(partition)

    with limit_to_one_thread():
        pool = _get_thread_pool()
        futures = [pool.submit(run_serially, partition) for partition in partitions[1:]]
        try:
            return [function(partitions[0]), *(future.result() for future in futures)]
        except BaseException:
            cancelled.set()  # the other threads stop at their next item
            wait(futures)
            raise


def map_items[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], threaded: bool = True
) -> list[Result]:
    """Return `function` of each item, in the order of `items`."""
    if not threaded:
        return [function(item) for item in items]
    results = map_partitions(lambda partition: [function(item) for item in partition], items)
    return [results[i % len(results)][i // len(results)] for i in range(len(items))]
