"""One unit of work for a worker, and its result."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from ..conversion.request_types import CombineRequest, Request
from ..conversion.result import ConversionResult

INTERMEDIATE_SUFFIX = ".npz"


@dataclass(frozen=True)
class Task:
    """Run `request`, and leave its outputs in a new directory under `staging_root`."""

    request: Request | CombineRequest
    source_path: Path  # the input, or the input directory for a `CombineRequest`
    file_name: str  # of the primary output; with INTERMEDIATE_SUFFIX, only the motion is written
    staging_root: Path
    weight: int = 0  # the size of a video in bytes: only tracking can use several cores


@dataclass(frozen=True)
class TaskResult:
    staging_directory: Path | None = None  # contains the outputs, unless there is an `error`
    error: str = ""
    conversion: ConversionResult = field(default_factory=ConversionResult)
    duration_s: float = 0.0


TaskResults = Generator[tuple[int, TaskResult], None, None]  # with each task's index, in order of completion


class Executor(Protocol):
    def run_tasks(self, tasks: Sequence[Task]) -> TaskResults:
        """Start `tasks` in their order. Closing the generator cancels those that have not started."""

    def close(self) -> None:
        """Stop the tasks that are running."""
