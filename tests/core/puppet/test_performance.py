"""Animating a figure: limits, foot contacts, secondary motion, pose corrections, layout and live input."""

from dataclasses import replace

import numpy as np
import pytest
from puppets import (
    animate_figure,
    compute_part_angles_deg,
    compute_sole_heights,
    compute_tip_positions,
    count_flips,
    create_planted_walk,
    load_figure,
    project_motion,
    rotate_about_vertical,
)
from synthetic_motions import (
    X,
    Y,
    Z,
    compute_action_envelope,
    create_bow,
    create_flip,
    create_jump,
    create_nod,
    create_sitting_motion,
    create_splits,
    create_standing_motion,
    create_turn,
    create_wave,
    rotate_joints,
)

from piying.core.arrays import normalize_vectors
from piying.core.motion import Camera, Segment
from piying.core.motion import quaternions as quat
from piying.core.puppet import guideline
from piying.core.puppet.figure_file import read_figure
from piying.core.puppet.live import LivePuppetAnimator
from piying.core.puppet.mapping_network import compute_pose_features, load_mapping_network
from piying.core.puppet.part_rotations import compute_row_weights
from piying.core.puppet.performance import play
from piying.core.puppet.pose_corrections import PoseCorrection, add_pose_correction
from piying.core.puppet.settings import SCREEN_TOP_M, SCREEN_WIDTH_M, Direction
from piying.core.puppet.signals import smooth_gaussian
from piying.core.puppet.sketch import ProjectedMotion, normalize_depths
from piying.core.puppet.stage_layout import compute_stage_layout
from piying.core.puppet.template import write_template


@pytest.fixture(scope="module")
def figure_with_knees(tmp_path_factory):
    directory = tmp_path_factory.mktemp("figure") / "knees"
    write_template("warrior", directory, knees=True)
    return read_figure(directory)[0]


@pytest.fixture(params=["warrior", "civil", "nine", "knees"])
def figure(request):
    return request.getfixturevalue("figure_with_knees") if request.param == "knees" else load_figure(request.param)


def create_random_motion(seed):
    rng, motion = np.random.default_rng(seed), create_standing_motion(3)
    rotations = normalize_vectors(smooth_gaussian(rng.normal(size=motion.rotations.shape), 0.2, 24))
    root = motion.root + smooth_gaussian(rng.normal(size=motion.root.shape), 0.2, 24)
    return replace(motion, rotations=rotations, root=root, contacts=rng.random((72, 4)) < 0.3)


def measure_max_slide(sole_positions, is_planted):
    """The largest horizontal displacement between two consecutive planted frames, in metres."""
    return np.abs(np.diff(sole_positions.real)[is_planted[1:] & is_planted[:-1]]).max()


def animate_live(motion):
    """One `PuppetAnimation` for every second frame of the 24 fps `motion`, each from the preceding second."""
    animator = LivePuppetAnimator(load_figure(), Direction(tradition=0), screen_axis=-1j)
    windows = (np.arange(max(0, stop_index - 24), stop_index) for stop_index in range(2, motion.frames + 1, 2))
    unlabelled_motion = replace(motion, segments=())
    return [animator.compute_next_frame(unlabelled_motion.select_frames(window), 2 / 24) for window in windows]


@pytest.mark.parametrize("seed", range(4))
def test_random_motion_stays_within_limits_and_above_the_ground_line(figure, seed):
    animation = animate_figure(create_random_motion(seed), figure, tradition=seed / 3)
    assert all(np.isfinite(values).all() for values in vars(animation).values())
    assert np.array_equal(figure.clamp_rotations(animation.part_rotations), animation.part_rotations)
    assert compute_sole_heights(animation, figure).min() > -1e-9


@pytest.mark.parametrize("speed", [1.0, -0.7])
def test_planted_foot_does_not_slide_at_zero_tradition(figure, speed):
    motion = create_planted_walk(speed=speed)
    animation, is_planted = animate_figure(motion, figure), project_motion(motion).is_planted
    assert is_planted.mean() > 0.5
    for side_index, side in enumerate("LR"):
        sole_positions = compute_tip_positions(animation, figure.get_foot(side).name, figure)
        assert measure_max_slide(sole_positions, is_planted[:, side_index]) < 1e-4


def test_planted_foot_does_not_slide_in_a_recorded_walk_scaled_to_fit(cmu):
    motion = cmu["07_01"].to_motion()
    animation, is_planted = animate_figure(motion), project_motion(motion).is_planted[:, 0]
    assert animation.root_x[-1] < 0.9 * animate_figure(motion, fit=False).root_x[-1]
    assert measure_max_slide(compute_tip_positions(animation, "leg.L"), is_planted) < 1e-4


