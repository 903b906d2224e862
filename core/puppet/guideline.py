"""The conversion guideline: the puppet's response to each recognised action. docs/puppet_mapping.md has the same table.

A pose is [frame_count, len(POSE_CHANNELS)]: angles in the screen plane, in radians, as in `figure`.
"""

from dataclasses import dataclass, field

import numpy as np

from ..arrays import Array, smoothstep, wrap_angles
from .figure import SIDES, get_part_type
from .signals import smooth_gaussian

_ARM_BONES = tuple(f"{part_type}.{side}" for part_type in ("upper_arm", "forearm", "hand") for side in SIDES)
# Both orders are stored data: the columns of `ProjectedMotion.bone_angles`, and of the network's outputs.
ACTOR_BONES = ("chest", "head", *_ARM_BONES, "thigh.L", "thigh.R", "shin.L", "shin.R")
POSE_CHANNELS = ("chest", "head", *_ARM_BONES, "leg.L", "leg.R", "abdomen")
UPPER_ARM_COLUMNS, THIGH_COLUMNS, SHIN_COLUMNS = slice(2, 4), slice(8, 10), slice(10, 12)  # in ACTOR_BONES
LEG_COLUMNS, ABDOMEN_COLUMN = slice(8, 10), 10  # in POSE_CHANNELS

SKIRT_LEG_WEIGHT = 0.5  # the skirt rotates by this fraction of the legs' mean angle
ARM_SWING_AMPLITUDE_RAD = np.radians(32)  # of the synthesized swing in a walk
NOMINAL_THIGH_AMPLITUDE_RAD = np.radians(16)  # the arm swing saturates above this thigh swing
ACTOR_ARM_SWING_REDUCTION = 0.5  # the fraction of the actor's arm swing that the synthesized swing replaces
STEP_HIGH_PASS_SIGMA_S = 0.5  # slower movement is posture, not stepping
IDLE_FOREARM_MIN_COSINE = 0.8  # a forearm within 37 degrees of straight down is fully idle
HANGING_ARM_COSINE_GAIN, HANGING_ARM_COSINE_BIAS = 2, 0.8  # full swing within 26 degrees of straight down, none past 66
ADJUSTMENT_FALLOFF_EXPONENT = 4  # of a raised cosine; halves the weight at about 45 degrees


@dataclass(frozen=True)
class PostureAdjustment:
    """An offset to pose channels, weighted by the proximity of their angle to `center_deg`."""

    channels: str  # space-separated names; a name without a side suffix selects both sides
    center_deg: float
    offset_deg: float = 0
    attraction: float = 0  # 1 snaps to `center_deg`; a negative value exaggerates the difference from it


@dataclass(frozen=True)
class GuidelineRow:
    name: str
    condition: str  # documentation only
    puppet_response: str  # documentation only
    labels: tuple[str, ...] = ()  # the action labels that activate the row
    posture: tuple[PostureAdjustment, ...] = ()
    high_pass_gains: dict[str, float] = field(default_factory=dict)  # by channel names, as in `PostureAdjustment`
    is_strict: bool = False  # `posture` replaces the network's output, and the legs are driven at any `tradition`


