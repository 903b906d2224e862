"""Typed access to the properties that `blender_addon/properties` registers on Blender's types. Imports no numpy.

The protocols list only what this package uses. Their attribute names are stored in .blend files.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol, TypeVar, cast

import bpy

from ...core.pose.settings import CaptureSettings
from ...core.retarget.settings import RetargetSettings

Item_co = TypeVar("Item_co", covariant=True)


class PropertyCollection(Protocol[Item_co]):
    """The value of a `CollectionProperty`."""

    def __iter__(self) -> Iterator[Item_co]: ...
    def __len__(self) -> int: ...
    def __getitem__(self, index: int) -> Item_co: ...
    def get(self, name: str) -> Item_co | None: ...
    def add(self) -> Item_co: ...
    def remove(self, index: int) -> None: ...
    def move(self, source_index: int, target_index: int) -> None: ...
    def clear(self) -> None: ...


class SegmentItem(Protocol):
    stored_label: str
    stored_start: float  # action frames
    stored_end: float  # exclusive
    confidence: float
    origin: str  # "MODEL", "SENSOR" or "USER"

    @property
    def id_data(self) -> Any:
        """The action that owns the segment."""


class StoredLabels(Protocol):
    """`Action.piying_labels`."""

    version: int  # 0 if the action was never labeled
    active_index: int
    segments: PropertyCollection[SegmentItem]  # sorted by time
    removed: PropertyCollection[SegmentItem]  # ranges that the user cleared, and that classification leaves empty

    def notify_changed(self) -> None: ...


class FrameRangeItem(Protocol):
    start: int  # action frames
    end: int  # inclusive


class CorrectionItem(FrameRangeItem, Protocol):
    kind: str


class StoredCapture(Protocol):
    """`Action.piying_take`."""

    version: int
    track: bytes  # `Track.to_bytes`, compressed with zlib
    has_thumbnails: bool  # whether `track` still contains the person thumbnails of version 1
    video_name: str
    first_frame: int
    rate: float  # the scene's frame rate when the keyframes were generated
    everyone: bool
    place: int  # the person's index among the solved motions
    foot_lock: float
    camera: bpy.types.Object | None
    fingerprint: str  # identifies the capture's markers; in version 1, also the keyframe checksum
    camera_fingerprint: str  # version 1 only: the checksum of the camera's keyframes
    corrections: PropertyCollection[CorrectionItem]
    low_confidence_ranges: PropertyCollection[FrameRangeItem]
    rig_matrix: Sequence[float]  # [16], row-major: the world matrix for which the keyframes are computed
    mannequin_height: float  # meters; 0 if the rig is not a mannequin

    def get_solve_options(self) -> dict[str, Any]: ...
    def store_settings(self, settings: CaptureSettings) -> None: ...
    def get_retarget_settings(self) -> RetargetSettings: ...
    def store_retarget_settings(self, settings: RetargetSettings) -> None: ...


class BoneMapItem(Protocol):
    name: str  # of the joint
    bone: str

    def find_bone_name(self) -> str: ...


class StoredBoneMap(Protocol):
    """`Object.piying_map`."""

    version: int
    rows: PropertyCollection[BoneMapItem]


class MarkerProperties(Protocol):
    """The properties that are registered on `TimelineMarker`."""

    piying_label: bool  # whether the marker shows a label
    piying_take: str  # the `fingerprint` of the capture that added the marker
    piying_generated: str  # the frame and name with which it was generated


def get_stored_labels(action: bpy.types.Action) -> StoredLabels:
    return cast(Any, action).piying_labels


def get_stored_capture(action: bpy.types.Action) -> StoredCapture:
    return cast(Any, action).piying_take


def is_capture(action: bpy.types.Action) -> bool:
    """Before Blender 5.0, `Action.piying_take` shares its storage with a puppet's custom property of that name."""
    return action.is_property_set("piying_take") and get_stored_capture(action).rate > 0


def get_stored_bone_map(armature: bpy.types.Object) -> StoredBoneMap:
    return cast(Any, armature).piying_map


def is_bone_map_registered(armature: bpy.types.Object) -> bool:
    """False in a script that has not registered the add-on."""
    return hasattr(armature, "piying_map")


def get_marker_properties(marker: bpy.types.TimelineMarker) -> MarkerProperties:
    return cast(MarkerProperties, marker)


def read_panel_retarget_settings(scene: bpy.types.Scene) -> RetargetSettings:
    """The Character panel's settings. Only for the documented default of `perform`."""
    return cast(Any, scene).piying_retarget.to_settings()
