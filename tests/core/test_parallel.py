import multiprocessing

import pytest
from threadpoolctl import threadpool_limits

from kexp.core.parallel import get_thread_count, make_balanced_slices, map_items


@pytest.mark.parametrize("thread_count", [1, 2])
@pytest.mark.parametrize("item_count", [0, 1, 2, 7])
def test_results_keep_the_order_of_the_items(thread_count, item_count):
    with threadpool_limits(thread_count):
        assert map_items(str, range(item_count)) == list(map(str, range(item_count)))


@pytest.mark.parametrize("thread_count", [1, 2])
@pytest.mark.parametrize("length", [1, 100, 101, 250, 1234])
def test_balanced_slices_cover_the_range_evenly(thread_count, length):
    with threadpool_limits(thread_count):
        parts = [range(length)[rows] for rows in make_balanced_slices(length, 100)]
        assert len(parts) == 1 if length <= 100 else len(parts) % get_thread_count() == 0
    assert [index for part in parts for index in part] == list(range(length))
    assert max(map(len, parts)) <= min(100, len(parts[-1]) + len(parts))


def test_an_error_in_any_thread_reaches_the_caller():
    for divisors in ([0, 1], [1, 0]):
        with threadpool_limits(2), pytest.raises(ZeroDivisionError):
            map_items(lambda divisor: 1 / divisor, divisors)


def _exit_with_sum():
    raise SystemExit(sum(map_items(abs, [-3, -4])))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_process_does_not_wait_for_its_parents_threads():
    with threadpool_limits(2):
        map_items(abs, [1, 2])
        child = multiprocessing.get_context("fork").Process(target=_exit_with_sum, daemon=True)
        child.start()
    child.join(30)
    assert child.exitcode == 7
