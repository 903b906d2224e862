"""Characters and motions for the retargeting tests, and measurements of Blender's evaluated pose."""

import subprocess
import sys
from dataclasses import replace

import bpy
import numpy as np
from mathutils import Matrix, Vector
from scipy.spatial import KDTree
from skeletons import create_walk

from piying.blender_addon.scene.animation.keyframes import assign_new_action, write_curves
from piying.blender_addon.scene.character_file import find_character_meshes, load_character
from piying.blender_addon.scene.state import edit_armature_bones
from piying.core.arrays import compute_norms, normalize_vectors
from piying.core.motion import quaternions as quat
from piying.core.motion.skeleton import BODY_JOINT_COUNT, JOINT, JOINT_NAMES, SIDES, Skeleton
from piying.core.retarget.rotation_modes import encode_rotations

LIMBS = [
    [side + joint for joint in limb]
    for side in SIDES
    for limb in (("Arm", "ForeArm", "Hand"), ("UpLeg", "Leg", "Foot"))
]
FOOT_JOINTS = ["LeftFoot", "LeftToeBase", "RightFoot", "RightToeBase"]
# The controls that `key_controls` animates, each with its maximum translation.
CONTROL_TRANSLATION_RANGES_M = (
    dict.fromkeys(["hips", "chest", "neck", "head", "shoulder", "upper_arm_fk", "forearm_fk", "hand_fk"], 0)
    | dict.fromkeys(["thigh_fk", "shin_fk", "foot_fk", "thigh_ik", "upper_arm_ik", "foot_heel_ik", "toe_ik"], 0)
    | dict.fromkeys(["root", "torso", "hand_ik", "foot_ik", "thigh_ik_target", "upper_arm_ik_target"], 0.15)
)


def evaluate_bone_matrices(armature, bone_names, frames):
    """World matrices [frames, bones, 4, 4], as Blender evaluates them."""
    matrices = []
    for frame in frames:
        bpy.context.scene.frame_set(frame)
        matrices.append([armature.matrix_world @ armature.pose.bones[name].matrix for name in bone_names])
    return np.array(matrices)


def evaluate_bone_positions(armature, bone_names, frames):
    """World positions [frames, bones, 3] of the bones' heads."""
    return evaluate_bone_matrices(armature, bone_names, frames)[..., :3, 3]


class EvaluatedAnimation:
    """The world transforms of an armature's mapped joints, except the fingers, from frame 1."""

    def __init__(self, armature, bone_map, frame_count):
        self.joint_names = [name for name in bone_map if not name[-1].isdigit() or "Spine" in name]
        bone_names = [bone_map[name] for name in self.joint_names]
        self._matrices = evaluate_bone_matrices(armature, bone_names, range(1, frame_count + 1))

    def _get_matrices(self, joint_names):
        return self._matrices[:, [self.joint_names.index(name) for name in joint_names]]

    def get_positions(self, joint_names):
        return self._get_matrices(joint_names)[..., :3, 3]

    def get_rotations(self, joint_names):
        bases = self._get_matrices(joint_names)[..., :3, :3]
        return quat.from_matrix(bases / np.linalg.norm(bases, axis=-2, keepdims=True))

    def measure_limb_error_deg(self, motion):
        """The maximum angle between a limb bone's direction and its direction in `motion`."""
        cosines = []
        for limb in LIMBS:
            expected = normalize_vectors(np.diff(motion.positions[:, [JOINT[name] for name in limb]], axis=1))
            actual = normalize_vectors(np.diff(self.get_positions(limb), axis=1))
            cosines.append((expected * actual).sum(axis=-1))
        return np.degrees(np.arccos(np.clip(cosines, -1, 1))).max()

    def measure_excess_rotation_deg(self, motion):
        """The maximum by which a limb bone's rotation per frame exceeds that in `motion`. It detects flips."""
        joint_names = [name for limb in LIMBS for name in limb]
        actual = self.get_rotations(joint_names)
        expected = motion.world_rotations[:, [JOINT[name] for name in joint_names]]
        excess_angles = quat.compute_angle(actual[1:], actual[:-1]) - quat.compute_angle(expected[1:], expected[:-1])
        return np.degrees(excess_angles).max()

    def measure_foot_slide_mm(self, motion):
        """The maximum displacement per frame of a foot joint that is planted in `motion`."""
        contact_mask = motion.contacts[1:] & motion.contacts[:-1]
        assert contact_mask.any()
        return 1000 * compute_norms(np.diff(self.get_positions(FOOT_JOINTS), axis=0))[contact_mask].max()


