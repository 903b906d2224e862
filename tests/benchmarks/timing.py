"""Timers that the benchmarks share."""

import os
import subprocess
import sys
import tempfile
import time


def measure_duration(title, function, repetition_count=1):
    """Call `function` once, and print its wall-clock time and CPU time divided by `repetition_count`."""
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    function()
    wall_s, cpu_s = time.perf_counter() - wall_start, time.process_time() - cpu_start
    print(f"{title:<52} {wall_s / repetition_count:7.3f} s {cpu_s / repetition_count:7.3f} s of CPU", flush=True)


def measure_process(command, stdin=None, **environment):
    """Run `command`, and return its wall-clock time in seconds and its peak memory in MB. Requires Linux."""
    with tempfile.TemporaryFile() as error_log:
        start_time = time.perf_counter()
        process = subprocess.Popen(
            command, env=os.environ | environment, stdin=stdin, stdout=subprocess.DEVNULL, stderr=error_log
        )
        _, status, usage = os.wait4(process.pid, 0)
        duration_s = time.perf_counter() - start_time
        if status != 0:
            error_log.seek(0)
            raise RuntimeError(f"{command} ended with status {status}:\n{error_log.read().decode(errors='replace')}")
    return duration_s, usage.ru_maxrss / 1000


def exit_immediately():
    """Skip the interpreter's shutdown, in which bpy 4.5 can hang."""
    sys.stdout.flush()
    os._exit(0)
