"""Projecting a `Motion` to 2.5D: the figure-independent input of the puppet's animation."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..arrays import Array, find_true_runs, smoothstep
from ..labels import gesture_rules, whole_body_rules
from ..labels.body_measurements import JITTER_SIGMA_S, STANDARD_SKELETON, STRIDE_SIGMA_S, BodyMeasurements
from ..labels.recognise import label_motion
from ..motion import Motion, Segment
from ..motion import quaternions as quat
from ..motion.foot_contacts import detect_foot_contacts
from ..motion.motion import LOW_CONFIDENCE_THRESHOLD
from ..motion.skeleton import CONTACT_JOINTS, JOINT, get_joint_pair
from .guideline import GUIDELINE, THIGH_COLUMNS
from .projection import compute_forward_directions, project_bone_angles
from .signals import apply_hysteresis, differentiate, interpolate_gaps, smooth_gaussian

MAX_DEPTH = 10  # the paper normalizes depth to [-10, 10]
MIN_DEPTH_RANGE_M = 1.0  # a smaller range is not scaled up, which would amplify noise
FACING_THRESHOLD, FACING_DURATION_S = np.sin(np.radians(20)), 0.25  # hysteresis about facing the audience
MIN_ABSENCE_S = 0.5  # a shorter gap causes no exit and entry
GAP_MARGIN_S = 0.5  # this close to a gap the actor is partly out of frame, so the facing is ignored
STRIDE_VELOCITY_RAD_PER_S = np.radians(70)  # of the angle between the thighs, in a slow walk
POSITION_CORRECTION_SIGMA_S = 1.5  # smooths the correction toward an actor's position on a shared floor
STATIONARY_WEIGHT_M_PER_S = 0.3  # added to the speed that weights each frame's facing, so that standing counts
BODY_RADIUS_M = 0.1  # from a joint to the skin, on the standard skeleton
GROUNDED_PERCENTILE = 30  # of the body's lowest point, in a motion without foot contacts
_X_AXIS = np.array([1.0, 0, 0])
_BONE_TAIL_JOINTS = [  # for each of ACTOR_BONES; the forearms and the hands both use the wrists
    JOINT["Neck"],
    JOINT["Head"],
    *(index for name in ("ForeArm", "Hand", "Hand", "Leg", "Foot") for index in get_joint_pair(name)),
]


@dataclass(frozen=True, eq=False)
class ProjectedMotion:
    """Angles are as in `figure`, for a figure that faces right. Lengths are in units of the actor's leg length."""

    frame_rate: float
    bone_angles: Array  # [frame_count, len(ACTOR_BONES)], relative to `body_rotation`
    bone_depths: Array  # [frame_count, len(ACTOR_BONES)], -10 to 10: each bone's tail, toward the actor's left
    body_rotation: Array  # [frame_count]: of the whole body in the screen plane, as in a back flip
    facing: Array  # [frame_count]: 1 to the right, -1 to the left
    profile_weight: Array  # [frame_count]: 1 in profile, 0 facing the audience
    root_x: Array  # [frame_count]: the hips, to the right
    hip_offset: Array  # [frame_count]: the hips, above their standing height
    ground_clearance: Array  # [frame_count]: the body's lowest point, above the floor
    is_planted: Array  # [frame_count, 2], bool: the left and the right foot
    is_present: Array  # [frame_count], bool
    active_rows: Array  # [frame_count, len(GUIDELINE)], bool

    @property
    def frame_count(self) -> int:
        return len(self.bone_angles)

    @property
    def times(self) -> Array:
        return np.arange(self.frame_count) / self.frame_rate

    @property
    def stride_weight(self) -> Array:
        """[frame_count], 0 to 1: how much the legs are stepping. In one frame, mid-stride looks like standing."""
        thigh_separation = np.diff(self.bone_angles[:, THIGH_COLUMNS])[:, 0]
        thigh_separation = smooth_gaussian(thigh_separation, JITTER_SIGMA_S, self.frame_rate)
        speed = np.abs(differentiate(thigh_separation, self.frame_rate))
        return smoothstep(smooth_gaussian(speed, 2 * STRIDE_SIGMA_S, self.frame_rate) / STRIDE_VELOCITY_RAD_PER_S)

    def to_bytes(self) -> bytes:
        """Serialize with the keys of format version 1."""
        buffer = io.BytesIO()
        arrays: dict[str, Any] = {
            "rate": self.frame_rate,
            "angles": self.bone_angles,
            "depth": self.bone_depths,
            "tumble": self.body_rotation,
            "facing": self.facing,
            "profile": self.profile_weight,
            "travel": self.root_x,
            "rise": self.hip_offset,
            "air": self.ground_clearance,
            "planted": self.is_planted,
            "present": self.is_present,
            "rows": self.active_rows,
        }
        np.savez(buffer, **arrays)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        arrays = np.load(io.BytesIO(data))
        return cls(
            frame_rate=float(arrays["rate"]),
            bone_angles=arrays["angles"],
            bone_depths=arrays["depth"],
            body_rotation=arrays["tumble"],
            facing=arrays["facing"],
            profile_weight=arrays["profile"],
            root_x=arrays["travel"],
            hip_offset=arrays["rise"],
            ground_clearance=arrays["air"],
            is_planted=arrays["planted"],
            is_present=arrays["present"],
            active_rows=arrays["rows"],
        )


