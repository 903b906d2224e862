"""Runs tasks on a Dask cluster whose machines have Piying, and see the directories under the same paths."""

import atexit
import importlib.util
import uuid
from collections.abc import Sequence
from functools import cache

from ...core.errors import PiyingError
from ..processes.protocol import PACKAGE_NAME
from ..processes.worker_pool import WorkerPool
from .task import Task, TaskResult, TaskResults
from .task_runner import run_task_in_pool

CONNECT_TIMEOUT_S = 10


@cache
def _get_worker_pool() -> WorkerPool:
    pool = WorkerPool()
    atexit.register(pool.close)
    return pool


def run_task_on_dask_worker(task: Task) -> TaskResult:
    """Runs on a thread of a Dask worker, which passes the task to a child process: bpy needs a main thread."""
    from distributed import get_worker

    dask_worker = get_worker()
    task_state = dask_worker.state.tasks[dask_worker.get_current_task()]

    def raise_if_cancelled(progress_fraction: float) -> None:
        """Dask cannot interrupt a thread. It marks the task when its client cancels it or disconnects."""
        if task_state.state == "cancelled":
            raise PiyingError("The batch was stopped.")

    return run_task_in_pool(_get_worker_pool(), task, progress=raise_if_cancelled)


class ClusterExecutor:
    def __init__(self, scheduler_address: str) -> None:
        if PACKAGE_NAME != "piying" or not importlib.util.find_spec("distributed"):
            raise PiyingError("--scheduler needs Dask, and the command from pip: install piying[dask].")
        from distributed import Client

        try:
            self._client = Client(scheduler_address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise PiyingError(f"No Dask scheduler answers at {scheduler_address}: {error}") from error

    def run_tasks(self, tasks: Sequence[Task]) -> TaskResults:
        """Dask reassigns the tasks of a lost worker."""
        from distributed import as_completed

        indices_by_future = {
            self._client.submit(run_task_on_dask_worker, task, key=f"piying-{uuid.uuid4().hex}", priority=-index): index
            for index, task in enumerate(tasks)
        }
        for future in as_completed(indices_by_future, loop=self._client.loop):
            try:
                result = future.result()
            except Exception as error:  # whatever the cluster raised, the other files go on
                result = TaskResult(error=f"Dask could not run it: {type(error).__name__}: {error}".splitlines()[0])
            yield indices_by_future[future], result
            future.release()  # or Dask would run it again if its worker were lost

    def close(self) -> None:
        """The scheduler cancels the tasks of a client that has disconnected."""
        self._client.close()
