"""A batch from its settings to its report."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import PurePosixPath

from ...core.errors import PiyingError
from ...core.files import ProtectedInputs, describe_os_error
from ...core.progress import Progress, ignore_progress
from ..conversion.request_types import Request
from ..conversion.result import ConversionResult
from ..conversion.validation import expand_input_paths
from .cache_keys import compute_digest
from .cluster import ClusterExecutor
from .inputs import InputFile, assign_output_names, find_inputs
from .local_executor import LocalExecutor
from .output_database import STATE_DIRECTORY_NAME, OutputDatabase, open_output_database
from .plan import BatchPlan, PlannedTask
from .report import DONE, FAILED, UP_TO_DATE, BatchReport, FileReport
from .settings import REPORT_NAME, BatchSettings
from .task import Executor, TaskResult

MODIFIED_OUTPUT_NOTE = "It has been changed since it was made, and is left as it is."


def run_batch(
    settings: BatchSettings, templates: Mapping[str, Request], progress: Progress = ignore_progress
) -> BatchReport:
    """Convert what is missing or out of date, and write the report. A file's failure is reported, not raised.

    `templates` has a request for each source kind, as from `settings.create_template`.
    """
    start_time, entries = time.perf_counter(), find_inputs(settings)
    inputs, output_directory = [entry for entry in entries if entry.kind], settings.output_directory.resolve()
    plan = BatchPlan(settings, templates, inputs)
    protected_inputs = ProtectedInputs(expand_input_paths([*(item.path for item in inputs), *plan.option_paths]))
    protected_inputs.check_output(output_directory / REPORT_NAME)
    with ExitStack() as stack:
        executor = stack.enter_context(closing(_create_executor(settings)))
        database = stack.enter_context(open_output_database(output_directory))
        stack.callback(executor.close)  # before the database removes the staging directories
        runner = _IncrementalRunner(database, executor, protected_inputs, settings.overwrite)
        planned_tasks, reports = plan.create_input_tasks(database), {}
        for file_report, _ in runner.update_outputs(planned_tasks):
            reports[file_report.input_name] = file_report
            progress(len(reports) / (len(planned_tasks) + bool(settings.combined_stem)))
        if settings.combined_stem:
            reports |= _combine_outputs(plan, runner, inputs, planned_tasks, reports)
        report = BatchReport(
            settings.input_directory.resolve(),
            output_directory,
            settings.format,
            duration_s=round(time.perf_counter() - start_time, 2),
            files=[reports[input_file.name] for input_file in inputs],
            ignored_names=[entry.name for entry in entries if not entry.kind],
        )
        report.write_json(output_directory / REPORT_NAME)
    progress(1)
    return report


def _create_executor(settings: BatchSettings) -> Executor:
    if settings.scheduler_address:
        return ClusterExecutor(settings.scheduler_address)
    return LocalExecutor(settings.job_count, settings.blender_executable)


class _IncrementalRunner:
    """Runs the tasks whose outputs are missing or out of date, and publishes those outputs."""

    def __init__(self, database: OutputDatabase, executor: Executor, inputs: ProtectedInputs, overwrite: bool) -> None:
        self.database, self._executor, self._inputs, self._overwrite = database, executor, inputs, overwrite

    def update_outputs(self, planned_tasks: Sequence[PlannedTask]) -> Iterator[tuple[FileReport, ConversionResult]]:
        """Yields in order of completion. The largest tasks start first, so that none runs alone at the end."""
        self.database.migrate_cache_keys(
            (planned.cache_key, old_key) for planned in planned_tasks for old_key in planned.version1_cache_keys
        )
        pending = []
        for planned in sorted(planned_tasks, key=lambda planned: -planned.task.weight):
            if file_report := self._resolve_without_running(planned):
                yield file_report, ConversionResult()
            else:
                pending.append(planned)
        with closing(self._executor.run_tasks([planned.task for planned in pending])) as results:
            for index, result in results:
                file_report = _create_file_report(pending[index], DONE, result.conversion)
                try:
                    file_report = replace(file_report, output_names=self._publish_outputs(pending[index], result))
                except PiyingError as error:
                    file_report = replace(file_report, status=FAILED, error=str(error))
                yield replace(file_report, duration_s=round(result.duration_s, 2)), result.conversion

    def _resolve_without_running(self, planned: PlannedTask) -> FileReport | None:
        """A report if the output is up to date or must not be replaced, and None if the task has to run."""
        try:
            names = self.database.find_current_outputs(planned.output_name, planned.cache_key)
            if names and not self._overwrite:
                result = self.database.get_conversion_result(planned.cache_key)
                if any(map(self.database.is_externally_modified, names)):
                    result = replace(result, notes=(*result.notes, MODIFIED_OUTPUT_NOTE))
                return replace(_create_file_report(planned, UP_TO_DATE, result), output_names=names)
            self._check_replaceable(planned, planned.output_name)
        except (PiyingError, OSError) as error:
            message = describe_os_error(error) if isinstance(error, OSError) else str(error)
            return FileReport(planned.input_name, planned.kind, FAILED, error=message)
        return None

    def _publish_outputs(self, planned: PlannedTask, result: TaskResult) -> list[str]:
        if result.error:
            raise PiyingError(result.error)
        assert result.staging_directory
        primary_path = result.staging_directory / planned.task.file_name
        other_paths = sorted(set(result.staging_directory.iterdir()) - {primary_path})  # one for each further person
        staged_paths = {
            str(PurePosixPath(planned.output_name).with_name(path.name)): path for path in (primary_path, *other_paths)
        }
        for name in staged_paths:
            self._check_replaceable(planned, name)
        cache_key = planned.cache_key
        if errors := result.conversion.errors_by_action:  # under another key, an incomplete file is never up to date
            cache_key = compute_digest((cache_key, errors))
        source_path = planned.task.source_path
        self.database.publish_outputs(planned.input_name, source_path, cache_key, staged_paths, result.conversion)
        return list(staged_paths)

    def _check_replaceable(self, planned: PlannedTask, name: str) -> None:
        self._inputs.check_output(self.database.directory / name)
        if self._overwrite or name.startswith(STATE_DIRECTORY_NAME):
            return
        source_path = self.database.get_source_path(name)
        if source_path and source_path != planned.task.source_path and source_path.exists():
            raise PiyingError(
                f"{name} was made from {source_path}: choose another output directory, or pass --force to replace it."
            )
        if self.database.is_externally_modified(name):
            raise PiyingError(f"{name} exists, and is not as a batch left it: move it, or pass --force to replace it.")


def _create_file_report(planned: PlannedTask, status: str, result: ConversionResult) -> FileReport:
    return FileReport(
        planned.input_name, planned.kind, status, notes=result.notes, low_confidence_ranges=result.low_confidence_ranges
    )


def _combine_outputs(
    plan: BatchPlan,
    runner: _IncrementalRunner,
    inputs: Sequence[InputFile],
    planned_tasks: Sequence[PlannedTask],
    reports: Mapping[str, FileReport],
) -> dict[str, FileReport]:
    """Write the combined file, and return the updated reports of the inputs that have an intermediate motion."""
    action_names = assign_output_names(inputs)
    tasks_by_action = {
        action_names[planned.input_name]: planned for planned in planned_tasks if not reports[planned.input_name].error
    }
    if not tasks_by_action:
        return {}
    [(combined, result)] = runner.update_outputs([plan.create_combine_task(tasks_by_action, runner.database)])
    updated_reports = {}
    for action_name, planned in tasks_by_action.items():
        report = reports[planned.input_name]
        if error := combined.error or result.errors_by_action.get(action_name):
            report = replace(report, status=FAILED, output_names=(), error=error)
        else:
            report = replace(
                report, status=combined.status, output_names=combined.output_names, action_name=action_name
            )
        updated_reports[planned.input_name] = replace(report, notes=(*report.notes, *combined.notes))
    return updated_reports
