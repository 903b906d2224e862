"""Every row of the conversion guideline, on synthetic motions. Each action lasts from 1 s to 3 s, at 24 fps."""

import re
from dataclasses import replace
from pathlib import Path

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
    create_laugh,
    create_nod,
    create_sitting_motion,
    create_splits,
    create_standing_motion,
    create_turn,
    create_wave,
    rotate_joints,
)

from piying.core.arrays import smoothstep
from piying.core.motion import Segment
from piying.core.puppet.guideline import GUIDELINE
from piying.core.puppet.performance import play
from piying.core.puppet.settings import FADE_OUT_DISTANCE_M, SCREEN_WIDTH_M, Direction

MAPPING_PAGE = Path(__file__).parents[3] / "docs/puppet_mapping.md"
MIDDLE_FRAME, ACTION_FRAMES = 48, slice(36, 60)
ACTOR_LEG_LENGTH_M = 0.84
ROW_NAMES = [row.name for row in GUIDELINE]


def create_side_splits():
    motion = create_standing_motion()
    angles_deg = 88 * compute_action_envelope(motion)
    motion = rotate_joints(motion, LeftUpLeg=(Y, -angles_deg), RightUpLeg=(Y, angles_deg))
    return replace(motion, root=create_splits().root)


def test_documented_table_matches_the_guideline():
    section = MAPPING_PAGE.read_text("utf-8").partition("## The conversion guideline")[2]
    _header, *actual_rows = re.findall(r"^\| (.*) \| (.*) \| (.*) \|$", section, re.MULTILINE)
    assert actual_rows == [(row.name.capitalize(), row.condition, row.puppet_response) for row in GUIDELINE]


def test_each_condition_lists_the_labels_that_activate_its_row():
    labelled_rows = [row for row in GUIDELINE if row.labels]
    assert [tuple(re.split(", | or ", row.condition)) for row in labelled_rows] == [row.labels for row in labelled_rows]


@pytest.mark.parametrize(
    ("create_motion", "row_name"),
    [
        (create_nod, "nod"),
        (create_laugh, "laugh"),
        (create_wave, "wave"),
        (create_jump, "jump"),
        (create_sitting_motion, "sit"),
        (create_bow, "bow"),
        (create_splits, "splits"),
        (create_flip, "back flip"),
    ],
)
def test_row_is_active_only_during_its_action(create_motion, row_name):
    is_active = project_motion(create_motion()).active_rows[:, ROW_NAMES.index(row_name)]
    assert is_active[MIDDLE_FRAME] and not is_active[6] and not is_active[-6]


def test_walk_is_upright_on_the_ground_line_with_opposed_arm_swings():
    animation = animate_figure(create_planted_walk(), fit=False)
    assert animation.root_x[-1] == pytest.approx(71 / 24 * load_figure().leg_length / ACTOR_LEG_LENGTH_M, rel=0.01)
    assert np.abs(compute_part_angles_deg(animation, "chest")).max() < 4
    assert compute_sole_heights(animation) == pytest.approx(0, abs=1e-3)
    left_angles, right_angles = (compute_part_angles_deg(animation, f"upper_arm.{side}") for side in "LR")
    assert np.ptp(left_angles) > 45 and np.corrcoef(left_angles, right_angles)[0, 1] < -0.9


def test_strike_is_horizontal_and_peaks_within_one_frame():
    motion = create_standing_motion()
    extension = np.exp(-(((motion.times - 2) / 0.15) ** 2))
    motion = rotate_joints(motion, RightArm=(X, -20 - 60 * extension), RightForeArm=(Z, 100 * (1 - extension)))
    standing, fight = (
        animate_figure(replace(motion, segments=(Segment(0, 4, label),))) for label in ("Standing", "Fight")
    )
    assert compute_tip_positions(fight, "forearm.R").real.argmax() == pytest.approx(MIDDLE_FRAME, abs=1)
    assert compute_part_angles_deg(fight, "upper_arm.R")[MIDDLE_FRAME] == pytest.approx(90, abs=15)
    standing_chest_deg = compute_part_angles_deg(standing, "chest")[MIDDLE_FRAME]
    assert compute_part_angles_deg(fight, "chest")[MIDDLE_FRAME] < standing_chest_deg - 2


