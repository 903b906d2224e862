"""Loading each type of source."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, assert_never

from ...core.errors import PiyingError
from ...core.files import to_valid_unicode
from .output import create_empty_scene
from .request_types import ActionSource, BvhSource, LogSource, Source, TimeRange, VideoSource
from .result import ConversionResult, LowConfidenceRange, StageReporter

if TYPE_CHECKING:
    from ...core.motion import Motion
    from ...core.pose.capture import CaptureResult

MAX_LISTED_RANGE_COUNT = 12  # in one note; `ConversionResult.low_confidence_ranges` has them all


def create_source(path: Path) -> VideoSource | LogSource | BvhSource:
    """By the suffix of `path`. Anything that is neither a BVH file nor a log is read as video."""
    from ...core.sources import is_sensor_log

    if path.suffix.lower() == ".bvh":
        return BvhSource(path)
    return LogSource(path) if is_sensor_log(path) else VideoSource(path)


def get_source_name(source: Source) -> str:
    """The name for the rig and the action."""
    return to_valid_unicode(source.path.stem)


def capture_source(source: VideoSource, report_stage: StageReporter) -> tuple[CaptureResult, ConversionResult]:
    from ...core.pose.capture import run_capture

    with report_stage(source.path.name) as progress:
        captured = run_capture(source.path, source.settings, source.everyone, progress)
    result = describe_confidence(source.path.name, captured.motions)
    person_count = len(captured.track.people)
    if person_count > 1 and source.settings.person is None and not source.everyone:
        note = f"{source.path.name} shows {person_count} people: choose with --person, from 1 to {person_count}."
        result = replace(result, notes=(note, *result.notes))
    return captured, result


def describe_confidence(video_name: str, motions: list[Motion]) -> ConversionResult:
    """The low-confidence ranges of `motions`, in seconds of the video, and a note for each motion that has any."""
    from ...core.pose.review_markers import find_low_confidence_ranges

    notes, all_ranges = [], []
    for motion_number, motion in enumerate(motions, 1):
        ranges = [
            LowConfidenceRange(round(motion.start + start_s, 3), round(motion.start + end_s, 3), motion_number)
            for start_s, end_s in find_low_confidence_ranges(motion)
        ]
        if not ranges:
            continue
        all_ranges += ranges
        listing = ", ".join(f"{item.start_s:.2f}-{item.end_s:.2f} s" for item in ranges[:MAX_LISTED_RANGE_COUNT])
        if len(ranges) > MAX_LISTED_RANGE_COUNT:
            listing += f" and {len(ranges) - MAX_LISTED_RANGE_COUNT} more ranges"
        subject = f"{video_name}, rig {motion_number}," if len(motions) > 1 else video_name
        notes.append(f"{subject} has low confidence at {listing}: review the poses there.")
    return ConversionResult(tuple(notes), tuple(all_ranges))


def read_bvh_source(source: BvhSource, with_labels: bool) -> Motion:
    """The whole file: `source.time_range` is not applied."""
    from ...core.motion.bvh_reader import read_bvh
    from ...core.retarget.presets import load_preset

    bone_map = load_preset(source.bone_map_path) if source.bone_map_path else None
    motion = read_bvh(source.path, bone_map=bone_map, person=source.person)
    if not with_labels:
        return motion
    from ...core.labels.recognise import label_motion

    return replace(motion, segments=label_motion(motion))


def load_motions(source: Source, report_stage: StageReporter) -> tuple[list[Motion], ConversionResult]:
    """The source's motions within its time range, with their labels."""
    match source:
        case VideoSource():
            captured, result = capture_source(source, report_stage)
            return captured.motions, result
        case LogSource():
            from ...core.sensor.animate import animate_log

            with report_stage(source.path.name) as progress:
                motion = animate_log(source.path, source.settings, progress=progress)
        case BvhSource():
            motion = _trim_motion(read_bvh_source(source, with_labels=True), source.time_range)
        case ActionSource():
            motion = _trim_motion(_read_action(source), source.time_range)
        case _:
            assert_never(source)
    return [motion], ConversionResult()


def _trim_motion(motion: Motion, time_range: TimeRange) -> Motion:
    from ...core.retarget.looping import trim_motion_to_span

    return motion if time_range == TimeRange() else trim_motion_to_span(motion, (time_range.start_s, time_range.end_s))


def _read_action(source: ActionSource) -> Motion:
    import bpy

    from ..scene.character_file import load_character
    from ..scene.read_action import read_motion

    context = create_empty_scene()
    armature = load_character(source.path, None, source.bone_map_path)
    if source.action_name and source.action_name not in bpy.data.actions:
        action_names = ", ".join(bpy.data.actions.keys()) or "none"
        raise PiyingError(f"{source.path.name} has no action {source.action_name}: it has {action_names}.")
    return read_motion(context, armature, bpy.data.actions[source.action_name] if source.action_name else None)
