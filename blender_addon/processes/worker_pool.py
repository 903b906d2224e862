"""Worker processes that serve many calls each, so that libraries and models load once."""

import threading
from collections import defaultdict
from typing import Any

from ...core.errors import PiyingError
from ...core.progress import Progress, ignore_progress
from .worker_process import Work, WorkerProcess

_THREAD_COUNT_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)


class WorkerPool:
    """Starts one worker for each concurrent call. Thread-safe."""

    def __init__(self) -> None:
        self._idle_workers: dict[str, list[WorkerProcess]] = defaultdict(list)  # by Blender executable
        self._busy_workers: set[WorkerProcess] = set()
        self._lock, self._is_closed = threading.Lock(), False

    def run_work(self, work: Work, blender_executable: str = "", progress: Progress = ignore_progress) -> Any:
        """Block until `work` returns. If it raises, or `progress` does, its worker is killed."""
        with self._lock:
            if self._is_closed:
                raise PiyingError("The batch was stopped.")
            idle_workers = self._idle_workers[blender_executable]
            if idle_workers:
                worker = idle_workers.pop()
            else:
                worker = WorkerProcess(blender_executable, dict.fromkeys(_THREAD_COUNT_VARIABLES, "1"))
            self._busy_workers.add(worker)
        is_reusable = False
        try:
            worker.submit(work)
            result = worker.wait_for_result(progress)
            is_reusable = worker.is_running
            return result
        finally:
            with self._lock:
                self._busy_workers.remove(worker)
                if is_reusable and not self._is_closed:
                    idle_workers.append(worker)
                else:
                    worker.close()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for worker in self._busy_workers:
                worker.kill()  # the thread that waits for it closes it
            for idle_workers in self._idle_workers.values():
                while idle_workers:
                    idle_workers.pop().close()
