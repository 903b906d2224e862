"""The path of a puppet strip's footage, stored so that it follows the .blend when the project directory moves.

Blender remaps the paths of data-blocks on Save As, and repairs them in Find Missing Files, but ignores strings in
custom properties. So a strip refers to a movie clip, with an absolute path as the fallback: older ones have only that.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import bpy

from ....core.files import to_valid_unicode
from .queries import STRIP_DATA_KEY

# Keys under STRIP_DATA_KEY, which are stored in .blend files.
_ABSOLUTE_PATH_KEY, _CLIP_KEY = "footage", "footage_clip"


def store_footage_path(actions: Sequence[bpy.types.Action], footage_path: Path) -> None:
    entries: dict[str, Any] = {_ABSOLUTE_PATH_KEY: str(footage_path)}
    if footage_path.is_file():
        clip = entries[_CLIP_KEY] = bpy.data.movieclips.load(str(footage_path))
        clip.name = to_valid_unicode(footage_path.name)
        make_path_relative(clip)
    for action in actions:
        action[STRIP_DATA_KEY].update(entries)


def find_footage_path(action: bpy.types.Action) -> Path | None:
    """The clip's file if it exists, else the absolute path, which may not. None if `action` is not from a video."""
    strip_data = action[STRIP_DATA_KEY]
    if clip := strip_data.get(_CLIP_KEY):
        clip_path = Path(bpy.path.abspath(clip.filepath, library=clip.library))
        if clip_path.is_file():
            return clip_path.resolve()
    return Path(strip_data[_ABSOLUTE_PATH_KEY]) if _ABSOLUTE_PATH_KEY in strip_data else None


def make_path_relative(data_block: bpy.types.MovieClip | bpy.types.Sound) -> None:
    """Follow the Relative Paths preference. In an unsaved file, Blender converts the path on the first save."""
    if bpy.data.is_saved and bpy.context.preferences.filepaths.use_relative_paths:
        with suppress(ValueError):  # on another Windows drive
            data_block.filepath = bpy.path.relpath(data_block.filepath)
