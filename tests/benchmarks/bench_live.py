"""Measure live capture's pose rate and latency, with a video as the camera: `python bench_live.py VIDEO`."""

import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from piying.blender_addon.processes.job import Job
from piying.core.live.session import run_session
from piying.core.live.shared_pose_buffer import SharedPoseBuffer
from piying.core.pose.settings import CaptureSettings

POLLING_INTERVAL_S = 0.002


def measure_session(video_path, directory, is_recording):
    pose_buffer = SharedPoseBuffer(directory / "poses")
    if is_recording:
        pose_buffer.start_recording()
    pose_count, capture_times, arrival_times = 0, [], []
    run_live_session = partial(run_session, video_path, pose_buffer.path, directory / "take.mp4", CaptureSettings())
    with closing(Job(run_live_session)) as job:
        while not job.is_done:
            pose_buffer.send_heartbeat()
            time.sleep(POLLING_INTERVAL_S)
            if pose_buffer.pose_count > pose_count:
                pose_count, motion = pose_buffer.pose_count, pose_buffer.read_recent_motion()
                arrival_times.append(time.monotonic())
                capture_times.append(motion.start + motion.times[-1])
        job.wait_for_result()
    pose_rate = (pose_count - 1) / np.ptp(capture_times)
    median_ms, tail_ms = 1e3 * np.percentile(np.subtract(arrival_times, capture_times), [50, 99])
    print(f"recording={is_recording}: {pose_rate:.1f} poses/s, latency {median_ms:.0f} ms (99%: {tail_ms:.0f} ms)")


def main(video_path):
    for is_recording in (False, True):
        with tempfile.TemporaryDirectory() as directory:
            measure_session(video_path, Path(directory), is_recording)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