def test_nod_is_amplified_and_leaves_the_chest_static():
    animation, actor_range_deg = animate_figure(create_nod()), 28
    assert np.ptp(compute_part_angles_deg(animation, "head")[ACTION_FRAMES]) > 1.3 * actor_range_deg
    assert np.ptp(compute_part_angles_deg(animation, "chest")) < 3


def test_laugh_tilts_the_head_back_and_shakes_the_chest():
    animation = animate_figure(create_laugh())
    assert compute_part_angles_deg(animation, "head")[ACTION_FRAMES].mean() > 30
    assert np.ptp(compute_part_angles_deg(animation, "chest")[ACTION_FRAMES]) > 8


@pytest.mark.parametrize("screen_axis", [1, 1j, -1, -1j])
def test_wave_keeps_its_amplitude_and_frequency_from_any_view(screen_axis):
    animation = play(project_motion(create_wave(), view=screen_axis), load_figure(), Direction())
    hand_positions = compute_tip_positions(animation, "hand.R")[ACTION_FRAMES]
    assert hand_positions.imag.min() > 1.6 and hand_positions.real.min() > 0.2  # raised, and clear of the face
    assert np.ptp(hand_positions.real) > 0.3
    dominant_frequency_hz = np.abs(np.fft.rfft(hand_positions.real - hand_positions.real.mean())).argmax()
    assert dominant_frequency_hz == 2
    assert count_flips(animation) == 0


@pytest.mark.parametrize("tradition", [0, 1])
def test_jump_leaves_the_ground_line_and_lands_on_it(tradition):
    sole_heights = compute_sole_heights(animate_figure(create_jump(), tradition=tradition))
    assert sole_heights[MIDDLE_FRAME] == pytest.approx(0.44 * load_figure().leg_length / ACTOR_LEG_LENGTH_M, abs=0.08)
    assert sole_heights[[0, 30, 66, -1]] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("tradition", [0, 1])
def test_sitting_rotates_the_abdomen_forward_and_lowers_the_waist(tradition):
    animation = animate_figure(create_sitting_motion(), tradition=tradition)
    assert compute_part_angles_deg(animation, "abdomen")[MIDDLE_FRAME] == pytest.approx(82, abs=10)
    assert abs(compute_part_angles_deg(animation, "leg.L")[MIDDLE_FRAME]) < 15
    assert animation.waist_height[MIDDLE_FRAME] < animation.waist_height[0] - 0.25


def test_bow_bends_at_the_waist_with_the_forearms_raised():
    animation = animate_figure(create_bow())
    chest_deg, head_deg, abdomen_deg, forearm_deg = (
        compute_part_angles_deg(animation, name)[MIDDLE_FRAME] for name in ("chest", "head", "abdomen", "forearm.R")
    )
    assert head_deg < chest_deg < -40 and abs(abdomen_deg) < 8 and forearm_deg > -20


def test_half_turn_flips_once_away_from_the_screen():
    animation = animate_figure(create_turn())
    assert count_flips(animation) == 1 and animation.flip_angle[[0, -1]] == pytest.approx([0, np.pi])
    assert animation.screen_distance.max() > 0.3 and np.count_nonzero(animation.screen_distance) <= 8


def test_civil_figure_has_a_longer_flip():
    assert np.count_nonzero(animate_figure(create_turn(), load_figure("civil")).screen_distance) >= 16


@pytest.mark.parametrize(("mean_deg", "amplitude_deg"), [(0, 60), (90, 18)])
def test_heading_oscillation_within_the_hysteresis_does_not_flip(mean_deg, amplitude_deg):
    motion = create_standing_motion(8)
    motion = rotate_joints(motion, Hips=(Z, mean_deg + amplitude_deg * np.sin(2 * np.pi * 0.5 * motion.times)))
    assert count_flips(play(project_motion(motion, view=-1j), load_figure(), Direction())) == 0


def test_backward_walk_does_not_flip():
    animation = animate_figure(create_planted_walk(speed=-0.8))
    assert count_flips(animation) == 0 and animation.root_x[-1] < -1.5


