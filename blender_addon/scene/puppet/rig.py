"""A puppet's armature: a bone for each part, controls for the root and the three rods, and sockets for props.

Every bone's Z axis points at the audience, so a part rotates only about Z. Controls point up, with X along the screen.
"""

from typing import cast

import bpy
import numpy as np

from ....core.arrays import Array, wrap_angles
from ....core.puppet.figure import SIDES, Figure, Part
from ....core.puppet.performance import PuppetAnimation, create_default_pose
from ....core.puppet.textures import PartTexture, create_rod_texture
from ..accessors import get_armature_data, get_scene
from ..state import edit_armature_bones
from .part_mesh import LAYER_SPACING_M, MeshPart, create_part_object
from .queries import FORMAT_VERSION, PUPPET_KEY, check_local, get_stored_data, list_puppets
from .stage import SCREEN_OFFSET_M, ensure_stage

ROOT_BONE, COLLAR_BONE = "root", "rod.collar"
CONTROL_SIZE_M = 0.12
PART_CONTROL_POSITION = 0.6  # as a fraction of the bone's length, since several parts share a pivot
ROD_GRIP_POSITIONS = {"collar": -1.3 - 1.0j, "hand.L": 0.9 - 1.0j, "hand.R": -0.1 - 1.0j}  # metres from the root
FIRST_ROD_LAYER = 20  # in front of the parts and the props
PUPPET_SPACING_M = 0.00007  # in depth, so that the parts of two puppets are never coplanar
CROSSED_ARM_LAYER_SHIFT = -2.9  # times the upper arm's layer: moves the arm past the chest, off the other layers

BoneChannels = dict[tuple[str, str, int], Array]  # (bone name, property name, array index): [frame_count]


def add_puppet(
    context: bpy.types.Context, figure: Figure, textures: list[PartTexture], position: float, facing: int, scale: float
) -> bpy.types.Object:
    """Add a rigged puppet `position` metres right of the screen's center. `facing` is 1 for right, or -1 for left."""
    scene = get_scene(context)
    check_local(scene)
    screen = ensure_stage(context)
    collection = bpy.data.collections.new(figure.name)
    local_parents = (parent for parent in screen.users_collection if parent.is_editable and not parent.override_library)
    next(local_parents, scene.collection).children.link(collection)

    rig = bpy.data.objects.new(figure.name, bpy.data.armatures.new(figure.name))
    rig.parent = screen
    rig.location = (position, -SCREEN_OFFSET_M - PUPPET_SPACING_M * len(list_puppets(scene)), 0)
    rig.scale = (facing * scale, scale, scale)
    rig.lock_location = (False, True, False)  # type: ignore[assignment]  # the stubs reject a tuple
    rig.lock_rotation = (True, True, True)  # type: ignore[assignment]
    rig.show_in_front = True
    rig[PUPPET_KEY] = {"version": FORMAT_VERSION, "figure": figure.to_json(), "lessons": {}}
    collection.objects.link(rig)
    _add_bones(context, rig, figure)
    _configure_controls(rig, figure)
    parts = [MeshPart(texture, part.layer, part.name) for part, texture in zip(figure.parts, textures, strict=True)]
    for child in (create_part_object(f"{rig.name} Hide", parts, screen, rig), *_create_rod_objects(rig, screen)):
        collection.objects.link(child)
        child.parent = rig
    set_pose(rig, figure, create_default_pose(figure))
    return rig


def get_figure(rig: bpy.types.Object) -> Figure:
    return Figure.from_json(get_stored_data(rig, PUPPET_KEY)["figure"])


