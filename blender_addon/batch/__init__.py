"""Many files at once. Each is converted in a worker process, so the caller needs no bpy."""
