"""Operators that label actions, split them by label, and import and export label files."""

from dataclasses import replace
from pathlib import Path

import bpy
from bpy.props import BoolProperty, EnumProperty, StringProperty

from ...core.errors import PiyingError
from ...core.files import ProtectedInputs
from ...core.labels.label_set import LABEL_FILE_SUFFIXES
from ..properties.labels import get_label_properties
from ..scene.accessors import get_scene, require
from ..scene.animation.playback import get_playback
from ..scene.labels.active_action import find_armature, get_active_object_and_action
from ..scene.state import get_scene_frame_rate
from ..translation import translate_message
from .mixins import OperatorResult, SceneOperator, report_message


def get_labeled_object_and_action(context: bpy.types.Context) -> tuple[bpy.types.Object, bpy.types.Action]:
    """For an operator whose `poll` has passed."""
    owner, action = get_active_object_and_action(context)
    return require(owner), require(action)


class LabelOperator(SceneOperator):
    """An operator on the action that the Labels panel shows."""

    requires_segments = modifies_labels = True

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        action = get_active_object_and_action(context)[1]
        if not action:
            cls.poll_message_set("Select an armature that has an action")
        elif cls.requires_segments and not get_label_properties(action).segments:
            cls.poll_message_set("Label the action first")
        elif cls.modifies_labels and not action.is_editable:
            cls.poll_message_set("The action is linked from another file: make it local")
        else:
            return True
        return False


class _ReplaceAllOption:
    replace_all: BoolProperty(
        name="Replace Edits",
        description="Also replace the segments that you edited and those that came from a sensor",
        options={"SKIP_SAVE"},
    )


class PIYING_OT_label_action(_ReplaceAllOption, LabelOperator):
    """Classify the action into labelled segments. Your edits and a sensor's labels stay"""

    bl_idname, bl_label = "piying.label_action", "Label Action"
    requires_segments = False

    def apply_changes(self, context: bpy.types.Context) -> None:
        from ..scene.labels.classification import label_action

        owner, action = get_labeled_object_and_action(context)
        label_action(context, owner, action, self.replace_all)
        report_message(self, "INFO", f"{action.name}: {len(get_label_properties(action).segments)} segments")


class PIYING_OT_label_all_actions(_ReplaceAllOption, SceneOperator):
    """Label every humanoid action in the file. Your edits and a sensor's labels stay"""

    bl_idname, bl_label = "piying.label_all_actions", "Label Every Action"

    def apply_changes(self, context: bpy.types.Context) -> None:
        from ..scene.labels.classification import label_every_action

        labeled_count, errors = label_every_action(
            context, find_armature(context.view_layer.objects.active), self.replace_all
        )
        if not labeled_count:
            raise PiyingError(errors[0] if errors else "The file has no action that moves bones.")
        for error in errors:
            report_message(self, "WARNING", error)
        summary = translate_message(f"Labelled {labeled_count} actions")
        report_message(
            self, "INFO", f"{summary}; {len(errors)} skipped, as the Info editor lists" if errors else summary
        )


class PIYING_OT_split_action(LabelOperator):
    """Cut the action into a piece for each segment. The action itself is kept"""

    bl_idname, bl_label = "piying.split_action", "Cut Up Action"
    modifies_labels = False

    into: EnumProperty(
        name="Into",
        items=[
            ("ACTIONS", "Actions", "A new action for each segment, from the scene's first frame", 0),
            ("STRIPS", "NLA Strips", "A strip for each segment on a new NLA track, where it plays now", 1),
        ],
    )

    def apply_changes(self, context: bpy.types.Context) -> None:
        from ..scene.labels.action_splitting import split_into_actions, split_into_strips

        owner, action = get_labeled_object_and_action(context)
        if self.into == "ACTIONS":
            actions = split_into_actions(action, context.scene.frame_start, owner)
            report_message(self, "INFO", f"Made {len(actions)} actions")
        else:
            report_message(self, "INFO", f"Made {len(split_into_strips(owner, action))} strips")


class _LabelFileOptions:
    filepath: StringProperty(subtype="FILE_PATH", options={"SKIP_SAVE"})
    filter_glob: StringProperty(default=";".join(f"*{suffix}" for suffix in LABEL_FILE_SUFFIXES), options={"HIDDEN"})


class _LabelFileOperator(LabelOperator):
    filepath: str  # the property of `_LabelFileOptions`

    def transfer_labels(self, action: bpy.types.Action, path: Path, first_frame: float, frame_rate: float) -> None:
        raise NotImplementedError

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> OperatorResult:
        self.filepath = (
            self.filepath
            or bpy.path.clean_name(get_labeled_object_and_action(context)[1].name) + LABEL_FILE_SUFFIXES[0]
        )
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def apply_changes(self, context: bpy.types.Context) -> None:
        owner, action = get_labeled_object_and_action(context)
        first_frame, animation = action.frame_range[0], owner.animation_data
        if action == animation.action and not animation.use_tweak_mode:  # it may be a layer over NLA strips
            first_frame = get_playback(owner).first_frame
        self.transfer_labels(
            action, Path(bpy.path.abspath(self.filepath)), first_frame, get_scene_frame_rate(get_scene(context))
        )


class PIYING_OT_import_labels(_LabelFileOptions, _LabelFileOperator):
    """Read segments from JSON or CSV, in seconds from the action's first frame. They count as your edits"""

    bl_idname, bl_label = "piying.import_labels", "Import Labels"
    requires_segments = False

    keep: BoolProperty(name="Keep Existing", description="Keep the current segments where the file has none")

    def transfer_labels(self, action: bpy.types.Action, path: Path, first_frame: float, frame_rate: float) -> None:
        from ...core.labels.files import read_labels
        from ...core.labels.overlay import overlay_segments
        from ..scene.labels.segments import convert_segments_to_frames, read_segments, store_segments

        imported_segments = convert_segments_to_frames(read_labels(path), first_frame, frame_rate, "USER")
        if not imported_segments:
            raise PiyingError(f"{path.name} holds no segments.")
        store_segments(action, overlay_segments(read_segments(action) if self.keep else (), imported_segments))


class PIYING_OT_export_labels(_LabelFileOptions, _LabelFileOperator):
    """Write the segments as .json or .csv, in seconds from the action's first frame"""

    bl_idname, bl_label = "piying.export_labels", "Export Labels"
    bl_options = {"REGISTER"}
    modifies_labels = False

    check_existing: BoolProperty(default=True, options={"HIDDEN"})  # the file browser then warns before replacing

    def transfer_labels(self, action: bpy.types.Action, path: Path, first_frame: float, frame_rate: float) -> None:
        from ...core.labels.files import write_labels
        from ..scene.labels.segments import read_segments

        ProtectedInputs(_list_input_paths(path)).check_output(path)
        segments = read_segments(action, first_frame, frame_rate)
        write_labels([replace(segment, start=max(segment.start, 0)) for segment in segments if segment.end > 0], path)


def _list_input_paths(output_path: Path) -> list[Path]:
    """This file and those that it refers to. An action does not store the path of its log, so any log counts."""
    from ...core.sensor.detection import has_log_content

    paths = [Path(path) for path in (bpy.data.filepath, *bpy.utils.blend_paths(absolute=True)) if path]
    is_log = output_path.is_file() and output_path.stat().st_size > 0 and has_log_content(output_path)
    return [*paths, output_path] if is_log else paths


CLASSES = (
    PIYING_OT_label_action,
    PIYING_OT_label_all_actions,
    PIYING_OT_split_action,
    PIYING_OT_import_labels,
    PIYING_OT_export_labels,
)
