"""Running one task: `run_task_in_pool` in the calling process, and `run_task` in the worker."""

import io
import os
import time
import traceback
from contextlib import redirect_stderr
from dataclasses import replace
from functools import partial
from pathlib import Path

from ...core.errors import PiyingError
from ...core.files import create_unique_directory, describe_os_error
from ...core.progress import Progress, ignore_progress
from ...core.threads import THREADS_VARIABLE
from ..conversion.combine import combine_motions, write_intermediate_motion
from ..conversion.dispatch import run_conversion
from ..conversion.request_types import CombineRequest, MotionRequest
from ..conversion.result import ConversionResult
from ..conversion.validation import needs_blender
from ..processes.job import install_inference_runner
from ..processes.worker_pool import WorkerPool
from ..processes.worker_process import WorkerExitError
from .task import INTERMEDIATE_SUFFIX, Task, TaskResult

REPORTED_LOG_LINE_COUNT = 3  # from the end of a crashed worker's log


def run_task_in_pool(
    pool: WorkerPool,
    task: Task,
    thread_count: int = 1,
    blender_executable: str = "",
    progress: Progress = ignore_progress,
) -> TaskResult:
    """A crash of the worker becomes the result's error."""
    executable = blender_executable if needs_blender(task.request) else ""
    try:
        result: TaskResult = pool.run_work(partial(run_task, task, thread_count), executable, progress)
    except WorkerExitError as error:
        return TaskResult(
            error=f"The worker stopped on {task.source_path.name}, with exit code {error.exit_code}.",
            conversion=ConversionResult(notes=error.log_lines[-REPORTED_LOG_LINE_COUNT:]),
        )
    except PiyingError as error:
        return TaskResult(error=str(error))
    return result


def run_task(task: Task, thread_count: int, progress: Progress = ignore_progress) -> TaskResult:
    """Never raises, so that the other files go on. What is written to stderr, such as warnings, becomes notes."""
    os.environ[THREADS_VARIABLE] = str(thread_count)
    install_inference_runner()
    start_time, stderr = time.perf_counter(), io.StringIO()
    staging_directory, error_message, result = None, "", ConversionResult()
    try:
        with redirect_stderr(stderr):
            if not task.staging_root.is_dir():
                raise PiyingError(f"The worker for {task.source_path.name} cannot access {task.staging_root}.")
            staging_directory = create_unique_directory(task.staging_root)
            result = _convert(task, staging_directory)
    except PiyingError as error:
        error_message = str(error)
    except OSError as error:
        error_message = describe_os_error(error)
    except Exception as error:
        summary = traceback.format_exception_only(error)[0].splitlines()[0]
        error_message = f"{task.source_path.name} met an unexpected {summary}"
        traceback.print_exc(file=stderr)
    if staging_directory:
        error_message = error_message.replace(f"{staging_directory}{os.sep}", "")
    result = replace(result, notes=(*stderr.getvalue().splitlines(), *result.notes))
    return TaskResult(staging_directory, error_message, result, time.perf_counter() - start_time)


def _convert(task: Task, staging_directory: Path) -> ConversionResult:
    request = replace(task.request, staging_directory=staging_directory)
    if isinstance(request, CombineRequest):
        return combine_motions(request)
    if task.file_name.endswith(INTERMEDIATE_SUFFIX):
        assert isinstance(request, MotionRequest)
        return write_intermediate_motion(request, staging_directory / task.file_name)
    return run_conversion(request)
