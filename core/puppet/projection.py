"""Projecting 3D bones to angles in the actor's sagittal plane, without the singularities of an orthographic projection.

A projected direction is the complex number down + i * forward, so its argument is a limb's angle as in `figure`. Its
outward component is the lateral one, positive away from the body's midline.
"""

import numpy as np

from ..arrays import Array, find_true_runs, normalize_vectors, smoothstep, wrap_angles
from ..labels import whole_body_rules
from ..labels.body_measurements import FORWARD, JITTER_SIGMA_S, BodyMeasurements
from ..motion import quaternions as quat
from ..motion.skeleton import JOINT
from .signals import apply_hysteresis, interpolate_gaps, lerp, limit_angular_velocity, smooth_gaussian

HEADING_SIGMA_S = 0.15  # removes the twist of a stride or a punch
MIN_HEADING_TRUNK_Z = -0.3  # the heading is unreliable when the trunk's direction points further down
FLIP_LEAN_RAMP_RAD = np.radians(45)  # in a flip, the whole body takes over the trunk's pitch within this angle
INVERSION_START_RAD, INVERSION_RAMP_RAD = np.radians(125), np.radians(40)  # outside a flip, it does so from here

# Ramps over the components of a unit bone direction, from weight 0 at the start to 1 at start + ramp.
UNFOLD_START, UNFOLD_RAMP = 0.15, 0.3  # outward: lateral movement is unfolded into the plane
RAISED_START, RAISED_RAMP = 0.3, 0.4  # upward: the bone is overhead
FORWARD_RAMP = 0.4  # forward: the bone reaches in front of the body
INWARD_UNFOLD_GAIN = 0.8  # a bone that points across the body is unfolded forward by this

FORWARD_BIAS = 0.3  # a single abducted limb is most legible in front of the figure
TRAILING_LIMB_BIAS = 0.8  # of two abducted limbs, the trailing one is biased backward by this
SIGN_CHANGE_THRESHOLD, SIGN_CHANGE_DURATION_S = 0.15, 0.4  # hysteresis of the unfolding direction

FORESHORTENING_SIGMA_S = 0.15  # a foreshortened bone takes its angle from the neighbouring frames
FORESHORTENING_GAIN = 4  # the weight of those frames at zero projected length
DOWNWARD_BIAS = 0.3  # makes a foreshortened limb pass through the hanging pose, and not overhead
MAX_VELOCITY_RATIO = 1.5  # of a bone's projected angular velocity to its 3D angular velocity
VELOCITY_ALLOWANCE_RAD_PER_S = np.radians(60)  # in addition to that ratio

ProjectedBonePair = tuple[Array, Array]  # each [frame_count, 2]: the projected directions and the outward components


def compute_forward_directions(body: BodyMeasurements, is_flipping: Array) -> Array:
    """[frame_count]: the forward direction on the floor, as a unit x + iy. In a flip it lies in the rotation plane."""
    is_reliable = ~is_flipping & (body.trunk_direction[:, 2] > MIN_HEADING_TRUNK_Z)
    headings = body.heading.copy()
    headings[is_reliable] = np.unwrap(headings[is_reliable])
    headings = smooth_gaussian(interpolate_gaps(headings, is_reliable), HEADING_SIGMA_S, body.frame_rate)
    forward = -1j * np.exp(1j * headings)
    rotation_axes = np.cross(body.trunk_direction[:-1], body.trunk_direction[1:])[:, :2] @ (1, 1j)
    for start_index, stop_index in find_true_runs(is_flipping):
        in_plane = 1j * np.exp(1j * np.angle(rotation_axes[start_index:stop_index].sum()))
        forward[start_index:stop_index] = in_plane if (in_plane / forward[start_index]).real > 0 else -in_plane
    return np.exp(1j * smooth_gaussian(np.unwrap(np.angle(forward)), HEADING_SIGMA_S / 3, body.frame_rate))


