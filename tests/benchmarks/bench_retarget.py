"""Time retargeting, keyframe reduction and export: `python tests/benchmarks/bench_retarget.py [MINUTES...]`."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import bpy
from timing import exit_immediately, measure_duration

import piying
from piying.blender_addon.scene.character_file import load_character
from piying.blender_addon.scene.export import export_character
from piying.blender_addon.scene.performance import perform
from piying.blender_addon.scene.read_action import read_motion
from piying.core.motion.bvh_reader import read_bvh
from piying.core.motion.bvh_writer import write_bvh
from piying.core.retarget.settings import RetargetSettings

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
from characters import build_character, generate_rigify
from skeletons import create_bones, create_walk

FRAME_RATE = 30


def build_game_character():
    """Replace the scene by a character with Unreal's bone names, short legs and an A-pose."""
    bpy.ops.wm.read_homefile(use_empty=True)
    bones, _ = create_bones("unreal", leg_scale=0.8, arm_drop_deg=45, has_root=True, has_extra_bones=True)
    return build_character(bones)


def measure_character(armature, motion, directory):
    context, reduction_settings = bpy.context, RetargetSettings(tolerance_mm=10)
    context.scene.render.fps = FRAME_RATE
    measure_duration(
        "  retarget and reduce", partial(perform, context, motion, "Reduced", armature, settings=reduction_settings)
    )
    measure_duration("  retarget and keyframe", partial(perform, context, motion, "Dense", armature))
    measure_duration("  read the action", partial(read_motion, context, armature))
    for suffix in (".glb", ".fbx"):
        measure_duration(
            f"  export {suffix}", partial(export_character, context, armature, directory / f"take{suffix}")
        )


def main(directory):
    piying.register()
    rigify_path = generate_rigify(directory / "rigify.blend")
    for duration_min in map(float, sys.argv[1:] or [1]):
        motion = create_walk(60 * duration_min, FRAME_RATE, trunk_revolutions=duration_min)
        write_bvh(motion, directory / "take.bvh")
        print(f"{duration_min:g} min at {FRAME_RATE} fps")
        measure_duration("  read a BVH file", partial(read_bvh, directory / "take.bvh"))
        print(" on a game character")
        measure_character(build_game_character(), motion, directory)
        print(" on Rigify")
        measure_character(load_character(rigify_path), motion, directory)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
    exit_immediately()
