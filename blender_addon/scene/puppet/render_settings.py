"""The scene settings that the stage needs, and overriding them without losing the artist's values.

A new stage records the scene's values. Render Play overrides, for that render only, each setting that still has its
recorded value: one that the artist changed afterwards was chosen for the play. A stage with no record overrides none.
An unused scene has no values to lose, so it receives the stage's at once.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from math import isclose
from operator import attrgetter
from typing import Any

import bpy

from ..generated.ownership import read_record, update_record
from .queries import find_screen, find_stage_camera, iterate_scene_strips

RECORD_ENTRY = "scene_settings"  # in the screen's ownership record
ASPECT_RATIO = 16 / 9
SINGLE_SAMPLE_HEIGHT_PX = 720  # from this height up, one sample at each pixel's center does not alias
FACTORY_FRAME_END = 250
_FLOAT32_TOLERANCE = 1e-6
_SIZE_PATHS = ("render.resolution_x", "render.resolution_y")
_SINGLE_SAMPLE_SETTINGS = {"cycles.samples": 1, "cycles.filter_width": 0.01}
_ANTIALIASED_SETTINGS = {"cycles.samples": 4, "cycles.filter_width": 1.2}
_CONSTANT_SETTINGS = {
    "render.engine": "CYCLES",
    "render.use_persistent_data": True,
    "render.use_border": False,
    "view_settings.view_transform": "Standard",  # the others desaturate the parts
    "view_settings.look": "None",  # after the transform, whose change resets it
    "view_settings.exposure": 0.0,
    "view_settings.gamma": 1.0,
    "sync_mode": "AUDIO_SYNC",
    "eevee.taa_render_samples": 1,
    "cycles.preview_samples": 4,
    "cycles.use_denoising": False,
    "cycles.use_adaptive_sampling": False,
    "cycles.transparent_max_bounces": 128,
    "cycles.min_transparent_bounces": 128,  # disables Russian roulette, which adds noise where parts overlap
}
_RECORDED_PATHS = (*_CONSTANT_SETTINGS, *_SIZE_PATHS, *_SINGLE_SAMPLE_SETTINGS, "frame_end")

Settings = Mapping[str, Any]  # by data path from the scene


def record_scene_settings(scene: bpy.types.Scene, screen: bpy.types.Object) -> None:
    camera_name = scene.camera.name if scene.camera else ""
    update_record(screen, **{RECORD_ENTRY: _read_settings(scene, _RECORDED_PATHS) | {"camera": camera_name}})


def is_scene_unused(scene: bpy.types.Scene) -> bool:
    """Whether `scene` has nothing to render, and Blender's default for every render setting that the stage changes."""
    strips = scene.sequence_editor.strips_all if scene.sequence_editor else ()
    if scene.objects or scene.background_set or any(strip.type != "SOUND" for strip in strips):
        return False
    # The startup file and a new scene differ in `sync_mode`. Neither path affects the rendered image.
    paths = [path for path in _RECORDED_PATHS if path not in ("sync_mode", "frame_end")]
    default_scene = bpy.data.scenes.new("Piying Defaults")
    try:
        return _read_settings(scene, paths) == _read_settings(default_scene, paths)
    finally:
        bpy.data.scenes.remove(default_scene)


def initialize_scene_settings(scene: bpy.types.Scene, screen: bpy.types.Object) -> None:
    """Write the stage's settings and record them, so that Render Play still adapts the samples and the last frame."""
    _write_settings(scene, compute_stage_settings(scene))
    record_scene_settings(scene, screen)


def has_stage_settings(scene: bpy.types.Scene) -> bool:
    """Whether `apply_stage_settings` would change any setting of `scene`."""
    stage_settings = compute_stage_settings(scene)
    return any(
        not isclose(value, stage_settings[path], rel_tol=_FLOAT32_TOLERANCE)
        if isinstance(value, float)
        else value != stage_settings[path]
        for path, value in _read_settings(scene, stage_settings).items()
    )


