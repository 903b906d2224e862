"""The labels that an action stores, and the handlers that synchronize the timeline markers with them."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, cast

import bpy
from bpy.app.handlers import persistent
from bpy.props import BoolProperty, CollectionProperty, EnumProperty, FloatProperty, IntProperty, StringProperty

from ...core.errors import PiyingError
from ...core.labels.label_set import LABEL_COLORS
from ..scene.accessors import require
from ..scene.labels.active_action import find_labeled_object
from ..scene.modal_state import POLL_INTERVAL_S, is_modal_edit_running
from ..scene.stored_properties import get_marker_properties, is_capture

ORIGIN_ITEMS = [
    ("MODEL", "Recognised", "Found by the classifier. Labelling again replaces it", "BLANK1", 0),
    ("SENSOR", "From a Sensor", "Found in a sensor log. Labelling again keeps it", "FORCE_HARMONIC", 1),
    ("USER", "Edited", "Made, changed or imported by you. Labelling again keeps it", "USER", 2),
]
# By a scene's `session_uid`, the segments that its markers and bands show.
displayed_segments: dict[int, list[Any]] = {}


def refresh_markers(scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer, force: bool = False) -> None:
    """Update the label markers. Unless `force` is set, this does nothing while the segments are unchanged."""
    active_object = view_layer.objects.active
    has_label_markers = any(get_marker_properties(marker).piying_label for marker in scene.timeline_markers)
    if not find_labeled_object(active_object) and not has_label_markers:
        displayed_segments.pop(scene.session_uid, None)
        return  # before the import, so that a file with no labels never loads numpy
    from ..scene.labels.markers import read_scene_segments, set_label_markers

    segments = read_scene_segments(active_object, follow_keyframes=False)
    if force or segments != displayed_segments.get(scene.session_uid):
        displayed_segments[scene.session_uid] = segments
        if scene.is_editable:
            set_label_markers(scene, segments)
        for window in bpy.context.window_manager.windows:
            for area in window.screen.areas:
                area.tag_redraw()


def _refresh_active_scene(force: bool = False) -> None:
    if bpy.context.scene and bpy.context.view_layer:
        refresh_markers(bpy.context.scene, bpy.context.view_layer, force)


def _create_accessors(field_name: str, edit_function_name: str) -> dict[str, Callable[..., Any]]:
    """The `get` and `set` of a property that reads `field_name`, and writes through a function of `segment_edits`."""

    def set_value(segment: bpy.types.PropertyGroup, value: Any) -> None:
        from ..scene.labels import segment_edits

        getattr(segment_edits, edit_function_name)(segment, value)

    return {"get": lambda segment: getattr(segment, field_name), "set": set_value}


class PiyingSegment(bpy.types.PropertyGroup):
    stored_label: StringProperty()
    stored_start: FloatProperty()
    stored_end: FloatProperty()
    confidence: FloatProperty(name="Confidence", min=0, max=1, default=1, subtype="FACTOR")
    origin: EnumProperty(name="Origin", items=ORIGIN_ITEMS)
    label: StringProperty(
        name="Label",
        description="A built-in label, or any name",
        search=lambda segment, context, search_text: list(LABEL_COLORS),
        options=set(),
        **_create_accessors("stored_label", "rename_segment"),
    )
    start: FloatProperty(
        name="Start",
        description="The action's frame at which this begins. A neighbour that touches it follows",
        step=100,
        precision=0,
        options=set(),
        **_create_accessors("stored_start", "move_segment_start"),
    )
    end: FloatProperty(
        name="End",
        description="The action's frame at which this is over. A neighbour that touches it follows",
        step=100,
        precision=0,
        options=set(),
        **_create_accessors("stored_end", "move_segment_end"),
    )


class PiyingLabels(bpy.types.PropertyGroup):
    version: IntProperty()
    segments: CollectionProperty(type=PiyingSegment)  # sorted by time
    removed: CollectionProperty(type=PiyingSegment)  # ranges that the user cleared; classification leaves them empty
    active_index: IntProperty(name="Segment", min=0, options=set())

    def notify_changed(self) -> None:
        if self.id_data.users > self.id_data.use_fake_user:  # otherwise nothing plays the action
            _refresh_active_scene(force=True)


def get_label_properties(action: bpy.types.Action) -> PiyingLabels:
    return cast(Any, action).piying_labels


def _retime_labels(actions: Iterable[bpy.types.Action]) -> None:
    for action in actions:
        if get_label_properties(action).segments or is_capture(action):
            from ..scene.generated.retiming import follow_moved_keyframes

            with suppress(PiyingError):  # an action from a newer version is left alone
                follow_moved_keyframes(action)


def _retime_after_transform() -> float | None:
    """A timer. Following each step of an interactive transform would accumulate rounding errors."""
    if is_modal_edit_running():
        return POLL_INTERVAL_S
    _retime_labels(bpy.data.actions)
    _refresh_active_scene()
    return None


@persistent
def _on_depsgraph_update(scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
    if depsgraph.mode != "VIEWPORT":
        return
    if depsgraph.id_type_updated("ACTION"):
        if not is_modal_edit_running():
            blocks = [update.id.original for update in depsgraph.updates]
            _retime_labels(block for block in blocks if isinstance(block, bpy.types.Action))
        elif not bpy.app.timers.is_registered(_retime_after_transform):
            bpy.app.timers.register(_retime_after_transform, first_interval=POLL_INTERVAL_S)
    refresh_markers(scene, require(depsgraph.view_layer))


@persistent
def _on_undo(*_: Any) -> None:
    displayed_segments.clear()
    _refresh_active_scene()


@persistent
def _on_load(*_: Any) -> None:
    _retime_labels(bpy.data.actions)
    _on_undo()


@persistent
def _on_save(*_: Any) -> None:
    _retime_labels(bpy.data.actions)  # a file that links these actions cannot update them


CLASSES = (PiyingSegment, PiyingLabels)
_HANDLERS: dict[str, Any] = {
    "depsgraph_update_post": _on_depsgraph_update,
    "load_post": _on_load,
    "save_pre": _on_save,
    "undo_post": _on_undo,
    "redo_post": _on_undo,
}


def register() -> None:
    action_type, marker_type = cast(Any, bpy.types.Action), cast(Any, bpy.types.TimelineMarker)
    action_type.piying_labels = bpy.props.PointerProperty(type=PiyingLabels)
    marker_type.piying_label = BoolProperty(description="This marker shows a label, and follows it")
    marker_type.piying_generated = StringProperty(description="The frame and name that Piying gave it")
    for event, handler in _HANDLERS.items():
        getattr(bpy.app.handlers, event).append(handler)


def unregister() -> None:
    action_type, marker_type = cast(Any, bpy.types.Action), cast(Any, bpy.types.TimelineMarker)
    for event, handler in _HANDLERS.items():
        getattr(bpy.app.handlers, event).remove(handler)
    if bpy.app.timers.is_registered(_retime_after_transform):
        bpy.app.timers.unregister(_retime_after_transform)
    displayed_segments.clear()
    del action_type.piying_labels, marker_type.piying_label, marker_type.piying_generated
