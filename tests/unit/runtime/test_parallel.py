from concurrent.futures import ThreadPoolExecutor

import cv2
import pytest
from threadpoolctl import ThreadpoolController

from lcapose.runtime.parallel import limit_library_threads, map_in_order, parallel_map


def test_opencv_threads_are_restored_when_the_outermost_block_exits():
    original_count = cv2.getNumThreads()
    cv2.setNumThreads(3)
    with limit_library_threads():
        with limit_library_threads():
            pass
        count_inside = cv2.getNumThreads()
    count_after = cv2.getNumThreads()
    cv2.setNumThreads(original_count)
    assert count_inside == 1
    assert count_after == 3


def test_the_blas_limit_can_be_set_and_restored_by_different_threads():
    controller = ThreadpoolController().select(prefix="libscipy_openblas")
    libraries = [library for library in controller.lib_controllers if "numpy" in library.filepath]
    if not libraries:
        pytest.skip("this NumPy has no OpenBLAS")
    limit = limit_library_threads()
    thread_counts = []
    with controller.limit(limits=2), ThreadPoolExecutor(1) as executor:
        for step in (
            limit.__enter__,
            lambda: executor.submit(limit.__exit__).result(),
            lambda: executor.submit(limit.__enter__).result(),
            limit.__exit__,
        ):
            step()
            thread_counts.append(libraries[0].num_threads)
    assert thread_counts == [1, 2, 1, 2]


def test_nested_maps_keep_their_order():
    def compute_row(row):
        return parallel_map(lambda column: row * column, range(9), threads=4)

    table = parallel_map(compute_row, range(9), threads=4)
    assert table == [[row * column for column in range(9)] for row in range(9)]


def test_an_exception_in_any_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda index: sum(range(10**5)) / (index - 7), range(20), threads=2)


def test_fewer_large_items_are_read_ahead():
    items = iter(range(20))
    results = map_in_order(str, items, 2, are_items_large=lambda: True)
    assert next(results) == "0"
    assert next(items) == 3