def estimate_screen_axis(motions: Sequence[Motion]) -> complex:
    """The floor direction, as a unit x + iy, that maps to the audience's right: the actors' dominant facing axis.

    Its sign follows the camera's right, or, if that is absent or ambiguous, the first actor's initial facing.
    """
    # Squaring a direction doubles its angle, so opposite facings add instead of cancelling.
    squared_forward_sum, initial_forwards = 0j, []
    for motion in motions:
        lateral = quat.rotate(motion.world_rotations[:, 0], _X_AXIS)[:, :2] @ (1, 1j)
        weights = STATIONARY_WEIGHT_M_PER_S + np.abs(_compute_root_displacements(motion)) * motion.rate
        squared_forward_sum -= (lateral**2 * weights * _compute_visibility_mask(motion)).sum() / motion.rate
        initial_forwards.append(-1j * lateral[: max(1, round(motion.rate))].mean())  # over the first second
    axis, camera = np.exp(0.5j * np.angle(squared_forward_sum)), motions[0].camera
    camera_right = quat.rotate(camera.rotation, _X_AXIS).mean(axis=0)[:2] @ (1, 1j) if camera else 0
    alignment = (camera_right / axis).real
    if abs(alignment) <= FACING_THRESHOLD:
        alignment = (initial_forwards[0] / axis).real
    return complex(axis if alignment >= 0 else -axis)


def get_or_compute_segments(motion: Motion) -> tuple[Segment, ...]:
    return motion.segments or label_motion(motion)


def sketch(motion: Motion, view: complex | None = None, facing: int = 0, in_company: bool = False) -> ProjectedMotion:
    """Project `motion` to a side view. Its segments activate the guideline's rows.

    `view` is the screen axis, by default from `estimate_screen_axis`. `facing` is the initial one: 1, -1, or 0 to
    estimate it. Forward movement in any direction maps to movement along the screen, except that with `in_company`
    the position converges to the true one along `view`, so that several actors keep their relative positions.
    """
    view = view or estimate_screen_axis([motion])
    body, leg_length = BodyMeasurements(motion), motion.skeleton.leg_length
    is_flipping = whole_body_rules.detect_flips(body)
    forward = compute_forward_directions(body, is_flipping)

    is_near_gap = body.create_mask(find_true_runs(~_compute_visibility_mask(motion)), GAP_MARGIN_S, GAP_MARGIN_S)
    facing_cosines = (forward / view).real * ~(is_flipping | is_near_gap)
    first_decisive_cosine = facing_cosines[np.argmax(np.abs(facing_cosines) > FACING_THRESHOLD)]
    initial_facing = facing or (1 if first_decisive_cosine >= 0 else -1)
    facing_signs = apply_hysteresis(facing_cosines, FACING_THRESHOLD, FACING_DURATION_S, motion.rate, initial_facing)

    displacements = _compute_root_displacements(motion) / forward  # forward + i * left
    root_x_m = (facing_signs * displacements.real + displacements.imag * (1j * forward / view).real).cumsum()
    if in_company:
        true_root_x_m = (motion.root[:, :2] @ (1, 1j) / view).real
        root_x_m += smooth_gaussian(true_root_x_m - root_x_m, POSITION_CORRECTION_SIGMA_S, motion.rate)

    bone_angles, body_rotation = project_bone_angles(body, forward, is_flipping)
    depths_m = (body.positions[:, _BONE_TAIL_JOINTS, :2] @ (1, 1j) / forward[:, None]).imag
    contacts = motion.contacts & detect_foot_contacts(motion.positions, motion.rate, leg_length)
    lowest_heights_m = _compute_lowest_heights(motion)
    floor_heights_m = _estimate_floor_heights(lowest_heights_m, contacts.any(axis=1), motion.rate)
    return ProjectedMotion(
        frame_rate=motion.rate,
        bone_angles=bone_angles,
        bone_depths=normalize_depths(depths_m),
        body_rotation=body_rotation,
        facing=facing_signs,
        profile_weight=np.abs(facing_cosines),
        root_x=root_x_m / leg_length,
        hip_offset=(motion.root[:, 2] - floor_heights_m - motion.skeleton.rest[0, 2]) / leg_length,
        ground_clearance=(lowest_heights_m - floor_heights_m) / leg_length,
        is_planted=contacts.reshape(-1, 2, 2).any(axis=2),
        is_present=_compute_presence_mask(motion),
        active_rows=_find_active_rows(motion, body, is_flipping),
    )


