"""The Blender property groups that panels edit and .blend files store. Their names, defaults and numbers are stored."""

import atexit
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cache
from types import ModuleType

import bpy

from . import bone_map, capture, capture_data, labels, puppet, retarget, sensor

MODULES = (capture, capture_data, sensor, retarget, bone_map, labels, puppet)
_cleanup = ExitStack()


def register_modules(modules: Iterable[ModuleType], cleanup: ExitStack) -> None:
    """Register each module's `CLASSES`, then call its optional `register`. Closing `cleanup` reverses both."""
    for module in modules:
        for blender_class in module.CLASSES:
            bpy.utils.register_class(blender_class)
            cleanup.callback(bpy.utils.unregister_class, blender_class)
        if hasattr(module, "register"):
            module.register()
            cleanup.callback(module.unregister)


@cache
def register_properties() -> None:
    """Idempotent: a conversion calls it whether or not the add-on is enabled."""
    register_modules(MODULES, _cleanup)
    if not bpy.app.binary_path:  # the bpy 4.5 module crashes at exit while handlers are registered
        atexit.register(unregister_properties)


def unregister_properties() -> None:
    _cleanup.close()
    register_properties.cache_clear()
