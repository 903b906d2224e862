"""The action classifiers' training data, and the fight classifier's training and export."""

import numpy as np
import pytest

from piying.core.arrays import compute_norms
from piying.core.labels.body_measurements import BodyMeasurements
from piying.core.labels.fight_detection import compute_fight_features
from piying.core.labels.recognise import FIGHT_MODEL_KIND, FIGHT_MODEL_PATH
from piying.core.motion import quaternions as quat
from piying.core.motion.skeleton import get_joint_pair
from piying.core.onnx_model import load_onnx_model, predict_per_frame
from piying.models.training.actions.augment import mirror_motion
from piying.models.training.synthetic_fights import generate_synthetic_motion


@pytest.mark.parametrize("clip_name", ["13_17", "13_18", "14_02", "17_10", "143_23", "144_06", "111_16"])
def test_hands_are_in_front_of_shoulders_in_clips_with_reversed_elbows(cmu, clip_name):
    body = BodyMeasurements(cmu[clip_name].to_motion())
    forward_offsets = body.to_body_axes(body.get_pair_positions("Hand") - body.get_pair_positions("Arm"))[..., 1]
    assert np.median(forward_offsets, axis=0).min() > 0.05


@pytest.mark.parametrize("seed", range(12))
def test_synthetic_motion_has_hinged_knees_and_elbows_and_stays_on_the_ground(seed):
    motion = generate_synthetic_motion(5, 24, np.random.default_rng(seed), is_fight=seed % 3 > 0)
    knee_vectors = quat.to_rotvec(motion.rotations[:, get_joint_pair("Leg")])
    elbow_vectors = quat.to_rotvec(motion.rotations[:, get_joint_pair("ForeArm")])
    assert knee_vectors[..., 0].min() >= 0
    assert (elbow_vectors[..., 2] * (-1, 1)).min() >= 0
    assert compute_norms(knee_vectors[..., 1:]).max() < 1e-6
    assert compute_norms(elbow_vectors[..., :2]).max() < 1e-6
    assert np.median(np.abs(BodyMeasurements(motion).sole_heights.min(axis=1))) < 0.03


def test_mirroring_swaps_the_halves_of_the_fight_features():
    motion = generate_synthetic_motion(4, 24, np.random.default_rng(0))
    features = compute_fight_features(BodyMeasurements(motion))
    expected = np.roll(features, features.shape[1] // 2, axis=1)
    assert compute_fight_features(BodyMeasurements(mirror_motion(motion))) == pytest.approx(expected, abs=1e-4)


def test_exported_fight_classifier_separates_boxing_from_walking(cmu, tmp_path):
    pytest.importorskip("torch")
    from piying.models.training.actions.data import generate_synthetic_excerpts, label_clip, sample_recorded_excerpts
    from piying.models.training.actions.fight_classifier import FIGHT_CLASS, train_fight_classifier

    clip_names = ("07_01", "09_01", "113_19", "13_01", "113_21", "13_39", "141_16", "14_01", "05_02")
    clips, rng = [label_clip(cmu[name]) for name in clip_names], np.random.default_rng(0)
    excerpts = sample_recorded_excerpts(clips, 80, rng) + generate_synthetic_excerpts(clips, 20, rng)
    train_fight_classifier(excerpts, tmp_path / "fights.onnx", step_count=40)
    classifier = load_onnx_model(tmp_path / "fights.onnx", FIGHT_MODEL_KIND)
    assert classifier.metadata == load_onnx_model(FIGHT_MODEL_PATH, FIGHT_MODEL_KIND).metadata

    def compute_fight_probability(clip_name):
        features = compute_fight_features(BodyMeasurements(cmu[clip_name].to_motion()))
        return np.median(predict_per_frame(classifier, features)[:, FIGHT_CLASS])

    assert compute_fight_probability("07_02") < 0.5 < compute_fight_probability("14_02")  # a walk, and boxing
