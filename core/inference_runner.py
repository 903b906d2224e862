"""Dispatch of the functions that load LiteRT. They run in this process unless the add-on installs another runner."""

from collections.abc import Callable
from typing import Any, TypeVar

from .progress import Progress

Result = TypeVar("Result")
InferenceRunner = Callable[[Callable[..., Any], Progress], Any]

_runner: InferenceRunner | None = None


def set_inference_runner(runner: InferenceRunner | None) -> None:
    global _runner
    _runner = runner


def run_inference(function: Callable[..., Result], progress: Progress) -> Result:
    """Return `function(progress=progress)`. `function` and its result must be picklable."""
    return _runner(function, progress) if _runner else function(progress=progress)
