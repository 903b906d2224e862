"""The settings of the Shadow Puppet panel."""

from typing import Any, cast

import bpy
from bpy.props import BoolProperty, EnumProperty, FloatProperty, PointerProperty, StringProperty

from ...core.puppet.settings import BUILT_IN_FIGURES, TRANSITION_MODES, Direction
from ..scene.accessors import get_scene, get_view_layer
from ..scene.puppet.queries import PUPPET_KEY, find_puppet, list_puppets
from ..scene.state import select_result
from .path_options import STORED_PATH_OPTIONS

# A .blend file stores an enum's number, so these never change.
_FIGURE_NUMBERS = {"warrior": 0, "civil": 1, "nine": 2, "custom": 3}
_TRANSITION_NUMBERS = {"none": 0, "side": 1, "lift": 2}
FIGURE_ITEMS = [(name, name.title(), text, _FIGURE_NUMBERS[name]) for name, text in BUILT_IN_FIGURES.items()]
_CUSTOM_FIGURE_ITEM = ("custom", "Custom", "Your own parts, as PNG files", _FIGURE_NUMBERS["custom"])
_TRANSITION_ITEMS = [(name, name.title(), text, _TRANSITION_NUMBERS[name]) for name, text in TRANSITION_MODES.items()]
_puppet_items: list[tuple[str, str, str]] = []  # Blender holds no reference to the strings of dynamic enum items


def get_puppet_properties(context: bpy.types.Context) -> "PuppetProperties":
    return cast(Any, context.scene).piying_puppet


def find_current_puppet(context: bpy.types.Context) -> bpy.types.Object | None:
    """The active puppet, or else the one last chosen in the panel, or else the scene's first."""
    return find_puppet(get_scene(context), get_view_layer(context).objects.active, get_puppet_properties(context).last)


def _is_actor(_: object, candidate: bpy.types.Object) -> bool:
    return candidate.type == "ARMATURE" and not candidate.get(PUPPET_KEY) and bool(candidate.users_scene)


def _list_puppet_items(properties: Any, _: bpy.types.Context) -> list[tuple[str, str, str]]:
    _puppet_items[:] = [(rig.name, rig.name, "") for rig in list_puppets(properties.id_data)]
    return _puppet_items


def _get_current_index(properties: Any) -> int:
    rigs, rig = list_puppets(properties.id_data), find_current_puppet(bpy.context)
    return rigs.index(rig) if rig and rig in rigs else 0


def _set_current_index(properties: Any, index: int) -> None:
    rig = list_puppets(properties.id_data)[index]
    properties.last = rig.name
    if rig.name in get_view_layer(bpy.context).objects:
        select_result(bpy.context, rig)


def _get_is_facing_right(_: object) -> int:
    rig = find_current_puppet(bpy.context)
    return int(not rig or rig.scale.x > 0)


def _set_is_facing_right(properties: object, is_facing_right: int) -> None:
    _set_puppet_scale(abs(_get_size(properties)), bool(is_facing_right))


def _get_size(_: object) -> float:
    rig = find_current_puppet(bpy.context)
    return rig.scale.z if rig else 1.0


def _set_size(properties: object, size: float) -> None:
    _set_puppet_scale(size, bool(_get_is_facing_right(properties)))


def _set_puppet_scale(size: float, is_facing_right: bool) -> None:
    """Facing left mirrors X. A rotation would also reverse the depth axis, and move the puppet through the screen."""
    if (rig := find_current_puppet(bpy.context)) and rig.is_editable:
        rig.scale = (size if is_facing_right else -size, size, size)


class PuppetProperties(bpy.types.PropertyGroup):
    figure: EnumProperty(name="Figure", items=[*FIGURE_ITEMS, _CUSTOM_FIGURE_ITEM])
    folder: StringProperty(
        name="Folder", description="The folder with your figure.json", subtype="DIR_PATH", options=STORED_PATH_OPTIONS
    )
    current: EnumProperty(name="Puppet", items=_list_puppet_items, get=_get_current_index, set=_set_current_index)
    last: StringProperty(description="The name of the puppet to use while no puppet is active")
    facing: EnumProperty(
        name="Facing",
        description="The direction that the puppet initially faces; all its takes are mirrored with it",
        items=[("LEFT", "Left", "", 0), ("RIGHT", "Right", "", 1)],
        get=_get_is_facing_right,
        set=_set_is_facing_right,
    )
    size: FloatProperty(name="Scale", min=0.2, max=2, get=_get_size, set=_set_size)
    actor: PointerProperty(
        name="Actor", description="A humanoid armature whose action is played", type=bpy.types.Object, poll=_is_actor
    )
    tradition: FloatProperty(
        name="Tradition",
        description="From faithful, with the actor's steps, to traditional, with a glide and swinging legs",
        default=Direction.tradition,
        min=0,
        max=1,
        subtype="FACTOR",
    )
    entry: EnumProperty(name="Entry", items=_TRANSITION_ITEMS)
    exit: EnumProperty(name="Exit", items=_TRANSITION_ITEMS)
    fit: BoolProperty(
        name="Fit to Screen", description="Scale down root motion and jumps that would leave the screen", default=True
    )
    sound: BoolProperty(name="Footage's Sound", description="Add a video's sound with its take", default=True)
    everyone: BoolProperty(name="Everyone", description="Add a puppet for each person in a video, all in one view")
    alongside: BoolProperty(name="Footage Alongside", description="Show each take's video beside the play")

    def to_settings(self) -> Direction:
        return Direction(tradition=self.tradition, entry=self.entry, exit=self.exit, fit=self.fit)

    def get_figure_source(self) -> str:
        """The argument for `read_figure`. Empty for a custom figure with no directory."""
        return bpy.path.abspath(self.folder) if self.figure == "custom" else self.figure


CLASSES = (PuppetProperties,)


def register() -> None:
    cast(Any, bpy.types.Scene).piying_puppet = PointerProperty(type=PuppetProperties)


def unregister() -> None:
    del cast(Any, bpy.types.Scene).piying_puppet
