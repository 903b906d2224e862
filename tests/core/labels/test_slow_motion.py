"""Labels of slow-motion footage, and of captures with a low confidence."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from synthetic_motions import create_turn
from videos import read_clip_frames, write_video

from piying.core.labels.body_measurements import BodyMeasurements
from piying.core.labels.recognise import label_motion
from piying.core.labels.slow_motion import find_slow_flights, find_slow_steps
from piying.core.pose.capture import capture_video


def capture_slowed_clip(directory, clip, slowdown):
    return capture_video(write_video(directory / "slow.mp4", read_clip_frames(clip), Fraction(30, slowdown)))


def test_slowed_video_of_a_walk_is_one_walking_segment(tmp_path):
    assert [segment.label for segment in capture_slowed_clip(tmp_path, "sample", 4).segments] == ["Walking"]


def test_slowed_video_of_a_jump_has_one_jump_around_the_apex(tmp_path):
    motion = capture_slowed_clip(tmp_path, "jump", 8)
    [jump] = [segment for segment in motion.segments if segment.label not in ("Standing", "Unknown")]
    assert jump.label == "Jump" and jump.start < motion.times[motion.root[:, 2].argmax()] < jump.end


@pytest.mark.parametrize("slowdown", [2, 4, 8])
@pytest.mark.parametrize(("clip", "expected"), [("07_01", ["Walking"]), ("16_01", ["Standing", "Jump", "Standing"])])
def test_slowed_recording_keeps_its_labels(cmu, clip, expected, slowdown):
    motion = cmu[clip].to_motion()
    slowed_motion = replace(motion, rate=motion.rate / slowdown).resample(30)
    assert [segment.label for segment in label_motion(slowed_motion)] == expected


@pytest.mark.parametrize("clip", ["13_34", "13_37", "36_14", "125_01"])
def test_climbing_and_swimming_are_not_slow_flights(cmu, clip):
    assert find_slow_flights(BodyMeasurements(cmu[clip].to_motion())) == []


@pytest.mark.parametrize("clip", ["07_01", "14_01", "40_11", "135_01"])
def test_real_time_walk_and_stances_with_pauses_are_not_slow_steps(cmu, clip):
    assert find_slow_steps(BodyMeasurements(cmu[clip].to_motion())) == []


def test_label_confidence_is_limited_by_the_capture_confidence_in_its_range():
    motion = create_turn()
    before, turn, after = label_motion(replace(motion, confidence=np.where(motion.times < 0.7, 1, 0.1)))
    assert (turn.label, turn.confidence, after.confidence) == ("Turn", pytest.approx(0.1), pytest.approx(0.1))
    assert before.confidence > 0.4
