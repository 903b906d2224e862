"""Requirements of the bundled wheels that a Blender manifest cannot express."""

from ..core.errors import PiyingError

MIN_MACOS_VERSION = 14  # of the PyAV and SciPy wheels


def check_macos_version(macos_version: str) -> None:
    """`macos_version` is from `platform.mac_ver()`: such as "14.2.1", or empty on other systems."""
    if macos_version and int(macos_version.partition(".")[0]) < MIN_MACOS_VERSION:
        raise PiyingError(f"Piying needs macOS {MIN_MACOS_VERSION} or later, and this is macOS {macos_version}.")
