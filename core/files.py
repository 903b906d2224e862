"""The model directory, and the checks and atomic writes of users' files."""

import os
import secrets
import shutil
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from .errors import PiyingError

MODEL_DIRECTORY = Path(__file__).parents[1] / "models"


def get_cache_directory() -> Path:
    """Return `PIYING_CACHE`, or else the user's cache directory. It may not exist yet."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("PIYING_CACHE") or user_cache_path("piying", appauthor=False))


def check_input_file(path: Path, max_size_bytes: int) -> None:
    """Reject a file that is missing, empty or larger than `max_size_bytes`."""
    try:
        is_file, is_directory = path.is_file(), path.is_dir()
    except OSError as error:
        raise PiyingError(f"{path.name} cannot be read: {error.strerror}.") from error
    if not is_file:
        raise PiyingError(f"{path.name} is a folder, not a file." if is_directory else f"{path} does not exist.")
    size_bytes = path.stat().st_size
    if size_bytes == 0:
        raise PiyingError(f"{path.name} is empty.")
    if size_bytes > max_size_bytes:
        raise PiyingError(
            f"{path.name} is {size_bytes / 1e6:,.0f} MB, past the limit of {max_size_bytes / 1e6:,.0f} MB."
        )


def to_valid_unicode(file_name: str) -> str:
    """Replace the undecodable bytes of `file_name` with U+FFFD. Blender's data-block names must be valid UTF-8."""
    return os.fsencode(file_name).decode("utf-8", "replace")


class ProtectedInputs:
    """The files that an operation reads, none of which it may replace.

    Files are compared by identity, so symbolic links, hard links, `..` and letter case make no difference.
    """

    def __init__(self, input_paths: Iterable[Path]) -> None:
        self._paths_by_identity = {_get_file_identity(path): path for path in input_paths}
        self._paths_by_identity.pop(None, None)

    def check_output(self, output_path: Path) -> None:
        if input_path := self._paths_by_identity.get(_get_file_identity(output_path)):
            raise PiyingError(f"{output_path.name} would replace the input {input_path.name}: choose another output.")


def _get_file_identity(path: Path) -> Hashable | None:
    """Return None if `path` does not exist. Some network file systems report inode 0 for every file."""
    try:
        real_path = os.path.realpath(path)
        status = Path(real_path).stat()
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.normcase(real_path)


def create_unique_directory(parent_directory: Path) -> Path:
    """Create a hidden directory that inherits the permissions of `parent_directory`.

    `tempfile.mkdtemp` does not: on Windows its private access list stays on every file that is moved out of it.
    """
    directory = parent_directory / f".piying-{secrets.token_hex(6)}"
    directory.mkdir()
    return directory


def replace_output_file(finished_path: Path, output_path: Path) -> None:
    """Rename `finished_path` to `output_path`. If that is locked, use a numbered name and report it in an error."""
    try:
        finished_path.replace(output_path)
    except OSError as error:
        candidates = (output_path.with_stem(f"{output_path.stem} ({number})") for number in count(2))
        fallback_path = next(path for path in candidates if not os.path.lexists(path))
        finished_path.rename(fallback_path)
        raise PiyingError(
            f"{output_path} cannot be replaced ({error.strerror}), so the result was saved as {fallback_path.name}."
        ) from error


@contextmanager
def write_atomically(path: Path, keep_if_locked: bool = True) -> Iterator[Path]:
    """Yield a temporary path with the same file name, which replaces `path` only if the block succeeds.

    Pass `keep_if_locked=False` for a file that can be regenerated, such as a cache entry.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = create_unique_directory(path.parent) / to_valid_unicode(path.name)  # exporters need UTF-8
        try:
            yield temporary_path
            (replace_output_file if keep_if_locked else os.replace)(temporary_path, path)
        finally:
            shutil.rmtree(temporary_path.parent, ignore_errors=True)
    except OSError as error:
        raise PiyingError(f"{path} cannot be written: {error.strerror or error}.") from error


def describe_os_error(error: OSError) -> str:
    """Format one sentence for an `error` that reached the application layer without a more specific message."""
    cause = error.strerror or error
    return f"{error.filename} cannot be used: {cause}." if error.filename else f"{cause}."
