"""Causal 3D pose estimation: each pose depends only on the current frame and earlier ones."""

from collections import deque

import numpy as np

from ..arrays import Array, compute_norms, normalize_vectors
from ..motion import Skeleton
from ..motion import quaternions as quat
from ..motion.skeleton import to_local_rotations
from ..pose.camera_model import DEFAULT_FOCAL_MM, compute_world_alignment
from ..pose.features import LIFTER_FRAME_RATE, WINDOW_FRAME_COUNT, LifterInput
from ..pose.joint_limits import align_elbow_hinges, clamp_to_joint_limits
from ..pose.left_right_swaps import resolve_left_right_swaps
from ..pose.leg_occlusion import blend_to_standing_legs, compute_leg_occlusion_weights
from ..pose.lift import create_lifter_input, lift_poses
from ..pose.settings import CaptureSettings
from ..video.frame import DecodedFrame
from ..video.keypoints import KEYPOINT_NAMES, MAIN_KEYPOINTS
from ..video.landmark_models import POSE_MODEL_PATH, CropBox, PersonDetector
from ..video.multi_person_tracker import MIN_DETECTION_SCORE
from ..video.pose_tracker import PoseTracker, TrackingConfig
from ..video.track import PersonObservations
from ..video.tracklet import RECENT_OBSERVATION_COUNT, ActiveTracklet

# One inference for every frame, and no hands.
LIVE_TRACKING_CONFIG = TrackingConfig(
    POSE_MODEL_PATH, intervals_by_speed=(), min_interval_s=0, is_high_accuracy=False, hand_interval_s=np.inf
)
WINDOW_MARGIN_S = 0.1  # observations this long before the lifter's window are included, for interpolation
MAX_TIME_STEP_S = 0.2  # limits the filters' step after a gap
GRAVITY_WINDOW_S = 2.0  # the up direction is averaged over this long
ORIGIN_DELAY_S = 0.5  # the origin follows the root for this long, while the first estimates converge

# A one-euro filter, whose cutoff frequency rises with the speed.
MIN_CUTOFF_HZ, CUTOFF_HZ_PER_RAD_S, CUTOFF_HZ_PER_M_S = 1.5, 5.0, 6.0
JITTER_RAD_PER_S = 2  # below this angular speed, the cutoff rises quadratically instead of linearly
ANGULAR_SPEED_WEIGHT, ROOT_VELOCITY_WEIGHT = 1 / 2, 1 / 4  # of each new sample in their moving averages
# Along the camera's x, y and depth axes. Depth is the noisiest estimate, so it is filtered the most.
MIN_DEPTH_CUTOFF_HZ = 0.7
_MIN_ROOT_CUTOFFS_HZ = np.array([MIN_CUTOFF_HZ, MIN_CUTOFF_HZ, MIN_DEPTH_CUTOFF_HZ])
_ROOT_CUTOFF_GAINS = np.array([1, 1, 0.1])

# The time, keypoints, depth, visibility, keypoint confidence and pixels per meter of one observation.
_ObservationRow = tuple[float, Array, Array, Array, Array, float]


