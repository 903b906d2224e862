"""Serialization of a `Track`, and solving from a stored one."""

import io
import pickle
import subprocess
import sys

import numpy as np
import pytest
from videos import SAMPLE_VIDEO

from piying.core.errors import PiyingError
from piying.core.pose.capture import run_capture, solve_track
from piying.core.pose.settings import CaptureSettings
from piying.core.video.track import Track

SCRIPT_WITHOUT_TRACKING = """
import pickle, sys
from pathlib import Path
import piying.core.live.shared_pose_buffer, piying.core.live.session, piying.core.pose.preview
from piying.core.pose.capture import capture_video, solve_track
from piying.core.pose.settings import CaptureSettings
from piying.core.video.track import Track

capture_result = pickle.loads(sys.stdin.buffer.read())
solve_track(Track.from_bytes(capture_result.track.to_bytes()), "sample", CaptureSettings())
capture_video(Path(sys.argv[1]), CaptureSettings(end=1))  # from the cache
print([name for name in sys.modules if "litert" in name])
"""


@pytest.fixture(scope="module")
def capture_result():
    return run_capture(SAMPLE_VIDEO, CaptureSettings(end=1))


def test_only_tracking_imports_litert(capture_result):
    command = [sys.executable, "-P", "-c", SCRIPT_WITHOUT_TRACKING, str(SAMPLE_VIDEO)]
    process = subprocess.run(command, input=pickle.dumps(capture_result), capture_output=True, check=True)
    assert process.stdout.strip() == b"[]"


def test_track_without_thumbnails_has_no_pixels_and_solves_identically(capture_result):
    stored_track = Track.from_bytes(capture_result.track.remove_thumbnails().to_bytes())
    assert stored_track.person_thumbnails.size == 0 < capture_result.track.person_thumbnails.size
    [motion] = solve_track(stored_track, "sample", CaptureSettings(end=1))
    assert (motion.positions == capture_result.motions[0].positions).all()


def test_track_of_a_newer_version_is_rejected(capture_result):
    buffer = io.BytesIO()
    np.savez(buffer, **{**np.load(io.BytesIO(capture_result.track.to_bytes())), "version": 2})
    with pytest.raises(PiyingError, match="newer Piying"):
        Track.from_bytes(buffer.getvalue())