# Applied while not striding: it holds idle limbs away from the body, so that their silhouettes stay visible.
IDLE_POSTURE = (
    PostureAdjustment("upper_arm.L", 0, offset_deg=24, attraction=0.5),
    PostureAdjustment("forearm.L hand.L", 10, offset_deg=48, attraction=0.4),
    PostureAdjustment("upper_arm.R", 0, offset_deg=-40, attraction=0.5),
    PostureAdjustment("forearm.R hand.R", 10, offset_deg=-22, attraction=0.4),
    PostureAdjustment("leg.L", 0, offset_deg=9),
    PostureAdjustment("leg.R", 0, offset_deg=-9),
)
# The order is stored data: the columns of `ProjectedMotion.active_rows`.
GUIDELINE = (
    GuidelineRow(
        "walk",
        "Walking, Jogging, Upstairs or Downstairs",
        "Upright on the ground line, with a wide arm swing opposite to the legs; steps or glides, as Tradition sets",
        labels=("Walking", "Jogging", "Upstairs", "Downstairs"),
        posture=(
            PostureAdjustment("chest head abdomen", 0, attraction=0.6),
            PostureAdjustment("forearm hand", 15, offset_deg=16),
        ),
        high_pass_gains={"abdomen": 0.4},
    ),
    GuidelineRow(
        "fight",
        "Fight",
        "Leans forward over a wide stance; strikes are horizontal and sharper",
        labels=("Fight",),
        posture=(
            PostureAdjustment("chest", 0, offset_deg=-5),
            PostureAdjustment("upper_arm forearm hand", 90, attraction=0.4),
            PostureAdjustment("leg", 0, attraction=-0.3),
        ),
        high_pass_gains={"upper_arm forearm hand": 1.25},
        is_strict=True,
    ),
    GuidelineRow(
        "nod", "Nod", "The head rotates further than the actor's", labels=("Nod",), high_pass_gains={"head": 1.7}
    ),
    GuidelineRow(
        "laugh",
        "Laugh",
        "The head tilts back, and the whole body shakes",
        labels=("Laugh",),
        posture=(PostureAdjustment("chest", 0, offset_deg=6), PostureAdjustment("head", 10, offset_deg=14)),
        high_pass_gains={"chest head": 2.2},
        is_strict=True,
    ),
    GuidelineRow(
        "wave",
        "Wave",
        "The hand stays clear of the face and swings in the screen plane, whatever the plane of the actor's wave",
        labels=("Wave",),
        posture=(
            PostureAdjustment("upper_arm", 95, attraction=0.4),
            PostureAdjustment("forearm hand", 180, offset_deg=-25),
        ),
        high_pass_gains={"forearm hand": 1.3},
        is_strict=True,
    ),
    GuidelineRow(
        "jump",
        "Jump",
        "Leaves the ground line, even in a glide, with its legs tucked",
        labels=("Jump",),
        posture=(PostureAdjustment("abdomen", 0, offset_deg=8), PostureAdjustment("leg", 0, offset_deg=-12)),
        is_strict=True,
    ),
    GuidelineRow(
        "sit",
        "Sitting",
        "The skirt rotates forward to form a lap, and the legs hang from it",
        labels=("Sitting",),
        posture=(
            PostureAdjustment("abdomen", 82, attraction=1),
            PostureAdjustment("leg", 0, attraction=0.7),
            PostureAdjustment("chest", 0, attraction=0.8),
        ),
        is_strict=True,
    ),
    GuidelineRow(
        "bow",
        "Bow",
        "Bends at the waist over straight legs, with the head lowered and the hands raised in salute",
        labels=("Bow",),
        posture=(
            PostureAdjustment("head", -55, offset_deg=-14),
            PostureAdjustment("abdomen", 0, attraction=1),
            PostureAdjustment("upper_arm.R", 0, offset_deg=50),
            PostureAdjustment("forearm.R hand.R", 10, offset_deg=60),
            PostureAdjustment("forearm hand", -55, offset_deg=55),
        ),
        is_strict=True,
    ),
    GuidelineRow(
        "turn",
        "The actor faces 20 degrees past the audience for a quarter second",
        "Moves away from the screen, and flips about its vertical axis",
    ),
    GuidelineRow(
        "back flip",
        "Flip",
        "Rotates a full circle about its waist, in the screen plane",
        labels=("Flip",),
        is_strict=True,
    ),
    GuidelineRow(
        "splits",
        "Splits",
        "One leg points forward and one back, on the ground line, also for side splits",
        labels=("Splits",),
        posture=(
            PostureAdjustment("leg", 90, attraction=1),
            PostureAdjustment("leg", -90, attraction=1),
            PostureAdjustment("abdomen", 0, attraction=1),
        ),
        is_strict=True,
    ),
    GuidelineRow(
        "entry", "The actor returns after half a second or more", "Moves up to the screen, or in from the side"
    ),
    GuidelineRow(
        "exit", "The actor is absent for half a second or more", "Moves away from the screen, or out at the side"
    ),
)
WALK_ROW_INDEX = 0
STRICT_ROW_MASK = np.array([row.is_strict for row in GUIDELINE])


def compute_knee_half_angles(bone_angles: Array) -> Array:
    """[frame_count, 2]: half of each knee's flexion, which is the angle between the thigh and the hip-ankle line."""
    return wrap_angles(bone_angles[:, THIGH_COLUMNS] - bone_angles[:, SHIN_COLUMNS]) / 2


