"""Adaptive sampling, detection, identities and HOG3D, on the rendered clips."""

import cv2
import numpy as np
import pytest
from videos import (
    DATA_DIRECTORY,
    SAMPLE_VIDEO,
    compute_background_image,
    load_ground_truth,
    read_clip_frames,
    write_video,
)

from piying.core.arrays import compute_norms
from piying.core.motion.skeleton import get_joint_pair
from piying.core.video import hog3d
from piying.core.video.keypoints import TORSO_KEYPOINTS
from piying.core.video.reader import open_video
from piying.core.video.track import Track
from piying.core.video.tracking import track_video
from piying.core.video.tracklet_association import select_performer

FRAME_RATE = 30


def track_file(path, thread_count=0):
    video = open_video(path)
    return track_video(video, *video.resolve_time_range(0, None), thread_count=thread_count)


def compute_torso_x(person):
    return person.keypoints[:, TORSO_KEYPOINTS, 0].mean(axis=1)


def test_slow_frames_are_skipped_and_fast_frames_are_observed():
    [person] = track_file(DATA_DIRECTORY / "jump.mp4").people
    extremities = load_ground_truth("jump")[0][:, get_joint_pair("Hand") + get_joint_pair("Foot")]
    speeds_m_per_s = compute_norms(extremities[2:] - extremities[:-2]).max(axis=1) * FRAME_RATE / 2
    fast_indices, observed_indices = np.flatnonzero(speeds_m_per_s > 4) + 1, np.round(person.times * FRAME_RATE)
    assert len(fast_indices) > 3 and np.isin(fast_indices, observed_indices).all()
    assert len(observed_indices) < 0.7 * len(extremities)


def test_two_people_keep_their_identities_when_they_cross():
    people = track_file(DATA_DIRECTORY / "crossing.mp4").people
    assert sorted(np.sign(compute_torso_x(person)[-1] - compute_torso_x(person)[0]) for person in people) == [-1, 1]
    for person in people:
        torso_x = compute_torso_x(person)
        linear_fit = np.polyval(np.polyfit(person.times, torso_x, 1), person.times)
        assert np.ptp(person.times) > 2.4
        assert np.abs(torso_x - linear_fit).max() < 25


def test_large_static_poster_is_not_selected_as_the_performer(tmp_path):
    poster_width_px = 306
    poster = cv2.resize(read_clip_frames("punch")[0][110:480, 380:590], (poster_width_px, 540))
    frames = [np.hstack([poster, frame]) for frame in read_clip_frames("sample")[:60]]
    track = track_file(write_video(tmp_path / "poster.mp4", frames))
    assert len(track.people) == 2
    assert compute_torso_x(select_performer(track.people)).min() > poster_width_px


def test_small_person_is_tracked_from_the_first_frame(tmp_path):
    frames = np.tile(cv2.resize(compute_background_image(), (1600, 900)), (45, 1, 1, 1))
    frames[:, 600:870, 1100:1580] = [
        cv2.resize(frame, (480, 270), interpolation=cv2.INTER_AREA) for frame in read_clip_frames("sample")[:45]
    ]
    [person] = track_file(write_video(tmp_path / "distant.mp4", frames)).people
    assert person.times[0] == 0 and person.times[-1] > 1.4


def test_chunks_join_into_one_person_for_any_thread_count(tmp_path):
    frames = read_clip_frames("sample") + read_clip_frames("sample")[::-1]
    path = write_video(tmp_path / "long.mp4", frames, codec_options={"g": "30"})
    track, parallel_track = track_file(path, thread_count=1), track_file(path, thread_count=2)
    assert track.to_bytes() == parallel_track.to_bytes() == Track.from_bytes(track.to_bytes()).to_bytes()
    [person] = track.people
    assert np.diff(person.times).max() < 0.2
    assert len(track.cuts) == len(track.background_correspondences) == 0


def test_hog3d_change_is_high_for_a_fixed_patch_and_low_for_one_that_follows_the_shift():
    rng, shift_px, pixels_per_meter = np.random.default_rng(0), 6, 150
    rgb_image = next(open_video(SAMPLE_VIDEO).read_frames()).to_rgb(960)
    image = cv2.cvtColor(rgb_image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    centers = rng.uniform((100, 30), (860, 120), (30, 2))
    shifted_image = np.roll(image, shift_px, axis=1) + rng.normal(0, 1, image.shape).astype(np.float32)
    earlier_patches = hog3d.extract_patches(image, np.eye(3), centers, pixels_per_meter)
    later_patches = [
        hog3d.extract_patches(shifted_image, np.eye(3), centers + (offset_px, 0), pixels_per_meter)
        for offset_px in (0, shift_px)
    ]
    fixed_change, following_change = hog3d.compute_change(earlier_patches, np.array(later_patches)).T
    assert np.median(fixed_change) > 0.3
    assert np.median(following_change) == pytest.approx(0, abs=0.1)
