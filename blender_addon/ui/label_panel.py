"""The Labels panel: the list of segments, and the buttons that edit it."""

import math
from typing import Any

import bpy
from bpy.props import IntProperty, StringProperty

from ...core.errors import PiyingError
from ...core.labels.label_set import LABEL_COLORS
from ..properties.labels import get_label_properties
from ..scene.accessors import get_scene, require
from ..scene.labels.active_action import find_nearest_strip, get_active_object_and_action
from ..scene.state import get_scene_frame_rate
from ..translation import translate_message
from .label_operators import LabelOperator, get_labeled_object_and_action
from .mixins import SidebarPanel

NEW_SEGMENT_DURATION_S = 1.0


class _SegmentIndexOption:
    index: IntProperty(
        default=-1,
        description="The segment's index. The default is the active segment",
        options={"HIDDEN", "SKIP_SAVE"},
    )


class _SegmentOperator(LabelOperator):
    index: int  # the property of `_SegmentIndexOption`

    def get_segment_index(self, action: bpy.types.Action) -> int:
        index = get_label_properties(action).active_index if self.index < 0 else self.index
        if index >= len(get_label_properties(action).segments):
            raise PiyingError(f"{action.name} has no segment number {index}.")
        return index

    def get_scene_frame_range(self, context: bpy.types.Context) -> tuple[int, int]:
        """The first and the last scene frame of the segment, which also becomes the active one."""
        from ..scene.labels.markers import find_segment_scene_range

        owner, action = get_labeled_object_and_action(context)
        index = self.get_segment_index(action)
        if action.is_editable:
            get_label_properties(action).active_index = index
        start, end = find_segment_scene_range(owner, action, index, context.scene.frame_current)
        return round(start), max(round(start), math.ceil(end - 0.5) - 1)


class PIYING_OT_jump_to_segment(_SegmentIndexOption, _SegmentOperator):
    """Move the playhead to the start of the segment"""

    bl_idname, bl_label = "piying.jump_to_segment", "Jump to Segment"
    bl_options = {"INTERNAL"}
    modifies_labels = False

    def apply_changes(self, context: bpy.types.Context) -> None:
        context.scene.frame_set(self.get_scene_frame_range(context)[0])


class PIYING_OT_preview_segment(_SegmentIndexOption, _SegmentOperator):
    """Set the preview range to the segment"""

    bl_idname, bl_label = "piying.preview_segment", "Preview Segment"
    modifies_labels = False

    def apply_changes(self, context: bpy.types.Context) -> None:
        scene, (first_frame, last_frame) = context.scene, self.get_scene_frame_range(context)
        scene.use_preview_range = True
        scene.frame_preview_start, scene.frame_preview_end = first_frame, last_frame
        scene.frame_set(first_frame)


class PIYING_OT_add_segment(LabelOperator):
    """Add a segment over the preview range if there is one, else for a second from the playhead"""

    bl_idname, bl_label = "piying.add_segment", "Add Segment"
    requires_segments = False

    label: StringProperty(
        name="Label", default="New Label", search=lambda operator, context, search_text: list(LABEL_COLORS)
    )

    def apply_changes(self, context: bpy.types.Context) -> None:
        from ..scene.labels.segment_edits import add_segment

        scene = get_scene(context)
        frames = (scene.frame_current, scene.frame_current + NEW_SEGMENT_DURATION_S * get_scene_frame_rate(scene))
        if scene.use_preview_range:
            frames = (scene.frame_preview_start, scene.frame_preview_end + 1)
        start, end = sorted(_convert_to_action_frames(context, *frames))
        add_segment(
            get_labeled_object_and_action(context)[1], start, max(end, start + 1), self.label.strip() or "Unknown"
        )


class PIYING_OT_split_segment(LabelOperator):
    """Cut the segment under the playhead in two"""

    bl_idname, bl_label = "piying.split_segment", "Split"

    def apply_changes(self, context: bpy.types.Context) -> None:
        from ..scene.labels.segment_edits import split_segment

        split_segment(
            get_labeled_object_and_action(context)[1], *_convert_to_action_frames(context, context.scene.frame_current)
        )


class PIYING_OT_merge_segments(_SegmentIndexOption, _SegmentOperator):
    """Extend the segment over the next one"""

    bl_idname, bl_label = "piying.merge_segments", "Merge"

    def apply_changes(self, context: bpy.types.Context) -> None:
        from ..scene.labels.segment_edits import merge_with_next_segment

        action = get_labeled_object_and_action(context)[1]
        merge_with_next_segment(action, self.get_segment_index(action))


