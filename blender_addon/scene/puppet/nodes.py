"""Building shader and geometry node trees from nested expressions."""

from typing import Any

import bpy

from ..accessors import require

NODE_SPACING_PX = 220


class NodeTreeBuilder:
    """Clears `tree`. A node's input is a value, a socket, or a node, which stands for its first output."""

    def __init__(self, tree: bpy.types.NodeTree) -> None:
        self.tree = tree
        tree.nodes.clear()

    def add_node(self, node_type: str, inputs: dict[int | str, Any] | None = None, **properties: Any) -> bpy.types.Node:
        """`inputs` is keyed by socket index or name."""
        node = self.tree.nodes.new(node_type)
        node_count = len(self.tree.nodes)
        node.location = NODE_SPACING_PX * node_count, -NODE_SPACING_PX * (node_count % 2)
        for name, value in properties.items():
            setattr(node, name, value)
        for socket_key, value in (inputs or {}).items():
            input_socket: Any = node.inputs[socket_key]
            if isinstance(value, bpy.types.Node):
                self.tree.links.new(value.outputs[0], input_socket)
            elif isinstance(value, bpy.types.NodeSocket):
                self.tree.links.new(value, input_socket)
            else:
                input_socket.default_value = value
        return node

    def add_math(self, operation: str, *operands: Any) -> bpy.types.Node:
        return self.add_node("ShaderNodeMath", dict(enumerate(operands)), operation=operation)

    def add_map_range(
        self, value: Any, from_min: float, from_max: float, to_min: float, to_max: float
    ) -> bpy.types.Node:
        return self.add_node("ShaderNodeMapRange", dict(enumerate((value, from_min, from_max, to_min, to_max))))

    def extract_y(self, vector: Any) -> bpy.types.NodeSocket:
        return self.add_node("ShaderNodeSeparateXYZ", {0: vector}).outputs["Y"]


def create_material(name: str) -> tuple[Any, NodeTreeBuilder]:
    """The material is untyped, since the stubs lack its Cycles settings and reject a tuple as its color."""
    material = bpy.data.materials.new(name)
    if not material.node_tree:  # since Blender 5.0, every material has one
        material.use_nodes = True
    return material, NodeTreeBuilder(require(material.node_tree))
