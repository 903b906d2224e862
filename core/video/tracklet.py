"""Tracklets: one person tracked without interruption, forward or backward in time."""

import bisect
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from ..arrays import Array, compute_norms, wrap_angles
from . import hog3d
from .appearance import compute_appearance_descriptor
from .background import BackgroundTracker
from .frame import DecodedFrame
from .keypoints import MAIN_KEYPOINTS, MIRRORED_KEYPOINTS, get_keypoint_pairs
from .landmark_models import CropBox, PoseEstimate
from .track import PersonObservations

NOMINAL_CROP_SIZE_M = 2.1  # the side of the crop around an adult
RECENT_OBSERVATION_COUNT = 5  # observations that keep their frames after a commit
PERSON_THUMBNAIL_SIZE_PX = 96
THUMBNAIL_QUALITY_MARGIN = 0.02  # by which a crop must be better, to replace the thumbnail

SPEED_WINDOW_S = 0.09  # over a shorter time, keypoint jitter dominates the speed
VISIBILITY_THRESHOLD = 0.5  # less visible keypoints do not count toward the speed
# A punch is shorter than a stride of the same speed, so the wrists need denser sampling.
_SPEED_WEIGHTS = np.where(np.isin(MAIN_KEYPOINTS, get_keypoint_pairs("Wrist")), 1.35, 1)
_MIRRORED_MAIN_KEYPOINTS = [MIRRORED_KEYPOINTS[index] for index in MAIN_KEYPOINTS]

PREDICTION_DAMPING = 0.8  # of the crop's extrapolated motion
MAX_EXTRAPOLATION_RATIO = 2  # the prediction's time span, relative to that over which the motion was measured
SMOOTHING_TIME_S = 0.25  # the time constant for the crop's side; twice this for the appearance
# Each crop is derived from the previous pose, so a wrong, collapsed pose would shrink the crop until it permanently
# excludes the legs. A pose below this quality shrinks the crop with a longer time constant.
MIN_SHRINK_QUALITY, SLOW_SHRINK_S = 0.55, 2.0

_MISSING_HAND_LANDMARKS = np.full((2, 21, 3), np.nan, np.float16)


@dataclass(eq=False)
class Observation:
    """One person in one frame."""

    frame: DecodedFrame
    pose: PoseEstimate
    hand_landmarks: Array = field(default_factory=lambda: _MISSING_HAND_LANDMARKS)  # [2, 21, 3], meters

    @property
    def time(self) -> float:
        return self.frame.time

    @cached_property
    def appearance_descriptor(self) -> Array:
        return compute_appearance_descriptor(self.pose)


class _ObservationRow(NamedTuple):
    """An observation without its images, with the fields of `PersonObservations` in their order."""

    time: float
    keypoints: Array
    depth: Array
    visibility: Array
    keypoint_confidence: Array
    pixels_per_meter: float
    hog3d_change: Array
    hand_landmarks: Array


_ROW_DTYPES = (float, *[np.float32] * 6, np.float16)


@dataclass(frozen=True, eq=False)
class Tracklet:
    """A finished tracklet."""

    observations: PersonObservations
    appearance_descriptors: Array  # [observations, parts, 4]
    person_thumbnail: Array  # [side, side, 3], 8-bit RGB

    def __getitem__(self, indices: Array) -> "Tracklet":
        return Tracklet(self.observations[indices], self.appearance_descriptors[indices], self.person_thumbnail)

    @cached_property
    def mean_appearance(self) -> Array:
        return self.appearance_descriptors.mean(axis=0)


