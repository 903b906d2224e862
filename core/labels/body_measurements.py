"""Kinematic measurements of a motion, shared by the geometric rules and the classifiers' features."""

from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ..arrays import Array, compute_norms, normalize_vectors
from ..motion import Motion, Skeleton
from ..motion import quaternions as quat
from ..motion.skeleton import BODY_JOINT_COUNT, JOINT, get_joint_pair

STANDARD_SKELETON = Skeleton.create_standard()
JITTER_SIGMA_S = 0.04  # smoothing that removes a capture's jitter and preserves a punch
STRIDE_SIGMA_S = 0.25  # smoothing that removes the oscillation within a stride
SUPPORT_BLEND_M = 0.03  # the difference in sole height over which the support changes from one foot to the other
FORWARD = np.array([0.0, -1, 0])  # in the rest pose


class BodyMeasurements:
    """A motion without gaps, posed on the standard skeleton so that distances do not depend on size or proportions.

    No measurement depends on horizontal root translation or on the floor's height, so an in-place clip gives the same
    values. Body axes are (left, forward, up), and rotate with `heading`.
    """

    def __init__(self, motion: Motion) -> None:
        self.frame_rate, self.frame_count = motion.rate, motion.frames
        root = motion.root * (0, 0, STANDARD_SKELETON.leg_length / motion.skeleton.leg_length)
        # [frames, joints, 3], meters, with the hips above the origin; [frames, joints, 4], world rotations.
        self.positions, self.rotations = STANDARD_SKELETON.compute_world_transforms(
            root, motion.rotations[:, :BODY_JOINT_COUNT]
        )

    def get_joint_positions(self, name: str) -> Array:
        """[frames, 3], meters."""
        return self.positions[:, JOINT[name]]

    def get_pair_positions(self, name: str) -> Array:
        """[frames, 2, 3], meters: the left and the right joint for a `name` such as "Hand"."""
        return self.positions[:, get_joint_pair(name)]

    def smooth_signal(self, values: Array, sigma_s: float) -> Array:
        """Apply a Gaussian filter along axis 0 of `values`."""
        return gaussian_filter1d(values, sigma_s * self.frame_rate, axis=0)

    def compute_velocity(self, values: Array, sigma_s: float = JITTER_SIGMA_S) -> Array:
        """The smoothed derivative of `values` along axis 0, per second."""
        if self.frame_count < 2:
            return np.zeros_like(values)
        return self.smooth_signal(np.gradient(values, axis=0), sigma_s) * self.frame_rate

    def to_body_axes(self, vectors: Array) -> Array:
        """Convert world `vectors` [frames, n, 3] to (left, forward, up)."""
        cos, sin = np.cos(self.heading)[:, None], np.sin(self.heading)[:, None]
        x, y, z = np.moveaxis(vectors, -1, 0)
        return np.stack([x * cos + y * sin, x * sin - y * cos, z], axis=-1)

    def compute_limb_directions(self, start_name: str, end_name: str) -> Array:
        """[frames, 2, 3], in body axes: the unit vectors from joint `start_name` to `end_name`, left and right."""
        offsets = self.get_pair_positions(end_name) - self.get_pair_positions(start_name)
        return self.to_body_axes(normalize_vectors(offsets))

    def compute_pitch(self, name: str) -> Array:
        """[frames], radians: the angle by which the forward axis of joint `name` points below the horizontal."""
        return np.arcsin(-quat.rotate(self.rotations[:, JOINT[name]], FORWARD)[:, 2].clip(-1, 1))

    def create_mask(
        self, frame_ranges: Array | list[tuple[int, int]], before_s: float = 0, after_s: float = 0
    ) -> Array:
        """[frames], bool: true in each (start, stop) of `frame_ranges`, extended by `before_s` and `after_s`."""
        before_count, after_count = round(before_s * self.frame_rate), round(after_s * self.frame_rate)
        mask = np.zeros(self.frame_count, bool)
        for start_index, stop_index in frame_ranges:
            mask[max(0, start_index - before_count) : stop_index + after_count] = True
        return mask

    @cached_property
    def heading(self) -> Array:
        """[frames], radians, unwrapped; 0 faces -Y. It uses the hip and shoulder axes, so a bow does not change it."""
        hips, shoulders = self.get_pair_positions("UpLeg"), self.get_pair_positions("Arm")
        lateral = normalize_vectors(hips[:, 0] - hips[:, 1]) + normalize_vectors(shoulders[:, 0] - shoulders[:, 1])
        return np.unwrap(np.arctan2(lateral[:, 1], lateral[:, 0]))

    @cached_property
    def trunk_direction(self) -> Array:
        """[frames, 3], in world axes: the unit vector from the hips to the neck."""
        return normalize_vectors(self.get_joint_positions("Neck") - self.get_joint_positions("Hips"))

    @cached_property
    def lean_angle(self) -> Array:
        """[frames], radians: the trunk's forward tilt from the vertical."""
        _, forward, up = self.to_body_axes(self.trunk_direction[:, None])[:, 0].T
        return np.arctan2(forward, up)

    @cached_property
    def sole_heights(self) -> Array:
        """[frames, 2], meters: the height of each foot's lower contact joint."""
        return STANDARD_SKELETON.compute_contact_heights(self.positions).reshape(-1, 2, 2).min(axis=2)

    @cached_property
    def hip_height_ratio(self) -> Array:
        """[frames]: the hips' height above the lower sole, relative to the rest pose."""
        return (self.get_joint_positions("Hips")[:, 2] - self.sole_heights.min(axis=1)) / STANDARD_SKELETON.rest[0, 2]

    @cached_property
    def relative_foot_speed(self) -> Array:
        """[frames], m/s: the speed of one foot relative to the other, averaged over about a stride."""
        feet = self.get_pair_positions("Foot")
        velocities = self.compute_velocity(feet[:, 0] - feet[:, 1], 2 * JITTER_SIGMA_S)
        return self.smooth_signal(compute_norms(velocities), STRIDE_SIGMA_S)

    @cached_property
    def wrist_offsets(self) -> Array:
        """[frames, 2, 3], meters, in world axes: from each shoulder to its wrist."""
        return self.get_pair_positions("Hand") - self.get_pair_positions("Arm")

    @cached_property
    def hand_speeds(self) -> Array:
        """[frames, 2], m/s: the speed of each wrist relative to its shoulder, in body axes."""
        return compute_norms(self.compute_velocity(self.to_body_axes(self.wrist_offsets)))

    @cached_property
    def max_hand_speed(self) -> Array:
        """[frames], m/s: the speed of the faster hand, averaged over about a stride."""
        return self.smooth_signal(self.hand_speeds.max(axis=1), STRIDE_SIGMA_S)

    @cached_property
    def hand_vectors(self) -> Array:
        """[frames, 2, 3], meters, in world axes: from each wrist to its knuckles."""
        hand_indices = get_joint_pair("Hand")
        rest_vectors = (STANDARD_SKELETON.tips - STANDARD_SKELETON.rest)[hand_indices]
        return quat.rotate(self.rotations[:, hand_indices], rest_vectors)

    @cached_property
    def hip_velocity(self) -> Array:
        """[frames, 3], m/s, in body axes: the hips' velocity relative to the lower foot, over about a stride."""
        support_weights = 0.5 + 0.5 * np.tanh((self.sole_heights[:, ::-1] - self.sole_heights) / SUPPORT_BLEND_M)
        foot_to_hips = self.get_joint_positions("Hips")[:, None] - self.get_pair_positions("Foot")
        velocities = self.to_body_axes(self.compute_velocity(foot_to_hips))
        return self.smooth_signal((velocities * support_weights[..., None]).sum(axis=1), STRIDE_SIGMA_S)
