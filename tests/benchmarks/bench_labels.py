"""Time labelling, splitting and exporting a long action: `python tests/benchmarks/bench_labels.py`."""

import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import bpy
import numpy as np
from timing import exit_immediately, measure_duration

import piying
from piying.blender_addon.scene.character_file import load_character
from piying.blender_addon.scene.labels.segments import store_segments
from piying.blender_addon.scene.performance import perform
from piying.core.labels.recognise import label_motion
from piying.core.motion import Motion, Segment

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
from characters import generate_rigify, get_fcurves, key_controls
from synthetic_motions import MOTION_FACTORIES

FRAME_RATE = 30


def create_long_motion(duration_min):
    """Concatenate the synthetic motions, and repeat them for `duration_min` minutes."""
    motions = [create_motion(FRAME_RATE) for label, create_motion in MOTION_FACTORIES.items() if label != "Turn"]
    arrays = [
        np.concatenate([getattr(motion, field_name) for motion in motions])
        for field_name in ("root", "rotations", "contacts", "confidence")
    ]
    cycle = Motion(motions[0].skeleton, FRAME_RATE, *arrays)
    return cycle.select_frames(np.arange(duration_min * 60 * FRAME_RATE) % cycle.frames)


def reset_scene():
    bpy.ops.wm.read_homefile(use_empty=True)
    bpy.context.scene.render.fps = FRAME_RATE


def measure_mannequin():
    reset_scene()
    operators = bpy.ops.piying
    rig = perform(bpy.context, create_long_motion(10), "Take")
    measure_duration("Label Action, 10 minutes, first use", operators.label_action)
    measure_duration("Label Action, 10 minutes", operators.label_action)
    for duration_min in (1, 10, 100):
        measure_duration(f"label_motion, {duration_min} min", partial(label_motion, create_long_motion(duration_min)))
    motion_with_cuts = replace(create_long_motion(1), gaps=tuple((time_s, time_s) for time_s in range(2, 60, 2)))
    measure_duration("label_motion, 1 min with 29 cuts", partial(label_motion, motion_with_cuts))
    segments = [Segment(1.2 * index, 1.2 * (index + 1), f"Move {index % 9}") for index in range(500)]
    action = rig.animation_data.action
    measure_duration("Store 500 segments and their markers", partial(store_segments, action, segments, 1, FRAME_RATE))

    def update_scene():
        rig.location.x += 1
        bpy.context.view_layer.update()

    measure_duration("Update the scene, with 500 segments", update_scene)
    with tempfile.TemporaryDirectory() as directory:
        measure_duration("Export 500 segments", partial(operators.export_labels, filepath=f"{directory}/labels.csv"))
        measure_duration("Import 500 segments", partial(operators.import_labels, filepath=f"{directory}/labels.csv"))
    measure_duration("Split into 500 actions", partial(operators.split_action, into="ACTIONS"))
    measure_duration("Split into 500 strips", partial(operators.split_action, into="STRIPS"))
    measure_duration("Update the scene, with 500 strips", update_scene)


def measure_rigify():
    label_action, motion = bpy.ops.piying.label_action, create_long_motion(10)
    reset_scene()
    with tempfile.TemporaryDirectory() as directory:
        rig = load_character(generate_rigify(Path(directory, "rigify.blend")))
    bpy.context.view_layer.objects.active = rig
    action = perform(bpy.context, motion, "Take", rig).animation_data.action
    measure_duration("Label Action, 10 minutes on Rigify, FK", label_action)
    for fcurve in get_fcurves(action):
        if fcurve.data_path.endswith('["IK_FK"]'):
            fcurve.keyframe_points[0].co.y = 0
    measure_duration("The same in IK", label_action)
    key_controls(rig, motion.frames, {"IK_FK": 0, "pole_vector": 0})
    measure_duration("In IK, with a Bezier keyframe every ten frames", label_action)
    blend_frame_count, switch_keyframes = 5, []
    for index, frame in enumerate(range(10 * FRAME_RATE, motion.frames, 10 * FRAME_RATE)):
        switch_keyframes += [(frame, index % 2), (frame + blend_frame_count, (index + 1) % 2)]
    key_controls(rig, motion.frames, {"IK_FK": switch_keyframes})
    measure_duration("The same, blending between IK and FK every 10 s", label_action)


if __name__ == "__main__":
    piying.register()
    measure_mannequin()
    measure_rigify()
    exit_immediately()
