"""JSON descriptions of the add-on's stored and public interface. They use RNA and the command line only."""

import contextlib
import dataclasses
import importlib
import inspect
import io
import re
import zlib

import bpy

PROPERTY_OWNERS = ("Scene", "Object", "Action", "TimelineMarker")
COMMANDS = ("capture", "sensor", "retarget", "puppet", "label", "batch", "template", "train")
PUBLIC_CALLABLES = (
    "piying:register",
    "piying:unregister",
    "piying.core.sources:load_motion",
    "piying.core.pose.capture:capture_video",
    "piying.core.pose.capture:capture_everyone",
    "piying.core.pose.settings:CaptureSettings",
    "piying.core.sensor.recognise:label_log",
    "piying.core.sensor.animate:animate_log",
    "piying.core.sensor.settings:LogSettings",
    "piying.core.sensor.settings:GaitSettings",
    "piying.core.retarget.settings:RetargetSettings",
    "piying.core.labels.recognise:label_motion",
    "piying.core.labels.files:read_labels",
    "piying.core.labels.files:write_labels",
    "piying.core.motion.bvh_reader:read_bvh",
    "piying.core.motion.bvh_writer:write_bvh",
    "piying.core.motion:Segment",
    "piying.core.puppet.figure_file:read_figure",
    "piying.core.puppet.performance:play",
    "piying.core.puppet.sketch:sketch",
    "piying.core.puppet.settings:Direction",
    "piying.blender_addon.scene.character_file:load_character",
    "piying.blender_addon.scene.export:export_character",
    "piying.blender_addon.scene.performance:perform",
    "piying.blender_addon.scene.read_action:read_motion",
)


def describe_properties():
    """Map each property's path, such as "Scene.piying_capture.height", to its type, default and enum numbers."""
    descriptions = {}

    def visit(path, rna_property):
        descriptions[path] = _describe_property(rna_property)
        if _is_property_group(rna_property):
            for child in _list_properties(rna_property.fixed_type):
                visit(f"{path}.{child.identifier}", child)

    for owner in PROPERTY_OWNERS:
        for rna_property in getattr(bpy.types, owner).bl_rna.properties:
            if rna_property.identifier.startswith("piying_"):
                visit(f"{owner}.{rna_property.identifier}", rna_property)
    return descriptions


def describe_operators():
    """Map each operator's name to its arguments, each with its type and enum identifiers."""
    return {
        name: {
            argument.identifier: [argument.type, *(item.identifier for item in getattr(argument, "enum_items", ()))]
            for argument in _list_properties(getattr(bpy.ops.piying, name).get_rna_type())
            if not argument.identifier.startswith("filter_")
        }
        for name in dir(bpy.ops.piying)
    }


def list_command_flags(command):
    from piying.blender_addon.cli import main

    with contextlib.redirect_stdout(io.StringIO()) as help_text:
        assert main([command, "--help"]) == 0
    usage = help_text.getvalue().partition("\n\n")[0]
    definitions = re.findall(r"^  (-.*?)(?:  |$)", help_text.getvalue(), re.M)
    return sorted(set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", " ".join([usage, *definitions]))))


def import_name(qualified_name):
    module_name, _, name = qualified_name.partition(":")
    return getattr(importlib.import_module(module_name), name)


def describe_parameters(qualified_name):
    """The parameters of a function or dataclass, in order."""
    return [
        {"name": parameter.name, "kind": parameter.kind.name, "required": parameter.default is parameter.empty}
        for parameter in inspect.signature(import_name(qualified_name)).parameters.values()
    ]


def describe_field_defaults(qualified_name):
    fields = dataclasses.fields(import_name(qualified_name))
    return {field.name: repr(field.default) for field in fields if field.default is not dataclasses.MISSING}


def read_stored_values(group):
    """The values of a property group. A data-block is given by its name, and bytes by their CRC-32."""
    values = {}
    for rna_property in _list_properties(group.bl_rna):
        value = getattr(group, rna_property.identifier)
        if rna_property.type == "COLLECTION":
            value = [read_stored_values(item) for item in value]
        elif _is_property_group(rna_property):
            value = read_stored_values(value)
        elif isinstance(value, bpy.types.ID):
            value = value.name
        elif isinstance(value, bytes):
            value = zlib.crc32(value)
        elif getattr(rna_property, "is_array", False):
            value = list(value)
        values[rna_property.identifier] = value
    return values


def read_file_values():
    """All property groups of the open .blend file, by data-block name."""
    scene = bpy.context.scene
    group_names = [name for name in scene.bl_rna.properties.keys() if name.startswith("piying_")]  # noqa: SIM118
    labelled_actions = [action for action in bpy.data.actions if action.piying_labels.segments]
    return {
        "panels": {name: read_stored_values(getattr(scene, name)) for name in group_names},
        "captures": {
            action.name: read_stored_values(action.piying_take)
            for action in labelled_actions
            if action.piying_take.video_name
        },
        "labels": {action.name: read_stored_values(action.piying_labels) for action in labelled_actions},
        "bone_maps": {item.name: read_stored_values(item.piying_map) for item in scene.objects if item.piying_map.rows},
    }


def sample_bone_positions(armature, bone_names, frames):
    """World positions [frames][bones][3] of the bones' heads, in metres."""
    positions = []
    for frame in frames:
        bpy.context.scene.frame_set(frame)
        heads = (armature.matrix_world @ armature.pose.bones[name].head for name in bone_names)
        positions.append([[round(coordinate, 4) for coordinate in head] for head in heads])
    return positions


def _list_properties(rna_struct):
    return [rna_property for rna_property in rna_struct.properties if rna_property.identifier != "rna_type"]


def _is_property_group(rna_property):
    base = getattr(getattr(rna_property, "fixed_type", None), "base", None)
    return base is not None and base.identifier == "PropertyGroup"


def _describe_property(rna_property):
    description = {"type": rna_property.type}
    if hasattr(rna_property, "default") and (rna_property.type != "ENUM" or rna_property.enum_items):
        default = rna_property.default
        description["default"] = round(default, 6) if isinstance(default, float) else default
    if rna_property.type == "ENUM":
        description["items"] = {item.identifier: item.value for item in rna_property.enum_items}
    return description
