"""One call in a Python child process of its own."""

import importlib
import sys
from contextlib import closing
from typing import Any

from ...core.inference_runner import set_inference_runner
from ...core.progress import Progress, ignore_progress
from .protocol import PACKAGE_NAME
from .worker_process import Work, WorkerExitError, WorkerProcess


def call_by_import_path(import_path: str, *args: Any, **keywords: Any) -> Any:
    """Import and call `import_path`, which is "package.module:function".

    A `partial` of this function keeps the import out of the parent process.
    """
    module_name, function_name = import_path.split(":")
    return getattr(importlib.import_module(f"{PACKAGE_NAME}.{module_name}"), function_name)(*args, **keywords)


class Job:
    """Starts `work`, which must not use bpy, and returns at once."""

    def __init__(self, work: Work) -> None:
        self._worker = WorkerProcess()
        try:
            self._worker.submit(work)
        except BaseException:
            self._worker.close()
            raise

    @property
    def is_done(self) -> bool:
        return self._worker.has_result or not self._worker.is_running

    @property
    def progress_fraction(self) -> float:
        return self._worker.progress_fraction

    def wait_for_result(self, progress: Progress = ignore_progress) -> Any:
        """Wait, then return what the work returned or raise its `PiyingError`."""
        try:
            return self._worker.wait_for_result(progress)
        except WorkerExitError as error:
            print(*error.log_lines, sep="\n", file=sys.stderr)
            raise
        finally:
            self._worker.kill()

    def close(self) -> None:
        """Kill the process if it is still running, and remove its files."""
        self._worker.close()


def install_inference_runner() -> None:
    """From now on, run LiteRT in a child process whenever this process has loaded Blender.

    On Windows, Blender preloads an msvcp140.dll that is older than LiteRT's, and LiteRT crashes on it.
    """
    set_inference_runner(_run_outside_blender)


def _run_outside_blender(work: Work, progress: Progress) -> Any:
    if "bpy" not in sys.modules:
        return work(progress=progress)
    with closing(Job(work)) as job:
        return job.wait_for_result(progress)
