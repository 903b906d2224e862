"""Calling `draw` without a window."""

from types import SimpleNamespace

import bpy

_CONTAINERS = ("row", "column", "box", "split", "grid_flow")


class RecordingLayout:
    """Stands in for a `UILayout`, which only a window has. Checks each name against Blender's, and records it."""

    def __init__(self):
        self.properties, self.operators, self.texts = [], [], []

    def __getattr__(self, name):
        parameters = bpy.types.UILayout.bl_rna.functions[name].parameters

        def call(*arguments, **keywords):
            assert set(keywords) <= set(parameters.keys())
            assert "icon" not in keywords or keywords["icon"] in parameters["icon"].enum_items
            self.texts += [keywords["text"]] if keywords.get("text") else []
            if name == "prop":
                assert arguments[1] in arguments[0].bl_rna.properties
                self.properties.append(arguments[1])
            if name.startswith("operator"):
                category, operator_name = arguments[0].split(".")
                getattr(getattr(bpy.ops, category), operator_name).get_rna_type()
                self.operators.append(arguments[0])
                return SimpleNamespace()
            return (self, self) if name == "panel" else self if name in _CONTAINERS else None

        return call


def draw_panel(panel_class):
    layout = RecordingLayout()
    panel_class.draw(SimpleNamespace(layout=layout), bpy.context)
    return layout
