"""Registers the properties, the interface, the translations, and the command line as `blender -c piying`."""

import atexit
import platform
import sys
from contextlib import ExitStack
from functools import cache

import bpy

from . import cli, translation
from .processes.job import install_inference_runner
from .processes.library_paths import WHEEL_DIRECTORY, DeletedLibraryFinder
from .properties import register_modules, register_properties, unregister_properties
from .system_requirements import check_macos_version
from .ui import (
    batch,
    bone_map,
    capture,
    capture_refinement,
    job_control,
    label_operators,
    label_overlay,
    label_panel,
    live,
    puppet_operators,
    puppet_panel,
    puppet_render,
    retarget,
    sensor,
)

UI_MODULES = (  # a panel's module comes before those of its subpanels
    *(job_control, capture, capture_refinement, sensor, retarget, bone_map),
    *(label_operators, label_overlay, label_panel, puppet_operators, puppet_render, puppet_panel, live, batch),
)
_cleanup = ExitStack()


@cache
def register() -> None:
    """Idempotent: a script may call it whether or not the add-on is enabled."""
    if WHEEL_DIRECTORY.is_dir():
        check_macos_version(platform.mac_ver()[0])
        sys.meta_path.append(finder := DeletedLibraryFinder())
        _cleanup.callback(sys.meta_path.remove, finder)
    install_inference_runner()
    register_properties()
    _cleanup.callback(unregister_properties)
    register_modules(UI_MODULES, _cleanup)
    translation.register()
    _cleanup.callback(translation.unregister)
    _cleanup.callback(bpy.utils.unregister_cli_command, bpy.utils.register_cli_command("piying", cli.main))
    if not bpy.app.binary_path:  # the bpy 4.5 module crashes at exit while handlers are registered
        atexit.register(unregister)


def unregister() -> None:
    _cleanup.close()
    register.cache_clear()
