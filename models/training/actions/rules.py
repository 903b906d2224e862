"""Frame labels for a CMU clip, from its description and its noise-free motion. These rules model-label the data.

The description determines which actions a clip contains, and the geometry determines when. Unlike the classifiers, the
rules use the root translation. An ambiguous frame has several valid labels.

Thresholds are in metres and seconds. A "verticality" is the cosine of a body part's angle from the vertical.
"""

import re

import numpy as np

from ....core.arrays import Array, compute_norms, find_true_runs
from ....core.labels import gesture_rules, whole_body_rules
from ....core.labels.body_measurements import BodyMeasurements
from ....core.labels.label_set import LABEL_COLORS
from ....core.motion import Motion
from ....core.motion.motion import GRAVITY_M_PER_S2

ALL_LABELS = tuple(LABEL_COLORS)
LEARNED_LABELS = (
    "Walking",
    "Jogging",
    "Upstairs",
    "Downstairs",
    "Sitting",
    "Standing",
    "Jump",
    "Wave",
    "Fight",
    "Unknown",
)
BOUNDARY_TOLERANCE_S = 0.125  # the labels on both sides of a transition are valid this near to it
MIN_RUNNING_SPEED_M_PER_S = 2.2
MIN_STAIRS_SPEED_M_PER_S = 0.06  # vertical
MIN_STRIKE_SPEED_M_PER_S = 1.4
MIN_KICK_HEIGHT_M = 0.45  # of one sole above the other
MAX_RAISED_HAND_DROP_M = 0.3  # below the shoulder

_TAG_PATTERNS = {  # a clip has each tag whose pattern matches its description
    "undescribed": r"^$|unknown|^clean|amc$|no movie|dont match|lost marker",
    "walk": r"walk|navigate|march|pacing|mope|limp|sneak|creep|mummy|digital8|carry|lb|figure8s",
    "run": r"(?<!d)run|jog|(tight|wide)turn|supertight|drive",
    "stairs": r"stairs|3 steps",
    "slope": r"terrain|slope|and (up|down)|ledge|up and over|walk down|stepping|step over|stepstool|ladder|playground",
    "sit": r"\bsit|chair|seat\b|arm wrestle",
    "jump": r"jump|\bhop|leap|^(90|180|270|360)( small|$)|^(small)?forward$",
    "flip": r"flip|flp|cartwheel|summersult|roll\b|jumptwist",
    "fight": r"^boxing|^punch|punch_seq|^kick(ing)?$|_kicking|_blocks|swordplay|bassai|empi$|front kick|gedan|heian"
    r"|geri$|oiduki|syutou",
    "partial fight": r"punch|attack|guard|kick|smash|swat|violence|superhero|fists|ready stance|lunges",
    "wave": r"^wav|wave$|wave,",
    "similar to wave": r"window|signals|chalkboard|painting|directions|swat|conducting",
    "bow": r"^bow$",
    "laugh": r"laugh",
    "stylized": r"dance|charleston|lindy|human subject|basketball -|fensivemove|defensive|feint|fakeshot|pivot|whip"
    r"|rosie|footwork|sequence|stroke|style|lunges|spin|^(go forward|start|stop an"
    r"|lean turn|push turn|pump|duck under)",
}
# Subject numbers that are, or may be, one person: duplicated clips, or one session under several numbers.
_SAME_PERSON_SUBJECTS = (
    (18, 19, 20, 21, 22, 23),
    (33, 34),
    (40, 41),
    (54, 55),
    (60, 61),
    (63, 64),
    (70, 73, 123),
    (77, 139, 140),
    (78, 102),
    (79, 80),
    (87, 88, 89, 90),
    (91, 105),
    (93, 103),
    (106, 122),
    (107, 108),
    (111, 113, 114),
    (125, 126),
    (127, 128),
    (131, 133),
)


def get_person_id(subject: int) -> int:
    return next((subjects[0] for subjects in _SAME_PERSON_SUBJECTS if subject in subjects), subject)


class _LabelMatrix:
    """Which labels are valid in each frame. Initially, only Unknown is."""

    def __init__(self, frame_count: int) -> None:
        self.is_valid = np.tile(np.array(ALL_LABELS) == "Unknown", (frame_count, 1))  # [frame_count, ALL_LABELS]

    def allow_label(self, mask: Array, label: str) -> None:
        self.is_valid[mask, ALL_LABELS.index(label)] = True

    def set_label(self, mask: Array, label: str, is_exclusive: bool = True) -> None:
        """Make `label` valid in the frames of `mask` and, if `is_exclusive`, every other label invalid."""
        if is_exclusive:
            self.is_valid[mask] = False
        self.allow_label(mask, label)

    def has_any_label(self, *labels: str) -> Array:
        return self.is_valid[:, np.isin(ALL_LABELS, labels)].any(axis=1)

    def has_only_labels(self, *labels: str) -> Array:
        return ~self.is_valid[:, ~np.isin(ALL_LABELS, labels)].any(axis=1)


