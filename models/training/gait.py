"""Fits gait.npz to CMU's clips: `python -m piying.models.training.gait CMU_NPZ`."""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from ...core.arrays import Array, normalize_vectors
from ...core.motion import Motion, Skeleton
from ...core.motion import quaternions as quat
from ...core.motion.skeleton import JOINT, get_joint_pair
from ...core.sensor.cadence import CADENCES_HZ
from ...core.sensor.footstep_planning import STEP_RISES
from ...core.sensor.gait import synthesize_gait
from ...core.sensor.gait_cycles import (
    DOWNSTAIRS,
    GAIT_CYCLES_PATH,
    GAITS,
    HEIGHT,
    JOG,
    SURGE,
    SWAY,
    UPSTAIRS,
    WALK,
    GaitCycles,
    save_gait_cycles,
)
from ...core.sensor.settings import GaitSettings
from ...core.sensor.step_detection import Steps, compute_stride_harmonics
from .cmu import Clip, load_clips
from .gait_fitting import extract_steps, fit_gait_cycle
from .gait_poses import STANDING_HEIGHT
from .gait_postures import fit_idle_offsets, fit_sitting_offsets
from .imu_simulation import (
    SIMULATION_RATE_HZ,
    find_foot_strikes,
    is_held_out,
    iterate_steady_gaits,
    simulate_accelerometer,
)

STAIR_CLIPS = [f"83_{trial}" for trial in range(27, 36)]
STAIR_CLIPS += ["111_27", "113_19", "113_20", "114_07", "114_08", "114_09", "143_17"]
SITTING_CLIPS = ("113_15", "143_18", "14_31", "14_32")
IDLE_CLIP = "113_21"
MAX_RISE_ERROR_LEGS = 0.085  # from a gait's entry in STEP_RISES, for a step to belong to that gait
MARKER_BIAS_FRACTION = 0.8  # of the mean pitch of the trunk in walking, which is due to marker placement
JOG_LEAN_COMPENSATION = 0.25  # of the trunk's forward lean, which the neck and the head each undo
# The standing pose is the mean walking pose, with these changes:
STANDING_LENGTH_REDUCTION_LEGS = 0.3  # extrapolated to a step that is this much shorter
STANDING_SURGE_LEGS = 0.03  # the hips are slightly in front of the ankles
STANDING_LEG_ROTATION_SCALE = 0.2
MAX_STRIDE_DURATION_S = 1.7
STRIKE_OFFSET_S = 0.01  # a synthesized foot is detected as striking this long before its cycle ends
SYNTHETIC_STAIR_COUNT = 20


def learn_gait_cycles(clips: Mapping[str, Clip]) -> GaitCycles:
    clips = {name: clip for name, clip in clips.items() if not is_held_out(clip)}
    walks, jogs = (list(iterate_steady_gaits(clips, GAITS[gait])) for gait in (WALK, JOG))
    stairs = [(clips[name], clips[name].to_motion()) for name in STAIR_CLIPS]
    fits = [_fit_gait(gait, recordings) for gait, recordings in enumerate((walks, jogs, stairs, stairs))]
    mean_step_lengths, poses, foot_curves = map(np.array, zip(*fits, strict=True))
    _remove_pitch_bias(poses)
    standing_pose = _compute_standing_pose(poses[WALK])
    sitting_offsets = fit_sitting_offsets((clips[name].to_motion() for name in SITTING_CLIPS), standing_pose)
    idle_offsets, idle_duration_s = fit_idle_offsets(clips[IDLE_CLIP].to_motion())
    cycles = GaitCycles(
        mean_step_lengths,
        poses,
        foot_curves,
        standing_pose,
        sitting_offsets,
        idle_offsets,
        idle_duration_s,
        acceleration_templates=np.zeros(0),  # synthesis, which the templates of stairs need, does not read them
    )

    motions_by_gait = [[motion for _, motion in recordings] for recordings in (walks, jogs)]
    motions_by_gait += [[_synthesize_stairs(gait, cycles)] for gait in (UPSTAIRS, DOWNSTAIRS)]
    templates = [
        [_compute_acceleration_template(motions, has_gravity) for has_gravity in (False, True)]
        for motions in motions_by_gait
    ]
    return replace(cycles, acceleration_templates=np.array(templates))


