"""From a batch's settings to a task and a cache key for each input. Bad settings are rejected here, before any work."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from ...core.errors import PiyingError
from ..conversion.combine import validate_combined_request
from ..conversion.dispatch import validate_request
from ..conversion.option_binding import get_option_paths
from ..conversion.request_types import CaptureRequest, CombineRequest, MotionRequest, Request, RetargetRequest
from ..conversion.validation import check_blender_available
from .cache_keys import (
    compute_combined_key,
    compute_digest,
    compute_file_signature,
    compute_model_checksums,
    compute_output_key,
    compute_settings_key,
)
from .inputs import InputFile, assign_output_names
from .output_database import STATE_DIRECTORY_NAME, OutputDatabase
from .settings import BatchSettings
from .task import INTERMEDIATE_SUFFIX, Task
from .version1_keys import compute_version1_settings_keys


@dataclass(frozen=True)
class PlannedTask:
    input_name: str  # "" for the combined file
    kind: str
    output_name: str  # relative to the output directory
    task: Task
    cache_key: str
    version1_cache_keys: Sequence[str]


class BatchPlan:
    """`templates` has a request for each source kind among `inputs`, and one for "bvh" if they are combined."""

    def __init__(self, settings: BatchSettings, templates: Mapping[str, Request], inputs: Sequence[InputFile]) -> None:
        self._settings, self._inputs = settings, inputs
        kinds = {input_file.kind for input_file in inputs} | ({"bvh"} if settings.combined_stem else set())
        self._templates = {kind: templates[kind] for kind in sorted(kinds)}
        self.option_paths = [
            path for template in templates.values() for paths in get_option_paths(template).values() for path in paths
        ]
        for path in self.option_paths:
            if not path.exists():
                raise PiyingError(f"{path} does not exist.")
        for template in self._templates.values():
            self._validate_template(template)
        model_checksums = compute_model_checksums()
        self._settings_keys = {kind: compute_settings_key(templates[kind], model_checksums) for kind in kinds}
        self._version1_settings_keys = {kind: compute_version1_settings_keys(templates, kind) for kind in kinds}

    def create_input_tasks(self, database: OutputDatabase) -> list[PlannedTask]:
        output_names = self._assign_output_names(database)
        return [self._create_input_task(item, output_names[item.name], database) for item in self._inputs]

    def create_combine_task(self, tasks_by_action: Mapping[str, PlannedTask], database: OutputDatabase) -> PlannedTask:
        name, template = self._settings.combined_name, self._templates["bvh"]
        assert isinstance(template, RetargetRequest)
        request = CombineRequest(
            output_path=database.directory / name,
            overwrite=True,
            motion_paths={action: database.directory / item.output_name for action, item in tasks_by_action.items()},
            target=template.target,
            bvh_time_range=template.source.time_range,
        )
        keys_by_action = {action: item.cache_key for action, item in tasks_by_action.items()}
        # Each variant has one key for the settings, and one for each motion.
        variants = zip(
            self._version1_settings_keys["bvh"],
            *(item.version1_cache_keys for item in tasks_by_action.values()),
            strict=False,
        )
        version1_keys = [
            compute_combined_key(name, dict(zip(tasks_by_action, motion_keys, strict=True)), settings_key)
            for settings_key, *motion_keys in variants
        ]
        task = Task(request, self._settings.input_directory.resolve(), name, database.staging_root)
        cache_key = compute_combined_key(name, keys_by_action, self._settings_keys["bvh"])
        return PlannedTask("", "", name, task, cache_key, version1_keys)

    def _validate_template(self, template: Request) -> None:
        if self._settings.combined_stem:
            assert isinstance(template, MotionRequest)
            validate_combined_request(template)
        validate_request(template)
        if not self._settings.blender_executable and not self._settings.scheduler_address:
            check_blender_available(template)

    def _assign_output_names(self, database: OutputDatabase) -> dict[str, str]:
        if self._settings.combined_stem:
            return {
                item.name: f"{STATE_DIRECTORY_NAME}/takes/{compute_digest(item.name)}{INTERMEDIATE_SUFFIX}"
                for item in self._inputs
            }
        suffix, video_template = self._settings.suffix, self._templates.get("video")
        has_numbered_outputs = isinstance(video_template, CaptureRequest) and video_template.source.everyone
        return assign_output_names(self._inputs, suffix, database.get_previous_names(suffix), has_numbered_outputs)

    def _create_input_task(self, input_file: InputFile, output_name: str, database: OutputDatabase) -> PlannedTask:
        path, kind = input_file.path, input_file.kind
        final_name = self._settings.combined_name if self._settings.combined_stem else output_name
        request = _set_paths(self._templates[kind], path, database.directory / final_name)
        weight = path.stat().st_size if kind == "video" and path.exists() else 0
        task = Task(request, path, PurePosixPath(output_name).name, database.staging_root, weight)
        signature = compute_file_signature(path)
        cache_key, *version1_keys = (
            compute_output_key(input_file.name, signature, output_name, settings_key)
            for settings_key in (self._settings_keys[kind], *self._version1_settings_keys[kind])
        )
        return PlannedTask(input_file.name, kind, output_name, task, cache_key, version1_keys)


def _set_paths(template: Request, source_path: Path, output_path: Path) -> Request:
    """The batch decides itself which existing outputs may be replaced."""
    changes: dict[str, Any] = {"source": replace(template.source, path=source_path)}
    return replace(template, output_path=output_path, overwrite=True, **changes)