def list_data_blocks():
    """The names and session UIDs of the data-blocks that an export could add or replace."""
    collections = (bpy.data.objects, bpy.data.meshes, bpy.data.armatures, bpy.data.actions, bpy.data.scenes)
    return sorted((block.name_full, block.session_uid) for collection in collections for block in collection)


def get_fcurves(action):
    return list(action.layers[0].strips[0].channelbags[0].fcurves)


def count_keyframes(action):
    return sum(len(curve.keyframe_points) for curve in get_fcurves(action))


def _add_skinned_triangles(armature, bone_names, vertex_positions):
    """Add a mesh of one triangle for each of `bone_names`, rigidly skinned to that bone."""
    mesh = bpy.data.meshes.new("Skin")
    mesh.from_pydata(vertex_positions, [], np.arange(len(vertex_positions)).reshape(-1, 3).tolist())
    skin = bpy.data.objects.new("Skin", mesh)
    bpy.context.scene.collection.objects.link(skin)
    skin.parent = skin.modifiers.new("Armature", "ARMATURE").object = armature
    for index, name in enumerate(bone_names):
        skin.vertex_groups.new(name=name).add(range(3 * index, 3 * index + 3), 1.0, "REPLACE")
    return skin


def build_character(bones, matrix=None, seed=0, connected_bone_names=(), rotation_modes=("QUATERNION",)):
    """An armature "Hero" with the object transform `matrix`, random rolls, and a triangle skinned to each bone."""
    matrix, rng = matrix or Matrix(), np.random.default_rng(seed)
    armature = bpy.data.objects.new("Hero", bpy.data.armatures.new("Hero"))
    bpy.context.scene.collection.objects.link(armature)
    armature.matrix_world, to_local = matrix, matrix.to_3x3().inverted()
    with edit_armature_bones(bpy.context, armature) as edit_bones:
        for name, (parent, head, tail) in bones.items():
            bone = edit_bones.new(name)
            bone.head, bone.tail, bone.roll = to_local @ Vector(head), to_local @ Vector(tail), rng.uniform(-3, 3)
            bone.parent = edit_bones.get(parent or "")
            if name in connected_bone_names:
                bone.parent.tail, bone.use_connect = bone.head, True
    for bone in armature.pose.bones:
        bone.rotation_mode = rng.choice(rotation_modes)
    positions = [to_local @ Vector(head + rng.normal(0, 0.03, 3)) for _, head, _ in bones.values() for _ in range(3)]
    _add_skinned_triangles(armature, bones, positions)
    bpy.context.view_layer.update()
    return armature


def add_skin(armature):
    """Add a mesh with one triangle along each deform bone."""
    bones = [bone for bone in armature.data.bones if bone.use_deform]
    corners = [(0.02, 0, 0), (0, 0.5, 0.02), (-0.02, 1, 0)]
    positions = [bone.matrix_local @ Vector((x, y * bone.length, z)) for bone in bones for x, y, z in corners]
    return _add_skinned_triangles(armature, [bone.name for bone in bones], positions)


def evaluate_skin_vertices(armature, frame):
    """The world positions [vertices, 3] of all deformed meshes of `armature`."""
    bpy.context.scene.frame_set(frame)
    world_positions = []
    for mesh_object in find_character_meshes(armature):
        evaluated_object = mesh_object.evaluated_get(bpy.context.evaluated_depsgraph_get())
        positions = np.empty((len(evaluated_object.data.vertices), 3), np.float32)
        evaluated_object.data.vertices.foreach_get("co", positions.ravel())
        matrix = np.array(evaluated_object.matrix_world)
        world_positions.append(positions @ matrix[:3, :3].T + matrix[:3, 3])
    return np.concatenate(world_positions)


