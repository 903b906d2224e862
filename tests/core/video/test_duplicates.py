"""A second skeleton on one body is removed, and a second person is kept."""

from dataclasses import replace

import numpy as np
import pytest
from videos import SAMPLE_VIDEO, read_clip_frames, write_video

from piying.core.pose.capture import run_capture, track_people
from piying.core.pose.review_markers import find_low_confidence_ranges
from piying.core.pose.settings import CaptureSettings
from piying.core.video.keypoints import KEYPOINT_INDEX, TORSO_KEYPOINTS
from piying.core.video.track import PersonObservations
from piying.core.video.tracklet import Tracklet
from piying.core.video.tracklet_association import associate_tracklets

SAMPLE_DURATION_S = 3.7


@pytest.fixture(scope="module")
def walker():
    _, track = track_people(SAMPLE_VIDEO, CaptureSettings())
    [person] = track.people
    return person


def compute_torso_centers(person):
    return person.keypoints[:, TORSO_KEYPOINTS].mean(axis=1)


def create_false_skeleton(person, centers, scale):
    """The landmark model's output for a crop of one body part: a scaled skeleton there, with a lower confidence."""
    keypoints = centers[:, None] + (person.keypoints - compute_torso_centers(person)[:, None]) * scale
    return replace(person, keypoints=keypoints, keypoint_confidence=person.keypoint_confidence * 0.75)


def associate_observations(*sequences):
    """The people that result from one tracklet for each of `sequences`, all with the same appearance."""
    tracklets = [Tracklet(sequence, np.ones((len(sequence.times), 11, 4)), np.empty(0)) for sequence in sequences]
    people, _ = associate_tracklets(tracklets, np.empty(0), SAMPLE_DURATION_S)
    return people


@pytest.mark.parametrize("seed", range(4))
def test_pixel_noise_and_shift_add_no_person(tmp_path, seed):
    noise = np.random.default_rng(seed).integers(-1, 2, (540, 960, 3), np.int16)
    shifted_frames = [np.roll(frame, seed, axis=1) for frame in read_clip_frames("sample")[:80]]
    frames = [(frame + noise).clip(0, 255).astype(np.uint8) for frame in shifted_frames]
    _, track = track_people(write_video(tmp_path / "noisy.mp4", frames), CaptureSettings())
    assert len(track.people) == 1


@pytest.mark.parametrize("keypoint_name", ["LeftKnee", "RightKnee", "LeftHip", "LeftShoulder"])
def test_skeleton_on_one_body_part_is_dropped(walker, keypoint_name):
    part = walker[(walker.times >= 1) & (walker.times < 2.5)]
    false_skeleton = create_false_skeleton(part, part.keypoints[:, KEYPOINT_INDEX[keypoint_name]], 0.3)
    [person] = associate_observations(walker, false_skeleton)
    assert np.array_equal(person.keypoints, walker.keypoints)


@pytest.mark.parametrize(("start", "end"), [(0, 1.2), (1.2, 2.4), (2.4, 4)])
def test_collapsed_range_is_replaced_by_the_more_confident_tracklet(walker, start, end):
    is_collapsed = (walker.times >= start) & (walker.times < end)
    false_skeleton = create_false_skeleton(walker, compute_torso_centers(walker), 0.4)
    collapsed = PersonObservations.concatenate([false_skeleton[is_collapsed], walker[~is_collapsed]])
    [person] = associate_observations(collapsed, walker[is_collapsed])
    assert np.array_equal(person.keypoints, walker.keypoints)


@pytest.mark.parametrize("offset_m", [0.45, -0.45])
def test_less_confident_person_side_by_side_is_kept(walker, offset_m):
    centers = compute_torso_centers(walker) + walker.pixels_per_meter[:, None] * (offset_m, 0)
    people = associate_observations(walker, create_false_skeleton(walker, centers, 1))
    assert [len(person.times) for person in people] == [len(walker.times)] * 2


def test_more_confident_child_in_front_of_an_adult_is_kept(walker):
    child = create_false_skeleton(walker, walker.keypoints[:, KEYPOINT_INDEX["LeftHip"]], 0.5)
    child = replace(child, keypoint_confidence=np.sqrt(walker.keypoint_confidence))
    assert len(associate_observations(walker, child)) == 2


def test_high_kick_is_one_grounded_person_with_a_low_confidence_range(shared):
    result = run_capture(shared / "clips/karate_kata.mp4", CaptureSettings(start=6.08, height=1.6), everyone=True)
    [motion] = result.motions
    assert motion.root[:, 2].max() < 1.05
    assert "Jump" not in {segment.label for segment in motion.segments}
    assert any(start < 8.6 and end > 9.2 for start, end in np.add(find_low_confidence_ranges(motion), motion.start))
