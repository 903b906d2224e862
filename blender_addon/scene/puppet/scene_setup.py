"""Setting up a play in the scene: driving puppets from a `MotionSource`, and adding sound and props."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice
from math import radians
from pathlib import Path
from typing import cast

import bpy

from ....core.errors import PiyingError
from ....core.files import check_input_file
from ....core.motion import Motion
from ....core.puppet.figure_file import read_figure
from ....core.puppet.settings import Direction
from ....core.puppet.sketch import get_or_compute_segments, sketch
from ....core.puppet.stage_layout import compute_stage_layout
from ....core.sources import MotionSource
from ....core.video.formats import MAX_FILE_SIZE_BYTES
from ..accessors import get_armature_data, get_scene, get_view_layer, require
from ..capture.footage import add_sound_strip
from ..state import get_scene_frame_rate
from .footage_paths import make_path_relative, store_footage_path
from .part_mesh import BLUR_MODIFIER_NAME, LAYER_SPACING_M
from .queries import PUPPET_KEY, SCREEN_KEY, STRIP_DATA_KEY, check_local, get_strip_action
from .rig import add_puppet
from .strips import MAX_FRAME, add_puppet_strip

FIRST_PROP_LAYER = 15  # in front of the parts, and behind the rods


def drive_puppet(
    context: bpy.types.Context, rig: bpy.types.Object, source: MotionSource, settings: Direction, start_frame: int
) -> None:
    """Add a strip to `rig` from the first motion of `source`."""
    motion = _prepare_motion(context, source.motions[0])
    strip = add_puppet_strip(context, rig, source.name, sketch(motion), motion.segments, settings, start_frame)
    _add_footage(get_scene(context), source, [strip])


def add_driven_puppets(
    context: bpy.types.Context,
    source: MotionSource,
    figure_sources: Sequence[str],
    settings: Direction,
    start_frame: int,
) -> list[bpy.types.Object]:
    """Add a puppet with one strip for each motion of `source`. The figures cycle through `figure_sources`."""
    motions = [_prepare_motion(context, motion) for motion in source.motions]
    loaded_figures = [read_figure(figure_source) for figure_source in figure_sources[: len(motions)]]
    assigned_figures = list(islice(cycle(loaded_figures), len(motions)))
    placements = compute_stage_layout(motions, [figure for figure, _ in assigned_figures], settings)
    rigs, strips = [], []
    for motion, (figure, textures), placement in zip(motions, assigned_figures, placements, strict=True):
        puppet_settings, frame = placement.settings, start_frame + round(placement.delay_s * motion.rate)
        rig = add_puppet(context, figure, textures, placement.position_m, puppet_settings.facing, puppet_settings.scale)
        strip = add_puppet_strip(
            context, rig, source.name, placement.projected_motion, motion.segments, puppet_settings, frame
        )
        rigs.append(rig)
        strips.append(strip)
    _add_footage(get_scene(context), source, strips)
    return rigs


def add_soundtrack(scene: bpy.types.Scene, path: Path, start_frame: int) -> None:
    """Add the whole audio of `path` as a sequencer strip, which plays in the viewport and is mixed into a render."""
    check_input_file(path, MAX_FILE_SIZE_BYTES)
    check_local(scene)
    strip = cast(bpy.types.SoundStrip, add_sound_strip(scene, path, start_frame, 0, MAX_FRAME))
    if not strip.sound.samplerate:
        scene.sequence_editor.strips.remove(strip)
        raise PiyingError(f"{path.name} has no sound that Blender can read.")
    make_path_relative(require(strip.sound))


def attach_props(
    context: bpy.types.Context, rig: bpy.types.Object, side: str, selected_objects: Sequence[bpy.types.Object]
) -> None:
    """Parent objects to the hand on `side`, "L" or "R", with their origin at the palm and their Z along the thumb."""
    props = [candidate for candidate in selected_objects if candidate != rig.parent and not _is_stage_object(candidate)]
    if not props:
        raise PiyingError(f"Select the objects that {rig.name} is to hold.")
    for prop in props:
        check_local(prop)
    socket_bone = get_armature_data(rig).bones[f"socket.{side}"]
    for layer, prop in enumerate(props, FIRST_PROP_LAYER):
        prop.parent, prop.parent_type, prop.parent_bone = rig, "BONE", socket_bone.name
        # A bone's child is positioned from the bone's tail, in the bone's axes: cancel both.
        prop.matrix_parent_inverse = socket_bone.matrix_local.to_quaternion().inverted().to_matrix().to_4x4()
        prop.location = (0, -layer * LAYER_SPACING_M, -socket_bone.length)
        prop.rotation_mode, prop.rotation_euler = "XYZ", (0, radians(90), 0)
    get_view_layer(context).update()


def _is_stage_object(candidate: bpy.types.Object) -> bool:
    """Whether `candidate` is a puppet, the screen, or a part mesh."""
    return bool(candidate.get(PUPPET_KEY) or candidate.get(SCREEN_KEY)) or BLUR_MODIFIER_NAME in candidate.modifiers


def _prepare_motion(context: bpy.types.Context, motion: Motion) -> Motion:
    """Label `motion` if it has no segments, and resample it to the scene's frame rate."""
    return replace(motion, segments=get_or_compute_segments(motion)).resample(get_scene_frame_rate(get_scene(context)))


def _add_footage(scene: bpy.types.Scene, source: MotionSource, strips: list[bpy.types.NlaStrip]) -> None:
    """If `source` has footage, record it on each of `strips`, and add its audio over their frame range."""
    if not source.footage_path:
        return
    actions = [get_strip_action(strip) for strip in strips]
    store_footage_path(actions, source.footage_path)
    for action, motion in zip(actions, source.motions, strict=True):
        action[STRIP_DATA_KEY]["skipped"] = motion.start
    if source.sound_start_s is not None:
        start_frame = round(min(strip.frame_start for strip in strips))
        stop_frame = round(max(strip.frame_end for strip in strips)) + 1
        audio_offset_s = min(motion.start for motion in source.motions) - source.sound_start_s
        sound_strip = add_sound_strip(scene, source.footage_path, start_frame, audio_offset_s, stop_frame - start_frame)
        make_path_relative(require(cast(bpy.types.SoundStrip, sound_strip).sound))