def compute_bone_channels(figure: Figure, animation: PuppetAnimation) -> BoneChannels:
    """The bone values for `animation`. Each hand's IK target is at the wrist, so IK reproduces the arm's rotations."""
    rotations, waist_slide, chest = animation.part_rotations, animation.waist_slide, figure.parts[0]
    channels: BoneChannels = {
        (ROOT_BONE, "location", 0): animation.root_x,
        (ROOT_BONE, "location", 2): animation.screen_distance,
        (ROOT_BONE, "rotation_euler", 1): animation.flip_angle,
        (COLLAR_BONE, "rotation_euler", 2): rotations[:, 0],
    }
    for part_index, part in enumerate(figure.parts[1:], 1):
        channels[part.name, "rotation_euler", 2] = rotations[:, part_index]

    neck_positions = figure.compute_pivot_positions(rotations, waist_slide)[:, 0]
    translations = {COLLAR_BONE: neck_positions + 1j * animation.waist_height - chest.pivot}  # x + iy, in bone space
    for side, is_crossed in zip(SIDES, animation.is_arm_crossed.T, strict=True):
        upper_arm, forearm = figure[f"upper_arm.{side}"], figure[f"forearm.{side}"]
        wrist_positions = figure.transform_points(rotations, waist_slide, {forearm.name: (forearm.tip,)})[:, 0]
        wrist_in_collar_space = (wrist_positions - neck_positions) * np.exp(-1j * rotations[:, 0])
        translations[f"rod.hand.{side}"] = wrist_in_collar_space - (forearm.tip - chest.pivot)
        layer_shifts = is_crossed * CROSSED_ARM_LAYER_SHIFT * upper_arm.layer
        channels[upper_arm.name, "location", 2] = layer_shifts * LAYER_SPACING_M
    if any(figure["abdomen"].slide_limits):
        translations["abdomen"] = -1j * waist_slide * np.exp(-1j * figure["abdomen"].rest_angle)
    for bone_name, translation in translations.items():
        channels[bone_name, "location", 0], channels[bone_name, "location", 1] = translation.real, translation.imag
    return channels


def set_pose(rig: bpy.types.Object, figure: Figure, animation: PuppetAnimation) -> None:
    """Pose the bones as in the last frame of `animation`, without inserting keyframes."""
    for (bone_name, property_name, array_index), values in compute_bone_channels(figure, animation).items():
        getattr(rig.pose.bones[bone_name], property_name)[array_index] = values[-1]


def read_part_rotations(context: bpy.types.Context, rig: bpy.types.Object, figure: Figure) -> Array:
    """[part_count], radians: the evaluated part rotations, after IK and constraints."""
    bones = rig.evaluated_get(context.evaluated_depsgraph_get()).pose.bones
    inverse_root_transform = bones[ROOT_BONE].bone.matrix_local @ bones[ROOT_BONE].matrix.inverted()
    world_angles = []
    for bone in (bones[part.name] for part in figure.parts):
        transform = inverse_root_transform @ bone.matrix @ bone.bone.matrix_local.inverted()
        world_angles.append(np.arctan2(transform[2][0], transform[0][0]))
    return wrap_angles(figure.to_part_rotations(np.array(world_angles)))


def _add_bones(context: bpy.types.Context, rig: bpy.types.Object, figure: Figure) -> None:
    armature = get_armature_data(rig)
    collections = {name: armature.collections.new(name) for name in ("Rods", "Parts", "Sockets", "Mechanism")}
    collections["Mechanism"].is_visible = False
    with edit_armature_bones(context, rig) as edit_bones:

        def add_bone(collection: str, name: str, parent_name: str, head: complex, tail: complex | None = None) -> None:
            tail = head + 1j * CONTROL_SIZE_M if tail is None else tail
            bone = edit_bones.new(name)
            bone.head, bone.tail = (head.real, 0, head.imag), (tail.real, 0, tail.imag)
            bone.align_roll((0, -1, 0))
            bone.parent, bone.use_deform = edit_bones.get(parent_name), collection == "Parts"
            collections[collection].assign(bone)

        add_bone("Rods", ROOT_BONE, "", 0j)
        add_bone("Rods", COLLAR_BONE, ROOT_BONE, figure.parts[0].pivot)
        for part in figure.parts:
            parent_name = figure.parts[part.parent_index].name if part.parent_index >= 0 else COLLAR_BONE
            add_bone("Parts", part.name, parent_name, part.pivot, part.tip)
        for side in SIDES:
            forearm = figure[f"forearm.{side}"]
            hand = figure[f"hand.{side}"] if f"hand.{side}" in figure.part_indices else None
            palm_position = (2 * hand.pivot + hand.tip) / 3 if hand else forearm.tip
            add_bone("Rods", f"rod.hand.{side}", COLLAR_BONE, forearm.tip)
            add_bone("Sockets", f"socket.{side}", (hand or forearm).name, palm_position)
        for rod_name, grip_position in ROD_GRIP_POSITIONS.items():
            add_bone("Mechanism", f"grip.{rod_name}", ROOT_BONE, grip_position)


