"""Runs tasks in worker processes on this machine."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from math import ceil

from ...core.threads import get_thread_count
from ..processes.worker_pool import WorkerPool
from .task import Task, TaskResult, TaskResults
from .task_runner import run_task_in_pool


def allocate_threads(weight: int, remaining_weight: int, job_count: int, core_count: int) -> int:
    """Cores in proportion to a task's fraction of the unfinished weight, and at least one job's fraction of them."""
    return max(ceil(core_count * weight / max(remaining_weight, 1)), ceil(core_count / job_count))


class LocalExecutor:
    def __init__(self, job_count: int = 0, blender_executable: str = "") -> None:
        self._job_count, self._blender_executable = job_count or get_thread_count(), blender_executable
        self._pool = WorkerPool()

    def run_tasks(self, tasks: Sequence[Task]) -> TaskResults:
        remaining_weight, lock = sum(task.weight for task in tasks), threading.Lock()

        def run_task(task: Task) -> TaskResult:
            nonlocal remaining_weight
            thread_count = allocate_threads(task.weight, remaining_weight, self._job_count, get_thread_count())
            result = run_task_in_pool(self._pool, task, thread_count, self._blender_executable)
            with lock:
                remaining_weight -= task.weight
            return result

        threads = ThreadPoolExecutor(self._job_count)
        try:
            indices_by_future = {threads.submit(run_task, task): index for index, task in enumerate(tasks)}
            for future in as_completed(indices_by_future):
                yield indices_by_future[future], future.result()
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def close(self) -> None:
        self._pool.close()