def project_bone_angles(body: BodyMeasurements, forward: Array, is_flipping: Array) -> tuple[Array, Array]:
    """The angles of ACTOR_BONES [frame_count, 12] relative to the body rotation, and that rotation [frame_count]."""
    frame_rate = body.frame_rate
    chest_angles, body_rotation = _decompose_trunk_pitch(body, forward, is_flipping)

    def project_pair(vectors: Array) -> ProjectedBonePair:
        projected, leftward = _project_directions(normalize_vectors(vectors), forward)
        return projected * np.exp(-1j * body_rotation)[:, None], leftward * (1, -1)

    def project_bones(head_joint: str, tail_joint: str) -> ProjectedBonePair:
        return project_pair(body.get_pair_positions(tail_joint) - body.get_pair_positions(head_joint))

    arm_bones = [project_bones("Arm", "ForeArm"), project_bones("ForeArm", "Hand"), project_pair(body.hand_vectors)]
    arm_angles = _unfold_limbs(arm_bones, frame_rate)
    # A wrist's range is small: a hand that projects backward along the forearm is an artifact, so attenuate it.
    forearm_angles, hand_angles = arm_angles[:, 2:4], arm_angles[:, 4:]
    wrist_rotations = smooth_gaussian(np.exp(1j * (hand_angles - forearm_angles)), JITTER_SIGMA_S, frame_rate)
    hand_angles[:] = forearm_angles + wrist_rotations.imag * (1 + wrist_rotations.real) / 2
    leg_angles = _unfold_limbs([project_bones("UpLeg", "Leg"), project_bones("Leg", "Foot")], frame_rate)
    gaze_directions = quat.rotate(body.rotations[:, JOINT["Head"]], FORWARD)
    head_angles = chest_angles + np.arcsin((gaze_directions * body.trunk_direction).sum(axis=1).clip(-1, 1))
    bone_angles = np.c_[chest_angles, head_angles, arm_angles, wrap_angles(leg_angles)]
    return limit_angular_velocity(bone_angles, frame_rate), body_rotation


def _decompose_trunk_pitch(body: BodyMeasurements, forward: Array, is_flipping: Array) -> tuple[Array, Array]:
    """Split the trunk's continuous pitch into the chest's angle and a rotation of the whole body."""
    projected_trunk = _project_directions(body.trunk_direction[:, None], forward)[0][:, 0]
    pitch = _compute_continuous_angles(-projected_trunk, body.frame_rate, downward_bias=0)
    pitch -= pitch[0] - wrap_angles(pitch[0])
    lean = wrap_angles(pitch)
    flip_weight = smooth_gaussian(is_flipping, whole_body_rules.CROUCH_S / 3, body.frame_rate)
    flip_weight = flip_weight * smoothstep(np.abs(lean) / FLIP_LEAN_RAMP_RAD)
    inversion_weight = smoothstep((np.abs(lean) - INVERSION_START_RAD) / INVERSION_RAMP_RAD)
    chest_angles = lean * (1 - np.maximum(flip_weight, inversion_weight))
    return chest_angles, pitch - chest_angles


def _project_directions(directions: Array, forward: Array) -> tuple[Array, Array]:
    """The projections of `directions` [frame_count, n, 3], and their components toward the actor's left."""
    horizontal = directions[..., :2] @ (1, 1j) / forward[:, None]
    return -directions[..., 2] + 1j * horizontal.real, horizontal.imag


def _compute_unfold_weights(outward: Array) -> Array:
    return smoothstep((outward - UNFOLD_START) / UNFOLD_RAMP)


