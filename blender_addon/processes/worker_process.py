"""One child process that runs calls, one at a time, and exits when its parent does."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...core.errors import PiyingError
from ...core.progress import Progress, ignore_progress
from . import protocol, worker_main
from .library_paths import get_worker_import_paths

Work = Callable[..., Any]  # picklable, such as a `partial` of a core function; called with `progress=`


class WorkerExitError(PiyingError):
    """The worker exited before it returned a result."""

    def __init__(self, message: str, exit_code: int = 1, log_lines: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.exit_code, self.log_lines = exit_code, log_lines


def get_blender_executable() -> str:
    """The Blender executable that this process is, or "". The `bpy` wheel has none."""
    return str(sys.modules["bpy"].app.binary_path) if "bpy" in sys.modules else ""


class WorkerProcess:
    """Runs in `blender_executable` if one is given, and otherwise in this process's Python interpreter."""

    def __init__(self, blender_executable: str = "", environment_overrides: Mapping[str, str] | None = None) -> None:
        command = [sys.executable, "-P"]
        if blender_executable:
            command = [blender_executable, "-b", "--factory-startup", "-noaudio", "--python"]
        self._log_offset = 0
        try:
            self._temporary_directory = tempfile.TemporaryDirectory(prefix="piying-", ignore_cleanup_errors=True)
            self._directory = Path(self._temporary_directory.name)
            (self._directory / protocol.PROGRESS_FILE).touch()
            with (self._directory / protocol.LOG_FILE).open("wb") as log_file:
                self._process = subprocess.Popen(
                    [*command, worker_main.__file__],
                    env=_create_environment(self._directory) | dict(environment_overrides or {}),
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log_file,
                    bufsize=0,
                )
        except OSError as error:
            raise PiyingError(f"The background process cannot be started: {error.strerror}.") from error

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    @property
    def has_result(self) -> bool:
        return (self._directory / protocol.RESULT_FILE).exists()

    @property
    def progress_fraction(self) -> float:
        return (self._directory / protocol.PROGRESS_FILE).stat().st_size / protocol.PROGRESS_STEP_COUNT

    def submit(self, work: Work) -> None:
        """Start `work`. The previous call must have returned."""
        assert self._process.stdin
        try:
            (self._directory / protocol.RESULT_FILE).unlink(missing_ok=True)
            self._log_offset = (self._directory / protocol.LOG_FILE).stat().st_size
            protocol.write_message(self._directory / protocol.CALL_FILE, work)
        except OSError as error:
            raise PiyingError(f"The background process cannot be started: {error.strerror}.") from error
        with suppress(OSError):  # `wait_for_result` reports a worker that has exited
            self._process.stdin.write(b"\n")

    def wait_for_result(self, progress: Progress = ignore_progress) -> Any:
        """Return what the submitted work returned, or raise its `PiyingError`."""
        assert self._process.stdout
        while not self.has_result and self._process.stdout.read(4096):
            progress(self.progress_fraction)
        if not self.has_result:
            exit_code = self._process.wait()
            log = (self._directory / protocol.LOG_FILE).read_bytes()[self._log_offset :]
            log_lines = tuple(log.decode(errors="replace").strip().splitlines())
            cause = log_lines[-1] if log_lines else f"exit code {exit_code}"
            raise WorkerExitError(f"The background process stopped: {cause}", exit_code, log_lines)
        result = protocol.read_message(self._directory / protocol.RESULT_FILE)
        if isinstance(result, PiyingError):
            raise result
        return result

    def kill(self) -> None:
        """Safe to call while another thread waits for the result."""
        self._process.kill()

    def close(self) -> None:
        """Kill the process, and remove its files."""
        self.kill()
        with suppress(OSError), self._process:  # closes its pipes, and waits
            pass
        self._temporary_directory.cleanup()


def _create_environment(directory: Path) -> dict[str, str]:
    # Blender ignores the PYTHON variables, which may be meant for another interpreter; its own interpreter would not.
    excluded_prefixes = ("BLENDER_USER_", "PYTHON" if sys.flags.ignore_environment else "PYTHONHOME")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(excluded_prefixes)}
    # With factory settings Blender deletes the wheels of the user's extensions, so it gets an empty user directory.
    for name in ("BLENDER_USER_RESOURCES", "TMPDIR", worker_main.DIRECTORY_VARIABLE):
        environment[name] = str(directory)
    if sys.flags.utf8_mode:
        environment["PYTHONUTF8"] = "1"
    return environment | {"PYTHONPATH": os.pathsep.join(_get_import_paths())}


def _get_import_paths() -> list[str]:
    """Without Blender's script directories, whose `bpy` package would shadow the wheel's."""
    paths = [Path(entry) for entry in get_worker_import_paths() if entry]
    script_directories = [path.parent for path in paths if (path / "bpy" / "ops.py").is_file()]
    return [str(path) for path in paths if not any(map(path.is_relative_to, script_directories))]