def compute_stage_settings(scene: bpy.types.Scene) -> dict[str, Any]:
    """The stage's value for each setting that has not changed since it was recorded."""
    if not (recorded_settings := _read_recorded_settings(scene)):
        return {}
    current_settings = _read_settings(scene, _RECORDED_PATHS)
    overridable_paths = {path for path, value in current_settings.items() if value == recorded_settings.get(path)}
    if "view_settings.view_transform" not in overridable_paths:
        overridable_paths.discard("view_settings.look")
    settings: dict[str, Any] = dict(_CONSTANT_SETTINGS)
    # A camera that shows footage, and the footage's resolution, were set by a capture and not by the artist.
    has_footage_camera = bool(scene.camera and getattr(scene.camera.data, "background_images", None))
    render, height_px = scene.render, scene.render.resolution_y
    if has_footage_camera or overridable_paths.issuperset(_SIZE_PATHS):
        width_px = max(render.resolution_x, render.resolution_y)
        height_px = 2 * round(width_px / ASPECT_RATIO / 2)
        settings |= dict(zip(_SIZE_PATHS, (width_px + width_px % 2, height_px), strict=True))
        overridable_paths.update(_SIZE_PATHS)
    is_high_resolution = height_px * render.resolution_percentage / 100 >= SINGLE_SAMPLE_HEIGHT_PX
    settings |= _SINGLE_SAMPLE_SETTINGS if is_high_resolution else _ANTIALIASED_SETTINGS
    strip_end_frames = [round(strip.frame_end) for strip in iterate_scene_strips(scene)]
    if strip_end_frames and scene.frame_end == FACTORY_FRAME_END:
        settings["frame_end"] = max(scene.frame_start, min(max(strip_end_frames), FACTORY_FRAME_END))
    settings = {path: value for path, value in settings.items() if path in overridable_paths}
    can_override_camera = has_footage_camera or not _is_camera_changed(scene, recorded_settings["camera"])
    if can_override_camera and (stage_camera := find_stage_camera(scene)):
        settings["camera"] = stage_camera
    return settings


def apply_stage_settings(scene: bpy.types.Scene) -> None:
    """Write the stage's settings to `scene` permanently. Render Play then overrides nothing."""
    _write_settings(scene, compute_stage_settings(scene))
    if (screen := find_screen(scene)) and screen.is_editable:
        update_record(screen, **{RECORD_ENTRY: None})


def set_render_height(scene: bpy.types.Scene, height_px: int) -> None:
    render = scene.render
    render.resolution_x, render.resolution_y = 2 * round(height_px * ASPECT_RATIO / 2), height_px
    render.resolution_percentage = 100


@contextmanager
def override_settings(
    scene: bpy.types.Scene, settings: Settings, dependent_paths: Iterable[str] = ()
) -> Iterator[None]:
    """Write `settings`, then restore them and `dependent_paths`. Both go in order: one setting may reset later ones."""
    saved_settings = _read_settings(scene, [*settings, *dependent_paths])
    try:
        _write_settings(scene, settings)
        yield
    finally:
        _write_settings(scene, saved_settings)


def _read_recorded_settings(scene: bpy.types.Scene) -> Settings | None:
    screen = find_screen(scene)
    return read_record(screen).get(RECORD_ENTRY) if screen else None


def _is_camera_changed(scene: bpy.types.Scene, recorded_name: str) -> bool:
    """False also if the recorded camera was renamed or deleted, since a change cannot be detected then."""
    recorded_camera = scene.objects.get(recorded_name)
    return bool(scene.camera and scene.camera != recorded_camera and (recorded_camera or not recorded_name))


def _read_settings(scene: bpy.types.Scene, paths: Iterable[str]) -> dict[str, Any]:
    """Omits the paths that this Blender lacks: it may be older, or have the Cycles add-on disabled."""
    settings = {}
    for path in paths:
        with suppress(AttributeError):
            settings[path] = attrgetter(path)(scene)
    return settings


def _write_settings(scene: bpy.types.Scene, settings: Settings) -> None:
    for path in _read_settings(scene, settings):
        owner_path, _, name = path.rpartition(".")
        with suppress(TypeError):  # an enum item that is not offered, such as a view of another OpenColorIO config
            setattr(attrgetter(owner_path)(scene) if owner_path else scene, name, settings[path])
