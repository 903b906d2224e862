"""A progress bar on the terminal."""

from collections.abc import Iterator
from contextlib import contextmanager

from ...core.progress import Progress

STEP_COUNT = 1000


@contextmanager
def show_progress_bar(title: str) -> Iterator[Progress]:
    """Draws only if stderr is a terminal."""
    from tqdm import tqdm

    bar_format = "{desc} {percentage:3.0f}% |{bar}| {elapsed}<{remaining}"
    with tqdm(desc=title, total=STEP_COUNT, bar_format=bar_format, leave=False, disable=None) as bar:
        yield lambda fraction: bar.update(int(fraction * STEP_COUNT) - bar.n)
