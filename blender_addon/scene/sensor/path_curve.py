"""Reading a curve object as a path in world space, and appending one from another .blend file."""

from pathlib import Path
from typing import Any, cast

import bpy

from ....core.errors import PiyingError
from ....core.files import check_input_file
from ..accessors import get_scene, get_view_layer, require
from ..character_file import MAX_FILE_SIZE_BYTES

SPLINE_RESOLUTION = 64  # points between two control points


def read_curve_points(curve_object: bpy.types.Object) -> tuple[tuple[tuple[float, ...], ...], bool]:
    """The center line of `curve_object` in world space, whatever its bevel or fill, and whether it is closed."""
    if curve_object.type != "CURVE":
        raise PiyingError(f"{curve_object.name} is not a curve.")
    if curve_object.mode == "EDIT":
        curve_object.update_from_editmode()
    curve = cast(bpy.types.Curve, curve_object.data)
    if len(curve.splines) != 1:
        raise PiyingError(f"{curve_object.name} has {len(curve.splines)} splines: a path must be one.")
    center_line = require(curve.copy())
    center_line.dimensions, center_line.bevel_mode = "3D", "ROUND"
    center_line.bevel_depth = center_line.extrude = center_line.offset = 0
    center_line.splines[0].resolution_u = SPLINE_RESOLUTION
    temporary_object = bpy.data.objects.new(curve_object.name, center_line)
    try:
        points = tuple((curve_object.matrix_world @ vertex.co)[:] for vertex in temporary_object.to_mesh().vertices)
    finally:
        bpy.data.batch_remove([temporary_object, center_line])
    if len(points) < 2:
        raise PiyingError(f"{curve_object.name} has no length: add points to it.")
    return points, curve.splines[0].use_cyclic_u


def append_curve(context: bpy.types.Context, path: Path, name: str | None) -> bpy.types.Object:
    """Append the curve object `name` of the .blend file `path`, or its only curve, keeping its world matrix."""
    check_input_file(path, MAX_FILE_SIZE_BYTES)
    existing_objects = set(bpy.data.objects)
    libraries: Any = bpy.data.libraries  # the stubs declare that `load` returns None
    try:
        with libraries.load(str(path.absolute())) as (available, appended):
            appended.objects = [object_name for object_name in available.objects if name in (None, object_name)]
    except OSError as error:
        raise PiyingError(f"{path.name} is not a .blend file.") from error
    curves = [candidate for candidate in appended.objects if candidate and candidate.type == "CURVE"]
    if len(curves) != 1:
        names = ", ".join(curve.name for curve in curves)
        cause = f"several curves, so choose one of {names} with --curve-name" if curves else f"no curve {name or ''}"
        raise PiyingError(f"{path.name} has {cause.strip()}.")
    [curve_object], appended_objects = curves, set(bpy.data.objects) - existing_objects
    for appended_object in appended_objects:  # the curve's world matrix also depends on its parents
        get_scene(context).collection.objects.link(appended_object)
    get_view_layer(context).update()
    world_matrix = curve_object.matrix_world.copy()
    bpy.data.batch_remove(list(appended_objects - {curve_object}))
    curve_object.matrix_world = world_matrix
    return curve_object
