"""The progress callback of long-running functions."""

from collections.abc import Callable

Progress = Callable[[float], None]  # called with the completed fraction, 0 to 1


def ignore_progress(progress_fraction: float) -> None:
    """The default `Progress` callback, which does nothing."""
