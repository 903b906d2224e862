"""Paths that are stored in properties."""

from typing import Any

# Without this option Blender highlights a path that starts with // as invalid. Blender's stubs do not list it.
STORED_PATH_OPTIONS: Any = {"PATH_SUPPORTS_BLEND_RELATIVE"}
