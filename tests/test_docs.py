"""The manual's links resolve, its Python examples run, and its signatures match the code."""

import ast
import inspect
import pkgutil
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import bpy
import pytest
import snapshots
from puppets import create_planted_walk
from videos import SAMPLE_VIDEO

import piying
from piying.blender_addon.scene.export import export_character
from piying.blender_addon.scene.performance import perform
from piying.core.motion.bvh_writer import write_bvh

ROOT = Path(__file__).parents[1]
PAGES = sorted(
    page
    for pattern in ("README.md", "docs/*.md", "models/*.md", "tests/data/**/README.md")
    for page in ROOT.glob(pattern)
)
SIGNATURE_PACKAGES = ("piying.core.", "piying.blender_addon.", "piying.", "")


def list_examples():
    return [
        pytest.param(source, id=f"{page.relative_to(ROOT).as_posix()}-{number}")
        for page in PAGES
        for number, source in enumerate(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S), 1)
    ]


def list_signatures():
    """Inline calls such as `module.function(a, b=b)`. A bare name is in the module named before it on the line."""
    signatures = []
    for line in (line for page in PAGES for line in page.read_text("utf-8").splitlines()):
        module_name = ""
        for qualifier, name, arguments in re.findall(r"`(?:([\w.]+)\.)?(\w+)\(([^`]*)\)`", line):
            if module_name := qualifier or module_name:
                signatures.append(pytest.param(module_name, name, arguments, id=f"{module_name}.{name}"))
    return signatures


def import_documented_name(qualified_name):
    for package in SIGNATURE_PACKAGES:
        with suppress(ImportError, AttributeError):
            return pkgutil.resolve_name(package + qualified_name)
    pytest.fail(f"{qualified_name} does not exist")


@pytest.fixture(scope="module")
def example_inputs(tmp_path_factory):
    """A directory with the files that the examples read."""
    directory = tmp_path_factory.mktemp("inputs")
    shutil.copy(SAMPLE_VIDEO, directory / "take.mp4")
    for name in ("walk.bvh", "takes/walk.bvh"):
        write_bvh(create_planted_walk(duration_s=1), directory / name)
    bpy.ops.wm.read_homefile(use_empty=True)
    piying.register()
    export_character(
        bpy.context, perform(bpy.context, create_planted_walk(duration_s=1), "Hero"), directory / "hero.fbx"
    )
    return directory


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_images_resolve(page):
    for path, heading in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


@pytest.mark.parametrize("source", list_examples())
def test_python_example_runs_and_writes_the_files_it_names(source, example_inputs, context, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(example_inputs, tmp_path / "example"))
    monkeypatch.setattr(sys, "argv", ["blender", "--", "takes", "out"])
    context.scene.piying_live.folder = str(tmp_path)  # not the user's Videos directory
    exec(source, {"__name__": "__main__"})
    assert [name for name in re.findall(r'"([\w/]+\.\w{3,5})"', source) if not Path(name).is_file()] == []


@pytest.mark.parametrize(("module_name", "name", "arguments"), list_signatures())
def test_documented_signature_binds(module_name, name, arguments):
    """A positional argument that is written as a name must be the parameter of that name."""
    call = ast.parse(f"{name}({arguments})", mode="eval").body
    signature = inspect.signature(import_documented_name(f"{module_name}.{name}"))
    signature.bind(*call.args, **{keyword.arg: keyword.value for keyword in call.keywords})
    for argument, parameter_name in zip(call.args, signature.parameters, strict=False):
        assert getattr(argument, "id", parameter_name) == parameter_name


def test_documented_operators_and_arguments_exist(context):
    table = (ROOT / "docs/python.md").read_text("utf-8").partition("| `bpy.ops.piying.` | Arguments |")[2]
    operators, rows = snapshots.describe_operators(), re.findall(r"^\| (`.*) \| (.*) \|$", table, re.M)
    assert rows
    for operator_names, argument_names in ((re.findall(r"`(\w+)`", cell) for cell in row) for row in rows):
        assert set(argument_names) <= {argument for name in operator_names for argument in operators[name]}
