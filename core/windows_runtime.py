"""The Visual C++ runtime that LiteRT needs on Windows."""

import ctypes
import sys
from importlib import metadata

# Windows installs neither library, and an old Visual C++ Redistributable has a msvcp140.dll on which LiteRT crashes.
RUNTIME_LIBRARY_NAMES = ("msvcp140.dll", "vcruntime140_threads.dll")


def load_windows_runtime() -> None:
    """Load the libraries of the `msvc-runtime` wheel, so that LiteRT binds to them. Call this before importing it."""
    if sys.platform != "win32":
        return
    library_paths = {file.name: file.locate() for file in metadata.files("msvc-runtime") or []}
    for name in RUNTIME_LIBRARY_NAMES:
        ctypes.CDLL(str(library_paths[name]))
