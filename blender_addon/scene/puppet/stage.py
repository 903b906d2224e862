"""The stage: a screen in the XZ plane, with a lamp behind it (+Y) and a camera in front of it (-Y)."""

from math import radians
from typing import Any

import bpy
from mathutils import Vector

from ....core.puppet.figure_file import BUILT_IN_FIGURES_DIRECTORY
from ....core.puppet.settings import SCREEN_BOTTOM_M, SCREEN_TOP_M, SCREEN_WIDTH_M
from ....core.puppet.textures import crop_texture, read_png
from ..accessors import get_scene, get_view_layer
from .nodes import NodeTreeBuilder, create_material
from .part_mesh import MeshPart, create_part_object
from .queries import SCREEN_KEY, find_screen, find_stage_camera
from .render_settings import (
    apply_stage_settings,
    initialize_scene_settings,
    is_scene_unused,
    record_scene_settings,
    set_render_height,
)

SCREEN_OFFSET_M = 0.02  # behind the plane of the puppets
SCREEN_OVERSCAN_M, SCREEN_BOTTOM_OVERSCAN_M = 0.05, 0.02  # beyond the camera's frame
STAGE_CLEARANCE_M = 3.0  # between the screen and the scene's existing meshes
CAMERA_DISTANCE_M, LAMP_DISTANCE_M = 12.0, 4.2  # from the screen
CAMERA_CLIP_START_M = 1  # a large value gives the depth buffer enough precision to separate the layers
PASSEPARTOUT_ALPHA = 0.9
LAMP_HEIGHT_M = 1.55
LAMP_POWER_W = 1000.0
LAMP_COLOR = (1.0, 0.87, 0.62)
EMISSION_PER_WATT = 0.001
FALLOFF_EXPONENTS = (0.45, 0.85, 1.75)  # red, green and blue: the screen shifts to amber away from the lamp
THREAD_FREQUENCY_PER_M = 70
WEAVE_GAIN_RANGE = (0.92, 1.08)
SCENERY_LAYER = 4
SCENERY_OFFSET_M = 0.006  # upward, so that the bottom rail covers the margin between a sole and its outline
VIEWPORT_ZOOM, VIEWPORT_OFFSET = 15, (0.06, 0)  # frames the camera view beside the sidebar
_INDIRECT_RAY_TYPES = ("diffuse", "glossy", "transmission", "volume_scatter", "shadow")


def ensure_stage(context: bpy.types.Context) -> bpy.types.Object:
    """Return the scene's screen. A new stage is built in front of any meshes, and configures an unused scene."""
    scene = get_scene(context)
    if screen := find_screen(scene):
        return screen
    was_scene_unused = is_scene_unused(scene)
    stage_y = _find_stage_y(get_view_layer(context))
    collection = bpy.data.collections.new("Shadow Play")
    scene.collection.children.link(collection)
    lamp = _create_lamp()
    screen = _create_screen(lamp)
    screen.location.y, screen.hide_select = stage_y + SCREEN_OFFSET_M, True
    scenery, camera = _create_scenery(screen), _create_camera()
    collection.objects.link(screen)
    for child in (lamp, scenery, camera):
        collection.objects.link(child)
        child.parent = screen
    _isolate_light(screen, lamp)
    record_scene_settings(scene, screen)
    scene.camera = scene.camera or camera
    if was_scene_unused:
        initialize_scene_settings(scene, screen)
    return screen


def configure_output_scene(scene: bpy.types.Scene, height_px: int) -> None:
    """Apply the stage's settings at a render height of `height_px`. Only for a scene that Piying created."""
    set_render_height(scene, height_px)
    apply_stage_settings(scene)


def show_stage_in_viewport(context: bpy.types.Context) -> None:
    """Look through the stage's camera in the context's 3D viewport, or in all of them if the context has none."""
    layouts = [context.screen] if context.screen else bpy.data.screens
    areas = [area for layout in layouts for area in layout.areas if area.type == "VIEW_3D"]
    camera = find_stage_camera(get_scene(context))
    for area in [area for area in areas if area == context.area] or areas:
        space: Any = area.spaces.active
        space.shading.color_type, space.shading.type = "TEXTURE", "MATERIAL"
        space.overlay.show_relationship_lines = space.overlay.show_extras = False
        if camera and camera != get_scene(context).camera:
            space.use_local_camera = True  # must come first, or the next line sets the scene's camera
            space.camera = camera
        view = space.region_3d
        view.view_perspective, view.view_camera_zoom, view.view_camera_offset = "CAMERA", VIEWPORT_ZOOM, VIEWPORT_OFFSET


def _find_stage_y(view_layer: bpy.types.ViewLayer) -> float:
    """The largest world y, up to 0, that is STAGE_CLEARANCE_M in front of every mesh."""
    view_layer.update()
    meshes = (scene_object for scene_object in view_layer.objects if scene_object.type == "MESH")
    corners = (mesh.matrix_world @ Vector(corner) for mesh in meshes for corner in mesh.bound_box)
    return min([0, *(corner.y - STAGE_CLEARANCE_M for corner in corners)])


def _create_lamp() -> bpy.types.Object:
    light: Any = bpy.data.lights.new("Lamp", "POINT")
    light.energy, light.color = LAMP_POWER_W, LAMP_COLOR
    lamp = bpy.data.objects.new("Lamp", light)
    lamp.location = (0, LAMP_DISTANCE_M, LAMP_HEIGHT_M)
    return lamp


