"""Any source to a shadow play."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...core.errors import PiyingError
from ...core.progress import Progress, ignore_progress
from ...core.puppet.settings import BUILT_IN_FIGURES
from .output import check_output_is_not_linked, create_empty_scene, save_blend
from .request_types import ActionSource, PuppetRequest, Source, VideoSource
from .result import ConversionResult, StageReporter
from .sources import capture_source, get_source_name, load_motions
from .validation import FRAME_RATE_RANGE, check_range

if TYPE_CHECKING:
    from ...core.sources import MotionSource

HEIGHT_RANGE_PX = (36, 4320)
RENDER_FRAME_RATE_RANGE = (23, 31)  # a source outside it is resampled, since each frame must be rendered


def validate_request(request: PuppetRequest) -> None:
    check_range("tradition", request.settings.tradition, 0, 1)
    check_range("fps", request.frame_rate, *FRAME_RATE_RANGE)
    check_range("size", request.height_px, *HEIGHT_RANGE_PX)
    if request.height_px % 2:
        raise PiyingError(f"--size must be even, not {request.height_px}.")


def run_conversion(request: PuppetRequest, report_stage: StageReporter) -> ConversionResult:
    _check_figures_and_sound(request)
    motion_source, result = _load_source(request.source, report_stage)
    if isinstance(request.source, ActionSource):
        check_output_is_not_linked(request)
    context = create_empty_scene(request.frame_rate or _choose_frame_rate(motion_source.motions[0].rate))
    from ..scene.puppet import scene_setup, stage

    scene: Any = context.scene
    if request.sound_path:
        scene_setup.add_soundtrack(scene, request.sound_path.resolve(), scene.frame_start)
        motion_source = replace(motion_source, sound_start_s=None)
    scene_setup.add_driven_puppets(
        context, motion_source, list(request.figures or BUILT_IN_FIGURES), request.settings, scene.frame_start
    )
    stage.configure_output_scene(scene, request.height_px)
    if request.output_suffix == ".blend":
        stage.show_stage_in_viewport(context)
        save_blend(request)
    else:
        _render_movie(scene, request, report_stage)
    return result


def _check_figures_and_sound(request: PuppetRequest) -> None:
    """Load them once before the slow work, so that an unusable one is rejected at once."""
    from ...core.puppet.figure_file import read_figure

    for figure in request.figures:
        read_figure(figure)
    if request.sound_path:
        scene: Any = create_empty_scene().scene
        from ..scene.puppet.scene_setup import add_soundtrack

        add_soundtrack(scene, request.sound_path.resolve(), 1)


def load_motion_source(source: Source, progress: Progress = ignore_progress) -> MotionSource:
    """The job of the Drive from File operator, which has a single progress bar."""
    return _load_source(source, lambda stage_name: nullcontext(progress))[0]


def _load_source(source: Source, report_stage: StageReporter) -> tuple[MotionSource, ConversionResult]:
    from ...core.sources import MotionSource

    name = get_source_name(source)
    if isinstance(source, VideoSource):
        captured, result = capture_source(source, report_stage)
        return MotionSource(name, captured.motions, source.path.resolve(), captured.video.audio_start), result
    motions, result = load_motions(source, report_stage)
    if isinstance(source, ActionSource):
        name = source.action_name or name
    return MotionSource(name, motions), result


def _render_movie(scene: Any, request: PuppetRequest, report_stage: StageReporter) -> None:
    from ...core.puppet.side_by_side import add_footage_side_by_side
    from ..scene.puppet import render

    with report_stage("Rendering") as progress, _discard_native_stdout():
        render.render_movie(scene, request.get_write_path(), progress)
    if request.side_by_side and isinstance(request.source, VideoSource):
        with report_stage("Adding the footage") as progress:
            add_footage_side_by_side(request.get_write_path(), render.list_footage_spans(scene), progress)


@contextmanager
def _discard_native_stdout() -> Iterator[None]:
    """Blender writes dozens of lines for each frame directly to file descriptor 1."""
    saved_stdout = os.dup(1)
    try:
        with Path(os.devnull).open("w") as null_file:
            os.dup2(null_file.fileno(), 1)
            yield
    finally:
        os.dup2(saved_stdout, 1)
        os.close(saved_stdout)


def _choose_frame_rate(source_frame_rate: float) -> float:
    """The source's frame rate if it is in RENDER_FRAME_RATE_RANGE, else half of it, else 24 or 30."""
    minimum, maximum = RENDER_FRAME_RATE_RANGE
    for frame_rate in (source_frame_rate, source_frame_rate / 2):
        if minimum <= frame_rate <= maximum:
            return frame_rate
    return 30 if round(source_frame_rate) % 5 == 0 else 24
