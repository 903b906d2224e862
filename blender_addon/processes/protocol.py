"""The files through which a parent process and its worker exchange one call at a time.

The parent writes CALL_FILE, then a line to the worker's stdin.
The worker writes RESULT_FILE, then a byte to its stdout.
"""

import pickle
from pathlib import Path
from typing import Any

PACKAGE_NAME = __name__.rsplit(".", 3)[0]  # "piying", or "bl_ext.REPOSITORY.piying" in an installed extension
CALL_FILE, RESULT_FILE, PROGRESS_FILE, LOG_FILE = "call", "result", "progress", "log"
PROGRESS_STEP_COUNT = 1000  # the size of PROGRESS_FILE in bytes when the call is complete


class _PackageUnpickler(pickle.Unpickler):
    """Resolves the sender's modules in this process's copy of the package, which may have another name."""

    sender_package_name = PACKAGE_NAME

    def find_class(self, module_name: str, name: str) -> Any:
        if module_name.startswith(f"{self.sender_package_name}."):
            module_name = PACKAGE_NAME + module_name.removeprefix(self.sender_package_name)
        return super().find_class(module_name, name)


def write_message(path: Path, message: object) -> None:
    """`path` exists only once it is complete."""
    partial_path = path.with_suffix(".partial")
    with partial_path.open("wb") as file:
        pickle.dump(PACKAGE_NAME, file)
        pickle.dump(message, file, pickle.HIGHEST_PROTOCOL)
    partial_path.replace(path)


def read_message(path: Path) -> Any:
    with path.open("rb") as file:
        sender_package_name = pickle.load(file)
        unpickler = _PackageUnpickler(file)
        unpickler.sender_package_name = sender_package_name
        return unpickler.load()
