"""The test suite runs no benchmark, so this checks the names that they import and patch."""

import ast
import importlib
import inspect
import pkgutil
from pathlib import Path

import bpy  # it extends sys.path, so it must be imported before `benchmark_import_path` saves that
import pytest

BENCHMARK_DIRECTORY = Path(__file__).parent


@pytest.fixture(autouse=True)
def benchmark_import_path(monkeypatch):
    """The benchmarks are scripts, which import each other by file name."""
    monkeypatch.syspath_prepend(BENCHMARK_DIRECTORY)


def resolve_imports(source):
    """Execute every `from ... import` of `source`, including those in functions."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            exec(ast.unparse(node), {})


@pytest.mark.parametrize("path", sorted(BENCHMARK_DIRECTORY.glob("bench_*.py")), ids=lambda path: path.stem)
def test_benchmark_imports_resolve(path):
    importlib.import_module(path.stem)
    resolve_imports(path.read_text("utf-8"))


def test_interface_scripts_name_existing_functions_and_operators(context):
    from bench_interfaces import FEATURES

    scripts = [script for feature in FEATURES.values() for script in (feature.panel, feature.python) if script]
    source = "\n".join(part for script in scripts for part in script)
    resolve_imports(source)
    calls = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)]
    operator_calls = [call for call in calls if ast.unparse(call.func).startswith("operators.")]
    assert operator_calls
    for call in operator_calls:
        properties = getattr(bpy.ops.piying, call.func.attr).get_rna_type().properties
        assert [keyword.arg for keyword in call.keywords if keyword.arg not in properties] == []


def test_patch_targets_are_called_by_their_module_with_matching_arguments():
    from bench_accuracy import create_configurations
    from bench_strikes import PATCHES_BY_ROW

    patch_sets = [*(patches for _, patches in create_configurations(None).values()), *PATCHES_BY_ROW.values()]
    for target, replacement in (item for patches in patch_sets for item in patches.items()):
        module_name, function_name = f"piying.core.pose.{target}".rsplit(".", 1)
        module = pkgutil.resolve_name(module_name)
        assert callable(getattr(module, function_name))
        nodes = ast.walk(ast.parse(inspect.getsource(module)))
        calls = [node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) == function_name]
        assert calls, f"patching {target} has no effect"
        for call in calls:
            inspect.signature(replacement).bind(*call.args, **{keyword.arg: None for keyword in call.keywords})