def _configure_controls(rig: bpy.types.Object, figure: Figure) -> None:
    """Set the transform locks, custom shapes, limit constraints and arm IK."""
    ring, diamond = _ensure_polygon_shape("Piying Ring", 24), _ensure_polygon_shape("Piying Diamond", 4)
    bones = rig.pose.bones
    for bone in bones:
        is_rod = bone.name == ROOT_BONE or bone.name.startswith("rod.")
        bone.rotation_mode, bone.lock_scale = "XYZ", (True, True, True)
        bone.lock_location, bone.lock_rotation = (not is_rod, not is_rod, True), (True, True, is_rod)
        bone.lock_ik_x = bone.lock_ik_y = True
        bone.custom_shape, bone.use_custom_shape_bone_size = diamond if is_rod else ring, False
        bone.custom_shape_scale_xyz = (CONTROL_SIZE_M if is_rod else CONTROL_SIZE_M / 3,) * 3
        bone.color.palette = "THEME04" if is_rod else "THEME03"
        if bone.name in figure.part_indices:
            bone.custom_shape_translation.y = PART_CONTROL_POSITION * bone.length
            _add_limit_constraints(bone, figure[bone.name])
    bones[ROOT_BONE].lock_location, bones[ROOT_BONE].lock_rotation = (False, True, False), (True, False, True)
    bones[COLLAR_BONE].lock_location, bones[COLLAR_BONE].lock_rotation = (False, False, False), (False, True, False)
    bones["chest"].lock_rotation = (True, True, True)
    for side in SIDES:
        ik = cast(bpy.types.KinematicConstraint, bones[f"forearm.{side}"].constraints.new("IK"))
        ik.target, ik.subtarget, ik.chain_count, ik.use_stretch = rig, f"rod.hand.{side}", 2, False


def _add_limit_constraints(bone: bpy.types.PoseBone, part: Part) -> None:
    if part.rotation_limits:
        rotation_limit = cast(bpy.types.LimitRotationConstraint, bone.constraints.new("LIMIT_ROTATION"))
        rotation_limit.owner_space = "LOCAL"
        rotation_limit.use_limit_z = rotation_limit.use_transform_limit = bone.use_ik_limit_z = True
        rotation_limit.min_z, rotation_limit.max_z = bone.ik_min_z, bone.ik_max_z = part.rotation_limits
    if any(part.slide_limits):
        location_limit = cast(bpy.types.LimitLocationConstraint, bone.constraints.new("LIMIT_LOCATION"))
        location_limit.owner_space = "LOCAL"
        location_limit.use_min_y = location_limit.use_max_y = location_limit.use_transform_limit = True
        location_limit.min_y, location_limit.max_y = -part.slide_limits[1], -part.slide_limits[0]  # Y points down
        bone.lock_location[1] = False  # type: ignore[index]  # the stubs lack item assignment


def _ensure_polygon_shape(name: str, vertex_count: int) -> bpy.types.Object:
    """A custom bone shape: the edges of a regular polygon with radius 1."""
    if shape := bpy.data.objects.get(name):
        return shape
    angles = np.arange(vertex_count) * 2 * np.pi / vertex_count
    edges = [(index, (index + 1) % vertex_count) for index in range(vertex_count)]
    mesh = bpy.data.meshes.new(name)
    mesh.from_pydata(np.c_[np.cos(angles), np.sin(angles), np.zeros(vertex_count)].tolist(), edges, [])
    return bpy.data.objects.new(name, mesh)


def _create_rod_objects(rig: bpy.types.Object, screen: bpy.types.Object) -> list[bpy.types.Object]:
    """The rods' shadows. Each starts at its part, and points at its grip bone below the screen."""
    rods, texture = [], create_rod_texture()
    for layer, rod_name in enumerate(ROD_GRIP_POSITIONS, FIRST_ROD_LAYER):
        rod = create_part_object(f"{rig.name} Rod {rod_name}", [MeshPart(texture, layer)], screen)
        rod.hide_select = True
        attachment = cast(bpy.types.CopyLocationConstraint, rod.constraints.new("COPY_LOCATION"))
        attachment.target = rig
        attachment.subtarget = "chest" if rod_name == "collar" else rod_name.replace("hand", "socket")
        tracking = cast(bpy.types.LockedTrackConstraint, rod.constraints.new("LOCKED_TRACK"))
        tracking.target, tracking.subtarget = rig, f"grip.{rod_name}"
        tracking.track_axis, tracking.lock_axis = "TRACK_NEGATIVE_Z", "LOCK_Y"
        rods.append(rod)
    return rods