class ActiveTracklet:
    """A tracklet that is being extended. Observations can be discarded until they are committed."""

    def __init__(self, first_observation: Observation) -> None:
        self.recent_observations = [first_observation]  # in tracking order, with their frames
        self.crop_side_px = first_observation.pose.box.side  # smoothed
        self.smoothed_appearance = first_observation.appearance_descriptor.copy()
        self.mean_appearance = self.smoothed_appearance.copy()
        self.person_thumbnail, self._thumbnail_quality = np.empty(0), -1.0
        self.speed = np.inf  # of the fastest main keypoint, m/s
        self.last_inference_time = first_observation.time  # including failed inferences
        self.last_hand_inference_time = -np.inf
        self._committed_rows: list[_ObservationRow] = []
        self._appearance_descriptors: list[Array] = []  # one for each committed row
        self._committed_count = 0  # how many of `recent_observations` are in `_committed_rows`
        self._previous_gray_crop = np.empty(0), np.eye(3)  # the last committed crop, and its `frame_to_crop`

    @property
    def last_observation(self) -> Observation:
        return self.recent_observations[-1]

    @property
    def pixels_per_meter(self) -> float:
        return self.crop_side_px / NOMINAL_CROP_SIZE_M

    def predict_box(self, time: float) -> CropBox:
        """Extrapolate the crop's center and angle to `time`, from the last three observations."""
        last, earlier = self.last_observation, self.recent_observations[-3:][0]
        box, earlier_box, factor = last.pose.box, earlier.pose.box, 0.0
        if earlier is not last:
            factor = PREDICTION_DAMPING * min(MAX_EXTRAPOLATION_RATIO, (time - last.time) / (last.time - earlier.time))
        x, y = box.center + (box.center - earlier_box.center) * factor
        return CropBox(x, y, self.crop_side_px, box.angle + wrap_angles(box.angle - earlier_box.angle) * factor)

    def measure_speed(self, observation: Observation) -> float:
        """The weighted speed of the fastest visible main keypoint up to `observation`, in m/s."""
        candidates = (
            candidate
            for candidate in reversed(self.recent_observations)
            if abs(observation.time - candidate.time) >= SPEED_WINDOW_S
        )
        earlier = next(candidates, self.recent_observations[0])
        visibility = np.minimum(earlier.pose.visibility, observation.pose.visibility)[MAIN_KEYPOINTS]
        weights = (visibility > VISIBILITY_THRESHOLD) * _SPEED_WEIGHTS
        keypoints = observation.pose.keypoints[MAIN_KEYPOINTS]
        # A left-right swap is not motion.
        displacement_px = min(
            (compute_norms(keypoints - earlier.pose.keypoints[indices]) * weights).max()
            for indices in (MAIN_KEYPOINTS, _MIRRORED_MAIN_KEYPOINTS)
        )
        return float(displacement_px) / self.pixels_per_meter / abs(observation.time - earlier.time)

    def add_observation(self, observation: Observation) -> None:
        """Append `observation`, and update the speed, the crop's side and the appearance."""
        weight = min(1.0, abs(observation.time - self.last_observation.time) / SMOOTHING_TIME_S)
        descriptor = observation.appearance_descriptor
        self.speed = self.measure_speed(observation)
        side_change_px = observation.pose.box.side - self.crop_side_px
        is_collapsing = side_change_px < 0 and observation.pose.quality < MIN_SHRINK_QUALITY
        self.crop_side_px += side_change_px * weight * (SMOOTHING_TIME_S / SLOW_SHRINK_S if is_collapsing else 1)
        self.smoothed_appearance += (descriptor - self.smoothed_appearance) * weight / 2
        self.recent_observations.append(observation)
        observation_count = len(self._committed_rows) + len(self.recent_observations) - self._committed_count
        self.mean_appearance += (descriptor - self.mean_appearance) / observation_count

    def discard_uncommitted_observations(self) -> None:
        del self.recent_observations[self._committed_count :]

    def get_keypoints_since(self, time: float) -> tuple[Array, Array]:
        """The times [n] and keypoints [n, keypoints, 2] of the committed observations from `time` on."""
        rows = self._committed_rows[bisect.bisect_left(self._committed_rows, time, key=lambda row: row.time) :]
        return np.array([row.time for row in rows]), np.array([row.keypoints for row in rows])

    def commit_observations(self, background: BackgroundTracker) -> None:
        """Store the new observations with their HOG3D change, and release all but the most recent frames."""
        for index in range(self._committed_count, len(self.recent_observations)):
            observation = self.recent_observations[index]
            pose = observation.pose
            self._appearance_descriptors.append(observation.appearance_descriptor.astype(np.float32))
            self._committed_rows.append(
                _ObservationRow(
                    observation.time,
                    pose.keypoints,
                    pose.depth,
                    pose.visibility,
                    pose.keypoint_confidence,
                    self.pixels_per_meter,
                    self._measure_hog3d_change(index, background),
                    observation.hand_landmarks,
                )
            )
            self._update_thumbnail(pose)
        self.recent_observations = self.recent_observations[-RECENT_OBSERVATION_COUNT:]
        self._committed_count = len(self.recent_observations)

    def to_tracklet(self) -> Tracklet:
        """The committed observations."""
        columns = zip(*self._committed_rows, strict=True)
        observations = PersonObservations(*map(np.array, columns, _ROW_DTYPES))
        return Tracklet(observations, np.array(self._appearance_descriptors), self.person_thumbnail)

    def _measure_hog3d_change(self, index: int, background: BackgroundTracker) -> Array:
        """[main keypoints, 2]: the change from the observation before `index`. Call it with consecutive indices."""
        observation = self.recent_observations[index]
        pose = observation.pose
        gray_crop = cv2.resize(cv2.cvtColor(pose.crop, cv2.COLOR_RGB2GRAY), None, fx=0.5, fy=0.5) * 255
        frame_to_crop = np.diag([0.5, 0.5, 1]) @ np.linalg.inv(pose.crop_to_frame)
        previous_crop, self._previous_gray_crop = self._previous_gray_crop, (gray_crop, frame_to_crop)
        if not index:
            return np.ones((len(MAIN_KEYPOINTS), 2))
        previous = self.recent_observations[index - 1]
        previous_keypoints = previous.pose.keypoints[MAIN_KEYPOINTS]
        background_points = background.transform_points(previous_keypoints, previous.time, observation.frame)
        centers = np.r_[background_points, pose.keypoints[MAIN_KEYPOINTS]]
        patches = hog3d.extract_patches(gray_crop, frame_to_crop, centers, self.pixels_per_meter)
        previous_patches = hog3d.extract_patches(*previous_crop, previous_keypoints, self.pixels_per_meter)
        return hog3d.compute_change(previous_patches, patches.reshape(2, *previous_patches.shape))

    def _update_thumbnail(self, pose: PoseEstimate) -> None:
        quality = pose.quality * pose.visibility.mean()
        if quality > self._thumbnail_quality + THUMBNAIL_QUALITY_MARGIN:
            size = (PERSON_THUMBNAIL_SIZE_PX, PERSON_THUMBNAIL_SIZE_PX)
            thumbnail = cv2.resize(pose.crop, size, interpolation=cv2.INTER_AREA)
            self.person_thumbnail, self._thumbnail_quality = cv2.convertScaleAbs(thumbnail, alpha=255), quality
