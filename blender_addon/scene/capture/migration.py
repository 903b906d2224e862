"""Captures of format version 1, which has no Character settings, a weaker checksum, and thumbnails of each person."""

import zlib
from dataclasses import replace

import bpy
import numpy as np

from ....core.motion import Motion
from ....core.motion.humanoid.trajectory import BoneTrajectory
from ....core.retarget.motion_preparation import prepare_motion
from ....core.retarget.root_motion import compute_complex_heading
from ....core.retarget.settings import START_MODES, RetargetSettings
from ....core.video.track import Track
from ..accessors import get_armature_data
from ..animation.keyframes import POINT_ATTRIBUTES, get_enum_value, iterate_curves, read_keyframe_attribute
from ..characters.armature import read_character
from ..generated.ownership import record_generated_keys
from ..read_action import read_motion
from ..stored_properties import get_stored_capture, is_capture

TRACK_COMPRESSION_LEVEL = 1  # zlib's fastest
HEIGHT_TOLERANCE = 0.02  # relative: the solved leg length varies this much with the other settings
SETTINGS_TOLERANCE_M = 0.02  # settings whose root trajectories differ by less cannot be distinguished
IN_PLACE_TOLERANCE_M = 0.01  # In Place also removes the sway of the hips
NAME_PREFIX_LENGTH = 50  # of a name that Blender may have truncated or numbered
# The keyframe attributes that version 1 wrote, and that its checksum omits.
_STYLE_ATTRIBUTES = ("interpolation", "handle_left_type", "handle_right_type", "easing", "type")
_DENSE_STYLE = ("LINEAR", "AUTO_CLAMPED", "AUTO_CLAMPED", "AUTO", "KEYFRAME")
_REDUCED_STYLE = ("BEZIER", "ALIGNED", "ALIGNED", "AUTO", "KEYFRAME")
_CONSTANT_STYLE = ("CONSTANT", "AUTO_CLAMPED", "AUTO_CLAMPED", "AUTO", "KEYFRAME")  # only on curves of one keyframe


def pack_track(track: Track) -> bytes:
    """The value of `StoredCapture.track`. It contains no thumbnails."""
    return zlib.compress(track.remove_thumbnails().to_bytes(), TRACK_COMPRESSION_LEVEL)


def unpack_track(data: bytes) -> Track:
    return Track.from_bytes(zlib.decompress(data))


def remove_stored_thumbnails() -> None:
    """Remove the thumbnails from the track of every capture in the file."""
    for action in bpy.data.actions:
        if action.is_editable and is_capture(action) and (capture := get_stored_capture(action)).has_thumbnails:
            capture.track, capture.has_thumbnails = pack_track(unpack_track(capture.track)), False


def record_unchanged_keyframes(action: bpy.types.Action, version_1_checksum: str) -> None:
    """Record the keyframes of `action` as generated, if they are still as version 1 wrote them."""
    curves = list(iterate_curves(action))
    if curves and _compute_version_1_checksum(curves) == version_1_checksum and all(map(_has_generated_style, curves)):
        record_generated_keys(action)


def infer_mannequin_height(rig: bpy.types.Object, motion: Motion, height: float, video_stem: str) -> float:
    """The performer's height for which `rig` was built, given that `motion` has `height`. 0 if it is no mannequin."""
    armature_data = get_armature_data(rig)
    has_mannequin_bones = set(motion.skeleton.names) <= set(armature_data.bones.keys())
    if not armature_data.name.startswith(video_stem[:NAME_PREFIX_LENGTH]) or not has_mannequin_bones:
        return 0
    object_scale = abs(rig.matrix_world.determinant()) ** (1 / 3)
    leg_ratio = read_character(rig).binding.skeleton.leg_length / object_scale / motion.skeleton.leg_length
    return height if abs(leg_ratio - 1) < HEIGHT_TOLERANCE else height * leg_ratio


def infer_retarget_settings(
    context: bpy.types.Context,
    proxy: bpy.types.Object,
    action: bpy.types.Action,
    motion: Motion,
    fallback_settings: RetargetSettings,
) -> RetargetSettings:
    """The Character settings with which `motion` comes closest to `action`; among equals, `fallback_settings`.

    `fallback_settings.tolerance_mm` applies only if the keyframes of `action` are reduced.
    """
    binding, keyed_motion = read_character(proxy).binding, read_motion(context, proxy, action)
    is_reduced = any(
        len(curve.keyframe_points) > 1 and _has_style(curve, _REDUCED_STYLE) for curve in iterate_curves(action)
    )
    base_settings = replace(fallback_settings, tolerance_mm=fallback_settings.tolerance_mm * is_reduced)

    # If In Place has been toggled since, only the heading can be compared, and the root motion mode was not "NONE".
    is_translation_comparable = _is_in_place(keyed_motion) == _is_in_place(motion)
    moving_root_mode = "HIPS" if base_settings.root == "HIPS" else "ROOT"
    root_modes = (moving_root_mode, "NONE") if is_translation_comparable else (moving_root_mode,)
    rest_placement = BoneTrajectory(binding.ground_position, binding.rest_rotations[0])
    keyed_heading = compute_complex_heading(keyed_motion.rotations[0, 0])

    def compute_residual(settings: RetargetSettings) -> float:
        """Meters: the mean horizontal distance between the hips, plus that between the initial unit forward vectors."""
        settings = replace(settings, plant_feet=False)
        prepared_motion = prepare_motion(motion, binding.skeleton, settings, motion.rate, rest_placement)[0]
        indices = np.linspace(0, prepared_motion.frames - 1, keyed_motion.frames).round().astype(int)
        distance = np.linalg.norm((prepared_motion.root[indices] - keyed_motion.root)[:, :2], axis=1).mean()
        heading_error = abs(compute_complex_heading(prepared_motion.rotations[0, 0]) - keyed_heading)
        return float(distance * is_translation_comparable + heading_error)

    candidates = [base_settings] if base_settings.root in root_modes else []
    candidates += [replace(base_settings, root=root, start=start) for root in root_modes for start in START_MODES]
    residuals = np.array([compute_residual(settings) for settings in candidates])
    return candidates[int(np.argmax(residuals < residuals.min() + SETTINGS_TOLERANCE_M))]


def _compute_version_1_checksum(curves: list[bpy.types.FCurve]) -> str:
    checksum = 0
    for curve in curves:
        for name in POINT_ATTRIBUTES:
            points = read_keyframe_attribute(curve, name)
            checksum = zlib.crc32(points.tobytes(), checksum + len(curve.modifiers) + curve.mute)
    return f"{checksum:08x}"


def _is_in_place(motion: Motion) -> bool:
    return bool(np.ptp(motion.root[:, :2], axis=0).max() < IN_PLACE_TOLERANCE_M)


def _has_generated_style(curve: bpy.types.FCurve) -> bool:
    if len(curve.keyframe_points) <= 1 and _has_style(curve, _CONSTANT_STYLE):
        return True
    return _has_style(curve, _DENSE_STYLE) or _has_style(curve, _REDUCED_STYLE)


def _has_style(curve: bpy.types.FCurve, style: tuple[str, ...]) -> bool:
    return all(
        (read_keyframe_attribute(curve, name) == get_enum_value(name, identifier)).all()
        for name, identifier in zip(_STYLE_ATTRIBUTES, style, strict=True)
    )
