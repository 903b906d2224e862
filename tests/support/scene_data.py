"""Creating a short capture in the scene, and inspecting and editing scene data."""

import bpy
import numpy as np
from videos import SAMPLE_VIDEO

CAPTURE_DURATION_S = 1.5


def capture_sample(path=SAMPLE_VIDEO, **options):
    """Capture the first `CAPTURE_DURATION_S` of `path`. Returns the rig, which is made active, and its action."""
    assert bpy.ops.piying.capture_video(filepath=str(path), end=CAPTURE_DURATION_S, **options) == {"FINISHED"}
    rig = bpy.context.scene.piying_retarget.character or bpy.context.object
    bpy.context.view_layer.objects.active = rig
    return rig, rig.animation_data.action


def get_curves(action):
    return action.layers[0].strips[0].channelbags[0].fcurves


def get_joint_position(rig, frame, bone="Hips"):
    bpy.context.scene.frame_set(frame)
    return np.array(rig.matrix_world @ rig.pose.bones[bone].head)


def move_keyframes(curves, map_frame):
    """Replace the frame of each keyframe and handle of `curves` by `map_frame(frame)`."""
    for curve in curves:
        for name in ("co", "handle_left", "handle_right"):
            points = np.empty((len(curve.keyframe_points), 2), np.float32)
            curve.keyframe_points.foreach_get(name, points.ravel())
            points[:, 0] = [map_frame(frame) for frame in points[:, 0].tolist()]
            curve.keyframe_points.foreach_set(name, points.ravel())
        curve.update()
        curve.id_data.update_tag()


def list_data_blocks():
    return {name: sorted(getattr(bpy.data, name).keys()) for name in ("objects", "actions", "meshes", "cameras")}