def compute_frame_labels(motion: Motion, description: str) -> tuple[Array, Array]:
    """Return two masks [frame_count, ALL_LABELS] of valid labels.

    The first is for the classifiers alone. The second is for `label_motion`, which adds the geometric rules' labels.
    """
    tags = {tag for tag, pattern in _TAG_PATTERNS.items() if re.search(pattern, description.lower().strip())}
    body, labels = BodyMeasurements(motion), _LabelMatrix(motion.frames)
    _label_standing_and_sitting(labels, body, tags)
    _label_locomotion(labels, body, compute_norms(body.compute_velocity(motion.root[:, :2], sigma_s=0.3)), tags)
    _label_stairs(labels, body, tags)
    _label_waves_and_fights(labels, body, tags)
    _label_jumps(labels, body, tags)
    classifier_targets = _dilate_labels(labels, body)
    _label_geometric_actions(labels, body, tags)
    return classifier_targets, _dilate_labels(labels, body)


def _label_standing_and_sitting(labels: _LabelMatrix, body: BodyMeasurements, tags: set[str]) -> None:
    trunk_verticality = body.trunk_direction[:, 2]
    thigh_verticality = -body.compute_limb_directions("UpLeg", "Leg")[..., 2].min(axis=1)
    foot_speed, hip_height_ratio = body.relative_foot_speed, body.hip_height_ratio
    is_roughly_upright = (hip_height_ratio > 0.85) & (trunk_verticality > 0.8) & (thigh_verticality > 0.7)
    labels.allow_label(is_roughly_upright & (foot_speed < 0.75), "Standing")
    is_upright = (hip_height_ratio > 0.9) & (trunk_verticality > 0.88) & (thigh_verticality > 0.8)
    is_standing = is_upright & (foot_speed < 0.4) & (body.max_hand_speed < 1.5)
    labels.set_label(_keep_long_runs(is_standing, body, min_duration_s=0.5), "Standing")

    foot_forward_offset = body.to_body_axes(body.get_pair_positions("Foot"))[..., 1].mean(axis=1)
    vertical_speed = np.abs(body.compute_velocity(body.get_joint_positions("Hips")[:, 2], sigma_s=0.15))
    is_supported = (trunk_verticality > 0.5) & (vertical_speed < 0.15)
    has_seated_legs = (thigh_verticality < 0.7) & (foot_forward_offset > 0.12) & (hip_height_ratio < 0.86)
    is_seated = _keep_long_runs(is_supported & has_seated_legs, body, min_duration_s=0.6)
    if "sit" in tags:
        labels.allow_label(_dilate_mask(is_seated, body, 0.8) | (is_supported & (thigh_verticality < 0.8)), "Sitting")
        labels.set_label(is_seated, "Sitting")
    else:
        labels.allow_label(is_seated & (foot_forward_offset > 0.3), "Sitting")


def _label_locomotion(labels: _LabelMatrix, body: BodyMeasurements, ground_speed: Array, tags: set[str]) -> None:
    trunk_verticality = body.trunk_direction[:, 2]
    is_on_feet = (body.hip_height_ratio > 0.65) & (trunk_verticality > 0.4)
    is_upright = (body.hip_height_ratio > 0.85) & (trunk_verticality > 0.8)
    foot_speed = body.smooth_signal(body.relative_foot_speed, sigma_s=0.3)
    is_running = is_on_feet & (whole_body_rules.detect_running_steps(body) | (ground_speed > MIN_RUNNING_SPEED_M_PER_S))
    is_ordinary_clip = tags.isdisjoint({"stylized", "undescribed", "fight"})

    is_moving = ground_speed > (0.12 if is_ordinary_clip else 0.3)
    labels.allow_label(is_on_feet & is_moving & (foot_speed > 0.25) & ~is_running, "Walking")
    if is_ordinary_clip:
        labels.allow_label(is_upright & (foot_speed > 0.5) & ~is_running, "Walking")
        # Shuffling is Standing or Walking, but not Unknown.
        is_relaxed = is_upright & (trunk_verticality > 0.88) & (body.max_hand_speed < 1.0)
        is_ambiguous = labels.has_only_labels("Standing", "Walking", "Unknown") & (labels.is_valid.sum(axis=1) > 1)
        labels.is_valid[is_relaxed & is_ambiguous, ALL_LABELS.index("Unknown")] = False
    is_stepping = _keep_long_runs(is_upright & (ground_speed > 0.3) & (foot_speed > 0.6), body, min_duration_s=1.0)
    labels.set_label(is_stepping & ~is_running, "Walking", is_ordinary_clip and ("walk" in tags or "run" not in tags))

    has_fast_feet = foot_speed > 1.0
    if "run" in tags:
        may_be_running = ("walk" not in tags) | _dilate_mask(is_running, body, 0.5)
        labels.allow_label(is_on_feet & has_fast_feet & may_be_running, "Jogging")
    elif "walk" in tags:
        labels.allow_label(is_running, "Walking")
    labels.set_label(_keep_long_runs(is_running & has_fast_feet, body, min_duration_s=0.5), "Jogging", "run" in tags)