def _create_camera() -> bpy.types.Object:
    camera_data = bpy.data.cameras.new("Audience")
    camera_data.clip_start, camera_data.passepartout_alpha = CAMERA_CLIP_START_M, PASSEPARTOUT_ALPHA
    camera_data.lens = camera_data.sensor_width * CAMERA_DISTANCE_M / SCREEN_WIDTH_M
    camera = bpy.data.objects.new("Audience", camera_data)
    camera.location = (0, -CAMERA_DISTANCE_M, (SCREEN_TOP_M + SCREEN_BOTTOM_M) / 2)
    camera.rotation_euler.x = radians(90)
    return camera


def _create_scenery(screen: bpy.types.Object) -> bpy.types.Object:
    pixels = read_png(BUILT_IN_FIGURES_DIRECTORY / "border.png")
    top_left = complex(-SCREEN_WIDTH_M / 2, SCREEN_TOP_M + SCENERY_OFFSET_M)
    texture = crop_texture("border", pixels, top_left, SCREEN_WIDTH_M / pixels.shape[1])
    return create_part_object("Scenery", [MeshPart(texture, SCENERY_LAYER)], screen)


def _create_screen(lamp: bpy.types.Object) -> bpy.types.Object:
    right = SCREEN_WIDTH_M / 2 + SCREEN_OVERSCAN_M
    bottom, top = SCREEN_BOTTOM_M - SCREEN_BOTTOM_OVERSCAN_M, SCREEN_TOP_M + SCREEN_OVERSCAN_M
    mesh = bpy.data.meshes.new("Gauze")
    mesh.from_pydata([(-right, 0, bottom), (right, 0, bottom), (right, 0, top), (-right, 0, top)], [], [range(4)])
    mesh.materials.append(_create_screen_material(lamp))
    screen = bpy.data.objects.new("Gauze", mesh)
    screen[SCREEN_KEY] = True
    return screen


def _create_screen_material(lamp: bpy.types.Object) -> bpy.types.Material:
    """Emission computed from the position, color and power of `lamp`: it is noise-free, and equal in every engine."""
    material, builder = create_material("Gauze")
    material.diffuse_color, material.cycles.emission_sampling = (*LAMP_COLOR, 1), "NONE"
    lamp_offset = builder.add_node("ShaderNodeTexCoord", object=lamp).outputs["Object"]
    distance = builder.add_node("ShaderNodeVectorMath", {0: lamp_offset}, operation="LENGTH").outputs["Value"]
    # A point light's irradiance on a plane, relative to its peak: the inverse square times the cosine.
    irradiance = builder.add_math("POWER", builder.add_math("DIVIDE", LAMP_DISTANCE_M, distance), 3)
    irradiance = builder.add_math("MULTIPLY", irradiance, _add_weave_gain(builder))
    channels = [builder.add_math("POWER", irradiance, exponent) for exponent in FALLOFF_EXPONENTS]
    falloff = builder.add_node("ShaderNodeCombineXYZ", dict(enumerate(channels)))
    color = builder.add_node("ShaderNodeVectorMath", {0: falloff, 1: LAMP_COLOR}, operation="MULTIPLY")
    strength = builder.add_math("MULTIPLY", LAMP_POWER_W, EMISSION_PER_WATT)
    builder.add_node("ShaderNodeOutputMaterial", {0: builder.add_node("ShaderNodeEmission", {0: color, 1: strength})})
    _add_light_driver(strength.inputs[0], -1, lamp, "energy")
    for channel_index in range(len(LAMP_COLOR)):
        _add_light_driver(color.inputs[1], channel_index, lamp, f"color[{channel_index}]")
    return material


def _add_weave_gain(builder: NodeTreeBuilder) -> bpy.types.Node:
    """A gain near 1 that imitates fabric: the sum of one 1D noise along X and one along Z."""
    position = builder.add_node("ShaderNodeSeparateXYZ", {0: builder.add_node("ShaderNodeTexCoord").outputs["Object"]})
    noises = [
        builder.add_node(
            "ShaderNodeTexNoise",
            {"W": position.outputs[axis], "Scale": THREAD_FREQUENCY_PER_M, "Detail": 0},
            noise_dimensions="1D",
        )
        for axis in "XZ"
    ]
    return builder.add_map_range(builder.add_math("ADD", *noises), 0, 2, *WEAVE_GAIN_RANGE)


def _add_light_driver(socket: bpy.types.NodeSocket, index: int, lamp: bpy.types.Object, data_path: str) -> None:
    """Drive component `index` of `socket`, or -1 for a scalar, from `data_path` of the lamp's light."""
    curve: Any = socket.driver_add("default_value", index)
    curve.driver.type = "SUM"  # needs no Python, so it also runs with auto-execution disabled
    target = curve.driver.variables.new().targets[0]
    target.id_type, target.id, target.data_path = "LIGHT", lamp.data, data_path


def _isolate_light(screen: bpy.types.Object, lamp: bpy.types.Object) -> None:
    """Keep `screen` and `lamp` from lighting other objects. The screen's shader only reads the lamp's values."""
    for emitter in (screen, lamp):
        for ray_type in _INDIRECT_RAY_TYPES:
            setattr(emitter, f"visible_{ray_type}", False)
    light: Any = lamp.data
    light.diffuse_factor = light.specular_factor = light.transmission_factor = light.volume_factor = 0