def normalize_depths(depths_m: Array) -> Array:
    """Map the range of `depths_m` over the whole clip to [-MAX_DEPTH, MAX_DEPTH]: the paper's equations 9 and 10."""
    padding_m = max(0.0, MIN_DEPTH_RANGE_M - np.ptp(depths_m)) / 2
    near_m, far_m = depths_m.min() - padding_m, depths_m.max() + padding_m
    return -MAX_DEPTH + 2 * MAX_DEPTH / (far_m - near_m) * (depths_m - near_m)


def _compute_visibility_mask(motion: Motion) -> Array:
    """[frame_count]: False within `motion.gaps`."""
    is_visible = np.ones(motion.frames, bool)
    for gap in motion.gaps:
        is_visible[slice(*np.searchsorted(motion.times, gap))] = False
    return is_visible


def _compute_presence_mask(motion: Motion) -> Array:
    """[frame_count]: False in a gap and its adjacent low-confidence frames, if together they last MIN_ABSENCE_S."""
    is_present, is_visible = np.ones(motion.frames, bool), _compute_visibility_mask(motion)
    for start_index, stop_index in find_true_runs(~is_visible | (motion.confidence < LOW_CONFIDENCE_THRESHOLD)):
        is_short = stop_index - start_index < MIN_ABSENCE_S * motion.rate
        is_present[start_index:stop_index] = is_short or is_visible[start_index:stop_index].all()
    return is_present


def _compute_root_displacements(motion: Motion) -> Array:
    """[frame_count], x + iy in metres: the root's displacement since the previous frame; zero across gaps and cuts."""
    displacements = np.diff(motion.root[:, :2] @ (1, 1j), prepend=complex(*motion.root[0, :2]))
    displacements *= _compute_visibility_mask(motion)
    displacements[motion.discontinuity_indices] = 0
    return displacements


def _compute_lowest_heights(motion: Motion) -> Array:
    """[frame_count], metres: the world height of the lowest point on the body's surface."""
    body_scale = motion.skeleton.leg_length / STANDARD_SKELETON.leg_length
    heights = motion.positions[..., 2] - BODY_RADIUS_M * body_scale
    heights[:, CONTACT_JOINTS] = motion.skeleton.compute_contact_heights(motion.positions)
    return heights.min(axis=1)


def _estimate_floor_heights(lowest_heights: Array, has_contact: Array, frame_rate: float) -> Array:
    """[frame_count], metres: the height of the supporting surface, which may be a stair or a platform."""
    is_grounded = has_contact.copy()
    if not is_grounded.any():  # as in a clip that runs in place
        is_grounded = lowest_heights <= np.percentile(lowest_heights, GROUNDED_PERCENTILE)
    for start_index, stop_index in find_true_runs(~is_grounded):
        # Too long for a flight: the actor hangs, swims or is carried.
        if stop_index - start_index > whole_body_rules.MAX_NONBALLISTIC_FLIGHT_S * frame_rate:
            run_heights = lowest_heights[start_index:stop_index]
            is_grounded[start_index:stop_index] = run_heights <= np.median(run_heights)
    return np.minimum(interpolate_gaps(lowest_heights, is_grounded), lowest_heights)


def _find_active_rows(motion: Motion, body: BodyMeasurements, is_flipping: Array) -> Array:
    """[frame_count, len(GUIDELINE)]. Segments do not overlap, so concurrent gestures are detected here as well."""
    masks_by_label = {
        "Wave": gesture_rules.detect_waves(body),
        "Nod": gesture_rules.detect_nods(body),
        "Laugh": gesture_rules.detect_laughs(body),
        "Flip": is_flipping.copy(),
    }
    times = motion.times
    for segment in motion.segments:
        mask = masks_by_label.setdefault(segment.label, np.zeros(motion.frames, bool))
        mask[slice(*np.searchsorted(times, (segment.start, segment.end)))] = True
    active_rows = np.zeros((motion.frames, len(GUIDELINE)), bool)
    for row_index, row in enumerate(GUIDELINE):
        for label in masks_by_label.keys() & row.labels:
            active_rows[:, row_index] |= masks_by_label[label]
    return active_rows