def create_full_body_motion(duration_s=0.5):
    """`create_walk`, with the shoulders, neck, toes and every finger joint also rotating."""
    walk, skeleton = create_walk(duration_s), Skeleton.create_standard(has_fingers=True)
    rotations = quat.identity(walk.frames, len(skeleton.rest))
    rotations[:, :BODY_JOINT_COUNT] = walk.rotations
    angles = np.linspace(0.1, 0.5, walk.frames)
    rotations[:, JOINT["Neck"]] = rotations[:, JOINT["Spine1"]] = quat.from_axis_angle((1, 0, 0), angles / 2)
    for sign, side in zip((1, -1), SIDES, strict=True):
        rotations[:, JOINT[side + "Shoulder"]] = quat.from_axis_angle((0, -sign, 0), angles)
        rotations[:, JOINT[side + "ToeBase"]] = quat.from_axis_angle((-1, 0, 0), angles)
        for joint in (JOINT[name] for name in JOINT_NAMES[BODY_JOINT_COUNT:] if name.startswith(side)):
            rotations[:, joint] = quat.from_axis_angle((0, sign, 0), 2 * angles)
    return replace(walk, skeleton=skeleton, rotations=rotations)


def import_game_file(path, frame_rate=24):
    """The armature of an export, imported into an empty file, and its first frame."""
    bpy.ops.wm.read_homefile(use_empty=True)
    bpy.context.scene.render.fps = frame_rate
    armature = load_character(path)
    return armature, round(armature.animation_data.action.frame_range[0])


def measure_point_distance(points, other_points):
    """The Hausdorff distance, because importers split and reorder vertices."""
    return max(KDTree(points).query(other_points)[0].max(), KDTree(other_points).query(points)[0].max())


def key_controls(rig, frame_count, switches):
    """Animate Rigify's FK and IK controls with a random Bézier keyframe every ten frames.

    `switches` has a constant, or keyframes [(frame, value), ...], by custom property name.
    """
    rng, frames = np.random.default_rng(0), np.linspace(1, frame_count, frame_count // 10).round()
    action, channelbag = assign_new_action(rig, "Keyed")
    for bone in rig.pose.bones:
        bone_path = bone.path_from_id()
        for name in switches.keys() & bone.keys():
            keyframes = np.array(switches[name] if isinstance(switches[name], list) else [(1, switches[name])])
            write_curves(channelbag, f'{bone_path}["{name}"]', *keyframes.T)
        max_translation_m = CONTROL_TRANSLATION_RANGES_M.get(bone.name.removesuffix(".L").removesuffix(".R"))
        if max_translation_m is None:
            continue
        translations, angles = rng.uniform(-1, 1, (2, len(frames), 3))
        rotations = quat.from_rotvec(0.5 * angles * ~np.array(bone.lock_rotation))
        rotation_values = encode_rotations(rotations, bone.rotation_mode)
        property_name = "rotation_quaternion" if bone.rotation_mode == "QUATERNION" else "rotation_euler"
        write_curves(channelbag, f"{bone_path}.{property_name}", frames, rotation_values, interpolation="BEZIER")
        if max_translation_m:
            locations = max_translation_m * translations
            write_curves(channelbag, f"{bone_path}.location", frames, locations, interpolation="BEZIER")
    return action


def generate_rigify(path):
    """Generate Rigify's human rig and save it at `path`. This uses a subprocess, because bpy 4.5 then hangs at exit."""
    script = """
import os, sys, bpy, addon_utils
bpy.ops.wm.read_homefile(use_empty=True)
addon_utils.enable("rigify", default_set=True)
bpy.ops.object.armature_human_metarig_add()
bpy.ops.pose.rigify_generate()
bpy.ops.object.mode_set(mode="OBJECT")
bpy.ops.wm.save_as_mainfile(filepath=sys.argv[1])
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", script, str(path)], check=True, capture_output=True)
    return path


def ensure_rigify_file(tmp_path_factory):
    """The path of a generated Rigify rig, which all test modules share."""
    path = tmp_path_factory.getbasetemp() / "rigify_human.blend"
    return path if path.exists() else generate_rigify(path)
