"""Detecting modal edits, during which results must not be applied. Imports no numpy."""

import bpy

POLL_INTERVAL_S = 0.1  # between checks of a job or of `is_modal_edit_running`


def is_modal_edit_running() -> bool:
    """Whether a transform, a stroke or another modal edit is in progress, whose data must not change under it."""
    return any(
        "UNDO" in operator.bl_options and not operator.bl_idname.startswith("PIYING")
        for window in bpy.context.window_manager.windows
        for operator in window.modal_operators
    )
