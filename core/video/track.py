"""`Track`: everything that is extracted from a video's pixels. Times are seconds from the video's first frame."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..format_version import check_format_version

FORMAT_VERSION = 1
TIME_TOLERANCE_S = 1e-4  # timestamps that differ by less belong to the same frame


@dataclass(frozen=True, eq=False)
class PersonObservations:
    """One person, on the n frames on which the landmark model was run for them."""

    times: Array  # [n]
    keypoints: Array  # [n, keypoints, 2], pixels, in the order of KEYPOINT_NAMES
    depth: Array  # [n, keypoints], meters behind the hips: the model's approximate estimate
    visibility: Array  # [n, keypoints], 0 to 1; 0 outside the frame
    keypoint_confidence: Array  # [n, keypoints], 0 to 1: the heatmap's peak
    pixels_per_meter: Array  # [n]: the approximate image scale at the person
    # [n, main keypoints, 2], 0 to 1: the change since the previous observation, for a patch that is fixed to the
    # background and for one that follows the keypoint
    hog3d_change: Array
    hand_landmarks: Array  # [n, 2, 21, 3], meters along the camera's axes; NaN where a hand was not observed

    def __getitem__(self, selection: Array) -> "PersonObservations":
        """The observations at `selection`, an index array or a boolean mask."""
        return PersonObservations(*(getattr(self, field.name)[selection] for field in fields(self)))

    @classmethod
    def concatenate(cls, parts: Sequence["PersonObservations"]) -> "PersonObservations":
        """Merge `parts` in chronological order. Of observations with equal times, the first is kept."""
        merged = cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))
        return merged[np.unique(merged.times, return_index=True)[1]]

    def to_arrays(self, key_prefix: str) -> dict[str, Array]:
        """Serialize with the keys of format version 1."""
        return {
            key_prefix + "times": self.times,
            key_prefix + "points": self.keypoints,
            key_prefix + "depth": self.depth,
            key_prefix + "visibility": self.visibility,
            key_prefix + "sharpness": self.keypoint_confidence,
            key_prefix + "metre": self.pixels_per_meter,
            key_prefix + "change": self.hog3d_change,
            key_prefix + "hands": self.hand_landmarks,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], key_prefix: str) -> "PersonObservations":
        return cls(
            times=arrays[key_prefix + "times"],
            keypoints=arrays[key_prefix + "points"],
            depth=arrays[key_prefix + "depth"],
            visibility=arrays[key_prefix + "visibility"],
            keypoint_confidence=arrays[key_prefix + "sharpness"],
            pixels_per_meter=arrays[key_prefix + "metre"],
            hog3d_change=arrays[key_prefix + "change"],
            hand_landmarks=arrays[key_prefix + "hands"],
        )


@dataclass(frozen=True, eq=False)
class Track:
    """The people, cuts and background motion of a video from `start` to `end`."""

    size: tuple[int, int]  # upright width and height, pixels
    frame_rate: float  # the video's nominal frames per second
    start: float
    end: float
    cuts: Array  # [cuts]: the time at which each new shot starts
    background_times: Array  # [m]
    background_correspondences: Array  # [m, (previous, current), 4, 2], pixels: four points' motion up to each time
    edge_times: Array  # [k]
    edges: Array  # [k, 2, 2], pixels: the endpoints of line segments, detected at the start of each shot and chunk
    people: tuple[PersonObservations, ...]  # by decreasing motion score
    person_thumbnails: Array  # [people, side, side, 3], 8-bit RGB; side is 0 after `remove_thumbnails`

    def select_time_range(self, start: float, end: float) -> "Track":
        """Keep the observations with `start` <= time < `end`. People keep their indices, even with no observation."""
        people = tuple(
            person[(person.times >= start - TIME_TOLERANCE_S) & (person.times < end - TIME_TOLERANCE_S)]
            for person in self.people
        )
        return replace(self, start=start, end=end, people=people)

    def find_shot_bounds(self, time: float) -> tuple[float, float]:
        """The cuts before and after `time`; infinite where there is none."""
        bounds = np.r_[-np.inf, self.cuts, np.inf]
        next_index = np.searchsorted(bounds, time, side="right")
        return float(bounds[next_index - 1]), float(bounds[next_index])

    def remove_thumbnails(self) -> "Track":
        """A copy that contains no image of anyone, for storing in a file that may be shared."""
        return replace(self, person_thumbnails=np.empty((len(self.people), 0, 0, 3), np.uint8))

    def to_bytes(self) -> bytes:
        """Serialize as an npz archive with the keys of format version 1."""
        arrays: dict[str, Any] = {
            "version": FORMAT_VERSION,
            "size": self.size,
            "rate": self.frame_rate,
            "start": self.start,
            "end": self.end,
            "cuts": self.cuts,
            "drift_times": self.background_times,
            "drift": self.background_correspondences,
            "edge_times": self.edge_times,
            "edges": self.edges,
            "portraits": self.person_thumbnails,  # its length is the stored person count
        }
        for person_index, person in enumerate(self.people):
            arrays |= person.to_arrays(f"{person_index}/")
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Track":
        arrays = np.load(io.BytesIO(data))
        check_format_version(arrays["version"].item(), FORMAT_VERSION, "This capture's track")
        width, height = arrays["size"].tolist()
        person_thumbnails = arrays["portraits"]
        return cls(
            size=(width, height),
            frame_rate=float(arrays["rate"]),
            start=float(arrays["start"]),
            end=float(arrays["end"]),
            cuts=arrays["cuts"],
            background_times=arrays["drift_times"],
            background_correspondences=arrays["drift"],
            edge_times=arrays["edge_times"],
            edges=arrays["edges"],
            people=tuple(
                PersonObservations.from_arrays(arrays, f"{person_index}/")
                for person_index in range(len(person_thumbnails))
            ),
            person_thumbnails=person_thumbnails,
        )
