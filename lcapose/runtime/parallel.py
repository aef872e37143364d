"""Run tasks on threads, and keep other libraries' thread pools from competing with them."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from itertools import islice
from queue import SimpleQueue
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_STOP_POLL_INTERVAL_SECONDS = 0.1


def count_usable_cores() -> int:
    """Return the number of cores on which this process may run."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class _WorkerPool:
    """Daemon threads. Those of `concurrent.futures` reject tasks once the main thread returns."""

    def __init__(self) -> None:
        self.tasks: SimpleQueue[tuple[Future, Callable[[], None]]] = SimpleQueue()
        self._worker_count = 0

    def start_workers(self) -> int:
        """Ensure a worker for each core but the caller's, and return the number of workers."""
        while self._worker_count < count_usable_cores() - 1:
            threading.Thread(target=self._run_tasks, name="lcapose", daemon=True).start()
            self._worker_count += 1
        return self._worker_count

    def _run_tasks(self) -> None:
        while True:
            _run_task(*self.tasks.get())


def _run_task(future: Future, task: Callable[[], None]) -> None:
    """Run `task` unless `future` was cancelled, and store its outcome in `future`."""
    if future.set_running_or_notify_cancel():
        try:
            task()
            future.set_result(None)
        except BaseException as error:
            future.set_exception(error)


@cache
def _get_pool(process_id: int) -> _WorkerPool:
    """Return the pool of a process. A forked child inherits no threads, so it needs a new one."""
    return _WorkerPool()


def parallel_map(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> list[Result]:
    """Return `function` of each of `items`, in order, computed on at most `threads` threads.

    The calling thread is one of them, so nested calls cannot deadlock.
    """
    if threads == 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    pending_indices = iter(range(len(items)))

    def process_items() -> None:
        try:
            for index in pending_indices:
                results[index] = function(items[index])
        finally:
            list(pending_indices)  # after an exception, no thread starts another item

    pool = _get_pool(os.getpid())
    worker_count = min(threads - 1, len(items) - 1, pool.start_workers())
    futures: list[Future] = [Future() for _ in range(worker_count)]
    for future in futures:
        pool.tasks.put((future, process_items))
    process_items()
    for future in futures:
        if not future.cancel():
            future.result()
    return results


def run_concurrently(tasks: Sequence[Callable[[], Any]], threads: int) -> list[Any]:
    """Return the result of each of `tasks`, computed on at most `threads` threads.

    At most one task should be mostly Python code, which holds the GIL.
    """
    return parallel_map(lambda task: task(), tasks, threads)


def map_in_order(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    worker_count: int,
    is_stopped: Callable[[], bool] = lambda: False,
    are_items_large: Callable[[], bool] = lambda: False,
) -> Iterator[Result]:
    """Lazily yield `function` of each of `items`, in order.

    Args:
        function: Called on worker threads.
        items: Consumed at most two items per worker ahead of the output.
        worker_count: The number of worker threads.
        is_stopped: Polled while waiting. Once it returns True, iteration ends at the first result
            that is not ready, without waiting for the workers.
        are_items_large: While it returns True, only one item per worker is consumed ahead.
    """
    executor = ThreadPoolExecutor(worker_count)
    remaining_items = iter(items)
    futures: deque[Future[Result]] = deque()
    try:
        while True:
            if not is_stopped():
                max_pending_count = (1 if are_items_large() else 2) * worker_count + 1
                for item in islice(remaining_items, max(max_pending_count - len(futures), 0)):
                    futures.append(executor.submit(function, item))
            if futures and futures[0].done():
                yield futures.popleft().result()
            elif not futures or is_stopped():
                return
            else:
                wait([futures[0]], timeout=_STOP_POLL_INTERVAL_SECONDS)
    finally:
        executor.shutdown(wait=not is_stopped(), cancel_futures=True)


@cache
def _get_threadpool_controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def _allow_any_controlling_thread() -> Iterator[None]:
    """Let this thread set OpenBLAS's limit; threadpoolctl obeys only the last one that did."""
    from threadpoolctl import OpenBLASController

    OpenBLASController.clear_controlling_thread(force=True)
    yield
    OpenBLASController.clear_controlling_thread(force=True)


class _LibraryThreadLimit:
    """A reference-counted context, because the limits that it sets are global to the process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entry_count = 0
        self._original_opencv_threads = 1

    def __enter__(self) -> None:
        import cv2

        with self._lock:
            if self._entry_count == 0:
                self._original_opencv_threads = cv2.getNumThreads()
                cv2.setNumThreads(0)  # 1 would join its threads, which hangs in a forked child
                with _allow_any_controlling_thread():
                    controller = _get_threadpool_controller()
                    self._blas_limit = controller.limit(limits=1, user_api="blas")
            self._entry_count += 1

    def __exit__(self, *exception_info: object) -> None:
        import cv2

        with self._lock:
            self._entry_count -= 1
            if self._entry_count == 0:
                with _allow_any_controlling_thread():
                    self._blas_limit.restore_original_limits()
                if self._original_opencv_threads > 1:
                    cv2.setNumThreads(self._original_opencv_threads)


_library_thread_limit = _LibraryThreadLimit()


def limit_library_threads() -> _LibraryThreadLimit:
    """Return a context in which OpenCV and BLAS are single-threaded. Any thread may enter it.

    Their threads would compete with lcapose's, and BLAS rounds differently on several threads.
    """
    return _library_thread_limit