def test_full_tradition_glides_at_constant_height_with_swinging_legs():
    stepping, gliding = (animate_figure(create_planted_walk(), tradition=tradition) for tradition in (0, 1))
    assert np.ptp(gliding.waist_height) < min(0.02, np.ptp(stepping.waist_height))
    stepping_range_deg = np.ptp(compute_part_angles_deg(stepping, "leg.L"))
    assert 5 < np.ptp(compute_part_angles_deg(gliding, "leg.L")) < 0.6 * stepping_range_deg
    assert gliding.root_x[-1] == pytest.approx(stepping.root_x[-1])


def test_hanging_parts_oscillate_after_a_stop_and_then_settle():
    motion = create_standing_motion(7)
    root = motion.root - np.minimum(motion.times, 1.5)[:, None] * np.array([0, 1.5, 0])
    animation = animate_figure(replace(motion, root=root, segments=(Segment(0, 7, "Standing"),)), tradition=1)
    for part_name in ("abdomen", "leg.L", "headdress"):
        angles_deg = compute_part_angles_deg(animation, part_name)
        assert np.ptp(angles_deg[40:72]) > 2 and np.ptp(angles_deg[-24:]) < 0.3


@pytest.mark.parametrize(
    "create_motion", [create_planted_walk, create_flip, create_turn, create_wave, create_splits, create_bow]
)
def test_animations_at_24_and_60_fps_agree(create_motion):
    at_24, at_60 = (animate_figure(create_motion(frame_rate), tradition=0.25) for frame_rate in (24.0, 60.0))
    differences = load_figure().to_world_angles(at_24.part_rotations[::2] - at_60.part_rotations[::5])
    assert np.degrees(np.abs(differences)).max() < 4
    assert at_24.root_x[::2] == pytest.approx(at_60.root_x[::5], abs=0.03)
    assert at_24.waist_height[::2] == pytest.approx(at_60.waist_height[::5], abs=0.03)
    assert np.abs(at_24.flip_angle[::2] - at_60.flip_angle[::5]).max() < np.radians(2)


@pytest.mark.parametrize("heading_deg", [37, 90, 200])
def test_animation_does_not_depend_on_the_heading(heading_deg):
    expected = animate_figure(create_planted_walk())
    actual = animate_figure(rotate_about_vertical(create_planted_walk(), heading_deg))
    assert actual.part_rotations == pytest.approx(expected.part_rotations, abs=1e-6)
    assert actual.root_x == pytest.approx(expected.root_x)


def test_facing_follows_the_direction_in_the_footage():
    motion = rotate_about_vertical(create_planted_walk(), -90)  # along -X: leftward for a camera that looks along +Y
    camera = Camera(np.zeros((72, 3)), np.tile(quat.from_axis_angle(X, np.pi / 2), (72, 1)), 28, (16, 9))
    assert (project_motion(replace(motion, camera=camera)).facing == -1).all()


def test_depth_normalization_fills_the_range_without_amplifying_noise():
    assert normalize_depths(np.array([1.0, 2, 5])) == pytest.approx([-10, -5, 10])
    assert normalize_depths(np.array([0.99, 1.01])) == pytest.approx([-0.2, 0.2])


def test_arm_changes_layer_only_while_it_stays_across_the_body():
    motion = rotate_joints(create_standing_motion(), RightArm=(X, -90))
    motion = rotate_joints(motion, RightArm=(Z, 70 * compute_action_envelope(motion)))
    expected = [[False, False], [False, True], [False, False]]
    assert animate_figure(motion).is_arm_crossed[[0, 48, -1]].tolist() == expected
    walk_animation = animate_figure(create_planted_walk())
    assert not walk_animation.is_arm_crossed.any() and not walk_animation.screen_distance.any()


def test_arm_that_points_at_the_audience_stays_horizontal_under_noise():
    noise_deg = np.random.default_rng(0).normal(0, 3, (2, 96))
    motion = rotate_joints(create_standing_motion(), RightArm=(Y, 80 + noise_deg[0]))
    animation = animate_figure(rotate_joints(motion, RightArm=(Z, noise_deg[1])))
    assert np.abs(compute_part_angles_deg(animation, "upper_arm.R") - 90).max() < 25


def test_nod_beyond_the_rotation_limit_keeps_its_amplitude():
    animation = animate_figure(rotate_joints(create_nod(), Head=(X, 60)))
    head_rotations_deg = np.degrees(animation.part_rotations[36:60, load_figure().part_indices["head"]])
    assert head_rotations_deg.min() >= -35 and np.ptp(head_rotations_deg) > 15


