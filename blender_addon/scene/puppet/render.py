"""Rendering the scene to an .mp4 file, with every setting restored afterwards."""

import shutil
import tempfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import bpy

from ....core.errors import PiyingError
from ....core.files import ProtectedInputs, write_atomically
from ....core.progress import Progress, ignore_progress
from ....core.puppet.side_by_side import FootageSpan
from ..character_file import run_file_operator
from ..generated.retiming import get_timeline
from ..state import get_scene_frame_rate
from .footage_paths import find_footage_path
from .queries import STRIP_DATA_KEY, get_strip_action, is_puppet_action, iterate_scene_strips
from .render_settings import Settings, compute_stage_settings, override_settings


class MovieRenderSession(ExitStack):
    """While it is open, `scene` renders to a temporary movie, which `commit` moves to `output_path`.

    `protected_paths` are as in `check_movie_path`.
    """

    def __init__(
        self,
        scene: bpy.types.Scene,
        output_path: Path,
        progress: Progress = ignore_progress,
        protected_paths: Iterable[Path] = (),
    ) -> None:
        super().__init__()
        if output_path.suffix.lower() != ".mp4":
            raise PiyingError(f"{output_path.name} must end in .mp4.")
        check_movie_path(output_path, protected_paths)
        settings = compute_stage_settings(scene)
        _check_camera_and_size(scene, settings)
        self._output_path, self._progress, self._is_complete = output_path, progress, False
        # Blender expands # and {} in an output path, so it is never given the user's.
        self._temporary_path = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="piying-"))) / "play.mp4"
        # Selecting FFmpeg loads a preset over the encoder's settings, so all of them must be restored.
        encoder_paths = [
            f"render.ffmpeg.{definition.identifier}"
            for definition in scene.render.ffmpeg.bl_rna.properties
            if not definition.is_readonly
        ]
        settings |= _get_output_settings(scene, self._temporary_path)
        self.enter_context(override_settings(scene, settings, encoder_paths))
        self._add_handler(bpy.app.handlers.render_post, self._report_progress)
        self._add_handler(bpy.app.handlers.render_complete, self._mark_complete)

    def commit(self) -> None:
        if not self._is_complete or not self._temporary_path.is_file():
            raise PiyingError(f"The render stopped early, so {self._output_path.name} was not written.")
        with write_atomically(self._output_path) as staging_path:
            shutil.move(self._temporary_path, staging_path)

    def _add_handler(self, handlers: list[Any], handler: Callable[..., None]) -> None:
        handlers.append(handler)
        self.callback(handlers.remove, handler)

    def _report_progress(self, scene: bpy.types.Scene, *_: Any) -> None:
        self._progress((scene.frame_current - scene.frame_start + 1) / (scene.frame_end - scene.frame_start + 1))

    def _mark_complete(self, *_: Any) -> None:
        self._is_complete = True


def render_movie(
    scene: bpy.types.Scene,
    output_path: Path,
    progress: Progress = ignore_progress,
    protected_paths: Iterable[Path] = (),
) -> None:
    with MovieRenderSession(scene, output_path, progress, protected_paths) as session:
        failure_message = f"{output_path.name} could not be rendered"
        run_file_operator("render.render", failure_message, animation=True, scene=scene.name)
        session.commit()


def check_movie_path(output_path: Path, protected_paths: Iterable[Path] = ()) -> None:
    """Reject `output_path` if it is a strip's footage, a file that the open .blend uses, or in `protected_paths`."""
    footage_paths = filter(None, map(find_footage_path, filter(is_puppet_action, bpy.data.actions)))
    external_paths = map(Path, bpy.utils.blend_paths(absolute=True))
    ProtectedInputs([*footage_paths, *external_paths, *protected_paths]).check_output(output_path)


def list_footage_spans(scene: bpy.types.Scene) -> list[FootageSpan]:
    """The footage of each unmuted puppet strip that has any, at the strip's current frames, in order of start time."""
    frame_rate, spans = get_scene_frame_rate(scene), []
    for strip in iterate_scene_strips(scene):
        action = get_strip_action(strip)
        strip_data = action[STRIP_DATA_KEY]
        if not strip.mute and (footage_path := find_footage_path(action)):
            start_s = (strip.frame_start - scene.frame_start) / frame_rate
            end_s = (strip.frame_end + 1 - scene.frame_start) / frame_rate
            timeline = get_timeline(action, strip_data["frame"], frame_rate)
            footage_start_s = strip_data["skipped"] + timeline.invert().map_time(strip.action_frame_start)
            spans.append(FootageSpan(footage_path, start_s, end_s, footage_start_s))
    if not spans:
        raise PiyingError("No take was made from a video, so there is no footage to show alongside.")
    if missing_paths := [span.path for span in spans if not span.path.is_file()]:
        raise PiyingError(f"{missing_paths[0]} is no longer there to show alongside.")
    return sorted(dict.fromkeys(spans), key=lambda span: span.start_s)


def _check_camera_and_size(scene: bpy.types.Scene, overrides: Settings) -> None:
    if not overrides.get("camera", scene.camera):
        raise PiyingError("The scene has no camera: add a puppet first.")
    render = scene.render
    resolution = (overrides.get(f"render.{name}", getattr(render, name)) for name in ("resolution_x", "resolution_y"))
    if any(size * render.resolution_percentage // 100 % 2 for size in resolution):
        raise PiyingError("An .mp4 needs an even width and height: change the resolution.")


def _get_output_settings(scene: bpy.types.Scene, movie_path: Path) -> dict[str, Any]:
    """The order matters: a change of format resets the settings that follow it."""
    strips = scene.sequence_editor.strips_all if scene.sequence_editor else ()
    return {
        "render.filepath": str(movie_path),
        "render.use_file_extension": True,
        "render.use_overwrite": True,
        "render.image_settings.media_type": "VIDEO",  # since Blender 5.0
        "render.image_settings.file_format": "FFMPEG",
        "render.image_settings.color_mode": "RGB",
        "render.image_settings.color_depth": "8",
        "render.ffmpeg.format": "MPEG4",
        "render.ffmpeg.codec": "H264",
        "render.ffmpeg.constant_rate_factor": "HIGH",
        "render.ffmpeg.audio_codec": "AAC" if any(strip.type == "SOUND" for strip in strips) else "NONE",
    }
