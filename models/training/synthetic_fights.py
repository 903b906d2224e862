"""Synthetic boxing, martial arts and swordplay, and similar motions that are not fights.

They supplement the CMU clips, in which few subjects fight.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ...core.arrays import Array
from ...core.motion import Motion
from ...core.motion import quaternions as quat
from ...core.motion.skeleton import SIDES
from .fight_poses import ARM_POSES, EVERYDAY_ARM_POSES, PUNCHES, STANCES, TECHNIQUES
from .procedural_motion import SIDE_AXIS_SIGNS, UP_AXIS, KeyframeTracks

START_TIME_S = -2.5  # so that the motion, which is sampled from 0, starts in mid-action
ANKLE_HEIGHT_M = 0.08
STANDING_HIP_HEIGHT_M = 0.96
MIN_STEP_LENGTH_M = 0.08  # a foot that is nearer to its target stays planted
STEP_HEIGHT_M = 0.05
STRAIGHT_PUNCH_COUNT = 4  # the first entries of PUNCHES
_PoseNames = Sequence[str] | Array


def generate_synthetic_motion(
    duration_s: float, frame_rate: float, rng: np.random.Generator, is_fight: bool = True
) -> Motion:
    """Generate a fight in one random style or, without `is_fight`, reaching, gesturing or dancing."""
    actor = _SyntheticActor(rng)
    if is_fight:  # repetition weights a style
        styles = 2 * [actor.add_boxing_combination, actor.add_form_step] + 3 * [actor.add_drill]
        styles += [actor.add_rapid_punches, actor.add_kick_from_guard, actor.add_sword_cut, actor.add_lunging_slash]
    else:
        styles = [actor.add_slow_reach, actor.add_hand_gestures, actor.add_hand_gestures, actor.add_dance_steps]
    add_move = styles[rng.integers(len(styles))]
    while actor.time_s < duration_s:
        add_move()
    return actor.tracks.to_motion(duration_s, frame_rate)


class _SyntheticActor:
    """A performer with random style parameters. Each `add_` method keyframes one move and advances `time_s`.

    A `side` is an index into SIDES. Durations are in seconds, distances in metres and angles in radians.
    """

    def __init__(self, rng: np.random.Generator) -> None:
        self.tracks, self.time_s, self._rng = KeyframeTracks(), START_TIME_S, rng
        scales = np.exp(rng.uniform((-0.3, -1, -0.5), (0.55, 0.5, 0.15)))
        self._duration_scale, self._pause_scale, self._stance_depth_scale = scales
        self._forward_lean = rng.uniform(-0.05, 0.22)
        self._kick_probability, self._turn_probability = rng.choice([0, 0, 0.25, 0.8], 2)
        self._wrist_biases = {name: rng.normal(0, 0.04, 3) for name in ARM_POSES}
        self._techniques = rng.choice(TECHNIQUES, rng.choice([1, 2, 9]))
        self._retracted_pose = rng.choice(["at hip", "at hip", "at ribs", "at chest", "guard", "low guard"])
        self._is_abrupt = rng.random() < 0.5  # stops after a wind-up, instead of moving through it
        self._guard_pose = rng.choice(["guard", "guard", "low guard", "loose guard", "loose guard", "at hip", "ready"])
        self._stance = rng.choice(["boxer", "boxer", "natural", "step", "slanting", "front"])
        self._lead_side = int(rng.integers(2))
        self._heading, self._stance_yaw, self._stance_center = 0.0, 0.0, np.zeros(3)
        for side_name in SIDES:
            self._key_track(side_name + "Ankle", 0.01, (0, 0, ANKLE_HEIGHT_M))
        self._key_stance("natural", 0.1)
        self._key_arms(0.1, ["hanging"], ["hanging"])

    def add_boxing_combination(self) -> None:
        """One to four punches, or a kick, from a guard."""
        rng, guard = self._rng, [self._guard_pose]
        self._key_stance(self._stance, self._sample_duration(0.4), rng.normal(0, 0.08), rng.normal(0, 0.15))
        self._key_arms(self._sample_duration(0.4), guard, guard)
        self.time_s += self._sample_duration(0.3) + self._sample_pause(0.5)
        if rng.random() < self._kick_probability:
            self._add_kick()
            return
        side = int(rng.integers(2))
        for _ in range(rng.integers(1, 5)):
            punch_poses = PUNCHES[rng.integers(len(PUNCHES))]
            duration_s = self._sample_duration(0.2) * len(punch_poses) ** 0.6
            self._key_arms(duration_s, punch_poses, guard, side)
            self._key_twist(duration_s, side, rng.uniform(0.1, 0.7))
            self.time_s += duration_s + rng.exponential(0.07)
            self._key_arms(1.4 * duration_s, guard, [], side)
            self.time_s += duration_s * rng.uniform(0.1, 1.5)
            side = 1 - side if rng.random() < 0.75 else side

    def add_rapid_punches(self) -> None:
        """Straight punches without a pause, with one hand or with alternating hands."""
        rng = self._rng
        self._key_stance(self._stance, self._sample_duration(0.4), *rng.normal(0, (0.03, 0.1)))
        guard = [rng.choice(["guard", self._guard_pose])]
        is_alternating = rng.random() < 0.5
        twist_angle = 2 * (self._forward_lean + 0.05)
        for punch_index in range(rng.integers(3, 12)):
            side, duration_s = self._lead_side ^ (is_alternating and punch_index % 2), self._sample_duration(0.2)
            self._key_arms(duration_s, PUNCHES[rng.integers(STRAIGHT_PUNCH_COUNT)], guard, side, wrist_sigma_m=0.05)
            self._key_twist(duration_s, side, twist_angle)
            self.time_s += duration_s + 0.02
            if not is_alternating:
                self._key_arms(1.2 * duration_s, guard, [], side)
                self._key_twist(1.2 * duration_s, side, 0)
                self.time_s += 1.2 * duration_s + self._sample_pause(0.05)

    def add_kick_from_guard(self) -> None:
        self._key_stance(self._stance, self._sample_duration(0.3), *self._rng.normal(0, (0.1, 0.3)))
        self._key_arms(self._sample_duration(0.3), [self._guard_pose], [self._guard_pose])
        self.time_s += self._sample_duration(0.3) + self._sample_pause(0.4)
        self._add_kick()

    def add_form_step(self) -> None:
        """A step or a turn into a low stance with one to three techniques, as in a karate form."""
        rng = self._rng
        if rng.random() < self._kick_probability / 2:
            self._add_kick()
        stance = rng.choice(["front", "front", "back", "back", "horse", "natural"])
        duration_s = self._sample_duration(0.55)
        yaw_change = rng.choice([-2, -1, 1, 2]) * np.pi / 2 * (rng.random() < 0.15 + self._turn_probability / 2)
        self._lead_side = 1 - self._lead_side
        self._key_stance(stance, duration_s, 0.6 * (yaw_change == 0), yaw_change)
        for index in range(rng.choice([1, 1, 1, 2, 3])):
            self._add_technique(self._lead_side ^ index % 2, duration_s if index == 0 else self._sample_duration(0.3))
        self.time_s += self._sample_pause(0.7)

    def add_drill(self) -> None:
        """One technique, from a relaxed stance and back to it."""
        rng = self._rng
        return_poses, duration_s = ["dipped", rng.choice(["hanging", "ready"])], self._sample_duration(0.6)
        if rng.random() < self._kick_probability / 2:
            self._add_kick()
        self._lead_side ^= rng.random() < self._turn_probability
        self._key_stance(rng.choice([self._stance, "slanting", "step"]), duration_s, 0.15)
        self._add_technique(self._lead_side, duration_s)
        self.time_s += self._sample_pause(0.5)
        self._key_stance("natural", 1.2 * duration_s, -0.15)
        self._key_arms(1.2 * duration_s, return_poses, return_poses)
        self.time_s += 1.2 * duration_s + self._sample_pause(0.5)

    def add_sword_cut(self) -> None:
        """A cut with one hand or both."""
        rng, is_two_handed = self._rng, self._guard_pose != "guard"
        cut_duration_s = self._sample_duration(0.28 if self._is_abrupt else 0.5)
        wind_up_duration_s = self._sample_duration(0.6)
        if is_two_handed:
            wind_up_poses = other_wind_up_poses = ["sword level", "sword high"]
            cut_poses = other_cut_poses = ["sword level", "sword low"]
        else:
            wind_up_pose, cut_pose = rng.choice(self._techniques)
            wind_up_poses, other_wind_up_poses = [wind_up_pose], ["ready"]
            cut_poses, other_cut_poses = [cut_pose], []
        self._key_stance(rng.choice(["step", "boxer", "front"]), wind_up_duration_s, rng.normal(0, 0.1))
        self._key_arms(wind_up_duration_s, wind_up_poses, other_wind_up_poses, self._lead_side)
        self.time_s += wind_up_duration_s + self._sample_pause(0.2)
        self._key_arms(cut_duration_s, cut_poses, other_cut_poses, self._lead_side)
        self._key_track("lean", cut_duration_s, (rng.uniform(0.1, 0.7), 0))
        self._key_twist(cut_duration_s, self._lead_side, rng.normal(0, 0.4))
        self.time_s += cut_duration_s + self._sample_pause(0.4)

    def add_lunging_slash(self) -> None:
        """A sweep of one straight arm with a large trunk rotation, into a held lunge, as in game animation."""
        rng = self._rng
        side = int(self._wrist_biases["wide"][0] > 0)  # random, but constant for the actor
        sweep_sign, wind_up_duration_s = rng.choice([1, 1, -1]), self._sample_duration(0.3)
        arc_poses = [rng.choice(["drawn high", "drawn level"]), "straight", rng.choice(["swept low", "swept"])]
        wind_up_pose, *sweep_poses = arc_poses[::sweep_sign]
        twist_angle, sweep_duration_s = sweep_sign * rng.uniform(0.6, 1.3), self._sample_duration(0.15)
        self._key_stance("boxer", wind_up_duration_s)
        other_pose = rng.choice(["low straight", "balancing", "low guard"])
        self._key_arms(wind_up_duration_s, [wind_up_pose], [other_pose], side)
        self._key_twist(wind_up_duration_s / 2, side, -twist_angle)
        self.time_s += 1.1 * wind_up_duration_s

        self._lead_side ^= self._is_abrupt
        self._key_stance("front", 1.5 * sweep_duration_s, 0.3)
        other_pose = rng.choice(["drawn level", "balancing", "cocked", "at hip"])
        self._key_arms(sweep_duration_s, sweep_poses, [other_pose], side)
        self._key_twist(sweep_duration_s / 2, side, twist_angle)
        self.time_s += 1.5 * sweep_duration_s + self._sample_pause(0.4)

        self._lead_side ^= self._is_abrupt
        self._key_stance("boxer", wind_up_duration_s, -0.3)
        self._key_arms(1.3 * wind_up_duration_s, ["balancing"], [rng.choice(["balancing", "ready"])], side)
        self.time_s += 1.3 * wind_up_duration_s + self._sample_pause(0.3)

    def add_slow_reach(self) -> None:
        """A slow change of arm pose, in half of the cases with a step."""
        rng = self._rng
        duration_s = rng.uniform(0.7, 1.6)
        if rng.random() < 0.5:
            self._lead_side = int(rng.integers(2))
            stance = rng.choice(["natural", "natural", "step", "front", "horse"])
            self._key_stance(stance, duration_s, *rng.normal(0, (0.2, 0.5)))
        pose, second_pose = rng.choice(EVERYDAY_ARM_POSES, 2)
        self._key_arms(duration_s, [pose], [rng.choice(["hanging", "hanging", pose, second_pose])], rng.integers(2))
        self.time_s += duration_s + self._sample_pause(0.5)

    def add_hand_gestures(self) -> None:
        """Fast motion of raised hands: random, or cyclic as in wiping, stirring and drumming."""
        rng = self._rng
        base_poses = rng.choice([*EVERYDAY_ARM_POSES[2:8], "hook", "uppercut", "across high"], 2)
        duration_s = self._sample_duration(0.22)
        self._key_stance(rng.choice(["natural", "step"]), 2 * duration_s, *rng.normal(0, (0.1, 0.3)))
        self._key_arms(3 * duration_s, base_poses[:1], base_poses[1:])
        self.time_s += 3 * duration_s
        cycle_count = rng.integers(3, 12)
        if self._is_abrupt:
            for _ in range(cycle_count):
                self._key_arms(duration_s, base_poses[:1], base_poses[1:], wrist_sigma_m=0.07)
                self.time_s += duration_s
            return
        ellipse_axes = rng.normal(0, (0.07, 0.045, 0.08), (2, 3))
        cycle_offsets = np.pad(np.r_[ellipse_axes, -ellipse_axes], ((0, 0), (0, 3)))  # four keyframes of an arm track
        total_duration_s = 2.5 * duration_s * cycle_count
        for side_name, pose, phase_shift in zip(SIDES, base_poses, (0, rng.choice([0, 2])), strict=True):
            amplitude = 1 if side_name == SIDES[self._lead_side] else rng.choice([0, 1])
            offsets = np.tile(np.roll(cycle_offsets, phase_shift, axis=0), (cycle_count, 1))
            self._key_track(side_name + "Arm", total_duration_s, *(ARM_POSES[pose] + amplitude * offsets))
        self.time_s += total_duration_s

    def add_dance_steps(self) -> None:
        """Steps on a beat, with continuous arm motion."""
        rng, beat_s, beat_count = self._rng, 0.4 * self._duration_scale, 8
        arm_poses = rng.choice(EVERYDAY_ARM_POSES, (2, beat_count // 2 + 1))
        self._key_arms(beat_count * beat_s, arm_poses[0], arm_poses[rng.integers(2)])
        for _ in range(beat_count):
            self._lead_side = 1 - self._lead_side
            yaw_change = rng.normal(0, 0.2 + self._turn_probability)
            self._key_stance(rng.choice(["natural", "step"]), 0.95 * beat_s, rng.normal(0, 0.2), yaw_change)
            self.time_s += beat_s

    def _add_technique(self, side: int, duration_s: float) -> None:
        """A block or strike that stops abruptly, while the other arm retracts."""
        rng = self._rng
        wind_up_pose, final_pose = rng.choice(self._techniques)
        strike_duration_s = min(self._sample_duration(0.2), 0.6 * duration_s)
        other_wind_up_pose = rng.choice(["low straight", "across low", "low guard", "dipped", self._retracted_pose])
        if self._is_abrupt:
            self._key_arms(duration_s - strike_duration_s, [wind_up_pose], [other_wind_up_pose], side)
        else:
            self._key_arms(duration_s, [wind_up_pose, final_pose], [other_wind_up_pose, self._retracted_pose], side)
        self.time_s += duration_s - strike_duration_s
        if self._is_abrupt:
            self._key_arms(strike_duration_s, [final_pose], [self._retracted_pose], side)
        self._key_twist(strike_duration_s, side, rng.uniform(0, 0.4))
        is_low_technique = ARM_POSES[final_pose][2] < -0.1
        self._key_track("lean", strike_duration_s, (self._forward_lean * (1 + 1.5 * is_low_technique), 0))
        self.time_s += strike_duration_s + self._sample_pause(0.15)

    def _add_kick(self) -> None:
        """A front or side kick that returns to the stance."""
        rng, get_last_value = self._rng, self.tracks.get_last_value
        side, duration_s, is_side_kick = int(rng.integers(2)), 2 * self._sample_duration(0.42), rng.random() < 0.45
        ankle_track, support_position = SIDES[side] + "Ankle", get_last_value(SIDES[1 - side] + "Ankle")
        elevation = rng.uniform(-0.55, 0.6)
        hips_position = support_position * (1, 1, 0) + (0, 0, rng.uniform(0.86, 0.95))
        chambered = hips_position + self._rotate_to_world((0.2 * is_side_kick, 0.2, -0.42 + 0.2 * elevation), side)
        extended = hips_position + self._rotate_to_world((0, 0.9 * np.cos(elevation), 0.85 * np.sin(elevation)), side)
        twist_angles = (2 * side - 1) * np.array([1.4, 0.9] if is_side_kick else [0.2, 0]) * rng.uniform(0.7, 1.2)
        lean_angles = (-rng.uniform(0, 0.35 + 0.7 * is_side_kick), 0)
        self._key_track(ankle_track, duration_s, chambered, extended, chambered, get_last_value(ankle_track))
        self._key_track("hips", duration_s, hips_position, hips_position, hips_position, get_last_value("hips"))
        self._key_track("lean", duration_s, lean_angles, get_last_value("lean"))
        self._key_track("twist", duration_s, twist_angles, get_last_value("twist"))
        if self._guard_pose not in ("guard", "low guard"):
            self._key_arms(duration_s / 2, *rng.choice(["balancing", "balancing", "loose guard", "ready"], (2, 1)))
        self.time_s += duration_s

    def _key_stance(self, stance: str, duration_s: float, forward_m: float = 0, yaw_change: float = 0) -> None:
        """Step into `stance`, after turning by `yaw_change` and advancing by `forward_m`."""
        rng = self._rng
        length_m, width_m, hip_height_m, hip_fraction, yaw = STANCES[stance] * rng.uniform(0.96, 1.04, 5)
        self._heading += yaw_change
        self._stance_center = self._stance_center + self._rotate_to_world((0, forward_m, 0), 0)
        self._stance_yaw = (2 * self._lead_side - 1) * (yaw * rng.uniform(0.5, 1.3) + rng.normal(0, 0.1))
        length_m *= self._stance_depth_scale**0.5
        for side, length_fraction in ((self._lead_side, 1 - hip_fraction), (1 - self._lead_side, -hip_fraction)):
            ankle_offset = self._rotate_to_world((width_m / 2, length_fraction * length_m, ANKLE_HEIGHT_M), side)
            track_name, target = SIDES[side] + "Ankle", self._stance_center + ankle_offset
            displacement = target - self.tracks.get_last_value(track_name)
            if np.hypot(*displacement[:2]) > MIN_STEP_LENGTH_M:
                delay_s = 0.3 * duration_s * (side != self._lead_side)
                apex = target - displacement / 2 + (0, 0, STEP_HEIGHT_M)
                self.tracks.add_transition(track_name, self.time_s + delay_s, 0.7 * duration_s, apex, target)
        hip_drop_m = (STANDING_HIP_HEIGHT_M - hip_height_m) * self._stance_depth_scale
        self._key_track("hips", duration_s, self._stance_center + (0, 0, STANDING_HIP_HEIGHT_M - hip_drop_m))
        self._key_track("heading", duration_s, self._heading)
        self._key_track("twist", 0.5 * duration_s, (self._stance_yaw, 0.8 * self._stance_yaw))
        self._key_track("lean", duration_s, rng.normal((self._forward_lean, 0), 0.05))

    def _key_arms(
        self, duration_s: float, poses: _PoseNames, other_poses: _PoseNames, side: int = 0, wrist_sigma_m: float = 0.025
    ) -> None:
        """Move the arm on `side` through `poses` and the other arm through `other_poses`, with noise."""
        for side_name, pose_names in ((SIDES[side], poses), (SIDES[1 - side], other_poses)):
            if len(pose_names):
                noise = self._rng.normal(0, (wrist_sigma_m,) * 3 + (0.2,) * 3, (len(pose_names), 6))
                values = [np.add(ARM_POSES[name], np.r_[self._wrist_biases[name], 0, 0, 0]) for name in pose_names]
                self._key_track(side_name + "Arm", duration_s, *(values + noise))

    def _key_twist(self, duration_s: float, side: int, angle: float) -> None:
        """Bring the shoulder on `side` forward: the chest rotates by `angle`, and the pelvis by half of it."""
        self._key_track("twist", duration_s, 0.7 * self._stance_yaw + (2 * side - 1) * angle * np.array([0.5, 1]))

    def _key_track(self, track_name: str, duration_s: float, *values: ArrayLike) -> None:
        self.tracks.add_transition(track_name, self.time_s, duration_s, *values)

    def _rotate_to_world(self, offset: tuple[float, float, float], side: int) -> Array:
        """Convert `offset`, as (outward on `side`, forward, up), to world axes."""
        return quat.rotate(quat.from_axis_angle(UP_AXIS, self._heading), np.array(offset) * SIDE_AXIS_SIGNS[side])

    def _sample_duration(self, nominal_s: float) -> float:
        return float(nominal_s * self._duration_scale * self._rng.uniform(0.85, 1.2))

    def _sample_pause(self, nominal_s: float) -> float:
        return float(nominal_s * self._pause_scale * self._rng.uniform(0.3, 1.7))
