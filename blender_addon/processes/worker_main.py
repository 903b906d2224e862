"""A worker's entry script, run by Python or by Blender. It serves the calls that `protocol.py` describes."""

import importlib
import importlib.util
import os
import shutil
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import NoReturn

DIRECTORY_VARIABLE = "PIYING_WORKER_DIRECTORY"
HEARTBEAT_INTERVAL_S = 0.1


def exit_as_orphan(directory: Path) -> NoReturn:
    """The parent has exited without removing `directory`. Skips Python's shutdown, in which bpy 4.5 can hang."""
    shutil.rmtree(directory, ignore_errors=True)
    os._exit(0)


def send_heartbeats(pipe: int, directory: Path) -> None:
    """A write to `pipe` fails once the parent has exited, even in the middle of a call."""
    with suppress(OSError):
        while True:
            os.write(pipe, b".")
            time.sleep(HEARTBEAT_INTERVAL_S)
    exit_as_orphan(directory)


def load_package() -> None:
    """Import the package that contains this script as `piying`, whatever its directory is called."""
    import_paths = os.environ["PYTHONPATH"].split(os.pathsep)  # Blender's executable ignores this variable
    sys.path[:0] = [path for path in import_paths if path not in sys.path]
    spec = importlib.util.spec_from_file_location("piying", Path(__file__).parents[2] / "__init__.py")
    assert spec and spec.loader
    sys.modules["piying"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["piying"])


def run_call(protocol: ModuleType, directory: Path) -> None:
    """A `PiyingError` is returned as the result. Any other exception ends the process."""
    expected_error_type = importlib.import_module("piying.core.errors").PiyingError
    work = protocol.read_message(directory / protocol.CALL_FILE)
    with (directory / protocol.PROGRESS_FILE).open("wb", buffering=0) as progress_file:

        def report_progress(fraction: float) -> None:
            if (step_count := int(fraction * protocol.PROGRESS_STEP_COUNT) - progress_file.tell()) > 0:
                progress_file.write(bytes(step_count))

        try:
            result = work(progress=report_progress)
        except expected_error_type as error:
            result = error
    protocol.write_message(directory / protocol.RESULT_FILE, result)


def serve_calls() -> NoReturn:
    directory, pipe = Path(os.environ[DIRECTORY_VARIABLE]), os.dup(1)
    os.dup2(2, 1)  # everything that is printed goes to the log
    threading.Thread(target=send_heartbeats, args=(pipe, directory), daemon=True).start()
    load_package()
    protocol = importlib.import_module("piying.blender_addon.processes.protocol")
    for _ in sys.stdin.buffer:
        run_call(protocol, directory)
        with suppress(OSError):
            os.write(pipe, b".")
    exit_as_orphan(directory)


if __name__ == "__main__":
    try:
        serve_calls()
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
        os._exit(1)