def test_sitting_compresses_a_sliding_waist_and_bends_knees(figure_with_knees):
    assert animate_figure(create_sitting_motion(), load_figure("nine")).waist_slide[48] == pytest.approx(0.08)
    animation = animate_figure(create_sitting_motion(), figure_with_knees)
    assert compute_part_angles_deg(animation, "leg.L", figure_with_knees)[48] > 70
    assert abs(compute_part_angles_deg(animation, "shin.L", figure_with_knees)[48]) < 20


def test_long_walk_and_high_jump_stay_on_the_screen():
    walk_animation = animate_figure(create_planted_walk(duration_s=30), position=-1)
    assert np.abs(walk_animation.root_x).max() < SCREEN_WIDTH_M / 2 - 0.5
    assert animate_figure(create_jump(flight_s=1.4)).waist_height.max() < SCREEN_TOP_M - 1


@pytest.mark.parametrize("frame_count", [1, 2, 3])
def test_motion_of_very_few_frames_is_animated(frame_count):
    animation = animate_figure(create_standing_motion(frame_count / 24), entry="side", exit="lift")
    assert animation.part_rotations.shape == (frame_count, 12)


def test_network_approximates_the_guideline_on_a_held_out_actor(cmu):
    motion = project_motion(cmu["35_01"].to_motion())
    base_pose = guideline.compute_base_pose(motion.bone_angles)
    expected = guideline.compute_posture_offsets(base_pose, compute_row_weights(motion), motion.stride_weight)
    actual = load_mapping_network()(compute_pose_features(motion))
    assert np.abs(expected - actual).mean() < 0.6 * np.abs(expected).mean()


def test_pose_correction_is_exact_at_its_pose_and_decays_with_distance():
    motion, figure = project_motion(create_wave()), load_figure()
    head_index, pose_features = figure.part_indices["head"], compute_pose_features(motion)
    corrections = []
    for frame_index, offset in ((48, 0.1), (48, 0.3), (51, 0.35)):
        correction = PoseCorrection(pose_features[frame_index].tolist(), (offset * np.eye(12)[head_index]).tolist())
        corrections = add_pose_correction(corrections, correction)
    corrected, uncorrected = play(motion, figure, Direction(), corrections), play(motion, figure, Direction())
    offsets = (corrected.part_rotations - uncorrected.part_rotations)[:, head_index]
    assert len(corrections) == 2 and offsets[[48, 51]] == pytest.approx([0.3, 0.35])
    assert offsets[36:60].min() > 0.1 and np.abs(offsets[:20]).max() < 0.01


def test_projected_motion_round_trips_through_bytes():
    expected = project_motion(create_planted_walk())
    actual = ProjectedMotion.from_bytes(expected.to_bytes())
    assert all(np.array_equal(value, getattr(expected, name)) for name, value in vars(actual).items())


def test_layout_of_two_approaching_actors_is_symmetric():
    motion = create_planted_walk(speed=0.5)
    motion = replace(motion, root=motion.root + np.array([0, 2.5, 0]))
    motions = [rotate_about_vertical(motion, 30), replace(rotate_about_vertical(motion, 210), start=1.0)]
    left, right = compute_stage_layout(motions, [load_figure(), load_figure("civil")], Direction())
    assert (left.settings.facing, right.settings.facing) == (1, -1)
    assert left.position_m == pytest.approx(-right.position_m) and left.position_m < -1.5
    assert (right.delay_s, right.settings.entry, left.settings.exit) == (1, "lift", "lift")


def test_live_animation_matches_offline_position_and_flip_count():
    walk = create_planted_walk(duration_s=2)
    assert animate_live(walk)[-1].root_x[0] == pytest.approx(animate_figure(walk).root_x[-1], abs=0.05)
    frames = animate_live(create_turn())
    assert count_flips(replace(frames[0], flip_angle=np.concatenate([frame.flip_angle for frame in frames]))) == 1


@pytest.mark.parametrize("clip_name", ["94_09", "26_08", "32_08", "131_06"])
def test_slowly_crossing_arms_cause_no_fast_rotation(cmu, clip_name):
    motion = cmu[clip_name].to_motion().select_frames(slice(360))
    actor_deltas = quat.compute_angle(motion.world_rotations[1:], motion.world_rotations[:-1]).max(axis=1)
    world_angles = load_figure().to_world_angles(animate_figure(motion).part_rotations)
    puppet_deltas = np.abs(np.diff(world_angles, axis=0)).max(axis=1)
    assert np.degrees(puppet_deltas[np.degrees(actor_deltas) < 8]).max() < 35
