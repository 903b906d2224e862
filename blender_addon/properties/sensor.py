"""The settings of the Sensor Log panel."""

from math import inf
from typing import Any, cast

import bpy
from bpy.props import BoolProperty, EnumProperty, FloatProperty, PointerProperty, StringProperty

from ...core.errors import PiyingError
from ...core.sensor.settings import TIME_UNITS, UNITS, LogSettings
from .path_options import STORED_PATH_OPTIONS

# Blender stores these numbers.
_UNIT_NUMBERS = {"m/s2": 1, "g": 2, "mg": 3}
_TIME_UNIT_NUMBERS = {"s": 1, "ms": 2, "us": 3, "ns": 4, "min": 5, "h": 6, "d": 7}


def _is_curve(_: object, candidate: bpy.types.ID) -> bool:
    return isinstance(candidate, bpy.types.Object) and candidate.type == "CURVE"


def _list_unit_items(units: dict[str, float], numbers: dict[str, int]) -> list[tuple[str, str, str, int]]:
    return [("AUTO", "Automatic", "Detect it from the file", 0), *((name, name, "", numbers[name]) for name in units)]


class SensorProperties(bpy.types.PropertyGroup):
    path: EnumProperty(
        name="Path",
        description="The route to follow. An accelerometer does not record one",
        items=[
            ("STRAIGHT", "Straight", "Straight ahead from the origin", 0),
            ("IN_PLACE", "In Place", "On the spot, as on a treadmill", 1),
            ("CURVE", "Curve", "Along a curve. A closed one loops", 2),
        ],
    )
    curve: PointerProperty(name="Curve", description="The curve to follow", type=bpy.types.Object, poll=_is_curve)
    ends: EnumProperty(
        name="At the End",
        description="What happens at the end of an open curve",
        items=[("STOP", "Stop", "Stand there", 0), ("TURN", "Turn Back", "Reverse direction at each end", 1)],
    )
    pocket: EnumProperty(
        name="Pocket",
        description="The leg that carried the phone",
        items=[("LEFT", "Left", "", 0), ("RIGHT", "Right", "", 1)],
        default="RIGHT",
    )
    stairs: BoolProperty(name="Steps and Seats", description="Add boxes under the feet on stairs, and under a sitter")
    model: EnumProperty(
        name="Model",
        items=[
            ("DEFAULT", "Default", "For any phone, any way up, with or without gravity", 0),
            ("PAPER", "Paper", "The paper's two-layer LSTM, for an upright Android phone only", 1),
            ("OWN", "Your Own", "A model from `piying train`", 2),
        ],
    )
    model_file: StringProperty(
        name="Model File",
        description="An .onnx file from `piying train`",
        subtype="FILE_PATH",
        options=STORED_PATH_OPTIONS,
    )
    use_activity: BoolProperty(name="Use Activity", description="Take the labels from the file's own activity column")
    person: StringProperty(name="Person", description="Whose rows to read, where a file holds several people")
    columns: StringProperty(
        name="Columns", description="x,y,z or time,x,y,z, as names or numbers from 1. Empty finds them"
    )
    units: EnumProperty(name="Units", description="Of the acceleration", items=_list_unit_items(UNITS, _UNIT_NUMBERS))
    time_unit: EnumProperty(
        name="Time Unit", description="Of the timestamps", items=_list_unit_items(TIME_UNITS, _TIME_UNIT_NUMBERS)
    )
    rate: FloatProperty(name="Rate", description="Samples per second, for a file with no usable times", min=0)
    start: FloatProperty(name="Start", description="Seconds into the log at which to start", min=0)
    end: FloatProperty(name="End", description="Seconds into the log at which to stop; 0 reads it all", min=0)
    longest_gap: FloatProperty(name="Longest Gap", description="Shorten gaps to this many seconds; 0 keeps them", min=0)

    def to_log_settings(self) -> LogSettings:
        if self.model == "OWN" and not self.model_file:
            raise PiyingError("Choose the Model File, or another Model.")
        return LogSettings(
            person=self.person,
            columns=self.columns,
            units=self.units.replace("AUTO", ""),
            time_unit=self.time_unit.replace("AUTO", ""),
            rate=self.rate,
            start=self.start,
            end=self.end or inf,
            longest_gap=self.longest_gap or inf,
            use_activity=self.use_activity,
            model=bpy.path.abspath(self.model_file) if self.model == "OWN" else self.model.lower(),
        )


def get_sensor_properties(context: bpy.types.Context) -> SensorProperties:
    return cast(Any, context.scene).piying_sensor


CLASSES = (SensorProperties,)


def register() -> None:
    cast(Any, bpy.types.Scene).piying_sensor = PointerProperty(type=SensorProperties)


def unregister() -> None:
    del cast(Any, bpy.types.Scene).piying_sensor