def _fit_gait(gait: int, recordings: Sequence[tuple[Clip, Motion]]) -> tuple[float, Array, Array]:
    steps, subjects = [], []
    for clip, motion in recordings:
        for step in extract_steps(motion):
            if abs(step.rise - STEP_RISES[gait]) < MAX_RISE_ERROR_LEGS:
                steps.append(step)
                subjects.append(clip.subject)
    print(f"{GAITS[gait]}: {len(steps)} steps by {len(set(subjects))} subjects")
    return fit_gait_cycle(steps, subjects, gait)


def _remove_pitch_bias(poses: Array) -> None:
    """Correct the forward lean of `GaitCycles.poses` in place."""
    pitches = poses[:, :, 0, 3 : 3 * JOINT["Head"] + 4 : 3]  # a view of the X rotations, from the hips to the head
    pitches -= MARKER_BIAS_FRACTION * pitches[WALK].mean(axis=0)
    trunk_pitches, head_pitches = pitches[JOG, :, :-2], pitches[JOG, :, -2:]
    head_pitches -= head_pitches.mean(axis=0) + JOG_LEAN_COMPENSATION * trunk_pitches.sum(axis=1).mean()


def _compute_standing_pose(walking_poses: Array) -> Array:
    """[pose_size] from `walking_poses` [phase_count, 2, pose_size], whose last phase repeats the first."""
    mean_pose, mean_slope = walking_poses[:-1, 0].mean(axis=0), walking_poses[:-1, 1].mean(axis=0)
    pose = mean_pose - STANDING_LENGTH_REDUCTION_LEGS * mean_slope
    pose[[SWAY, SURGE, HEIGHT]] = 0, STANDING_SURGE_LEGS, STANDING_HEIGHT
    leg_joints = [*get_joint_pair("UpLeg"), *get_joint_pair("Leg"), *get_joint_pair("Foot")]
    pose[3:].reshape(-1, 3)[leg_joints] *= STANDING_LEG_ROTATION_SCALE
    return pose


def _synthesize_stairs(gait: int, cycles: GaitCycles) -> Motion:
    """A flight of stairs from the fitted cycle. The clips have at most three stairs, too few for a template."""
    indices = np.arange(SYNTHETIC_STAIR_COUNT)
    steps = Steps(
        times=indices / CADENCES_HZ[gait, 1],
        gaits=np.full(SYNTHETIC_STAIR_COUNT, gait),
        intensities=np.ones(SYNTHETIC_STAIR_COUNT),
        is_left=indices % 2 == 0,
        sequence_ids=np.zeros(SYNTHETIC_STAIR_COUNT, int),
    )
    skeleton, sitting_knots = Skeleton.create_standard(), np.zeros((0, 4))
    return synthesize_gait(steps, sitting_knots, steps.times[-1], skeleton, GaitSettings(), cycles).motion


def _compute_acceleration_template(motions: Sequence[Motion], has_gravity: bool) -> Array:
    """[harmonic_count, 3]: the mean of the normalized strides of a phone in the right pocket of `motions`."""
    strides = []
    for motion in motions:
        mean_up = normalize_vectors(simulate_accelerometer(motion).mean(axis=0))
        tilt_correction = quat.from_two_vectors(mean_up, np.array([0, 1.0, 0]))
        samples = quat.rotate(tilt_correction, simulate_accelerometer(motion, has_gravity))[:, [1, 2, 0]]
        strike_indices = np.round((find_foot_strikes(motion, 1) + STRIKE_OFFSET_S) * SIMULATION_RATE_HZ).astype(int)
        for start_index, stop_index in pairwise(strike_indices):
            sample_count = stop_index - start_index
            if sample_count < MAX_STRIDE_DURATION_S * SIMULATION_RATE_HZ and stop_index <= len(samples):
                phases = np.linspace(0, 2, sample_count, endpoint=False)
                harmonics = compute_stride_harmonics(samples[start_index:stop_index], phases)
                strides.append(harmonics / np.linalg.norm(harmonics))
    return np.mean(strides, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cmu_path", type=Path, metavar="CMU_NPZ")
    save_gait_cycles(learn_gait_cycles(load_clips(parser.parse_args().cmu_path)), GAIT_CYCLES_PATH)


if __name__ == "__main__":
    main()
