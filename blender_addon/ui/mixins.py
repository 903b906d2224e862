"""Base classes of operators and panels. Blender ignores properties that are declared on them."""

from dataclasses import dataclass
from typing import Any, Literal, cast

import bpy

from ...core.errors import PiyingError
from ...core.progress import ignore_progress
from ..processes.job import Job, Work
from ..scene.modal_state import POLL_INTERVAL_S, is_modal_edit_running
from ..scene.state import roll_back_on_error
from ..translation import translate_message

OperatorResult = set[Literal["RUNNING_MODAL", "CANCELLED", "FINISHED", "PASS_THROUGH", "INTERFACE"]]
RESUME_DELAY_S = 0.001


@dataclass
class _RunningJob:
    """A job, and what is needed to call its operator again with the result."""

    job: Job
    properties: dict[str, Any]
    attributes: dict[str, Any]  # the operator's Python attributes
    window_address: int
    is_resuming: bool = False


_running_jobs: dict[type["JobOperator"], _RunningJob] = {}  # by operator class


class SidebarPanel(bpy.types.Panel):
    """A panel of the Piying tab."""

    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"
    bl_category = "Piying"


class SceneOperator(bpy.types.Operator):
    """`apply_changes` is one undo step. If it raises, the new data-blocks are removed and the error is reported."""

    bl_options = {"REGISTER", "UNDO"}

    def apply_changes(self, context: bpy.types.Context) -> None:
        raise NotImplementedError

    def execute(self, context: bpy.types.Context) -> OperatorResult:
        try:
            with roll_back_on_error():
                self.apply_changes(context)
        except (PiyingError, OSError) as error:
            return report_error(self, error)
        return {"FINISHED"}


class JobOperator(bpy.types.Operator):
    """`create_work` describes slow work, and `apply_result` writes its result to the scene as one undo step.

    From a script the work runs at once. After a click it runs in a child process, with a progress bar and Esc. Blender
    does not autosave while any operator is modal, so the operator then ends, and a timer calls it again on completion,
    with the same properties and attributes. A `poll` must therefore pass while `has_result()`.
    """

    bl_options = {"UNDO"}
    is_interactive = False

    def create_work(self, context: bpy.types.Context) -> Work:
        raise NotImplementedError

    def apply_result(self, context: bpy.types.Context, result: Any) -> None:
        raise NotImplementedError

    def execute(self, context: bpy.types.Context) -> OperatorResult:
        if self.has_result():
            return self._resume(context)
        try:
            if not is_interactive_call(self):
                return self._finish(context, self.create_work(context)(progress=ignore_progress))
            if type(self) in _running_jobs:
                raise PiyingError(f"{self.bl_label} is still running: wait for it, or press Esc.")
            self.is_interactive = True
            job = Job(self.create_work(context))
        except (PiyingError, OSError) as error:
            return report_error(self, error)
        window_address = context.window.as_pointer() if context.window else 0
        _running_jobs[type(self)] = _RunningJob(job, cast(Any, self).as_keywords(), dict(vars(self)), window_address)
        if not bpy.app.timers.is_registered(poll_jobs):
            bpy.app.timers.register(poll_jobs, first_interval=POLL_INTERVAL_S)
        return {"CANCELLED"}  # nothing has changed yet, so there must be no undo step

    def _resume(self, context: bpy.types.Context) -> OperatorResult:
        """Become modal for one event: Blender does not show the reports of an operator that Python calls."""
        running = _running_jobs.pop(type(self))
        vars(self).update(running.attributes)
        self._job = running.job
        self._timer = context.window_manager.event_timer_add(RESUME_DELAY_S, window=context.window)
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: bpy.types.Context, event: bpy.types.Event) -> OperatorResult:
        if event.type != "TIMER" or is_modal_edit_running():
            return {"PASS_THROUGH"}
        try:
            return self._finish(context, self._job.wait_for_result())
        except (PiyingError, OSError) as error:
            return report_error(self, error)
        finally:
            self.cancel(context)

    def cancel(self, context: bpy.types.Context) -> None:
        self._job.close()
        context.window_manager.event_timer_remove(self._timer)
        redraw_sidebars(context)

    def _finish(self, context: bpy.types.Context, result: Any) -> OperatorResult:
        with roll_back_on_error():
            self.apply_result(context, result)
        return {"FINISHED"}

    @classmethod
    def has_result(cls) -> bool:
        """Whether the operator is being called again to apply the result of its job."""
        return cls in _running_jobs and _running_jobs[cls].is_resuming

    @classmethod
    def draw_progress(cls, layout: bpy.types.UILayout) -> bool:
        """Draw the progress bar if this operator's job is running, and return whether it is."""
        if running := _running_jobs.get(cls):
            row, fraction = layout.row(align=True), running.job.progress_fraction
            row.progress(factor=fraction, text=translate_message(f"{fraction:.0%}  (Esc cancels)"))
            row.operator("piying.cancel_jobs", text="", icon="X").operator_label = cls.bl_label
        return running is not None


def is_interactive_call(operator: bpy.types.Operator) -> bool:
    return operator.options.is_invoke and not bpy.app.background


def poll_jobs() -> float | None:
    """A timer: show the progress of the running jobs, and resume the operator of each finished one."""
    windows = bpy.context.window_manager.windows
    for operator_class, running in list(_running_jobs.items()):
        if running.job.is_done and not is_modal_edit_running():
            window = next((window for window in windows if window.as_pointer() == running.window_address), windows[0])
            category, name = operator_class.bl_idname.split(".")
            running.is_resuming = True
            try:
                with bpy.context.temp_override(window=window):
                    getattr(getattr(bpy.ops, category), name)("EXEC_DEFAULT", True, **running.properties)
            finally:
                if _running_jobs.pop(operator_class, None):  # the operator did not take the job over
                    running.job.close()
    _show_progress()
    return POLL_INTERVAL_S if _running_jobs else None


def has_running_jobs() -> bool:
    return bool(_running_jobs)


def cancel_jobs(operator_label: str = "") -> list[str]:
    """Stop the job of the operator with that label, or by default all jobs. Returns the labels of those stopped."""
    operator_classes = [cls for cls in _running_jobs if operator_label in ("", cls.bl_label)]
    for operator_class in operator_classes:
        _running_jobs.pop(operator_class).job.close()
    if operator_classes:
        _show_progress()
    if not _running_jobs and bpy.app.timers.is_registered(poll_jobs):
        bpy.app.timers.unregister(poll_jobs)
    return [cls.bl_label for cls in operator_classes]


def _show_progress() -> None:
    texts = [
        translate_message(f"{cls.bl_label}: {running.job.progress_fraction:.0%}. Esc cancels.")
        for cls, running in _running_jobs.items()
    ]
    for window in bpy.context.window_manager.windows:
        with bpy.context.temp_override(window=window):
            window.workspace.status_text_set("   ".join(texts) or None)
    redraw_sidebars(bpy.context)


def report_message(operator: Any, level: str, message: str) -> None:
    operator.report({level}, translate_message(message.encode(errors="replace").decode()))


def report_error(operator: Any, error: PiyingError | OSError) -> OperatorResult:
    if isinstance(error, OSError):  # such as a full disk under the temporary directory
        error = PiyingError(f"{operator.bl_label} could not access a file: {error.strerror or error}.")
    report_message(operator, "ERROR", str(error))
    return {"CANCELLED"}


def redraw_sidebars(context: bpy.types.Context) -> None:
    for window in context.window_manager.windows:
        for area in window.screen.areas:
            for region in area.regions:
                if region.type == "UI":
                    region.tag_redraw()
