"""A vectorised approximation of Rigify's constraints, which is faster than evaluating each frame in Blender."""
