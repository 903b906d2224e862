"""Cancelling background jobs: by Esc, by the button beside a progress bar, and when the file is closed."""

from typing import Any

import bpy
from bpy.app.handlers import persistent
from bpy.props import StringProperty

from .mixins import OperatorResult, cancel_jobs, has_running_jobs, report_message

_keymap_items: list[tuple[bpy.types.KeyMap, bpy.types.KeyMapItem]] = []


class PIYING_OT_cancel_jobs(bpy.types.Operator):
    """Stop the background job. The scene is not changed"""

    bl_idname = "piying.cancel_jobs"
    bl_label = "Cancel Job"
    bl_options = {"INTERNAL"}

    operator_label: StringProperty(options={"SKIP_SAVE", "HIDDEN"})  # empty for all jobs

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return has_running_jobs()

    def execute(self, context: bpy.types.Context) -> OperatorResult:
        for label in cancel_jobs(self.operator_label):
            report_message(self, "INFO", f"{label} cancelled")
        return {"FINISHED"}


@persistent
def _cancel_jobs_before_load(*_: Any) -> None:
    cancel_jobs()


CLASSES = (PIYING_OT_cancel_jobs,)


def register() -> None:
    bpy.app.handlers.load_pre.append(_cancel_jobs_before_load)
    if key_config := bpy.context.window_manager.keyconfigs.addon:
        keymap = key_config.keymaps.new(name="Window")
        _keymap_items.append((keymap, keymap.keymap_items.new(PIYING_OT_cancel_jobs.bl_idname, "ESC", "PRESS")))


def unregister() -> None:
    cancel_jobs()
    while _keymap_items:
        keymap, item = _keymap_items.pop()
        keymap.keymap_items.remove(item)
    bpy.app.handlers.load_pre.remove(_cancel_jobs_before_load)