def _label_stairs(labels: _LabelMatrix, body: BodyMeasurements, tags: set[str]) -> None:
    if tags.isdisjoint({"stairs", "slope", "undescribed"}):
        return
    for label, sign in (("Upstairs", 1), ("Downstairs", -1)):
        climb_speed, is_on_stairs = whole_body_rules.measure_climbing(body, sign)
        labels.allow_label(_dilate_mask(climb_speed > whole_body_rules.MIN_CLIMB_M_PER_S, body, 0.25), label)
        labels.set_label(is_on_stairs & (climb_speed > MIN_STAIRS_SPEED_M_PER_S), label, "stairs" in tags)


def _label_waves_and_fights(labels: _LabelMatrix, body: BodyMeasurements, tags: set[str]) -> None:
    hand_heights = (body.get_pair_positions("Hand") - body.get_pair_positions("Arm"))[..., 2]
    is_hand_raised = hand_heights > -MAX_RAISED_HAND_DROP_M  # [frame_count, 2]
    if "wave" in tags:
        labels.allow_label(is_hand_raised.any(axis=1) | (body.max_hand_speed > 0.3), "Wave")
    if tags & {"wave", "similar to wave", "undescribed"}:
        labels.set_label(gesture_rules.detect_waves(body), "Wave", "wave" in tags)
    if tags & {"fight", "partial fight", "undescribed"}:
        is_kicking = np.abs(np.diff(body.sole_heights)[:, 0]) > MIN_KICK_HEIGHT_M
        is_punching = ((body.hand_speeds > MIN_STRIKE_SPEED_M_PER_S) & is_hand_raised).any(axis=1)
        is_striking = _dilate_mask(is_punching | is_kicking, body, 0.5)
        labels.allow_label(_dilate_mask(is_striking, body, 0.75) | is_hand_raised.all(axis=1), "Fight")
        is_resting = ~is_hand_raised.any(axis=1) & ~_dilate_mask(is_kicking, body, 0.5)  # as between a drill's blocks
        labels.set_label(is_striking & ~is_resting & (body.trunk_direction[:, 2] > 0), "Fight", "fight" in tags)


def _label_jumps(labels: _LabelMatrix, body: BodyMeasurements, tags: set[str]) -> None:
    labels.set_label(whole_body_rules.detect_jumps(body), "Jump", "jump" in tags)
    if "jump" in tags:
        vertical_acceleration = body.compute_velocity(body.compute_velocity(body.get_joint_positions("Hips")[:, 2]))
        is_bouncing = np.abs(vertical_acceleration) > 0.5 * GRAVITY_M_PER_S2
        labels.allow_label(_dilate_mask(is_bouncing & ~whole_body_rules.detect_running_steps(body), body, 0.3), "Jump")


def _label_geometric_actions(labels: _LabelMatrix, body: BodyMeasurements, tags: set[str]) -> None:
    is_turning = whole_body_rules.detect_turns(body)
    has_no_other_action = labels.has_only_labels("Standing", "Walking", "Unknown")
    labels.set_label(is_turning & has_no_other_action, "Turn")
    labels.allow_label(is_turning & ~has_no_other_action & labels.has_any_label("Walking", "Unknown"), "Turn")
    if "bow" in tags:
        labels.set_label(gesture_rules.detect_bows(body), "Bow")
    if "laugh" in tags:
        labels.allow_label(np.ones(body.frame_count, bool), "Laugh")
    labels.set_label(whole_body_rules.detect_flips(body), "Flip", "flip" in tags)


def _keep_long_runs(mask: Array, body: BodyMeasurements, min_duration_s: float) -> Array:
    """Keep the runs of `mask` that last `min_duration_s`, or half of the clip if that is shorter."""
    runs = find_true_runs(mask)
    min_frame_count = min(min_duration_s * body.frame_rate, body.frame_count / 2)
    return body.create_mask(runs[np.diff(runs)[:, 0] >= min_frame_count])


def _dilate_mask(mask: Array, body: BodyMeasurements, margin_s: float) -> Array:
    return body.create_mask(find_true_runs(mask), margin_s, margin_s)


def _dilate_labels(labels: _LabelMatrix, body: BodyMeasurements) -> Array:
    return np.stack([_dilate_mask(mask, body, BOUNDARY_TOLERANCE_S) for mask in labels.is_valid.T], axis=1)
