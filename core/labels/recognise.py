"""Action labels for a `Motion`, from an LSTM classifier, a separate fight classifier and geometric rules."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ..arrays import Array, find_run_boundaries, find_true_runs
from ..files import MODEL_DIRECTORY
from ..motion import Motion, Segment
from ..motion import quaternions as quat
from ..motion.skeleton import BODY_JOINT_COUNT
from ..onnx_model import OnnxModel, load_onnx_model, predict_per_frame
from . import gesture_rules, whole_body_rules
from .body_measurements import BodyMeasurements
from .decode import UNKNOWN, decode_segments, merge_segments
from .features import FEATURE_FRAME_RATE, compute_action_features
from .fight_detection import detect_fights
from .overlay import subtract_segments
from .slow_motion import find_slow_steps

ACTION_MODEL_PATH, ACTION_MODEL_KIND = MODEL_DIRECTORY / "actions.onnx", "action"
FIGHT_MODEL_PATH, FIGHT_MODEL_KIND = MODEL_DIRECTORY / "fights.onnx", "fight"
SWITCH_COST_S, MIN_CONFIDENCE = 0.12, 0.45  # arguments of `decode_segments`
MIN_SEGMENT_DURATION_S = 0.3  # a shorter remainder beside a rule's segment is merged into its neighbor
GEOMETRIC_CONFIDENCE = 0.9  # the rules are binary, and have no probability

# Factors for the classifier's probabilities. The priors correct for classes that training oversamples.
CLASS_PRIOR_WEIGHTS = {"Jogging": 0.5, "Jump": 0.3, "Upstairs": 0.06, "Downstairs": 0.06}
MAX_SITTING_FOOT_SPEED_M_PER_S, MOVING_FEET_SITTING_WEIGHT = 0.8, 0.02  # with faster feet, a low pose is a squat
CLIMBING_STAIRS_WEIGHT = 25.0  # where the body does ascend or descend
MIN_WAVE_PROBABILITY = 0.07  # the classifier's mean probability that confirms the geometric rule's wave

MAX_LOOP_DURATION_S, LOOP_CONTEXT_S = 4.0, 2.0  # a loop is padded with this much of itself on both sides
# A clip is a loop if its end poses differ by less than this angle, plus this many mean frame-to-frame rotations.
LOOP_SEAM_TOLERANCE_RAD, LOOP_SEAM_TOLERANCE_FRAMES = np.radians(1), 1.5

_IDLE_LABELS = ("Standing", UNKNOWN)
_GAIT_LABELS = ("Walking", "Jogging", "Upstairs", "Downstairs")
# (label, detector, the labels that it replaces), applied in this order. None replaces every label.
_GEOMETRIC_RULES: tuple[tuple[str, Callable[[BodyMeasurements], Array], tuple[str, ...] | None], ...] = (
    ("Nod", gesture_rules.detect_nods, _IDLE_LABELS),
    ("Bow", gesture_rules.detect_bows, (*_IDLE_LABELS, "Nod")),
    ("Laugh", gesture_rules.detect_laughs, (*_IDLE_LABELS, "Nod", "Bow")),
    ("Turn", whole_body_rules.detect_turns, (*_IDLE_LABELS, "Walking")),
    ("Jump", whole_body_rules.detect_jumps, (*_IDLE_LABELS, *_GAIT_LABELS, "Turn", "Bow")),
    ("Splits", whole_body_rules.detect_splits, None),
    ("Flip", whole_body_rules.detect_flips, None),
)


def label_motion(
    motion: Motion, network: OnnxModel | None = None, judge: OnnxModel | None = None
) -> tuple[Segment, ...]:
    """Segments that tile `motion` outside its gaps. No segment spans a cut.

    `network` is the action classifier and `judge` is the fight classifier; both default to the bundled models.
    A segment's confidence is at most the mean of `motion.confidence` over it.
    """
    action_classifier = network or load_onnx_model(ACTION_MODEL_PATH, ACTION_MODEL_KIND)
    fight_classifier = judge or load_onnx_model(FIGHT_MODEL_PATH, FIGHT_MODEL_KIND)
    gaps = [Segment(start, end, "") for start, end in motion.gaps]
    segments: list[Segment] = []
    for part in subtract_segments([Segment(0, motion.duration, "")], gaps):
        start_index, stop_index = (int(np.ceil(time * motion.rate - 1e-6)) for time in (part.start, part.end))
        if stop_index > start_index:
            part_motion = select_body_frames(motion, np.arange(start_index, stop_index))
            offset_s = start_index / motion.rate
            segments += [
                replace(segment, start=segment.start + offset_s, end=segment.end + offset_s)
                for segment in _label_continuous_motion(part_motion, action_classifier, fight_classifier)
            ]
    return tuple(_limit_confidence(segment, motion) for segment in segments)


def select_body_frames(motion: Motion, frame_indices: Array) -> Motion:
    """The frames of `motion` at `frame_indices`, without finger rotations, gaps, segments, camera or start time."""
    body_rotations = motion.rotations[:, :BODY_JOINT_COUNT]
    body_motion = replace(motion, rotations=body_rotations, gaps=(), segments=(), camera=None, start=0.0)
    return body_motion.select_frames(frame_indices)


def _limit_confidence(segment: Segment, motion: Motion) -> Segment:
    start_index = min(round(segment.start * motion.rate), motion.frames - 1)
    stop_index = max(round(segment.end * motion.rate), start_index + 1)
    capture_confidence = float(motion.confidence[start_index:stop_index].mean())
    return replace(segment, confidence=min(segment.confidence, capture_confidence))


def _label_continuous_motion(
    motion: Motion, action_classifier: OnnxModel, fight_classifier: OnnxModel
) -> tuple[Segment, ...]:
    """Label a `motion` without gaps: the classifier first, overridden by slow gaits, fights and the rules in turn."""
    padded_motion, padding_s = _pad_loop(motion)
    padded_motion = padded_motion.resample(FEATURE_FRAME_RATE)
    body = BodyMeasurements(padded_motion)
    padding_count = round(padding_s * FEATURE_FRAME_RATE)
    unpadded = slice(padding_count, padding_count + max(1, round(motion.duration * FEATURE_FRAME_RATE)))
    classes = action_classifier.metadata["classes"]
    with ThreadPoolExecutor(1) as executor:  # the LSTM takes as long as the rest together, and releases the GIL
        prediction = executor.submit(predict_per_frame, action_classifier, compute_action_features(body))
        is_fight, fight_confidence = (values[unpadded] for values in detect_fights(body, fight_classifier))
        rule_masks = [detect(body)[unpadded] for _, detect, _ in _GEOMETRIC_RULES]
    probabilities = _reweight_probabilities(prediction.result(), classes, body)[unpadded]
    labels, confidence = _decode_frame_labels(probabilities, classes)
    for segment in _label_slow_gaits(padded_motion, body, action_classifier, fight_classifier):
        start_index, stop_index = (
            max(0, round(time * FEATURE_FRAME_RATE) - padding_count) for time in (segment.start, segment.end)
        )
        indices = start_index + np.flatnonzero(np.isin(labels[start_index:stop_index], _IDLE_LABELS + _GAIT_LABELS))
        labels[indices], confidence[indices] = segment.label, segment.confidence
    for start_index, stop_index in find_true_runs(is_fight):
        frames = slice(start_index, stop_index)
        labels[frames], confidence[frames] = "Fight", fight_confidence[frames].mean()
    for (label, _, replaced_labels), mask in zip(_GEOMETRIC_RULES, rule_masks, strict=True):
        is_replaced = mask & np.isin(labels, replaced_labels) if replaced_labels else mask
        labels[is_replaced], confidence[is_replaced] = label, GEOMETRIC_CONFIDENCE
    return _create_segments(labels, confidence, motion.duration)


def _decode_frame_labels(probabilities: Array, classes: list[str]) -> tuple[Array, Array]:
    """The label [frames] and the confidence [frames] of the decoded segment that contains each frame."""
    segments = decode_segments(probabilities, FEATURE_FRAME_RATE, classes, SWITCH_COST_S, MIN_CONFIDENCE)
    frame_counts = [round((segment.end - segment.start) * FEATURE_FRAME_RATE) for segment in segments]
    labels = np.array([segment.label for segment in segments], object)
    return np.repeat(labels, frame_counts), np.repeat([segment.confidence for segment in segments], frame_counts)


def _label_slow_gaits(
    motion: Motion, body: BodyMeasurements, action_classifier: OnnxModel, fight_classifier: OnnxModel
) -> Iterator[Segment]:
    """Yield the gaits in slow motion. The classifier was trained on real time, so those ranges are sped up for it."""
    for steps in find_slow_steps(body):
        slow_motion = select_body_frames(motion, np.arange(steps.start_index, steps.stop_index))
        real_time_motion = replace(slow_motion, rate=motion.rate * steps.slowdown)
        offset_s = steps.start_index / motion.rate
        for segment in _label_continuous_motion(real_time_motion, action_classifier, fight_classifier):
            if segment.label in _GAIT_LABELS:
                start, end = (offset_s + time * steps.slowdown for time in (segment.start, segment.end))
                yield replace(segment, start=start, end=end)


def _reweight_probabilities(probabilities: Array, classes: list[str], body: BodyMeasurements) -> Array:
    """Apply the class priors and geometric evidence to `probabilities` [frames, classes], and renormalize."""
    weighted = probabilities * [CLASS_PRIOR_WEIGHTS.get(label, 1) for label in classes]
    has_moving_feet = body.relative_foot_speed > MAX_SITTING_FOOT_SPEED_M_PER_S
    weighted[has_moving_feet, classes.index("Sitting")] *= MOVING_FEET_SITTING_WEIGHT
    for label, sign in (("Upstairs", 1), ("Downstairs", -1)):
        _, is_on_stairs = whole_body_rules.measure_climbing(body, sign)
        weighted[is_on_stairs, classes.index(label)] *= CLIMBING_STAIRS_WEIGHT
    # A wave requires both: the rule detects the oscillating hand, and the classifier excludes dances and punches.
    wave_index = classes.index("Wave")
    weighted[:, wave_index] = 0
    weighted /= weighted.sum(axis=1, keepdims=True)
    for start_index, stop_index in find_true_runs(gesture_rules.detect_waves(body)):
        frames = slice(start_index, stop_index)
        if probabilities[frames, wave_index].mean() > MIN_WAVE_PROBABILITY:
            weighted[frames] *= 1 - GEOMETRIC_CONFIDENCE
            weighted[frames, wave_index] = GEOMETRIC_CONFIDENCE
    return weighted


def _create_segments(labels: Array, confidence: Array, duration_s: float) -> tuple[Segment, ...]:
    """Convert per-frame `labels` to segments that tile `duration_s`. A short run is absorbed by its neighbor."""
    boundaries = find_run_boundaries(labels)
    frame_counts = np.diff(boundaries)
    min_frame_count = min(MIN_SEGMENT_DURATION_S * FEATURE_FRAME_RATE, frame_counts.max())
    start_indices = boundaries[:-1][frame_counts >= min_frame_count]
    time_ranges = pairwise([0.0, *(start_indices[1:] / FEATURE_FRAME_RATE).tolist(), duration_s])
    return merge_segments(
        [
            Segment(start, end, labels[index], float(confidence[index]))
            for (start, end), index in zip(time_ranges, start_indices, strict=True)
        ]
    )


def _pad_loop(motion: Motion) -> tuple[Motion, float]:
    """Repeat a short loop or a static pose on both sides. Also return the seconds added before it, which may be 0."""
    if motion.duration > MAX_LOOP_DURATION_S:
        return motion, 0.0
    rotations = motion.rotations
    mean_step_angle = quat.compute_angle(rotations[1:], rotations[:-1]).mean() if motion.frames > 1 else 0.0
    seam_angle = quat.compute_angle(rotations[0], rotations[-1]).mean()
    if seam_angle > LOOP_SEAM_TOLERANCE_RAD + LOOP_SEAM_TOLERANCE_FRAMES * mean_step_angle:
        return motion, 0.0
    has_repeated_first_pose = seam_angle < mean_step_angle / 2
    period = motion.frames - 1 if has_repeated_first_pose else motion.frames
    padding_count = int(np.ceil(LOOP_CONTEXT_S * motion.rate))
    cycle_indices, frame_indices = np.divmod(np.arange(-padding_count, motion.frames + padding_count), period)
    padded_motion = select_body_frames(motion, frame_indices)
    translation_per_cycle = (motion.root[-1] - motion.root[0]) * period / max(1, motion.frames - 1)
    root = padded_motion.root + cycle_indices[:, None] * translation_per_cycle
    return replace(padded_motion, root=root), padding_count / motion.rate
