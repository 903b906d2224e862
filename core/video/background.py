"""Background analysis: cuts, straight edges, camera motion as a homography, and regions that move independently.

Constants that end in `_FRACTION` are fractions of the frame's longer side, unless their comment says otherwise.
"""

import cv2
import numpy as np

from ..arrays import Array, compute_norms
from .frame import THUMBNAIL_SIZE_PX, DecodedFrame
from .landmark_models import CropBox

# Camera motion
STATIC_CHECK_INTERVAL_S = 0.2  # between measurements while the camera is static
MIN_SHIFT_FRACTION = 0.0008  # a smaller shift from the reference thumbnail is noise
MIN_STEP_FRACTION = MIN_SHIFT_FRACTION / 8  # with a smaller shift between two measurements, the camera has stopped
MAX_SHIFT_FRACTION = 0.08  # after a larger shift, a new reference thumbnail is selected
MIN_FEATURE_COUNT, MAX_FEATURE_COUNT = 12, 120
MIN_CORNER_QUALITY = 0.01  # relative to the strongest corner
MIN_CORNER_DISTANCE_PX = THUMBNAIL_SIZE_PX / 30
MIN_FEATURE_STD_FRACTION = 0.1  # features with a smaller standard deviation may all be on one moving object
MAX_FEATURES_PER_INLIER = 3
MIN_RETAINED_FEATURE_RATIO = 0.6  # inliers per reference feature, below which a new reference is selected
FLOW_WINDOW_PX = (15, 15)
RANSAC_THRESHOLD_PX, RANSAC_ITERATION_COUNT = 0.8, 200
MASK_THICKNESS_RATIO = 0.35  # the outline that widens a person's convex hull, relative to the hull's extent

# Cuts
MIN_CUT_DISTANCE = 0.3  # one minus the correlation of two frame signatures; a whip pan stays below it
MIN_CUT_DISTANCE_RATIO = 4.0  # relative to the distance of the previous pair of frames
SIGNATURE_NOISE_VARIANCE = 16  # squared gray levels; keeps the distance between two blank frames small

# Motion regions
MOTION_THRESHOLD = 14  # gray levels of difference between two aligned thumbnails
MIN_MOTION_REGION_FRACTION = 0.025
MOTION_REGION_SCALE = 1.5  # a crop's side, relative to the region's longer side
_CLOSING_KERNEL = np.ones((9, 5), np.uint8)  # taller than wide, to connect the parts of an upright body

# Edges
EDGE_IMAGE_SIZE_PX = 640
MIN_EDGE_LENGTH_FRACTION = 0.03

_AXIS_DIRECTIONS = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])


