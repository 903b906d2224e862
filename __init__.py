"""Piying: video and accelerometer logs to keyframed rigs, action labels and shadow puppets."""


def register() -> None:
    """Blender's entry. The import is here so that the package also loads without `bpy`."""
    from .blender_addon import registration

    registration.register()


def unregister() -> None:
    from .blender_addon import registration

    registration.unregister()
