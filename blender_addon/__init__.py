"""All that touches bpy, and the command line."""
