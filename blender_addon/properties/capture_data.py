"""What a captured action stores for Solve Again: its track, settings and corrections."""

from typing import Any, cast

import bpy
from bpy.app.handlers import persistent
from bpy.props import (
    BoolProperty,
    CollectionProperty,
    EnumProperty,
    FloatProperty,
    FloatVectorProperty,
    IntProperty,
    PointerProperty,
    StringProperty,
)

from ...core.pose.settings import CORRECTION_LABELS
from ...core.retarget.settings import MAX_TOLERANCE_MM, RetargetSettings
from ..scene.stored_properties import is_capture
from .capture import SolveOptions
from .retarget import ROOT_MODE_ITEMS, START_MODE_ITEMS

# Blender stores these numbers.
_CORRECTION_NUMBERS = {
    "PLANT_LEFT": 0,
    "PLANT_RIGHT": 1,
    "LIFT_LEFT": 2,
    "LIFT_RIGHT": 3,
    "SWAP": 4,
    "SWAP_LEGS": 5,
    "BRIDGE": 6,
}
CORRECTION_ITEMS = [(kind, label, "", _CORRECTION_NUMBERS[kind]) for kind, label in CORRECTION_LABELS.items()]


class CaptureFrameRange(bpy.types.PropertyGroup):
    start: IntProperty(name="First Frame", description="In the action's frames")
    end: IntProperty(name="Last Frame", description="In the action's frames")


class CaptureCorrection(bpy.types.PropertyGroup):
    kind: EnumProperty(name="Correction", items=CORRECTION_ITEMS)
    start: IntProperty(name="First Frame", description="In the action's frames")
    end: IntProperty(name="Last Frame", description="In the action's frames")


class CaptureData(SolveOptions, bpy.types.PropertyGroup):
    version: IntProperty()  # 0 on an action that is not a capture
    track: StringProperty(subtype="BYTE_STRING")
    video_name: StringProperty()
    first_frame: IntProperty()
    rate: FloatProperty()
    place: IntProperty()  # the person's index among the solved motions
    camera: PointerProperty(type=bpy.types.Object)
    fingerprint: StringProperty()  # identifies the capture's markers; in version 1, also the checksum of its keyframes
    camera_fingerprint: StringProperty()  # version 1 only
    corrections: CollectionProperty(type=CaptureCorrection)
    has_thumbnails: BoolProperty(default=True)  # whether `track` still contains the person thumbnails of version 1
    low_confidence_ranges: CollectionProperty(type=CaptureFrameRange)
    rig_matrix: FloatVectorProperty(size=16)  # the world matrix, row by row, for which the keyframes are computed
    mannequin_height: FloatProperty()  # the performer's height that the mannequin has now; 0 on the artist's character
    root_motion: EnumProperty(name="Root Motion", items=ROOT_MODE_ITEMS)
    start_position: EnumProperty(name="Start", items=START_MODE_ITEMS)
    plant_feet: BoolProperty(
        name="Plant Feet", description="Bend the legs so that planted feet do not slide", default=True
    )
    tolerance_mm: FloatProperty(
        name="Tolerance (mm)",
        description="The maximum joint displacement of key reduction. 0 keys every frame",
        min=0,
        max=MAX_TOLERANCE_MM,
        precision=1,
    )

    def get_retarget_settings(self) -> RetargetSettings:
        return RetargetSettings(self.root_motion, self.start_position, self.plant_feet, self.tolerance_mm)

    def store_retarget_settings(self, settings: RetargetSettings) -> None:
        self.root_motion, self.start_position = settings.root, settings.start
        self.plant_feet, self.tolerance_mm = settings.plant_feet, settings.tolerance_mm


def get_capture_data(action: bpy.types.Action) -> CaptureData:
    return cast(Any, action).piying_take


@persistent
def _remove_thumbnails_before_save(*_: Any) -> None:
    if any(is_capture(action) and get_capture_data(action).has_thumbnails for action in bpy.data.actions):
        from ..scene.capture.migration import remove_stored_thumbnails

        remove_stored_thumbnails()


CLASSES = (CaptureFrameRange, CaptureCorrection, CaptureData)


def register() -> None:
    cast(Any, bpy.types.Action).piying_take = PointerProperty(type=CaptureData)
    cast(Any, bpy.types.TimelineMarker).piying_take = StringProperty(
        description="The fingerprint of the capture that set this marker"
    )
    bpy.app.handlers.save_pre.append(_remove_thumbnails_before_save)


def unregister() -> None:
    bpy.app.handlers.save_pre.remove(_remove_thumbnails_before_save)
    del cast(Any, bpy.types.Action).piying_take, cast(Any, bpy.types.TimelineMarker).piying_take