class PIYING_OT_remove_segment(_SegmentIndexOption, _SegmentOperator):
    """Remove the segment. Labelling again leaves its range empty"""

    bl_idname, bl_label = "piying.remove_segment", "Remove Segment"

    def apply_changes(self, context: bpy.types.Context) -> None:
        from ..scene.labels.segment_edits import remove_segment

        action = get_labeled_object_and_action(context)[1]
        remove_segment(action, self.get_segment_index(action))


def _convert_to_action_frames(context: bpy.types.Context, *scene_frames: float) -> list[int]:
    from ..scene.labels.markers import to_action_frame

    strip = find_nearest_strip(get_labeled_object_and_action(context)[0], context.scene.frame_current)
    return [round(to_action_frame(strip, frame) if strip else frame) for frame in scene_frames]


class PIYING_UL_segments(bpy.types.UIList):
    def draw_item(  # type: ignore[override]  # Blender passes only as many arguments as are declared
        self, context: Any, layout: Any, labels: Any, item: Any, icon: int, owner: Any, name: str, index: int
    ) -> None:
        row = layout.row(align=True)
        row.operator("piying.jump_to_segment", text="", icon="PLAY", emboss=False).index = index
        row.label(text=item.label, translate=False)
        range_row = row.row()
        range_row.alignment, range_row.active = "RIGHT", False
        range_row.label(
            text=f"{item.start:.0f}-{item.end:.0f}", icon_value=layout.enum_item_icon(item, "origin", item.origin)
        )

    def filter_items(self, context: bpy.types.Context | None, labels: Any, name: str) -> Any:
        helpers = bpy.types.UI_UL_list
        filter_flags = helpers.filter_items_by_name(
            self.filter_name, self.bitflag_filter_item, labels.segments, "label"
        )
        return filter_flags, helpers.sort_items_by_name(labels.segments, "label") if self.use_filter_sort_alpha else []


class PIYING_MT_labels(bpy.types.Menu):
    bl_label = "Labels"

    def draw(self, context: bpy.types.Context | None) -> None:
        self.layout.operator("piying.label_all_actions")
        self.layout.operator("piying.label_action", text="Label Afresh, Replacing Edits").replace_all = True
        self.layout.separator()
        self.layout.operator("piying.import_labels", text="Import Labels...", icon="IMPORT")
        self.layout.operator("piying.export_labels", text="Export Labels...", icon="EXPORT")


class PIYING_PT_labels(SidebarPanel):
    bl_label, bl_order = "Labels", 3

    def draw(self, context: bpy.types.Context) -> None:
        layout, action = self.layout, get_active_object_and_action(context)[1]
        row = layout.row(align=True)
        row.operator("piying.label_action", icon="MARKER_HLT")
        row.menu("PIYING_MT_labels", text="", icon="DOWNARROW_HLT")
        if not action:
            layout.label(text="Select an animated armature", icon="INFO")
            return
        labels = get_label_properties(action)
        layout.label(text=action.name, icon="ACTION", translate=False)
        layout.template_list("PIYING_UL_segments", "", labels, "segments", labels, "active_index", rows=5)
        row = layout.row(align=True)
        row.operator("piying.add_segment", text="", icon="ADD")
        row.operator("piying.remove_segment", text="", icon="REMOVE")
        row.operator("piying.split_segment")
        row.operator("piying.merge_segments")
        row.operator("piying.preview_segment", text="", icon="PREVIEW_RANGE")
        if labels.active_index < len(labels.segments):
            _draw_segment(require(layout), labels.segments[labels.active_index])
        layout.label(text="Cut up into")
        row = layout.row(align=True)
        row.operator("piying.split_action", text="Actions", icon="ACTION").into = "ACTIONS"
        row.operator("piying.split_action", text="Strips", icon="NLA").into = "STRIPS"


def _draw_segment(layout: bpy.types.UILayout, segment: Any) -> None:
    column = layout.column(align=True)
    column.prop(segment, "label", text="")
    column.prop(segment, "start")
    column.prop(segment, "end")
    origin = column.enum_item_name(segment, "origin", segment.origin)
    column.label(
        text=origin if segment.origin == "USER" else translate_message(f"{origin}, {segment.confidence:.0%} confidence")
    )


CLASSES = (
    PIYING_OT_jump_to_segment,
    PIYING_OT_preview_segment,
    PIYING_OT_add_segment,
    PIYING_OT_split_segment,
    PIYING_OT_merge_segments,
    PIYING_OT_remove_segment,
    PIYING_UL_segments,
    PIYING_MT_labels,
    PIYING_PT_labels,
)