class BackgroundTracker:
    """The background of consecutive frames. Homographies are in thumbnail coordinates."""

    def __init__(self) -> None:
        self._cuts: list[float] = []
        self._background_times: list[float] = []
        self._background_correspondences: list[Array] = []
        self._edge_times: list[float] = []
        self._edges: list[Array] = []
        self._previous_signature, self._previous_signature_distance = np.empty(0), 0.0
        self._reference_thumbnail, self._reference_features = np.empty(0), np.empty((0, 2), np.float32)
        self._reference_to_current, self._first_to_current = np.eye(3), np.eye(3)
        self._last_check_time, self._is_camera_moving = -np.inf, False
        self._homography_by_time: dict[float, Array] = {}  # recent values of `_first_to_current`

    def to_arrays(self) -> tuple[Array, ...]:
        """`Track`'s `cuts`, `background_times`, `background_correspondences`, `edge_times` and `edges`."""
        return (
            np.array(self._cuts),
            np.array(self._background_times),
            np.array(self._background_correspondences, np.float32).reshape(-1, 2, 4, 2),
            np.array(self._edge_times),
            np.array(self._edges, np.float32).reshape(-1, 2, 2),
        )

    def detect_edges(self, frame: DecodedFrame) -> None:
        """Record the line segments of `frame`, in frame pixels."""
        gray_image = cv2.cvtColor(frame.to_rgb(EDGE_IMAGE_SIZE_PX), cv2.COLOR_RGB2GRAY)
        lines = cv2.createLineSegmentDetector().detect(gray_image)[0]
        edges = np.empty((0, 2, 2)) if lines is None else lines.reshape(-1, 2, 2) + 0.5
        edges = edges[compute_norms(edges[:, 0] - edges[:, 1]) > MIN_EDGE_LENGTH_FRACTION * EDGE_IMAGE_SIZE_PX]
        self._edges += list(edges * frame.size / gray_image.shape[::-1])
        self._edge_times += [frame.time] * len(edges)

    def detect_cut(self, frame: DecodedFrame) -> bool:
        """Return whether `frame` starts a new shot, and record the cut if it does."""
        signature = frame.compute_signature().astype(float)
        signature -= signature.mean()
        signature /= np.sqrt(signature @ signature + SIGNATURE_NOISE_VARIANCE * len(signature))
        previous_signature, self._previous_signature = self._previous_signature, signature
        if len(previous_signature) != len(signature):
            return False
        difference = signature - previous_signature
        distance = float(difference @ difference) / 2
        previous_distance, self._previous_signature_distance = self._previous_signature_distance, distance
        if distance < max(MIN_CUT_DISTANCE, MIN_CUT_DISTANCE_RATIO * previous_distance):
            return False
        self._cuts.append(frame.time)
        self._reference_thumbnail, self._last_check_time = np.empty(0), -np.inf
        return True

    def update_homography(
        self, frame: DecodedFrame, person_keypoints: list[Array], oldest_time: float, is_last_frame: bool
    ) -> None:
        """Measure the background's motion away from `person_keypoints`; drop the homographies before `oldest_time`."""
        if self._is_camera_moving or is_last_frame or frame.time - self._last_check_time >= STATIC_CHECK_INTERVAL_S:
            if not len(self._reference_thumbnail) or not self._track_features(frame):
                self._set_reference(frame, person_keypoints)
            self._last_check_time = frame.time
        self._homography_by_time = {
            time: homography for time, homography in self._homography_by_time.items() if time >= oldest_time
        }
        self._homography_by_time[frame.time] = self._first_to_current

    def transform_points(self, points: Array, source_time: float, frame: DecodedFrame) -> Array:
        """Map background `points` [n, 2], in frame pixels, from `source_time` to `frame`."""
        scale = frame.thumbnail_scale
        return _apply_homography(self._compute_relative_homography(source_time, frame.time), points / scale) * scale

    def find_motion_regions(
        self, earlier_frame: DecodedFrame, frame: DecodedFrame, person_keypoints: list[Array]
    ) -> list[CropBox]:
        """Crops around the regions that moved relative to the background, except known people, by decreasing area."""
        thumbnail = frame.thumbnail
        homography = self._compute_relative_homography(earlier_frame.time, frame.time)
        aligned_thumbnail = cv2.warpPerspective(
            earlier_frame.thumbnail,
            homography,
            thumbnail.shape[::-1],
            thumbnail.copy(),
            borderMode=cv2.BORDER_TRANSPARENT,
        )
        difference = cv2.blur(cv2.absdiff(thumbnail, aligned_thumbnail), (3, 3))
        motion_mask = (difference > MOTION_THRESHOLD).astype(np.uint8)
        motion_mask &= _create_background_mask(person_keypoints, frame)
        motion_mask = cv2.morphologyEx(motion_mask, cv2.MORPH_CLOSE, _CLOSING_KERNEL)
        statistics = cv2.connectedComponentsWithStats(motion_mask)[2][1:]  # component 0 is the background
        rectangles = statistics[np.argsort(-statistics[:, cv2.CC_STAT_AREA]), :4] * frame.thumbnail_scale
        min_side_px = MIN_MOTION_REGION_FRACTION * max(frame.size)
        return [
            CropBox(left + width / 2, top + height / 2, MOTION_REGION_SCALE * max(width, height))
            for left, top, width, height in rectangles.tolist()
            if max(width, height) >= min_side_px
        ]

    def _compute_relative_homography(self, source_time: float, target_time: float) -> Array:
        first_to_source = self._homography_by_time.get(source_time, self._first_to_current)
        first_to_target = self._homography_by_time.get(target_time, self._first_to_current)
        return first_to_target @ np.linalg.inv(first_to_source)

    def _set_reference(self, frame: DecodedFrame, person_keypoints: list[Array]) -> None:
        self._reference_thumbnail, self._reference_to_current = frame.thumbnail, np.eye(3)
        mask = _create_background_mask(person_keypoints, frame)
        corners = cv2.goodFeaturesToTrack(
            frame.thumbnail, MAX_FEATURE_COUNT, MIN_CORNER_QUALITY, MIN_CORNER_DISTANCE_PX, mask=mask
        )
        self._reference_features = np.empty((0, 2), np.float32) if corners is None else corners[:, 0]

    def _track_features(self, frame: DecodedFrame) -> bool:
        """Update the homographies from the optical flow to `frame`. Return whether the reference remains usable."""
        self._is_camera_moving = False
        if len(self._reference_features) < MIN_FEATURE_COUNT:
            return False
        reference_points, current_points = self._compute_optical_flow(frame)
        if len(current_points) < MIN_FEATURE_COUNT:
            return False
        shift_fraction = float(np.median(compute_norms(current_points - reference_points))) / THUMBNAIL_SIZE_PX
        if shift_fraction < MIN_SHIFT_FRACTION and (self._reference_to_current == np.eye(3)).all():
            return True
        homography, inlier_mask = cv2.findHomography(
            reference_points, current_points, cv2.RANSAC, RANSAC_THRESHOLD_PX, maxIters=RANSAC_ITERATION_COUNT
        )
        if homography is None:
            return False
        inliers = current_points[inlier_mask[:, 0] > 0]
        if (
            len(inliers) < max(MIN_FEATURE_COUNT, len(reference_points) / MAX_FEATURES_PER_INLIER)
            or compute_norms(inliers.std(axis=0)) < MIN_FEATURE_STD_FRACTION * THUMBNAIL_SIZE_PX
        ):
            return False
        self._record_homography(frame, homography, inliers)
        return (
            self._is_camera_moving
            and shift_fraction < MAX_SHIFT_FRACTION
            and len(inliers) > MIN_RETAINED_FEATURE_RATIO * len(self._reference_features)
        )

    def _compute_optical_flow(self, frame: DecodedFrame) -> tuple[Array, Array]:
        """The reference features [n, 2] that are found in `frame`, and their positions [n, 2] in its thumbnail."""
        predicted_points = _apply_homography(self._reference_to_current, self._reference_features).astype(np.float32)
        current_points, status, _ = cv2.calcOpticalFlowPyrLK(
            self._reference_thumbnail,
            frame.thumbnail,
            self._reference_features,
            predicted_points,
            winSize=FLOW_WINDOW_PX,
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        is_found = status[:, 0] > 0
        return self._reference_features[is_found], current_points[is_found]

    def _record_homography(self, frame: DecodedFrame, reference_to_current: Array, inliers: Array) -> None:
        """Store the motion since the last measurement as four correspondences that span the `inliers` [n, 2]."""
        previous_to_current = reference_to_current @ np.linalg.inv(self._reference_to_current)
        current_points = inliers.mean(axis=0) + _AXIS_DIRECTIONS * inliers.std(axis=0)
        previous_points = _apply_homography(np.linalg.inv(previous_to_current), current_points)
        if frame.time - self._last_check_time > STATIC_CHECK_INTERVAL_S / 2 or not self._background_times:
            # The camera was static until the last measurement: mark where its motion starts.
            self._append_correspondences(self._last_check_time, previous_points, previous_points, frame)
        self._append_correspondences(frame.time, previous_points, current_points, frame)
        first_to_current = previous_to_current @ self._first_to_current
        self._reference_to_current = reference_to_current
        self._first_to_current = first_to_current / first_to_current[2, 2]
        step_px = compute_norms(current_points - previous_points).mean()
        self._is_camera_moving = bool(step_px > MIN_STEP_FRACTION * THUMBNAIL_SIZE_PX)

    def _append_correspondences(
        self, time: float, previous_points: Array, current_points: Array, frame: DecodedFrame
    ) -> None:
        thumbnail_points = np.array([previous_points, current_points]) + 0.5  # OpenCV's origin is a pixel center
        self._background_times.append(time)
        self._background_correspondences.append(thumbnail_points * frame.thumbnail_scale)


def _apply_homography(homography: Array, points: Array) -> Array:
    homogeneous_points = points @ homography[:, :2].T + homography[:, 2]
    return homogeneous_points[:, :2] / homogeneous_points[:, 2:]


def _create_background_mask(person_keypoints: list[Array], frame: DecodedFrame) -> Array:
    """A mask for the thumbnail of `frame`: 0 in and around the convex hull of each person, and 1 elsewhere."""
    mask = np.ones_like(frame.thumbnail)
    for keypoints in person_keypoints:
        hull = cv2.convexHull((keypoints / frame.thumbnail_scale).astype(np.int32))
        thickness_px = min(THUMBNAIL_SIZE_PX // 3, int(MASK_THICKNESS_RATIO * np.ptp(hull, axis=0).max()))
        cv2.fillConvexPoly(mask, hull, 0)
        cv2.polylines(mask, [hull], True, 0, max(1, thickness_px))
    return mask
