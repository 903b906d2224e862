"""Tracking of all people in one chunk of video: detection, tracklet updates and conflicts between tracklets."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from ..arrays import Array, compute_norms
from .appearance import compute_appearance_distance
from .background import BackgroundTracker
from .frame import DecodedFrame
from .landmark_models import CropBox, PersonDetector
from .pose_tracker import PoseTracker, TrackingConfig, is_same_body
from .tracklet import ActiveTracklet, Observation, Tracklet

LOOKBACK_S = 1.0  # frames are buffered for this long, to track a person backward from their detection
MIN_FRAME_INTERVAL_RATIO = 0.74  # of `TrackingConfig.min_interval_s`: frames at shorter intervals are skipped
MAX_PERSON_COUNT = 8  # at one time
MIN_DETECTION_SCORE = 0.35  # low, because the landmark model verifies each detection
MAX_CONFLICT_INTERVAL_S = 0.15  # two observations are compared for a conflict only if they are this close in time

# The "empty" intervals apply while nobody is tracked.
MOTION_SEARCH_INTERVAL_S, EMPTY_MOTION_SEARCH_INTERVAL_S = 0.5, 0.2
MOTION_BASELINE_S = 0.1  # between the two frames that are differenced
MAX_REGIONS_PER_SEARCH = 2
DETECTION_REGION_SCALE = 1.4  # the detector's crop, relative to a motion region's
REJECTED_REGION_TIMEOUT_S, MAX_REJECTED_REGION_COUNT = 2.0, 16  # a region without a person is skipped for this long
TILE_SCAN_INTERVAL_S, EMPTY_TILE_SCAN_INTERVAL_S = 0.9, 0.35
TILE_ZOOM_FACTORS = np.array([1, 1.78, 3])  # at 16:9, the second gives tiles of the frame's height
TILE_STRIDE_RATIO = 0.8  # of a tile's side

# When two boxes or poses coincide. Offsets are in crop sides, and scale ranges are ratios of crop sides.
SAME_REGION_OFFSET, SAME_REGION_SCALE_RANGE = 0.2, (0.7, 1.4)
SAME_PERSON_OFFSET, SAME_PERSON_SCALE_RANGE = 0.12, (0.6, 1.7)
SAME_CENTROID_OFFSET = 0.08


class MultiPersonTracker:
    """The tracking state of one chunk. Call `track_frames` once."""

    def __init__(self, pose_tracker: PoseTracker, detector: PersonDetector, config: TrackingConfig) -> None:
        self.background = BackgroundTracker()
        self._pose_tracker, self._detector, self._config = pose_tracker, detector, config
        self._recent_frames: deque[DecodedFrame] = deque()
        self._active_tracklets: list[ActiveTracklet] = []
        self._finished_tracklets: list[Tracklet] = []
        self._last_search_time, self._last_scan_time, self._scan_count = -np.inf, -np.inf, 0
        self._rejected_regions: deque[tuple[float, CropBox]] = deque(maxlen=MAX_REJECTED_REGION_COUNT)

    def track_frames(self, frames: Iterable[DecodedFrame], is_shot_start: bool) -> list[Tracklet]:
        """Track the chronological `frames`. `is_shot_start` scans every tile of the first one, to find small people."""
        previous_time, min_interval_s = -np.inf, MIN_FRAME_INTERVAL_RATIO * self._config.min_interval_s
        for frame, next_frame in itertools.pairwise(itertools.chain(frames, [None])):
            assert frame
            if next_frame and frame.time - previous_time < min_interval_s:
                continue
            previous_time = frame.time
            if self.background.detect_cut(frame):
                self._finish_shot()
                is_shot_start = True
            self._process_frame(frame, is_shot_start, is_last_frame=next_frame is None)
            is_shot_start = False
        self._finish_shot()
        return self._finished_tracklets

    def _process_frame(self, frame: DecodedFrame, is_shot_start: bool, is_last_frame: bool) -> None:
        self._recent_frames.append(frame)
        while frame.time - self._recent_frames[0].time > LOOKBACK_S and len(self._recent_frames) > 2:
            self._recent_frames.popleft()
        oldest_time = self._recent_frames[0].time
        self.background.update_homography(frame, self._get_active_keypoints(), oldest_time, is_last_frame)
        self._update_tracklets(sampling_interval_scale=0 if is_last_frame else 1)
        interval_s = MOTION_SEARCH_INTERVAL_S if self._active_tracklets else EMPTY_MOTION_SEARCH_INTERVAL_S
        if frame.time - self._last_search_time >= interval_s and len(self._active_tracklets) < MAX_PERSON_COUNT:
            self._search_for_people(frame, is_shot_start)

    def _update_tracklets(self, sampling_interval_scale: float) -> None:
        """Extend each active tracklet. A person at under half the fastest one's speed is sampled half as often."""
        speeds = (tracklet.speed for tracklet in self._active_tracklets if np.isfinite(tracklet.speed))
        max_speed = max(speeds, default=0)
        for tracklet in list(self._active_tracklets):
            new_frames = [frame for frame in self._recent_frames if frame.time > tracklet.last_inference_time]
            interval_scale = sampling_interval_scale * (2 if tracklet.speed < max_speed / 2 else 1)
            if new_frames and not self._pose_tracker.track_person(tracklet, new_frames, interval_scale):
                self._finish_tracklet(tracklet)
        for first, second in itertools.combinations(self._active_tracklets, 2):
            if first in self._active_tracklets and second in self._active_tracklets:
                self._resolve_conflict(first, second)
        for tracklet in self._active_tracklets:
            tracklet.commit_observations(self.background)

    def _resolve_conflict(self, first: ActiveTracklet, second: ActiveTracklet) -> None:
        """If both tracklets are on one body, finish the one whose mean appearance is less similar to that body."""
        observation, other_observation = first.last_observation, second.last_observation
        is_simultaneous = abs(observation.time - other_observation.time) < MAX_CONFLICT_INTERVAL_S
        if not (is_simultaneous and is_same_body(observation.pose, other_observation.pose)):
            return
        first_distance, second_distance = (
            compute_appearance_distance(tracklet.mean_appearance, observation.appearance_descriptor)
            for tracklet in (first, second)
        )
        switched_tracklet = first if first_distance > second_distance else second
        switched_tracklet.discard_uncommitted_observations()
        self._finish_tracklet(switched_tracklet)

    def _search_for_people(self, frame: DecodedFrame, is_shot_start: bool) -> None:
        is_first_search, self._last_search_time = self._last_search_time == -np.inf, frame.time
        full_frame_box, *tiles = _compute_detection_tiles(frame.size)
        if is_first_search:
            self.background.detect_edges(frame)
            self._last_scan_time = frame.time
            self._detect_in_region(frame, full_frame_box)
            for tile in tiles:
                if is_shot_start or not self._active_tracklets:
                    self._detect_in_region(frame, tile)
            return
        for region in itertools.islice(self._find_motion_regions(frame), MAX_REGIONS_PER_SEARCH):
            detection_box = CropBox(region.x, region.y, region.side * DETECTION_REGION_SCALE)
            if not (self._detect_in_region(frame, detection_box) or self._start_tracklet(frame, region)):
                self._rejected_regions.append((frame.time, region))
        # A slower scan finds static people. It alternates between the full frame and the next tile.
        interval_s = TILE_SCAN_INTERVAL_S if self._active_tracklets else EMPTY_TILE_SCAN_INTERVAL_S
        if frame.time - self._last_scan_time >= interval_s:
            self._last_scan_time, self._scan_count = frame.time, self._scan_count + 1
            next_tile = tiles[self._scan_count // 2 % len(tiles)]
            self._detect_in_region(frame, full_frame_box if self._scan_count % 2 else next_tile)

    def _find_motion_regions(self, frame: DecodedFrame) -> Iterator[CropBox]:
        """Yield the motion regions of `frame` that have not been rejected recently."""
        candidates = (other for other in reversed(self._recent_frames) if frame.time - other.time >= MOTION_BASELINE_S)
        earlier_frame = next(candidates, self._recent_frames[0])
        rejected_boxes = [box for time, box in self._rejected_regions if frame.time - time < REJECTED_REGION_TIMEOUT_S]
        for region in self.background.find_motion_regions(earlier_frame, frame, self._get_active_keypoints()):
            if not any(
                _is_similar_box(region, box, SAME_REGION_OFFSET, SAME_REGION_SCALE_RANGE) for box in rejected_boxes
            ):
                yield region

    def _detect_in_region(self, frame: DecodedFrame, region: CropBox) -> bool:
        """Start a tracklet for each new person in `region`. Return whether there was any."""
        boxes = self._detector.detect_people(frame, region, MIN_DETECTION_SCORE)[:MAX_PERSON_COUNT]
        return sum(self._start_tracklet(frame, box) for box in boxes) > 0

    def _start_tracklet(self, frame: DecodedFrame, box: CropBox) -> bool:
        """Start a tracklet if `box` contains a new person, including their observations in the buffered frames."""
        known_poses = [tracklet.last_observation.pose for tracklet in self._active_tracklets]
        if len(known_poses) >= MAX_PERSON_COUNT or any(
            _is_similar_box(box, pose.box, SAME_PERSON_OFFSET, SAME_PERSON_SCALE_RANGE) for pose in known_poses
        ):
            return False
        if not (observation := self._pose_tracker.detect_new_person(frame, box, known_poses)):
            return False
        oldest_observation, *later_observations = self._track_backward(observation) or [observation]
        tracklet = ActiveTracklet(oldest_observation)
        for later_observation in later_observations:
            tracklet.add_observation(later_observation)
        tracklet.last_inference_time = frame.time
        tracklet.commit_observations(self.background)
        self._active_tracklets.append(tracklet)
        return True

    def _track_backward(self, observation: Observation) -> list[Observation]:
        """The person of `observation`, chronologically, back to where they are lost or belong to another tracklet."""
        tracklet, earlier_frames = ActiveTracklet(observation), list(self._recent_frames)[-2::-1]
        for frame_count in range(1, len(earlier_frames) + 1):
            new_frames = [frame for frame in earlier_frames[:frame_count] if frame.time < tracklet.last_inference_time]
            interval_scale = 0.0 if frame_count == len(earlier_frames) else 1.0  # always observe the oldest frame
            if not self._pose_tracker.track_person(tracklet, new_frames, interval_scale):
                break
            if self._is_already_tracked(tracklet.last_observation):
                tracklet.recent_observations.pop()
                break
        return tracklet.recent_observations[::-1]

    def _is_already_tracked(self, observation: Observation) -> bool:
        """Whether an active or recently finished tracklet is at the position of `observation` at its time."""
        trajectories = [
            (tracklet.observations.times, tracklet.observations.keypoints)
            for tracklet in self._finished_tracklets[-MAX_PERSON_COUNT:]
        ]
        trajectories += [
            tracklet.get_keypoints_since(self._recent_frames[0].time) for tracklet in self._active_tracklets
        ]
        pose = observation.pose
        for times, keypoints in trajectories:
            if len(times) and times[0] <= observation.time <= times[-1]:
                centroid = keypoints[np.abs(times - observation.time).argmin()].mean(axis=0)
                if compute_norms(centroid - pose.keypoints.mean(axis=0)) < SAME_CENTROID_OFFSET * pose.box.side:
                    return True
        return False

    def _get_active_keypoints(self) -> list[Array]:
        return [tracklet.last_observation.pose.keypoints for tracklet in self._active_tracklets]

    def _finish_tracklet(self, tracklet: ActiveTracklet) -> None:
        tracklet.commit_observations(self.background)
        self._active_tracklets.remove(tracklet)
        self._finished_tracklets.append(tracklet.to_tracklet())
        # Search for the lost person immediately. An even count makes the next scan cover the full frame.
        self._last_search_time = min(self._last_search_time, self._recent_frames[-1].time - MOTION_SEARCH_INTERVAL_S)
        self._last_scan_time, self._scan_count = -np.inf, self._scan_count // 2 * 2

    def _finish_shot(self) -> None:
        self._update_tracklets(sampling_interval_scale=0)
        for tracklet in list(self._active_tracklets):
            self._finish_tracklet(tracklet)
        self._recent_frames.clear()
        self._last_search_time = -np.inf


def _is_similar_box(box: CropBox, reference_box: CropBox, max_offset: float, scale_range: tuple[float, float]) -> bool:
    """Whether `box` is within `max_offset` and `scale_range`, both relative to the side of `reference_box`."""
    return bool(
        compute_norms(box.center - reference_box.center) < max_offset * reference_box.side
        and scale_range[0] < box.side / reference_box.side < scale_range[1]
    )


def _compute_detection_tiles(frame_size: tuple[int, int]) -> list[CropBox]:
    """Overlapping squares that cover the frame at each of `TILE_ZOOM_FACTORS`, the central ones first."""
    frame_center, tiles = np.array(frame_size) / 2, []
    for side in max(frame_size) / TILE_ZOOM_FACTORS:
        stride_counts = (np.array(frame_size) - side) / (TILE_STRIDE_RATIO * side)
        tile_counts = np.maximum(1, np.ceil(stride_counts + 0.95)).astype(int)  # a 5% remainder adds no tile
        xs, ys = (
            np.linspace(side / 2, extent - side / 2, tile_count) if tile_count > 1 else [extent / 2]
            for extent, tile_count in zip(frame_size, tile_counts, strict=True)
        )
        boxes = (CropBox(x, y, side) for x in xs for y in ys)
        tiles += sorted(boxes, key=lambda box: compute_norms(box.center - frame_center))
    return tiles
