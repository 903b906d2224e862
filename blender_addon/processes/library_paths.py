"""Protect the bundled libraries from other extensions.

Blender unpacks the wheels of all extensions into one directory. Another extension's `opencv-python` therefore
overwrites our `cv2`, and uninstalling that extension deletes it. Such a wheel gets a private copy.
"""

import sys
import zipfile
from collections.abc import Sequence
from functools import cache
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from ...core.errors import PiyingError
from ...core.files import get_cache_directory, write_atomically

WHEEL_DIRECTORY = Path(__file__).parents[2] / "wheels"  # exists only in the extension zip


@cache
def read_package_files() -> dict[Path, dict[str, int]]:
    """For each bundled wheel, the sizes in bytes of the files directly inside its top-level packages."""
    package_files = {}
    for wheel_path in sorted(WHEEL_DIRECTORY.glob("*.whl")):
        with zipfile.ZipFile(wheel_path) as wheel:
            package_files[wheel_path] = {
                member.filename: member.file_size
                for member in wheel.infolist()
                if not member.is_dir() and member.filename.rpartition("/")[0].isidentifier()
            }
    return package_files


def is_wheel_intact(wheel_path: Path) -> bool:
    def has_file(directory: str, name: str, size_bytes: int) -> bool:
        path = Path(directory, name)
        return path.is_file() and path.stat().st_size == size_bytes

    file_sizes = read_package_files()[wheel_path]
    return any(all(has_file(directory, *entry) for entry in file_sizes.items()) for directory in sys.path)


def extract_private_copy(wheel_path: Path) -> str:
    """Return a directory that holds the wheel's contents, and extract them on the first call."""
    directory = get_cache_directory() / "libraries" / wheel_path.stem
    if not directory.is_dir():
        try:
            with (
                write_atomically(directory, keep_if_locked=False) as temporary_path,
                zipfile.ZipFile(wheel_path) as wheel,
            ):
                wheel.extractall(temporary_path)
        except PiyingError:
            if not directory.is_dir():  # otherwise another process has extracted it meanwhile
                raise
    return str(directory)


def get_worker_import_paths() -> list[str]:
    """Return the `sys.path` under which a worker process imports exactly the bundled libraries."""
    return [*(extract_private_copy(path) for path in read_package_files() if not is_wheel_intact(path)), *sys.path]


class DeletedLibraryFinder(MetaPathFinder):
    """Last entry of `sys.meta_path`: finds a bundled package that is missing from Blender's shared directory."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        for wheel_path, file_sizes in read_package_files().items():
            if f"{name}/__init__.py" in file_sizes:
                return PathFinder.find_spec(name, [extract_private_copy(wheel_path)])
        return None