def _unfold_limbs(bone_pairs: list[ProjectedBonePair], frame_rate: float) -> Array:
    """[frame_count, 2 * len(bone_pairs)]: the angles of both limbs, with lateral movement unfolded into the plane.

    `bone_pairs` runs from the proximal bone to the distal one.
    """
    (upper_projected, upper_outward), (lower_projected, lower_outward) = bone_pairs[:2]
    limb_forward = (upper_projected + lower_projected).imag / 2
    unfold_signs = _choose_unfold_signs(limb_forward, np.maximum(upper_outward, lower_outward), frame_rate)
    unfold_signs = smooth_gaussian(unfold_signs, FORESHORTENING_SIGMA_S / 2, frame_rate)
    pair_angles = []
    for projected, outward in bone_pairs:
        raised_weight = smoothstep((-projected.real - RAISED_START) / RAISED_RAMP)
        # An inward bone is unfolded forward, unless it is overhead or flexed back from an abducted upper bone.
        flexed_weight = _compute_unfold_weights(upper_outward) * (1 - smoothstep(projected.imag / FORWARD_RAMP))
        inward_gains = lerp(INWARD_UNFOLD_GAIN, -unfold_signs, np.maximum(raised_weight, flexed_weight))
        unfolded = np.where(outward > 0, unfold_signs, inward_gains) * np.abs(outward)
        unfolded *= np.maximum(raised_weight, _compute_unfold_weights(np.abs(outward)))
        # Limit the forward component to the horizontal length, so that unfolding preserves the bone's elevation.
        horizontal_length = np.sqrt(np.maximum(1 - projected.real**2, 0))
        forward_components = (projected.imag + unfolded).clip(-horizontal_length, horizontal_length)
        angles = _compute_continuous_angles(projected.real + 1j * forward_components, frame_rate)
        deltas = (np.abs(np.diff(values, axis=0, prepend=values[:1])) for values in (projected, outward))
        max_velocity = MAX_VELOCITY_RATIO * np.hypot(*deltas) * frame_rate + VELOCITY_ALLOWANCE_RAD_PER_S
        pair_angles.append(limit_angular_velocity(angles, frame_rate, max_velocity, FORESHORTENING_SIGMA_S))
    return np.concatenate(pair_angles, axis=1)


def _choose_unfold_signs(forward: Array, outward: Array, frame_rate: float) -> Array:
    """[frame_count, 2]: 1 where a limb's outward component is unfolded forward, and -1 where backward.

    The sign is constant while the limb is abducted, unless the limb stays on the other side past the hysteresis.
    """
    signs = np.ones_like(forward)
    common_outward = outward.min(axis=1).clip(0)
    # If both limbs are equally abducted, the right one, which is nearer the audience, goes backward.
    left_lead = (forward[:, 0] - forward[:, 1] + SIGN_CHANGE_THRESHOLD) * common_outward
    is_left_leading = apply_hysteresis(left_lead, SIGN_CHANGE_THRESHOLD / 2, SIGN_CHANGE_DURATION_S, frame_rate, 1) > 0
    for side_index, is_leading in enumerate((is_left_leading, ~is_left_leading)):
        side_outward = outward[:, side_index]
        trailing_bias = ~is_leading * common_outward * TRAILING_LIMB_BIAS
        forward_scores = (forward[:, side_index] + FORWARD_BIAS) * side_outward - trailing_bias
        for start_index, stop_index in find_true_runs(side_outward > UNFOLD_START):
            run = slice(start_index, stop_index)
            signs[run, side_index] = dominant_sign = 1 if forward_scores[run] @ side_outward[run] >= 0 else -1
            if stop_index - start_index > SIGN_CHANGE_DURATION_S * frame_rate:
                signs[run, side_index] = apply_hysteresis(
                    forward_scores[run], SIGN_CHANGE_THRESHOLD, SIGN_CHANGE_DURATION_S, frame_rate, dominant_sign
                )
    return signs


def _compute_continuous_angles(projected: Array, frame_rate: float, downward_bias: float = DOWNWARD_BIAS) -> Array:
    """The unwrapped arguments of `projected`, regularized where its length approaches zero."""
    foreshortening = (1 - np.abs(projected)).clip(0) ** 2
    prior = FORESHORTENING_GAIN * smooth_gaussian(projected, FORESHORTENING_SIGMA_S, frame_rate) + downward_bias
    return np.unwrap(np.angle(projected + foreshortening * prior), axis=0)
