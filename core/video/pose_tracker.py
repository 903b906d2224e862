"""Frame-to-frame tracking of one person with the landmark models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..arrays import compute_norms, wrap_angles
from .appearance import compute_appearance_descriptor, compute_appearance_distance
from .frame import DecodedFrame
from .keypoints import KEYPOINT_INDEX, MAIN_KEYPOINTS, TORSO_KEYPOINTS
from .landmark_models import CropBox, HandLandmarker, PoseEstimate, PoseLandmarker, apply_affine
from .tracklet import ActiveTracklet, Observation

PRESENCE_THRESHOLD = 0.5  # MediaPipe's default

# Starting a tracklet
MAX_INITIAL_INFERENCE_COUNT = 3  # each one refines the crop
MIN_CANDIDATE_PRESENCE, MIN_INITIAL_PRESENCE = 0.1, 0.9  # after each inference; after the last one
MIN_INITIAL_QUALITY = 0.55  # for a fully visible body

# Continuing a tracklet
RETRY_QUALITY_THRESHOLD = 0.496  # below this score, other crops are tried
MIN_POSE_QUALITY = 0.25  # below this score, the pose is rejected
MIN_IN_FRAME_FRACTION = 0.3  # of the keypoints: limits the score's compensation for keypoints outside the frame
LOST_TIMEOUT_S = 0.35  # without an observation for this long, the tracklet ends
BISECTION_INTERVAL_RATIO = 0.55  # skipped frames are revisited if the required interval is below this part of the gap
MIN_TUMBLE_SPEED_M_PER_S, TUMBLE_RETRY_ANGLES_RAD = 2, (0.9, -0.9)
DOWNWARD_EXTENSION = 0.4  # of the crop's side

# Comparing two crops. Offsets are in crop sides, and scale changes are absolute natural logarithms.
WELL_FRAMED_OFFSET, WELL_FRAMED_SCALE_RANGE, WELL_FRAMED_ANGLE_RAD = 0.1, (0.75, 1.3), 0.45
SAME_BODY_OFFSET, SAME_BODY_MIN_SCALE = 0.07, 0.6
MAX_MATCH_OFFSET, MAX_MATCH_SCALE_CHANGE = 0.4, 0.7  # above either, the pose is another person
CERTAIN_MATCH_OFFSET, CERTAIN_MATCH_SCALE_CHANGE = 0.06, 0.15  # below both, appearance is not compared
MAX_APPEARANCE_DISTANCE = 0.25

# Hands
MIN_HAND_LENGTH_PX = 65  # the hand model is unreliable below this
FULL_RATE_HAND_LENGTH_PX = 100  # below this, hands are sampled at half the rate
HAND_LENGTH_M, HAND_CROP_M = 0.19, 0.34
HAND_CENTER_RATIO = 1.2  # from the wrist to the crop's center, relative to the distance to the knuckles


@dataclass(frozen=True)
class TrackingConfig:
    """The trade-off between tracking time and accuracy."""

    model_path: Path
    intervals_by_speed: tuple[tuple[float, float], ...]  # (maximum keypoint speed in m/s, seconds between inferences)
    min_interval_s: float  # above the last of those speeds
    is_high_accuracy: bool  # average each crop with its mirror image, and do not quantize the models
    hand_interval_s: float

    def get_sampling_interval(self, speed: float) -> float:
        """Seconds between inferences for a person whose fastest keypoint moves at `speed`, in m/s."""
        intervals = (interval_s for max_speed, interval_s in self.intervals_by_speed if speed <= max_speed)
        return next(intervals, self.min_interval_s)


class PoseTracker:
    """Owns the landmark models of one thread. The state of each person is in an `ActiveTracklet`."""

    def __init__(self, config: TrackingConfig, thread_count: int) -> None:
        self._config, self._thread_count = config, thread_count
        self._landmarker = PoseLandmarker(config.model_path, thread_count, config.is_high_accuracy)
        self._hand_landmarker: HandLandmarker | None = None

    def detect_new_person(
        self, frame: DecodedFrame, box: CropBox, known_poses: Sequence[PoseEstimate]
    ) -> Observation | None:
        """Observe the person in the approximate `box`. None if there is nobody, or one of `known_poses`."""
        for _ in range(MAX_INITIAL_INFERENCE_COUNT):
            pose = self._landmarker.infer_landmarks(frame, box)
            if pose.presence < MIN_CANDIDATE_PRESENCE or any(is_same_body(pose, known) for known in known_poses):
                return None
            if _is_well_framed(box, pose.box):
                break
            box = pose.box
        min_quality = MIN_INITIAL_QUALITY * pose.visibility.mean() ** 0.5
        is_person = pose.quality >= min_quality and pose.presence > MIN_INITIAL_PRESENCE
        return Observation(frame, pose) if is_person else None

    def track_person(
        self, tracklet: ActiveTracklet, frames: Sequence[DecodedFrame], sampling_interval_scale: float = 1.0
    ) -> bool:
        """Extend `tracklet` to the last of `frames` if its sampling interval has elapsed. Return False if it is lost.

        `frames` are those since the tracklet's last inference. They are bisected if the inference fails, or if it shows
        fast motion. A `sampling_interval_scale` of 0 forces an inference.
        """
        frame, last_time = frames[-1], tracklet.last_observation.time
        elapsed_s = abs(frame.time - last_time)
        interval_s = self._config.get_sampling_interval(tracklet.speed) * sampling_interval_scale
        half_frame_s = elapsed_s / len(frames) / 2
        if elapsed_s < interval_s - half_frame_s and tracklet.last_inference_time == last_time:
            return True
        observation = self._observe_person(tracklet, frame, is_last_attempt=len(frames) == 1)
        if len(frames) > 1:
            middle_index = len(frames) // 2
            if not observation:
                self.track_person(tracklet, frames[:middle_index], 0)
                return self.track_person(tracklet, frames[middle_index:], 0)
            required_interval_s = self._config.get_sampling_interval(tracklet.measure_speed(observation))
            if required_interval_s * sampling_interval_scale < BISECTION_INTERVAL_RATIO * elapsed_s:
                self.track_person(tracklet, frames[:middle_index], 0)
        tracklet.last_inference_time = frame.time
        if observation:
            self._observe_hands(tracklet, observation)
            tracklet.add_observation(observation)
        return abs(frame.time - tracklet.last_observation.time) <= LOST_TIMEOUT_S

    def _observe_person(
        self, tracklet: ActiveTracklet, frame: DecodedFrame, is_last_attempt: bool
    ) -> Observation | None:
        """Infer the pose in the predicted crop, and in alternative crops while its score is low."""
        box = tracklet.predict_box(frame.time)
        # Mirroring alternates between observations, so that the model's left-right bias partly cancels.
        is_mirrored = bool(np.linalg.det(tracklet.last_observation.pose.crop_to_frame) > 0)

        def compute_score(pose: PoseEstimate) -> float:
            if not _is_plausible_match(tracklet, pose):
                return 0.0
            return pose.quality / max(MIN_IN_FRAME_FRACTION, (pose.visibility > 0).mean())

        def try_crop(current_pose: PoseEstimate, other_box: CropBox) -> PoseEstimate:
            return max(current_pose, self._landmarker.infer_landmarks(frame, other_box, is_mirrored), key=compute_score)

        pose = self._landmarker.infer_landmarks(frame, box, is_mirrored)
        if pose.presence > PRESENCE_THRESHOLD and not _is_well_framed(box, pose.box):
            pose = try_crop(pose, pose.box)
        if box.y + box.side / 2 > frame.size[1] and compute_score(pose) < RETRY_QUALITY_THRESHOLD:
            pose = try_crop(pose, _extend_box_downward(box))
        may_be_tumbling = is_last_attempt and tracklet.speed > MIN_TUMBLE_SPEED_M_PER_S
        if may_be_tumbling and compute_score(pose) < RETRY_QUALITY_THRESHOLD:
            # The model requires a body that is approximately upright in its crop.
            for angle in TUMBLE_RETRY_ANGLES_RAD:
                pose = try_crop(pose, replace(box, angle=box.angle + angle))
        if pose.presence < PRESENCE_THRESHOLD or compute_score(pose) < MIN_POSE_QUALITY:
            return None
        if self._config.is_high_accuracy:
            pose = _merge_poses(pose, self._landmarker.infer_landmarks(frame, pose.box, not is_mirrored))
        return Observation(frame, pose)

    def _observe_hands(self, tracklet: ActiveTracklet, observation: Observation) -> None:
        """Set `observation.hand_landmarks`, if the hands are large enough and their sampling interval has elapsed."""
        hand_length_px = HAND_LENGTH_M * tracklet.pixels_per_meter
        interval_s = self._config.hand_interval_s * (1 if hand_length_px > FULL_RATE_HAND_LENGTH_PX else 2)
        elapsed_s = abs(observation.time - tracklet.last_hand_inference_time)
        if hand_length_px < MIN_HAND_LENGTH_PX or elapsed_s < interval_s:
            return
        if not self._hand_landmarker:
            self._hand_landmarker = HandLandmarker(self._thread_count, self._config.is_high_accuracy)
        tracklet.last_hand_inference_time = observation.time
        observation.hand_landmarks = observation.hand_landmarks.copy()  # the default array is shared
        pose = observation.pose
        for side_index, side in enumerate(("Left", "Right")):
            wrist_index = KEYPOINT_INDEX[side + "Wrist"]
            if pose.visibility[wrist_index] < PRESENCE_THRESHOLD:
                continue
            box = compute_hand_box(pose, side, tracklet.pixels_per_meter)
            presence, landmarks_px, landmarks_m = self._hand_landmarker.infer_landmarks(observation.frame, box)
            # The crop can also contain the other hand.
            is_at_wrist = compute_norms(landmarks_px[0] - pose.keypoints[wrist_index]) < hand_length_px / 2
            if presence > PRESENCE_THRESHOLD and is_at_wrist:
                observation.hand_landmarks[side_index] = landmarks_m


def compute_hand_box(pose: PoseEstimate, side: str, pixels_per_meter: float) -> CropBox:
    """The crop of the hand on `side`, "Left" or "Right", rotated so that the fingers point up."""
    wrist, pinky, index_finger = (pose.keypoints[KEYPOINT_INDEX[side + name]] for name in ("Wrist", "Pinky", "Index"))
    center = wrist + HAND_CENTER_RATIO * ((pinky + index_finger) / 2 - wrist)
    return replace(CropBox.from_alignment_points(center, 2 * center - wrist), side=HAND_CROP_M * pixels_per_meter)


def is_same_body(first_pose: PoseEstimate, second_pose: PoseEstimate) -> bool:
    """Whether two poses of one frame have the same torso and scale, allowing for a left-right swap."""
    distance_px = min(
        compute_norms(first_pose.keypoints[TORSO_KEYPOINTS] - pose.keypoints[TORSO_KEYPOINTS]).mean()
        for pose in (second_pose, second_pose.swap_sides())
    )
    return bool(
        distance_px < SAME_BODY_OFFSET * max(first_pose.box.side, second_pose.box.side)
        and SAME_BODY_MIN_SCALE < first_pose.box.side / second_pose.box.side < 1 / SAME_BODY_MIN_SCALE
    )


def _extend_box_downward(box: CropBox) -> CropBox:
    """Add room for legs below the frame. Without it, the model fits them into the trunk and does not recover."""
    return CropBox(box.x, box.y + DOWNWARD_EXTENSION / 2 * box.side, (1 + DOWNWARD_EXTENSION) * box.side)


def _is_well_framed(input_box: CropBox, fitted_box: CropBox) -> bool:
    """Whether the crop that the model was given is near the one that fits the pose it returned."""
    return bool(
        compute_norms(fitted_box.center - input_box.center) < WELL_FRAMED_OFFSET * fitted_box.side
        and WELL_FRAMED_SCALE_RANGE[0] < fitted_box.side / input_box.side < WELL_FRAMED_SCALE_RANGE[1]
        and abs(wrap_angles(fitted_box.angle - input_box.angle)) < WELL_FRAMED_ANGLE_RAD
    )


def _is_plausible_match(tracklet: ActiveTracklet, pose: PoseEstimate) -> bool:
    """Whether `pose` can be the person of `tracklet`, and not another person who entered the crop."""
    scale_change = abs(np.log(max(pose.box.side, 1e-6) / tracklet.crop_side_px))
    crop_center = apply_affine(pose.crop_to_frame, np.array(pose.crop.shape[:2]) / 2)
    offset = compute_norms(pose.box.center - crop_center) / tracklet.crop_side_px
    if scale_change > MAX_MATCH_SCALE_CHANGE or offset > MAX_MATCH_OFFSET:
        return False
    if scale_change < CERTAIN_MATCH_SCALE_CHANGE and offset < CERTAIN_MATCH_OFFSET:
        return True
    distance = compute_appearance_distance(tracklet.smoothed_appearance, compute_appearance_descriptor(pose))
    return bool(distance < MAX_APPEARANCE_DISTANCE)


def _merge_poses(pose: PoseEstimate, other_pose: PoseEstimate) -> PoseEstimate:
    """Average two estimates of one body, weighting each keypoint by its confidence cubed."""

    def compute_distance(candidate: PoseEstimate) -> float:
        return compute_norms(candidate.keypoints[MAIN_KEYPOINTS] - pose.keypoints[MAIN_KEYPOINTS]).mean()

    other_pose = min(other_pose, other_pose.swap_sides(), key=compute_distance)
    confidence, other_confidence = pose.keypoint_confidence, other_pose.keypoint_confidence
    is_present = other_pose.presence > PRESENCE_THRESHOLD
    weights = (other_confidence**3 + 1e-9) / (confidence**3 + other_confidence**3 + 2e-9) * is_present
    return replace(
        pose,
        keypoints=pose.keypoints + (other_pose.keypoints - pose.keypoints) * weights[:, None],
        depth=pose.depth + (other_pose.depth - pose.depth) * weights,
        visibility=pose.visibility + (other_pose.visibility - pose.visibility) * weights,
        keypoint_confidence=confidence + (other_confidence - confidence) * weights,
    )
