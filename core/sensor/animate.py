"""The pipeline from a log file to a `Motion`: reading, classification, step detection and gait synthesis."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import PiyingError
from ..labels.decode import UNKNOWN
from ..motion import Motion, Segment, Skeleton
from ..progress import Progress, ignore_progress
from .footstep_planning import compute_sitting_knots
from .gait import GaitResult, synthesize_gait
from .gait_cycles import load_gait_cycles
from .log import SensorLog
from .reader import read_log
from .recognise import classify_activities
from .settings import GaitSettings, LogSettings, format_setting_name
from .step_detection import detect_steps

MAX_FRAME_COUNT = 240_000  # over two hours at 30 fps; Blender needs about 2 GB for their keyframes


def animate_log(
    path: Path,
    settings: LogSettings | None = None,
    progress: Progress = ignore_progress,
    skeleton: Skeleton | None = None,
    gait: GaitSettings | None = None,
) -> Motion:
    """Synthesize a labelled `Motion` from the log at `path`, for `skeleton` or else the standard skeleton."""
    _, result = convert_log(path, settings or LogSettings(), gait or GaitSettings(), skeleton, progress)
    return result.motion


def convert_log(
    path: Path,
    settings: LogSettings,
    gait_settings: GaitSettings,
    skeleton: Skeleton | None,
    progress: Progress = ignore_progress,
    segments: Sequence[Segment] | None = None,
) -> tuple[SensorLog, GaitResult]:
    """Read the log at `path`, classify its activities unless `segments` are given, and animate them."""
    log = read_log(path, settings)
    _check_frame_count(log, gait_settings.rate)
    progress(0.2)
    if segments is None:
        segments = classify_activities(log, settings, lambda fraction: progress(0.2 + 0.4 * fraction))
    result = animate_segments(log, segments, gait_settings, skeleton, lambda fraction: progress(0.6 + 0.4 * fraction))
    return log, result


def animate_segments(
    log: SensorLog,
    segments: Sequence[Segment],
    settings: GaitSettings,
    skeleton: Skeleton | None,
    progress: Progress = ignore_progress,
) -> GaitResult:
    """Animate the gaits and Sitting in `segments`. Other labels, and gaps in `log`, get the idle animation."""
    _check_frame_count(log, settings.rate)
    cycles = load_gait_cycles()
    steps = detect_steps(log, segments, cycles, settings.left_pocket)
    progress(0.2)
    sitting_knots = compute_sitting_knots(segments, log.duration)
    skeleton = skeleton or Skeleton.create_standard()
    result = synthesize_gait(steps, sitting_knots, log.duration, skeleton, settings, cycles)

    confidence = np.zeros(result.motion.frames)
    for segment in segments:
        start_index, stop_index = (max(0, round(time * settings.rate)) for time in (segment.start, segment.end))
        confidence[start_index:stop_index] = segment.confidence * (segment.label != UNKNOWN)
    motion = replace(result.motion, confidence=confidence, gaps=log.gaps, segments=tuple(segments))
    return replace(result, motion=motion)


def _check_frame_count(log: SensorLog, frame_rate: float) -> None:
    if log.duration * frame_rate > MAX_FRAME_COUNT:
        raise PiyingError(
            f"{log.name} spans {log.duration / 60:,.0f} minutes, past the limit of {MAX_FRAME_COUNT:,} frames: "
            f"choose a part with {format_setting_name('Start')} and {format_setting_name('End')}, "
            f"or set {format_setting_name('Longest Gap')}."
        )
