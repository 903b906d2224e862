"""The capture settings as Blender properties, shared by the panel, the operators and stored captures."""

from pathlib import Path
from typing import Any, cast

import bpy
from bpy.props import BoolProperty, EnumProperty, FloatProperty, IntProperty, PointerProperty, StringProperty

from ...core.pose.settings import FOCAL_RANGE_MM, HEIGHT_RANGE_M, SMOOTHING_RANGE, CaptureSettings
from ..scene.state import get_scene_frame_rate
from .path_options import STORED_PATH_OPTIONS


class SolveOptions:
    """Mixin: the settings that can change without tracking again."""

    person: IntProperty(
        name="Person", description="The person's number, from 1. 0 selects the most active person in full view", min=0
    )
    everyone: BoolProperty(name="Everyone", description="A rig for each person, on one floor")
    height: FloatProperty(
        name="Height",
        description="The performer's height",
        default=CaptureSettings.height,
        min=HEIGHT_RANGE_M[0],
        max=HEIGHT_RANGE_M[1],
        unit="LENGTH",
        precision=3,
    )
    focal_mm: FloatProperty(
        name="Focal Length",
        description="Full-frame equivalent, in millimetres. 0 assumes a phone's main camera",
        min=0,
        max=FOCAL_RANGE_MM[1],
        precision=0,
        step=100,
    )
    in_place: BoolProperty(name="In Place", description="Remove the horizontal root motion")
    smoothing: FloatProperty(
        name="Smoothing",
        description="0 disables smoothing. The default preserves fast motion",
        default=CaptureSettings.smoothing,
        min=0,
        max=SMOOTHING_RANGE[1],
    )
    foot_lock: FloatProperty(
        name="Foot Locking",
        description="How firmly planted feet are held",
        default=CaptureSettings.foot_lock,
        min=0,
        max=1,
        subtype="FACTOR",
    )

    def get_solve_options(self) -> dict[str, Any]:
        """Keyword arguments for `CaptureSettings`."""
        return {
            "person": self.person or None,
            "height": self.height,
            "focal_mm": self.focal_mm or None,
            "in_place": self.in_place,
            "smoothing": self.smoothing,
            "foot_lock": self.foot_lock,
        }

    def store_settings(self, settings: CaptureSettings) -> None:
        self.person, self.height, self.focal_mm = settings.person or 0, settings.height, settings.focal_mm or 0
        self.in_place, self.smoothing, self.foot_lock = settings.in_place, settings.smoothing, settings.foot_lock


class CaptureOptions(SolveOptions):
    """Mixin: all the settings of a capture."""

    start: FloatProperty(name="Start", description="Seconds into the video", min=0, unit="TIME_ABSOLUTE")
    end: FloatProperty(name="End", description="Seconds into the video. 0 is its end", min=0, unit="TIME_ABSOLUTE")
    quality: EnumProperty(
        name="Quality",
        items=[
            ("FAST", "Fast", "Skip frames where the motion allows it", 0),
            (
                "BEST",
                "Best",
                "Every frame, mirrored too, with the heavy model if there is one. Several times slower",
                1,
            ),
        ],
    )
    model_folder: StringProperty(
        name="Heavy Model",
        description="A folder that holds pose_landmark_heavy.tflite",
        subtype="DIR_PATH",
        options=STORED_PATH_OPTIONS,
    )

    def to_settings(self, scene: bpy.types.Scene) -> CaptureSettings:
        return CaptureSettings(
            start=self.start,
            end=self.end or None,
            best=self.quality == "BEST",
            model_folder=Path(bpy.path.abspath(self.model_folder)) if self.model_folder else None,
            sequence_rate=get_scene_frame_rate(scene),
            **self.get_solve_options(),
        )

    def draw_options(self, layout: bpy.types.UILayout) -> None:
        layout.use_property_split, layout.use_property_decorate = True, False
        time_column = layout.column(align=True)
        time_column.prop(self, "start")
        time_column.prop(self, "end", text="End" if self.end else "End (whole)")
        layout.row().prop(self, "quality", expand=True)
        if self.quality == "BEST":
            layout.prop(self, "model_folder")
        draw_solve_options(self, layout)


def draw_solve_options(options: SolveOptions, layout: bpy.types.UILayout) -> None:
    column = layout.column()
    column.use_property_split, column.use_property_decorate = True, False
    column.prop(options, "height")
    column.prop(options, "focal_mm", text="Focal Length" if options.focal_mm else "Focal (phone)")
    column.prop(options, "smoothing")
    column.prop(options, "foot_lock")
    column.prop(options, "in_place")


OPTION_NAMES = (*SolveOptions.__annotations__, *CaptureOptions.__annotations__)


def _reset_person(properties: Any, _: bpy.types.Context) -> None:
    properties.person = 0


class CaptureProperties(CaptureOptions, bpy.types.PropertyGroup):
    filepath: StringProperty(
        name="Video",
        description="A video, or one frame of an image sequence",
        subtype="FILE_PATH",
        options=STORED_PATH_OPTIONS,
        update=_reset_person,
    )


def get_capture_properties(context: bpy.types.Context) -> CaptureProperties:
    return cast(Any, context.scene).piying_capture


CLASSES = (CaptureProperties,)


def register() -> None:
    cast(Any, bpy.types.Scene).piying_capture = PointerProperty(type=CaptureProperties)


def unregister() -> None:
    del cast(Any, bpy.types.Scene).piying_capture
