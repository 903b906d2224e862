"""Reading, temporarily changing and restoring the state of the artist's scene. Imports no numpy."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TypeVar

import bpy

from .accessors import get_armature_data, get_scene, get_view_layer

DataBlock = TypeVar("DataBlock", bound=bpy.types.ID)

_SCENE_PROPERTIES = ("frame_start", "frame_end", "camera")
_RENDER_PROPERTIES = ("resolution_x", "resolution_y")
_ANIMATION_PROPERTIES = ("action", "action_slot_handle", "action_blend_type", "action_influence")


class _SavedValue(NamedTuple):
    block: bpy.types.ID
    owner_path: str  # of the struct that has the property, within `block`; "" for `block` itself
    property_name: str
    value: object


def get_scene_frame_rate(scene: bpy.types.Scene) -> float:
    return scene.render.fps / scene.render.fps_base


def extend_frame_range(scene: bpy.types.Scene, action: bpy.types.Action) -> None:
    """Increase `scene.frame_end` to the last frame of `action`, if that is later."""
    scene.frame_end = max(scene.frame_end, round(action.frame_range[1]))


def find_by_uid(blocks: Iterable[DataBlock], session_uid: int | None) -> DataBlock | None:
    """The data-block with `session_uid`, or None. Unlike a reference, a `session_uid` is safe across an undo."""
    return next((block for block in blocks if block.session_uid == session_uid), None)


def get_editable_collection(scene: bpy.types.Scene, neighbor: bpy.types.Object) -> bpy.types.Collection:
    """The collection of `neighbor` in `scene`; if that is linked or overridden, the scene's root collection."""
    collections = set(neighbor.users_collection) & set(scene.collection.children_recursive)
    editable_collections = (item for item in collections if item.is_editable and not item.override_library)
    return min(editable_collections, key=lambda collection: collection.name, default=scene.collection)


@contextmanager
def roll_back_on_error() -> Iterator[None]:
    """If the body raises, remove the data-blocks and markers that it added, and restore the scene's settings."""
    scene = get_scene(bpy.context)
    existing_uids = {block.session_uid for block in _list_data_blocks()}
    saved_values, markers = list(_iterate_restorable_values(scene)), scene.timeline_markers
    existing_marker_pointers = {marker.as_pointer() for marker in markers}
    try:
        yield
    except BaseException:
        for block, owner_path, property_name, value in saved_values:
            with suppress(ReferenceError, ValueError):  # the body removed the data-block or its animation data
                owner = _resolve_owner(block, owner_path)
                if owner and getattr(owner, property_name) != value:
                    setattr(owner, property_name, value)
        for marker in [marker for marker in markers if marker.as_pointer() not in existing_marker_pointers]:
            markers.remove(marker)
        bpy.data.batch_remove([block for block in _list_data_blocks() if block.session_uid not in existing_uids])
        raise


@contextmanager
def enter_object_mode(context: bpy.types.Context) -> Iterator[None]:
    """Run the body in Object Mode, then restore the mode, the selection and the active object."""
    objects = get_view_layer(context).objects
    active_object, selected_objects = objects.active, set(objects.selected)
    mode = active_object.mode if active_object else "OBJECT"
    if mode != "OBJECT":
        bpy.ops.object.mode_set(mode="OBJECT")
    try:
        yield
    finally:
        _set_selection(context, selected_objects, active_object)
        if mode != "OBJECT":
            bpy.ops.object.mode_set(mode=mode)


@contextmanager
def edit_armature_bones(context: bpy.types.Context, rig: bpy.types.Object) -> Iterator[bpy.types.ArmatureEditBones]:
    """Yield the edit bones of `rig`, then restore the artist's mode and selection."""
    with enter_object_mode(context):
        _set_selection(context, {rig}, rig)
        # A modal operator's context can still name the object that was active when it began.
        with context.temp_override(active_object=rig, object=rig):
            bpy.ops.object.mode_set(mode="EDIT")
            try:
                yield get_armature_data(rig).edit_bones
            finally:
                bpy.ops.object.mode_set(mode="OBJECT")


def select_result(context: bpy.types.Context, result: bpy.types.Object) -> None:
    """Make `result` the active and only selected object, as importers do. Does nothing outside Object Mode."""
    if context.mode == "OBJECT":
        _set_selection(context, {result}, result)


def _set_selection(
    context: bpy.types.Context, selected_objects: set[bpy.types.Object], active_object: bpy.types.Object | None
) -> None:
    view_layer = get_view_layer(context)
    view_layer.update()
    for changed_object in set(view_layer.objects.selected) ^ selected_objects:
        changed_object.select_set(changed_object in selected_objects)
    view_layer.objects.active = active_object


def _list_data_blocks() -> set[bpy.types.ID]:
    names = (definition.identifier for definition in bpy.data.bl_rna.properties if definition.type == "COLLECTION")
    return {block for name in names for block in getattr(bpy.data, name)}


def _iterate_restorable_values(scene: bpy.types.Scene) -> Iterator[_SavedValue]:
    """The property values that a failed operation may have changed, in the order in which to restore them."""
    owners: list[tuple[bpy.types.ID, str, tuple[str, ...]]] = [
        (scene, "", _SCENE_PROPERTIES),
        (scene, "render", _RENDER_PROPERTIES),
        *((item, "animation_data", _ANIMATION_PROPERTIES) for item in bpy.data.objects if item.animation_data),
        *((action, "", ("use_fake_user",)) for action in bpy.data.actions),
    ]
    for block, owner_path, property_names in owners:
        owner = _resolve_owner(block, owner_path)
        yield from (_SavedValue(block, owner_path, name, getattr(owner, name)) for name in property_names)


def _resolve_owner(block: bpy.types.ID, owner_path: str) -> Any:
    return block.path_resolve(owner_path) if owner_path else block