@pytest.mark.parametrize("tradition", [0, 1])
def test_back_flip_rotates_through_360_degrees(tradition):
    animation = animate_figure(rotate_about_vertical(create_flip(), 70), tradition=tradition)
    for part_name in ("chest", "abdomen", "leg.L"):
        angles_deg = compute_part_angles_deg(animation, part_name)
        assert angles_deg[-1] - angles_deg[0] == pytest.approx(360, abs=3)
        assert np.diff(angles_deg).min() > -8
    assert count_flips(animation) == 0


def test_cartwheel_rotates_in_the_screen_plane():
    motion = create_jump(flight_s=0.9)
    animation = animate_figure(rotate_joints(motion, Hips=(Y, 360 * smoothstep((motion.times - 1.55) / 0.9))))
    assert np.ptp(compute_part_angles_deg(animation, "chest")[[0, -1]]) == pytest.approx(360, abs=3)
    assert count_flips(animation) == 0


@pytest.mark.parametrize("create_motion", [create_splits, create_side_splits])
def test_splits_put_both_legs_on_the_ground_line(create_motion):
    animation = animate_figure(create_motion(), tradition=1)
    leg_angles_deg = [compute_part_angles_deg(animation, f"leg.{side}")[MIDDLE_FRAME] for side in "LR"]
    assert leg_angles_deg == pytest.approx([90, -90], abs=4)
    assert animation.waist_height[MIDDLE_FRAME] < 0.65
    assert compute_sole_heights(animation)[MIDDLE_FRAME] == pytest.approx(0, abs=1e-6)


def test_long_gap_fades_the_figure_out_and_adds_no_root_translation():
    motion = create_standing_motion(6)
    root = motion.root + (motion.times >= 4)[:, None] * np.array([0, -5, 0])
    animation = animate_figure(replace(motion, root=root, gaps=((2, 4),)))
    assert animation.screen_distance[[0, 24, 72, 120]] == pytest.approx([0, 0, FADE_OUT_DISTANCE_M, 0])
    assert np.ptp(animation.root_x) < 1e-6
    assert not animate_figure(replace(motion, gaps=((2, 2.2),))).screen_distance.any()


def test_side_and_lift_transitions_start_and_end_offscreen():
    side, lift = (animate_figure(create_standing_motion(), entry=mode, exit=mode) for mode in ("side", "lift"))
    assert side.root_x[0] < -SCREEN_WIDTH_M / 2 - 1 and side.root_x[-1] > SCREEN_WIDTH_M / 2 + 1
    assert side.root_x[MIDDLE_FRAME] == 0
    assert lift.screen_distance[[0, MIDDLE_FRAME, -1]] == pytest.approx([FADE_OUT_DISTANCE_M, 0, FADE_OUT_DISTANCE_M])


def test_handstand_is_supported_by_the_hands():
    motion = rotate_joints(create_standing_motion(1), LeftArm=(X, -175), RightArm=(X, -175), Hips=(X, 178))
    assert compute_tip_positions(animate_figure(motion), "forearm.L").imag == pytest.approx(0.13, abs=0.05)


def test_abducted_arms_unfold_in_opposite_directions_even_after_both_pointed_back():
    motion = rotate_joints(create_standing_motion(6), LeftArm=(Y, -80), RightArm=(Y, 80))
    backward_deg = 60 * smoothstep(4 - motion.times)
    animation = animate_figure(rotate_joints(motion, LeftArm=(Z, backward_deg), RightArm=(Z, -backward_deg)))
    left_x, right_x = (compute_tip_positions(animation, f"hand.{side}").real for side in "LR")
    assert left_x[-1] > 0.6 and right_x[-1] < -0.6
    assert left_x[0] < -0.6


def test_turn_just_before_a_gap_does_not_flip():
    motion = create_standing_motion()
    motion = rotate_joints(motion, Hips=(Z, 180 * smoothstep((motion.times - 2.4) / 0.3)))
    assert count_flips(animate_figure(motion)) == 1
    assert count_flips(animate_figure(replace(motion, gaps=((3, 4),)))) == 0
