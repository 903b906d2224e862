"""`label_motion`, with the bundled models."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from synthetic_motions import (
    MOTION_FACTORIES,
    X,
    Z,
    create_sitting_motion,
    create_standing_motion,
    create_wave,
    raise_root,
    rotate_joints,
)
from videos import DATA_DIRECTORY

from piying.core.labels.recognise import label_motion, select_body_frames
from piying.core.pose.capture import capture_video


def predict_labels(motion):
    return [segment.label for segment in label_motion(motion)]


def predict_longest_label(motion):
    return max(label_motion(motion), key=lambda segment: segment.end - segment.start).label


@pytest.mark.parametrize("frame_rate", [12, 24, 60])
@pytest.mark.parametrize("label", [*MOTION_FACTORIES, "Sitting"])
def test_action_is_one_segment_between_two_standing_segments(label, frame_rate):
    create_motion = MOTION_FACTORIES.get(label, create_sitting_motion)
    segments = label_motion(create_motion(frame_rate))
    assert [segment.label for segment in segments] == ["Standing", label, "Standing"]
    assert 0.7 < segments[1].start < 1.7 and 2.3 < segments[1].end < 3.3


@pytest.mark.parametrize("frame_rate", [1, 24, 240])
@pytest.mark.parametrize("frame_count", [1, 2, 3, 11])
def test_standing_motion_of_few_frames_is_one_segment(frame_count, frame_rate):
    duration_s = frame_count / frame_rate
    [segment] = label_motion(create_standing_motion(duration_s, frame_rate))
    assert (segment.start, segment.end, segment.label) == (0, pytest.approx(duration_s), "Standing")


def test_single_frame_of_sitting_is_labeled_sitting():
    assert predict_labels(select_body_frames(create_sitting_motion(), np.array([48]))) == ["Sitting"]


def test_gaps_are_unlabeled_and_a_cut_is_not_a_turn_or_jump():
    standing = create_standing_motion(9)
    is_after_cut = standing.times >= 6
    motion = raise_root(rotate_joints(standing, Hips=(Z, 170 * is_after_cut)), -1.0 * is_after_cut)
    segments = label_motion(replace(motion, gaps=((0, 1), (2, 3), (6, 6), (8.5, 9))))
    actual = [(segment.start, segment.end, segment.label) for segment in segments]
    assert actual == [(1, 2, "Standing"), (3, 6, "Standing"), (6, 8.5, "Standing")]
    assert label_motion(replace(standing, gaps=((0, 9),))) == ()


def test_segments_tile_random_motions():
    rng = np.random.default_rng(0)
    for _ in range(12):
        motion = create_standing_motion(rng.uniform(0.1, 9), rng.uniform(5, 70))
        for joint_name in rng.choice(motion.skeleton.names, 8):
            axis, angles_deg = rng.permutation(X), rng.normal(0, 9, motion.frames).cumsum()
            motion = rotate_joints(motion, **{joint_name: (axis, angles_deg)})
        segments = label_motion(motion)
        assert (segments[0].start, segments[-1].end) == (0, pytest.approx(motion.duration))
        for first, second in pairwise(segments):
            assert first.start < first.end == second.start and first.label != second.label
        assert all(0 < segment.confidence <= 1 for segment in segments)


@pytest.mark.parametrize(("clip", "expected_label"), [("07_01", "Walking"), ("09_01", "Jogging"), ("13_17", "Fight")])
def test_labels_do_not_depend_on_scale_or_root_translation(cmu, clip, expected_label):
    motion = cmu[clip].to_motion()
    scaled_motion = replace(motion, skeleton=motion.skeleton.scale_by(40), root=motion.root * 40)
    assert predict_longest_label(motion) == expected_label
    assert predict_labels(scaled_motion.remove_root_translation()) == predict_labels(motion)


@pytest.mark.parametrize("clip", ["135_06", "143_23", "144_05", "144_20"])
def test_karate_kicks_and_punches_in_place_are_fights(cmu, clip):
    assert predict_longest_label(cmu[clip].to_motion()) == "Fight"


@pytest.mark.parametrize("clip", ["60_14", "15_08", "64_03", "79_18"])
def test_dancing_signaling_golf_and_drumming_are_not_fights(cmu, clip):
    assert "Fight" not in predict_labels(cmu[clip].to_motion())


def test_punches_are_localized_within_a_long_recording(cmu):
    [fight] = [segment for segment in label_motion(cmu["86_05"].to_motion()) if segment.label == "Fight"]
    assert 35 < fight.start < 39 and 44 < fight.end < 48


@pytest.mark.parametrize("clip", ["boxing", "jabs"])
def test_captured_boxing_is_a_fight(clip):
    assert predict_longest_label(capture_video(DATA_DIRECTORY / f"{clip}.mp4")) == "Fight"


def test_stair_ascent_and_descent_are_labeled_in_order(cmu):
    labels = predict_labels(cmu["113_19"].to_motion())
    assert [label for label in labels if "stairs" in label] == ["Upstairs", "Downstairs"]


def test_one_cycle_of_a_looping_wave_is_a_wave():
    assert predict_labels(select_body_frames(create_wave(), np.arange(36, 49))) == ["Wave"]
