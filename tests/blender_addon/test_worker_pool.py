"""Worker processes, their pool, and the cores that a task gets."""

import os
import subprocess
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from videos import DATA_DIRECTORY

from piying.blender_addon.batch.local_executor import allocate_threads
from piying.blender_addon.processes.job import Job, call_by_import_path
from piying.blender_addon.processes.worker_pool import WorkerPool
from piying.blender_addon.processes.worker_process import WorkerExitError
from piying.core.errors import PiyingError
from piying.core.video import tracking
from piying.core.video.reader import open_video

WORK_MODULE = """
import os
import time

def get_process_id(progress):
    return os.getpid()

def divide_by_zero(progress):
    return 1 / 0

def wait_at_half_progress(progress):
    progress(0.5)
    time.sleep(600)
"""


@pytest.fixture
def work_module(tmp_path, monkeypatch):
    (tmp_path / "example_work.py").write_text(WORK_MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    yield __import__("example_work")
    del sys.modules["example_work"]


@pytest.mark.parametrize(
    ("weight", "remaining_weight", "job_count", "expected_thread_count"),
    [(1, 20, 8, 1), (1, 1, 8, 8), (30, 40, 8, 6), (5, 10, 8, 4), (0, 0, 8, 1), (0, 100, 2, 4), (1, 100, 16, 1)],
)
def test_threads_follow_the_fraction_of_the_remaining_weight(
    weight, remaining_weight, job_count, expected_thread_count
):
    assert allocate_threads(weight, remaining_weight, job_count, core_count=8) == expected_thread_count


def test_pool_reuses_a_worker_and_replaces_one_that_crashed(work_module):
    with closing(WorkerPool()) as pool:
        process_id = pool.run_work(work_module.get_process_id)
        assert pool.run_work(work_module.get_process_id) == process_id != os.getpid()
        with pytest.raises(WorkerExitError, match="ZeroDivisionError"):
            pool.run_work(work_module.divide_by_zero)
        assert pool.run_work(work_module.get_process_id) != process_id


def test_progress_callback_can_cancel_a_call(work_module):
    psutil = pytest.importorskip("psutil")

    def cancel_at_half_progress(fraction):
        if fraction == 0.5:
            raise PiyingError("Cancelled.")

    with closing(WorkerPool()) as pool:
        process_id = pool.run_work(work_module.get_process_id)
        with pytest.raises(PiyingError, match="Cancelled"):
            pool.run_work(work_module.wait_at_half_progress, progress=cancel_at_half_progress)
        assert not psutil.pid_exists(process_id)


def test_worker_starts_despite_a_pythonhome_for_another_interpreter(work_module, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONHOME", str(tmp_path))
    with closing(Job(work_module.get_process_id)) as job:
        assert job.wait_for_result() != os.getpid()


def test_job_raises_the_error_of_its_work():
    with closing(Job(partial(call_by_import_path, "core.sources:load_motion", Path("missing.bvh")))) as job:
        with pytest.raises(PiyingError, match="does not exist"):
            job.wait_for_result()
        assert job.is_done


def test_process_with_bpy_never_imports_litert(tmp_path):
    script = f"""
import os, sys
import bpy
from piying.blender_addon.cli import main
exit_code = main(["capture", {str(DATA_DIRECTORY / "jump.mp4")!r}, "--end", "1", "-o", {str(tmp_path / "jump.bvh")!r}])
os._exit(exit_code or "ai_edge_litert" in sys.modules)
"""
    environment = os.environ | {"PIYING_CACHE": str(tmp_path / "empty cache")}
    assert subprocess.run([sys.executable, "-P", "-c", script], env=environment, check=False).returncode == 0
    assert (tmp_path / "jump.bvh").is_file()


def test_networks_load_once_for_many_videos_and_keep_no_state(monkeypatch):
    tracking._get_model_pool.cache_clear()
    thread_counts, detector_type = [], tracking.PersonDetector
    monkeypatch.setattr(tracking, "PersonDetector", lambda count: thread_counts.append(count) or detector_type(count))
    monkeypatch.setenv("PIYING_THREADS", "1")
    names = ("jump", "punch", "jump")
    first, _, repeated = (tracking.track_video(open_video(DATA_DIRECTORY / f"{name}.mp4"), 0, 0.3) for name in names)
    assert thread_counts == [1] and np.array_equal(first.people[0].keypoints, repeated.people[0].keypoints)