def compute_base_pose(bone_angles: Array) -> Array:
    """The pose without the guideline. Its legs have no knees, so the flexion common to both goes to the abdomen."""
    knee_half_angles = compute_knee_half_angles(bone_angles)
    crouch_angles = knee_half_angles.min(axis=1, keepdims=True).clip(0)
    hip_ankle_angles = bone_angles[:, THIGH_COLUMNS] - knee_half_angles
    abdomen_angles = crouch_angles + SKIRT_LEG_WEIGHT * hip_ankle_angles.mean(axis=1, keepdims=True)
    return np.c_[bone_angles[:, : LEG_COLUMNS.start], hip_ankle_angles - crouch_angles, abdomen_angles]


def compute_posture_offsets(base_pose: Array, row_weights: Array, stride_weight: Array) -> Array:
    """The guideline's offsets to `base_pose`. `row_weights` is [frame_count, len(GUIDELINE)], from 0 to 1."""
    idle_offsets = _evaluate_adjustments(base_pose, IDLE_POSTURE) * (1 - stride_weight)[:, None]
    for side in SIDES:  # an arm with a raised forearm is not idle
        forearm_cosines = np.cos(base_pose[:, _find_channel_indices(f"forearm.{side}")])
        idle_weights = smoothstep(forearm_cosines / IDLE_FOREARM_MIN_COSINE)
        idle_offsets[:, _find_channel_indices(f"upper_arm.{side}")] *= idle_weights
    return idle_offsets + sum(
        _evaluate_adjustments(base_pose, row.posture) * row_weights[:, [row_index]]
        for row_index, row in enumerate(GUIDELINE)
    )


def compute_arm_swing_offsets(bone_angles: Array, walk_weight: Array, frame_rate: float) -> Array:
    """Pose offsets that swing hanging arms opposite to the legs. Few actors' swings would clear a puppet's body."""
    upper_arm_angles = bone_angles[:, UPPER_ARM_COLUMNS]
    half_separations = wrap_angles(np.c_[np.diff(upper_arm_angles), np.diff(bone_angles[:, THIGH_COLUMNS])]) / 2
    arm_swing, leg_swing = (half_separations - smooth_gaussian(half_separations, STEP_HIGH_PASS_SIGMA_S, frame_rate)).T
    synthesized_swing = -ARM_SWING_AMPLITUDE_RAD * np.tanh(leg_swing / NOMINAL_THIGH_AMPLITUDE_RAD)
    added_swing = walk_weight * (synthesized_swing - ACTOR_ARM_SWING_REDUCTION * arm_swing)
    offsets = np.zeros((len(bone_angles), len(POSE_CHANNELS)))
    for side_index, (side, sign) in enumerate(zip(SIDES, (-1, 1), strict=True)):
        mean_angles = smooth_gaussian(upper_arm_angles[:, side_index], STEP_HIGH_PASS_SIGMA_S, frame_rate)
        hanging_weight = smoothstep(np.cos(mean_angles) * HANGING_ARM_COSINE_GAIN - HANGING_ARM_COSINE_BIAS)
        arm_indices = _find_channel_indices(f"upper_arm.{side} forearm.{side} hand.{side}")
        offsets[:, arm_indices] = (sign * added_swing * hanging_weight)[:, None]
    return offsets


def compute_high_pass_gains(row_weights: Array) -> Array:
    """[frame_count, len(POSE_CHANNELS)]: the gain on each channel's high-pass component; 1 where no row is active."""
    excess_gains = np.zeros((len(GUIDELINE), len(POSE_CHANNELS)))
    for row_index, row in enumerate(GUIDELINE):
        for channels, gain in row.high_pass_gains.items():
            excess_gains[row_index, _find_channel_indices(channels)] = gain - 1
    return 1 + row_weights @ excess_gains


def _evaluate_adjustments(pose: Array, adjustments: tuple[PostureAdjustment, ...]) -> Array:
    offsets = np.zeros_like(pose)
    for adjustment in adjustments:
        indices = _find_channel_indices(adjustment.channels)
        differences = wrap_angles(pose[:, indices] - np.radians(adjustment.center_deg))
        weights = ((1 + np.cos(differences)) / 2) ** ADJUSTMENT_FALLOFF_EXPONENT
        offsets[:, indices] += weights * (np.radians(adjustment.offset_deg) - adjustment.attraction * differences)
    return offsets


def _find_channel_indices(channels: str) -> list[int]:
    """The indices in POSE_CHANNELS that the space-separated names or part types in `channels` select."""
    return [index for index, name in enumerate(POSE_CHANNELS) if {name, get_part_type(name)} & set(channels.split())]
