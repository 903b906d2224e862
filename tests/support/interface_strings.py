"""Every string that the interface shows: from the registered classes, and from the source."""

import ast
import re
from pathlib import Path

import bpy

from piying.blender_addon import properties, registration

ROOT = Path(__file__).parents[2]
TEXT_KEYWORDS = ("text", "confirm_text", "placeholder")
MESSAGE_FUNCTION_NAMES = ("PiyingError", "WorkerExitError", "poll_message_set", "report_message", "translate_message")
COMMAND_LINE_ONLY_PARTS = ("cli", "cluster.py", "options.py")


def list_interface_strings():
    """Strings that need a translation, with {} for each value. Identifiers and suffixes are omitted."""
    texts = dict.fromkeys([*_iterate_registered_strings(), *_iterate_message_templates()])
    return [text for text in texts if re.search(r"[A-Za-z]{2}", text) and not re.fullmatch(r"\.?[a-z0-9/]+", text)]


def list_source_templates():
    """Every string literal and f-string in the shipped source, with {} for each value."""
    return {template for _, tree in _parse_sources() for node in ast.walk(tree) for template in _list_templates(node)}


def list_registered_classes():
    return [cls for module in (*properties.MODULES, *registration.UI_MODULES) for cls in module.CLASSES]


def _iterate_registered_strings():
    for cls in list_registered_classes():
        rna = cls.bl_rna
        declared_names = {name for base in cls.__mro__ for name in getattr(base, "__annotations__", ())}
        yield getattr(cls, "bl_label", "")
        if issubclass(cls, bpy.types.Operator):
            rna = getattr(bpy.ops.piying, cls.bl_idname.partition(".")[2]).get_rna_type()
            yield rna.description
        for definition in rna.properties:
            if definition.identifier in declared_names and not definition.is_hidden:
                for item in (definition, *getattr(definition, "enum_items_static", ())):
                    yield item.name if item.name != definition.identifier else ""
                    yield item.description


def _parse_sources():
    for path in sorted([*(ROOT / "blender_addon").rglob("*.py"), *(ROOT / "core").rglob("*.py")]):
        yield path.relative_to(ROOT), ast.parse(path.read_bytes())


def _iterate_message_templates():
    for path, tree in _parse_sources():
        if set(path.parts) & set(COMMAND_LINE_ONLY_PARTS):
            continue
        for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
            function_name = getattr(call.func, "id", None) or getattr(call.func, "attr", "")
            nodes = [keyword.value for keyword in call.keywords if keyword.arg in TEXT_KEYWORDS]
            if function_name in MESSAGE_FUNCTION_NAMES:
                nodes += call.args[-1:] if function_name == "report_message" else call.args[:1]
            yield from (template for node in nodes for template in _list_templates(node))


def _list_templates(node):
    """The strings that the expression `node` can evaluate to, with {} for each value."""
    match node:
        case ast.Constant(str(text)):
            return [text]
        case ast.JoinedStr(parts):
            return ["".join(part.value if isinstance(part, ast.Constant) else "{}" for part in parts)]
        case ast.IfExp(_, first, second) | ast.BoolOp(_, [first, second]):
            return _list_templates(first) + _list_templates(second)
    return []
