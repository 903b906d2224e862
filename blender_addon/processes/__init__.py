"""Child processes: they can be cancelled at once, and cannot crash Blender."""