class LivePoseEstimator:
    """Tracks the largest person, and estimates their pose on the standard skeleton."""

    def __init__(self, settings: CaptureSettings) -> None:
        self._settings, self._skeleton = settings, Skeleton.create_standard()
        self._pose_tracker, self._detector = PoseTracker(LIVE_TRACKING_CONFIG, 1), PersonDetector()
        self._tracklet: ActiveTracklet | None = None
        self._observation_rows: deque[_ObservationRow] = deque(maxlen=2 * WINDOW_FRAME_COUNT)
        self._previous_time, self._tracked_duration_s, self._search_count = -np.inf, 0.0, 0
        self._up, self._floor_height, self._origin = np.array([0, -1.0, 0]), 0.0, np.empty(0)
        self._rotations, self._root = np.empty(0), np.zeros(3)  # filtered, in the camera's axes
        self._angular_speeds, self._root_velocity = np.zeros(1), np.zeros(3)
        _warm_up_lifter()

    def estimate_pose(self, frame: DecodedFrame) -> tuple[Array, Array, Array] | None:
        """The root position [3], local rotations [joints, 4] and contacts [4]. None if nobody is tracked."""
        if not (tracklet := self._track_person(frame)):
            return None
        lifter_input = self._update_lifter_input(tracklet, frame)
        lifter_output = lift_poses(lifter_input)
        time_step_s, self._previous_time = min(frame.time - self._previous_time, MAX_TIME_STEP_S), frame.time
        self._tracked_duration_s += time_step_s
        up_weight = time_step_s / min(self._tracked_duration_s, GRAVITY_WINDOW_S)
        self._up = normalize_vectors(self._up + (lifter_output.up[-1] - self._up) * up_weight)
        self._filter_pose(lifter_output.world_rotations[-1], lifter_output.root[-1], time_step_s)

        camera_to_world = compute_world_alignment(quat.identity(), self._up)
        leg_occlusion_weights = compute_leg_occlusion_weights(lifter_input)[-1:]
        world_rotations = align_elbow_hinges(quat.multiply(camera_to_world, self._rotations)[None])
        world_rotations = blend_to_standing_legs(world_rotations, leg_occlusion_weights)
        local_rotations = clamp_to_joint_limits(to_local_rotations(world_rotations))[0]
        root = quat.rotate(camera_to_world, self._root)

        contact_probabilities = lifter_output.contacts[-1]
        is_first_pose = self._tracked_duration_s == time_step_s
        support_weight = max(contact_probabilities.max(), leg_occlusion_weights[0], is_first_pose)
        self._update_floor_height(root, local_rotations, support_weight)
        return self._to_scene_position(root), local_rotations, contact_probabilities > 0.5

    def _track_person(self, frame: DecodedFrame) -> ActiveTracklet | None:
        """Extend or start the tracklet. Return it if it has an observation in `frame`."""
        if self._tracklet and not self._pose_tracker.track_person(self._tracklet, [frame], 0):
            self._tracklet = None
        if not self._tracklet:
            self._tracklet = self._detect_largest_person(frame)
            if not self._tracklet:
                return None
            self._observation_rows.clear()
        del self._tracklet.recent_observations[:-RECENT_OBSERVATION_COUNT]
        return self._tracklet if self._tracklet.last_observation.frame is frame else None

    def _detect_largest_person(self, frame: DecodedFrame) -> ActiveTracklet | None:
        """Successive calls alternate between the central square of `frame` and the full frame."""
        self._search_count += 1
        side_px = min(frame.size) if self._search_count % 2 else max(frame.size)
        region = CropBox(frame.size[0] / 2, frame.size[1] / 2, side_px)
        if not (boxes := self._detector.detect_people(frame, region, MIN_DETECTION_SCORE)):
            return None
        observation = self._pose_tracker.detect_new_person(frame, max(boxes, key=lambda box: box.side), [])
        return ActiveTracklet(observation) if observation else None

    def _update_lifter_input(self, tracklet: ActiveTracklet, frame: DecodedFrame) -> LifterInput:
        """Record the last observation of `tracklet`, and return the lifter's window that ends at `frame`."""
        pose = tracklet.last_observation.pose
        self._observation_rows.append(
            (
                frame.time,
                pose.keypoints,
                pose.depth,
                pose.visibility,
                pose.keypoint_confidence,
                tracklet.pixels_per_meter,
            )
        )
        times = frame.time - np.arange(WINDOW_FRAME_COUNT)[::-1] / LIFTER_FRAME_RATE
        rows = [row for row in self._observation_rows if row[0] >= times[0] - WINDOW_MARGIN_S]
        observations = resolve_left_right_swaps(_create_observations(rows))
        focal_mm = self._settings.focal_mm or DEFAULT_FOCAL_MM
        return create_lifter_input(observations, times, frame.size, focal_mm, quat.identity(WINDOW_FRAME_COUNT))

    def _filter_pose(self, rotations: Array, root: Array, time_step_s: float) -> None:
        """Move `_rotations` and `_root` toward the new estimates, with a one-euro filter."""

        def compute_filter_weights(cutoffs_hz: Array) -> Array:
            return 1 - np.exp(-2 * np.pi * cutoffs_hz * time_step_s / max(self._settings.smoothing, 1e-3))

        if len(self._observation_rows) == 1:
            self._rotations, self._root = rotations, root
        angular_speeds = quat.compute_angle(rotations, self._rotations) / time_step_s
        angular_speeds = self._angular_speeds * (1 - ANGULAR_SPEED_WEIGHT) + angular_speeds * ANGULAR_SPEED_WEIGHT
        self._angular_speeds = angular_speeds
        cutoffs_hz = MIN_CUTOFF_HZ + CUTOFF_HZ_PER_RAD_S * angular_speeds**2 / (JITTER_RAD_PER_S + angular_speeds)
        self._rotations = quat.slerp(self._rotations, rotations, compute_filter_weights(cutoffs_hz))
        self._root_velocity += ((root - self._root) / time_step_s - self._root_velocity) * ROOT_VELOCITY_WEIGHT
        lateral_speed = compute_norms(self._root_velocity[:2])
        root_cutoffs_hz = _MIN_ROOT_CUTOFFS_HZ + CUTOFF_HZ_PER_M_S * lateral_speed * _ROOT_CUTOFF_GAINS
        self._root = self._root + (root - self._root) * compute_filter_weights(root_cutoffs_hz)

    def _update_floor_height(self, root: Array, local_rotations: Array, support_weight: float) -> None:
        """Move the floor to the lowest sole by `support_weight` squared, or fully if that sole is below it."""
        positions = self._skeleton.compute_world_transforms(root, local_rotations)[0]
        sole_height = self._skeleton.compute_contact_heights(positions).min()
        weight = max(support_weight, sole_height < self._floor_height)
        self._floor_height += (sole_height - self._floor_height) * weight**2

    def _to_scene_position(self, root: Array) -> Array:
        """`root` relative to the floor and to the starting position. `in_place` removes its horizontal part."""
        if self._tracked_duration_s <= ORIGIN_DELAY_S:
            self._origin = root
        x, y = (0.0, 0.0) if self._settings.in_place else (root - self._origin)[:2]
        return np.array([x, y, root[2] - self._floor_height])


def _create_observations(rows: list[_ObservationRow]) -> PersonObservations:
    """Stack `rows`. There are no hand landmarks, and the HOG3D change marks every keypoint as moving."""
    times, keypoints, depth, visibility, keypoint_confidence, pixels_per_meter = map(np.array, zip(*rows, strict=True))
    hog3d_change, hand_landmarks = np.ones((len(rows), len(MAIN_KEYPOINTS), 2)), np.empty((len(rows), 2, 0, 3))
    return PersonObservations(
        times, keypoints, depth, visibility, keypoint_confidence, pixels_per_meter, hog3d_change, hand_landmarks
    )


def _warm_up_lifter() -> None:
    """Load the lifter by running it on a placeholder, so that loading does not delay the first frame."""
    ones = np.ones(len(KEYPOINT_NAMES))
    observations = _create_observations([(0, np.eye(len(KEYPOINT_NAMES), 2), ones, ones, ones, 1)])
    lift_poses(create_lifter_input(observations, np.zeros(1), (2, 2), 1, quat.identity(1)))
