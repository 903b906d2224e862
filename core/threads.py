"""Thread count limits for this process and its numerical libraries."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

THREADS_VARIABLE = "PIYING_THREADS"


def get_thread_count() -> int:
    """Return `PIYING_THREADS` if it is a positive integer, or else the number of CPUs available to this process."""
    if (configured_count := os.environ.get(THREADS_VARIABLE, "")).isdecimal() and int(configured_count):
        return int(configured_count)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def limit_library_threads() -> Iterator[None]:
    """Run OpenCV and BLAS single-threaded. On small arrays their thread pools busy-wait and starve our own threads."""
    import cv2
    from threadpoolctl import threadpool_limits

    saved_thread_count = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        cv2.setNumThreads(saved_thread_count)
