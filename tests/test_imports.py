"""The allowed directions of imports, as docs/architecture.md lists them. Imports inside functions count."""

import ast
import graphlib
import importlib
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CORE_DOMAINS = [
    f"core.{name}" for name in ("motion", "video", "labels", "retarget", "sensor", "pose", "puppet", "live")
]
CORE = [*CORE_DOMAINS, "core.sources"]
# Every layer may also import the base, which is `core/*.py` except `sources.py`. `addon` stands for `blender_addon`.
ALLOWED_IMPORTS = {
    "core": [],
    "core.motion": [],
    "core.video": [],
    "core.labels": ["core.motion"],
    "core.retarget": ["core.motion"],
    "core.sensor": ["core.motion", "core.labels"],
    "core.pose": ["core.motion", "core.labels", "core.video"],
    "core.puppet": ["core.motion", "core.labels", "core.video"],
    "core.live": ["core.motion", "core.video", "core.pose"],
    "core.sources": ["core.motion", "core.video", "core.labels", "core.sensor", "core.pose"],
    "models": [*CORE, "torch", "argparse", "bpy"],  # bpy renders the lifter's training footage
    "addon.processes": [],
    "addon.system_requirements": [],
    "addon.translation": ["bpy"],
    "addon.scene": [*CORE, "addon.processes", "bpy"],
    "addon.properties": [*CORE, "addon.scene", "bpy"],
    "addon.conversion": [*CORE, "addon.scene", "addon.properties", "bpy"],
    "addon.batch": [*CORE, "addon.conversion", "addon.processes"],
    "addon.cli": [*CORE, "addon.conversion", "addon.batch", "addon.processes", "models", "argparse"],
    "addon.ui": [
        *CORE,
        *(f"addon.{name}" for name in ("batch", "conversion", "processes", "properties", "scene", "translation")),
        "bpy",
    ],
    "addon.registration": [
        *(f"addon.{name}" for name in ("cli", "processes", "properties", "system_requirements", "translation", "ui")),
        "bpy",
    ],
}
RESTRICTED_LIBRARIES = ("argparse", "bpy", "torch")
MODULE_PATHS = {
    ".".join(("piying", *path.relative_to(ROOT).with_suffix("").parts)).removesuffix(".__init__"): path
    for package_name in ("core", "blender_addon", "models")
    for path in sorted((ROOT / package_name).rglob("*.py"))
}


def list_imported_modules(module_name):
    path = MODULE_PATHS[module_name]
    package_name = module_name if path.name == "__init__.py" else module_name.rpartition(".")[0]
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent_name = resolve_name("." * node.level + (node.module or ""), package_name)
            for alias in node.names:
                submodule_name = f"{parent_name}.{alias.name}"
                yield submodule_name if submodule_name in MODULE_PATHS else parent_name


def get_layer(module_name):
    """The key of `ALLOWED_IMPORTS` that contains the module, a restricted library's name, or None."""
    top_level_name, _, relative_name = module_name.partition(".")
    if top_level_name != "piying":
        return top_level_name if top_level_name in RESTRICTED_LIBRARIES else None
    parts = relative_name.replace("blender_addon", "addon").split(".")
    layer = ".".join(parts[:2])
    return layer if layer in ALLOWED_IMPORTS or parts[0] == "addon" else parts[0]


@pytest.fixture(scope="module")
def import_graph():
    return {module_name: set(list_imported_modules(module_name)) for module_name in MODULE_PATHS}


def test_imports_follow_the_allowed_directions(import_graph):
    violations = [
        f"{module_name} imports {imported_name}"
        for module_name, imported_names in import_graph.items()
        for imported_name in imported_names
        if get_layer(imported_name) not in (None, "core", get_layer(module_name))
        and get_layer(imported_name) not in ALLOWED_IMPORTS[get_layer(module_name)]
    ]
    assert sorted(violations) == []


def test_modules_have_no_import_cycle(import_graph):
    sorted_modules = graphlib.TopologicalSorter(import_graph).static_order()  # raises CycleError
    assert set(sorted_modules) >= set(MODULE_PATHS)


def test_import_path_strings_name_existing_functions():
    pattern = re.compile(r'"((?:core|blender_addon)\.[\w.]+):(\w+)"')
    references = [match for path in MODULE_PATHS.values() for match in pattern.findall(path.read_text("utf-8"))]
    assert references
    for module_name, function_name in references:
        assert callable(getattr(importlib.import_module(f"piying.{module_name}"), function_name))
