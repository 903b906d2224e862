"""The temporary armature, meshes and actions that `export_character` passes to Blender's exporters."""
