"""The labelled CMU clips, and the augmented excerpts that both classifiers are trained on."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ....core.arrays import Array
from ....core.labels.body_measurements import BodyMeasurements
from ....core.labels.features import FEATURE_FRAME_RATE, compute_action_features
from ....core.labels.fight_detection import compute_fight_features
from ....core.motion import Motion
from ..cmu import Clip, load_clips
from ..lstm import Batch
from ..synthetic_fights import generate_synthetic_motion
from . import augment
from .rules import ALL_LABELS, LEARNED_LABELS, compute_frame_labels, get_person_id

EXCERPT_DURATION_S = 7.0
MIN_CLIP_DURATION_S = 0.5
SYNTHETIC_LABEL = "Synthetic"
LABEL_PROBABILITIES = (0.1, 0.063, 0.027, 0.027, 0.054, 0.08, 0.063, 0.009, 0.17, 0.1)  # of each of LEARNED_LABELS
HARD_NEGATIVE_PROBABILITY = 1 - sum(LABEL_PROBABILITIES)
MIN_HARD_NEGATIVE_SPEED_M_PER_S = 0.9  # of a hand or foot
SYNTHETIC_NEGATIVE_FRACTION = 0.22  # of the synthetic excerpts: those that are not fights
MIN_STANDING_FRACTION = 0.8  # of the frames of a donor clip
MAX_NOISE_STRENGTH = 1.3
# Probabilities of the augmentations.
SHORT_EXCERPT_PROBABILITIES = {"Jump": 0.4, "Fight": 0.25}  # like the single moves of an animation library
DEFAULT_SHORT_EXCERPT_PROBABILITY = 0.15
DONOR_ARMS_PROBABILITY = 0.2
DONOR_BODY_PROBABILITY = 0.3
AMPLITUDE_SCALING_PROBABILITY = 0.4
WAVE_PROBABILITY = 0.1
HIP_CLAMP_PROBABILITY = 0.3
ARM_INDEPENDENT_LABELS = ("Walking", "Jogging", "Upstairs", "Downstairs", "Sitting")
WAVE_BASE_LABELS = ("Standing", "Walking", "Sitting")  # a synthetic wave is added to these, and replaces them
_LEARNED_COLUMNS = [ALL_LABELS.index(label) for label in LEARNED_LABELS]

LabelledSequence = tuple[Array, Array]  # features [frame_count, channel_count], targets [frame_count, class_count]


@dataclass(frozen=True, eq=False)
class LabelledClip:
    name: str
    person_id: int
    motion: Motion  # at FEATURE_FRAME_RATE
    targets: Array  # [frame_count, LEARNED_LABELS], bool: the valid outputs of the classifiers
    valid_labels: Array  # [frame_count, ALL_LABELS], bool: the valid outputs of `label_motion`

    @property
    def hard_negative_mask(self) -> Array:
        """[frame_count], bool: the frames with fast limbs that may be Unknown, which resemble other actions."""
        body = BodyMeasurements(self.motion)
        has_fast_limbs = np.maximum(body.max_hand_speed, body.relative_foot_speed) > MIN_HARD_NEGATIVE_SPEED_M_PER_S
        return has_fast_limbs & self.targets[:, LEARNED_LABELS.index("Unknown")]


@dataclass(frozen=True, eq=False)
class Excerpt:
    sampled_label: str  # of the frame that it was sampled around, or SYNTHETIC_LABEL
    person_ids: set[int]  # of every clip that contributes to it
    action_features: Array  # [frame_count, channel_count]
    fight_features: Array  # [frame_count, channel_count]
    mean_hand_speed: float  # of the faster hand, in metres per second
    targets: Array  # [frame_count, LEARNED_LABELS], bool


def load_labelled_clips(archive_path: Path) -> list[LabelledClip]:
    return [label_clip(clip) for clip in load_clips(archive_path).values() if clip.duration_s > MIN_CLIP_DURATION_S]


def label_clip(clip: Clip) -> LabelledClip:
    motion = clip.to_motion().resample(FEATURE_FRAME_RATE)
    targets, valid_labels = compute_frame_labels(motion, clip.description)
    return LabelledClip(clip.name, get_person_id(clip.subject), motion, targets[:, _LEARNED_COLUMNS], valid_labels)


def sample_recorded_excerpts(clips: list[LabelledClip], excerpt_count: int, rng: np.random.Generator) -> list[Excerpt]:
    """Sample excerpts around frames that have exactly one target label, and around hard negatives.

    Within a category, a person's weight is the square root of their frame count.
    """
    category_labels = (*LEARNED_LABELS, "Unknown")
    category_masks = [
        np.c_[clip.targets & (clip.targets.sum(axis=1, keepdims=True) == 1), clip.hard_negative_mask] for clip in clips
    ]
    person_ids = np.array([clip.person_id for clip in clips])
    frame_counts = np.array([masks.sum(axis=0) for masks in category_masks])  # [clip_count, category_count]
    person_frame_counts = [frame_counts[person_ids == person_id].sum(axis=0) for person_id in person_ids]
    clip_weights = frame_counts / np.sqrt(np.maximum(person_frame_counts, 1))
    clip_probabilities = clip_weights / clip_weights.sum(axis=0)
    donors, excerpts = _select_donor_clips(clips), []
    for category in rng.choice(
        len(category_labels), excerpt_count, p=[*LABEL_PROBABILITIES, HARD_NEGATIVE_PROBABILITY]
    ):
        clip_index = rng.choice(len(clips), p=clip_probabilities[:, category])
        center_frame = rng.choice(np.flatnonzero(category_masks[clip_index][:, category]))
        donor = donors[rng.integers(len(donors))]
        excerpts.append(_augment_excerpt(clips[clip_index], center_frame, category_labels[category], donor, rng))
    return excerpts


def generate_synthetic_excerpts(
    clips: list[LabelledClip], excerpt_count: int, rng: np.random.Generator
) -> list[Excerpt]:
    """Generate fights and hard negatives. Some are mixed with `clips`, so that being synthetic predicts no label."""
    donors, excerpts = _select_donor_clips(clips), []
    for is_fight in rng.random(excerpt_count) > SYNTHETIC_NEGATIVE_FRACTION:
        motion = generate_synthetic_motion(EXCERPT_DURATION_S, FEATURE_FRAME_RATE, rng, is_fight)
        donor, person_ids = donors[rng.integers(len(donors))], set()
        if rng.random() < DONOR_BODY_PROBABILITY:
            mix_motions = augment.transfer_arms_unless_kicking if is_fight else augment.replace_arms
            motion, person_ids = mix_motions(motion, donor.motion), {donor.person_id}
        targets = compute_frame_labels(motion, "boxing" if is_fight else "dance")[0][:, _LEARNED_COLUMNS]
        if rng.random() < AMPLITUDE_SCALING_PROBABILITY:
            motion = augment.scale_amplitude(motion, rng)
        excerpts.append(_create_noisy_excerpt(SYNTHETIC_LABEL, person_ids, motion, targets, rng))
    return excerpts


def sample_windows(sequences: list[LabelledSequence], window_length: int, rng: np.random.Generator) -> Batch:
    """Take one random window of each sequence. A short one is padded with zeros, for which every class is valid."""
    channel_count, class_count = (array.shape[1] for array in sequences[0])
    windows = np.zeros((len(sequences), window_length, channel_count), np.float32)
    window_targets = np.ones((len(sequences), window_length, class_count), bool)
    for index, (features, targets) in enumerate(sequences):
        frame_count = min(window_length, len(targets))
        start_frame = rng.integers(len(targets) - frame_count + 1)
        windows[index, :frame_count] = features[start_frame : start_frame + frame_count]
        window_targets[index, :frame_count] = targets[start_frame : start_frame + frame_count]
    return windows, window_targets


def _select_donor_clips(clips: list[LabelledClip]) -> list[LabelledClip]:
    """Return the clips of standing people, whose arms or bodies are mixed into other excerpts."""
    standing_column, fight_column = LEARNED_LABELS.index("Standing"), LEARNED_LABELS.index("Fight")
    return [
        clip
        for clip in clips
        if clip.targets[:, standing_column].mean() > MIN_STANDING_FRACTION and not clip.targets[:, fight_column].any()
    ]


def _extract_retimed_range(
    clip: LabelledClip, center_frame: int, label: str, rng: np.random.Generator
) -> tuple[Motion, Array]:
    """Return the motion around `center_frame` at a random speed, and its targets."""
    speed = np.exp(rng.uniform(-1, 1) * (0.6 if label == "Fight" else 0.3))
    is_short = rng.random() < SHORT_EXCERPT_PROBABILITIES.get(label, DEFAULT_SHORT_EXCERPT_PROBABILITY)
    margins_s = rng.uniform(0.1, 1.1, 2) if is_short else np.full(2, EXCERPT_DURATION_S / 2)
    frames_before, frames_after = (margins_s * speed * FEATURE_FRAME_RATE).astype(int) + 1
    frames = np.arange(max(0, center_frame - frames_before), min(center_frame + frames_after, clip.motion.frames))
    retimed_motion = replace(clip.motion.select_frames(frames), rate=FEATURE_FRAME_RATE * speed)
    motion = retimed_motion.resample(FEATURE_FRAME_RATE)
    nearest_indices = np.minimum((np.arange(motion.frames) * speed).round().astype(int), len(frames) - 1)
    return motion, clip.targets[frames[nearest_indices]]


def _augment_excerpt(
    clip: LabelledClip, center_frame: int, label: str, donor: LabelledClip, rng: np.random.Generator
) -> Excerpt:
    motion, targets = _extract_retimed_range(clip, center_frame, label, rng)
    person_ids = {clip.person_id}
    if label in ARM_INDEPENDENT_LABELS and rng.random() < DONOR_ARMS_PROBABILITY:
        motion = augment.replace_arms(motion, donor.motion)
        person_ids.add(donor.person_id)
    if label == "Fight" and rng.random() < DONOR_BODY_PROBABILITY:
        motion = augment.transfer_arms_unless_kicking(motion, donor.motion)
        person_ids.add(donor.person_id)
    if rng.random() < AMPLITUDE_SCALING_PROBABILITY:
        motion = augment.scale_amplitude(motion, rng)
    if label in WAVE_BASE_LABELS and motion.duration > 2 and rng.random() < WAVE_PROBABILITY:
        motion, wave_weights = augment.add_synthetic_wave(motion, rng)
        has_base_label = targets[:, np.isin(LEARNED_LABELS, WAVE_BASE_LABELS)].any(axis=1)
        targets[(wave_weights > 0.9) & has_base_label] = False
        targets[wave_weights > 0.1, LEARNED_LABELS.index("Wave")] = True
    if label == "Jump" and rng.random() < HIP_CLAMP_PROBABILITY:
        motion = augment.clamp_hip_height(motion)
    elif rng.random() < (0.1 if "stairs" in label else 0.2):
        motion = augment.remove_elevation(motion, rng)
    return _create_noisy_excerpt(label, person_ids, motion, targets, rng)


def _create_noisy_excerpt(
    label: str, person_ids: set[int], motion: Motion, targets: Array, rng: np.random.Generator
) -> Excerpt:
    if rng.random() < 0.5:
        motion = augment.mirror_motion(motion)
    body = BodyMeasurements(augment.add_capture_noise(motion, rng, rng.uniform(0, MAX_NOISE_STRENGTH)))
    action_features = compute_action_features(body).astype(np.float16)
    fight_features = compute_fight_features(body).astype(np.float16)
    return Excerpt(label, person_ids, action_features, fight_features, float(body.max_hand_speed.mean()), targets)
