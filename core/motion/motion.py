"""Skeletal animation in meters and seconds, Z up, with the ground at z = 0."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import Array, normalize_vectors
from . import quaternions
from .skeleton import Skeleton

GRAVITY_M_PER_S2 = 9.81
LOW_CONFIDENCE_THRESHOLD = 0.3  # a frame whose `Motion.confidence` is below this needs the artist's review
_FRAME_TOLERANCE = 1e-6  # frames: absorbs the rounding error of time * frame rate
_MIN_RESAMPLING_DRIFT = 1e-3  # frames over the whole duration: two frame rates that differ by less are equal


@dataclass(frozen=True)
class Segment:
    """A labeled time range, in seconds from the motion's first frame."""

    start: float
    end: float
    label: str
    confidence: float = 1.0


@dataclass(frozen=True, eq=False)
class Camera:
    """The camera that filmed a motion. As in Blender, it looks along its -Z axis, with +Y up."""

    position: Array  # [frame_count, 3], meters
    rotation: Array  # [frame_count, 4]
    focal_mm: float  # for a sensor whose longer side is 36 mm
    size: tuple[int, int]  # width and height of the upright frame, pixels


@dataclass(frozen=True, eq=False)
class Motion:
    skeleton: Skeleton
    rate: float  # frames per second
    root: Array  # [frame_count, 3]: the position of the hips
    rotations: Array  # [frame_count, joint_count, 4]: relative to the parent joint; identity is the T-pose
    contacts: Array  # [frame_count, 4], bool: which of CONTACT_JOINTS are planted
    confidence: Array  # [frame_count], 0 to 1
    # (start, end) in seconds of each range without data. A cut has start == end. The pose may jump at `end`.
    gaps: tuple[tuple[float, float], ...] = ()
    segments: tuple[Segment, ...] = ()
    camera: Camera | None = None
    start: float = 0.0  # the time of the first frame in the source, seconds

    @property
    def frames(self) -> int:
        """The frame count."""
        return len(self.root)

    @property
    def times(self) -> Array:
        return np.arange(self.frames) / self.rate

    @property
    def duration(self) -> float:
        """Seconds, including the duration of the last frame."""
        return self.frames / self.rate

    @cached_property
    def _world_transforms(self) -> tuple[Array, Array]:
        return self.skeleton.compute_world_transforms(self.root, self.rotations)

    @property
    def positions(self) -> Array:
        """[frame_count, joint_count, 3], in world space."""
        return self._world_transforms[0]

    @property
    def world_rotations(self) -> Array:
        """[frame_count, joint_count, 4], relative to the T-pose."""
        return self._world_transforms[1]

    @property
    def discontinuity_indices(self) -> Array:
        """The index of the first frame after each gap or cut."""
        gap_ends = np.array([end for _, end in self.gaps])
        frame_indices = np.ceil(gap_ends * self.rate - _FRAME_TOLERANCE).astype(int)
        return np.unique(frame_indices[(frame_indices > 0) & (frame_indices < self.frames)])

    def select_frames(self, indices: Array | slice) -> "Motion":
        """Index every per-frame array, including the camera's. `gaps`, `segments` and `start` are not adjusted."""
        camera = self.camera
        return replace(
            self,
            root=self.root[indices],
            rotations=self.rotations[indices],
            contacts=self.contacts[indices],
            confidence=self.confidence[indices],
            camera=camera and replace(camera, position=camera.position[indices], rotation=camera.rotation[indices]),
        )

    def resample(self, frame_rate: float) -> "Motion":
        """Convert to `frame_rate`, preserving the duration."""
        if abs(frame_rate - self.rate) * self.duration < _MIN_RESAMPLING_DRIFT:
            return replace(self, rate=frame_rate)
        frame_count = max(1, round(self.duration * frame_rate))
        return self.sample_at_times(np.arange(frame_count) / frame_rate, frame_rate)

    def sample_at_times(self, times: Array, frame_rate: float) -> "Motion":
        """Return a motion at `frame_rate` with one frame for each of `times`. No sample blends across a gap or cut."""
        fractional_indices = np.clip(times * self.rate, 0, self.frames - 1)
        lower_indices = (fractional_indices + _FRAME_TOLERANCE).astype(int)
        fractions = fractional_indices - lower_indices
        run_boundaries = np.r_[0, self.discontinuity_indices, self.frames]
        run_ends = np.searchsorted(run_boundaries, lower_indices, side="right")
        tap_indices = np.clip(
            lower_indices + np.arange(-1, 3)[:, None], run_boundaries[run_ends - 1], run_boundaries[run_ends] - 1
        )
        tap_weights = compute_catmull_rom_weights(fractions)

        def interpolate_values(values: Array) -> Array:
            taps = zip(tap_weights, tap_indices, strict=True)
            return np.asarray(sum(np.einsum("f,f...->f...", weights, values[indices]) for weights, indices in taps))

        def interpolate_rotations(rotations: Array) -> Array:
            return normalize_vectors(interpolate_values(quaternions.make_continuous(rotations)))

        camera = self.camera and replace(
            self.camera,
            position=interpolate_values(self.camera.position),
            rotation=interpolate_rotations(self.camera.rotation),
        )
        is_on_frame = (fractions < _FRAME_TOLERANCE)[:, None]
        return replace(
            self,
            rate=frame_rate,
            root=interpolate_values(self.root),
            rotations=interpolate_rotations(self.rotations),
            contacts=self.contacts[tap_indices[1]] & (self.contacts[tap_indices[2]] | is_on_frame),
            confidence=interpolate_values(self.confidence).clip(0, 1),
            camera=camera,
        )

    def remove_root_translation(self) -> "Motion":
        """Subtract the horizontal root translation from the root and the camera, which then still matches the shot."""
        translation = self.root * (1, 1, 0)
        camera = self.camera and replace(self.camera, position=self.camera.position - translation)
        return replace(self, root=self.root - translation, contacts=np.zeros_like(self.contacts), camera=camera)


def compute_catmull_rom_weights(fractions: Array) -> Array:
    """[4, n]: the weights of four consecutive samples, at `fractions` [n] of the interval between the inner two."""
    basis = np.array([[0, -1, 2, -1], [2, 0, -5, 3], [0, 1, 4, -3], [0, 0, -1, 1]])
    return basis @ np.array([fractions**0, fractions, fractions**2, fractions**3]) / 2
