"""The geometric rules, on synthetic and recorded motions with known labels."""

from dataclasses import replace

import numpy as np
import pytest
from synthetic_motions import (
    MOTION_FACTORIES,
    X,
    Z,
    compute_action_envelope,
    compute_oscillation,
    create_sitting_motion,
    create_standing_motion,
    create_turn,
    raise_root,
    rotate_joints,
)

from piying.core.labels import gesture_rules, whole_body_rules
from piying.core.labels.body_measurements import BodyMeasurements

DETECTORS = {
    "Jump": whole_body_rules.detect_jumps,
    "Flip": whole_body_rules.detect_flips,
    "Turn": whole_body_rules.detect_turns,
    "Splits": whole_body_rules.detect_splits,
    "Bow": gesture_rules.detect_bows,
    "Wave": gesture_rules.detect_waves,
    "Nod": gesture_rules.detect_nods,
    "Laugh": gesture_rules.detect_laughs,
}


def detect_labels(motion):
    body = BodyMeasurements(motion)
    return {label for label, detect in DETECTORS.items() if detect(body).any()}


@pytest.mark.parametrize("frame_rate", [24, 60])
@pytest.mark.parametrize("label", DETECTORS)
def test_action_is_detected_in_its_time_range_and_by_no_other_rule(label, frame_rate):
    motion = MOTION_FACTORIES[label](frame_rate)
    detected_times = motion.times[DETECTORS[label](BodyMeasurements(motion))]
    assert 0.7 < detected_times[0] < 1.6 and 2.4 < detected_times[-1] < 3.3
    assert detect_labels(motion) == ({"Flip", "Jump"} if label == "Flip" else {label})


@pytest.mark.parametrize("label", DETECTORS)
def test_detection_does_not_depend_on_scale_heading_or_position(label):
    motion, detect = MOTION_FACTORIES[label](), DETECTORS[label]
    rotated = rotate_joints(motion, Hips=(Z, 170))
    transformed = replace(rotated, skeleton=rotated.skeleton.scale_by(0.01), root=rotated.root * 0.01 + (3, 4, 5))
    assert np.array_equal(detect(BodyMeasurements(transformed)), detect(BodyMeasurements(motion)))


@pytest.mark.parametrize("duration_s", [0, 0.1, 4])
def test_standing_triggers_no_rule(duration_s):
    assert detect_labels(create_standing_motion(duration_s)) == set()


def test_handstand_is_not_a_flip():
    standing = create_standing_motion()
    assert "Flip" not in detect_labels(rotate_joints(standing, Hips=(X, 175 * compute_action_envelope(standing))))


def test_small_turn_trunk_twist_and_sitting_trigger_no_rule():
    standing = create_standing_motion()
    assert detect_labels(create_turn(angle_deg=40)) == set()
    assert detect_labels(rotate_joints(standing, Spine=(Z, 80 * compute_oscillation(standing, 0.5)))) == set()
    assert detect_labels(create_sitting_motion()) == set()


@pytest.mark.parametrize(
    ("clip", "expected_labels"),
    [
        ("07_01", set()),
        ("09_01", set()),
        ("115_01", set()),
        ("13_11", {"Jump"}),
        ("49_04", {"Jump"}),
        ("87_03", {"Flip", "Jump"}),
        ("16_17", {"Turn"}),
        ("113_02", {"Bow"}),
        ("141_16", {"Wave"}),
    ],
)
def test_recorded_clip_triggers_exactly_its_rules(cmu, clip, expected_labels):
    assert detect_labels(cmu[clip].to_motion()) == expected_labels


@pytest.mark.parametrize(
    ("rise_m", "is_ascent", "is_descent"), [(0.6, True, False), (-0.6, False, True), (0.17, False, False)]
)
def test_stairs_require_more_than_the_height_of_one_step(rise_m, is_ascent, is_descent):
    standing = create_standing_motion()
    body = BodyMeasurements(raise_root(standing, rise_m * np.clip((standing.times - 1) / 2, 0, 1)))
    masks = [whole_body_rules.measure_climbing(body, sign)[1] for sign in (1, -1)]
    assert [mask[body.frame_count // 2] for mask in masks] == [is_ascent, is_descent]
