"""The parts of build.py that need no download."""

import runpy
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from piying.blender_addon.system_requirements import MIN_MACOS_VERSION, check_macos_version
from piying.core.errors import PiyingError

ROOT = Path(__file__).parents[2]
BUILD_SCRIPT = runpy.run_path(str(ROOT / "build.py"))
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize("series", BUILD_SCRIPT["BLENDER_SERIES"].values(), ids=lambda series: series.tag)
@pytest.mark.parametrize(
    ("platform", "sys_platform"), [("linux-x64", "linux"), ("windows-x64", "win32"), ("macos-arm64", "darwin")]
)
def test_each_zip_bundles_every_dependency_except_numpy(series, platform, sys_platform):
    bundled_versions = dict(pin.split("==") for pin in BUILD_SCRIPT["get_bundled_requirements"](series, platform))
    assert "numpy" not in bundled_versions
    for requirement in map(Requirement, PROJECT["dependencies"]):
        is_required = not requirement.marker or requirement.marker.evaluate({"sys_platform": sys_platform})
        if is_required and requirement.name != "numpy":
            assert bundled_versions[requirement.name] in requirement.specifier


def test_manifests_cover_adjacent_blender_ranges_and_match_the_project_version():
    older, newer = (
        tomllib.loads(BUILD_SCRIPT["format_manifest"](series, "linux-x64", [Path("av.whl")]))
        for series in BUILD_SCRIPT["BLENDER_SERIES"].values()
    )
    assert (older["blender_version_min"], older["blender_version_max"]) == ("4.5.0", newer["blender_version_min"])
    assert "blender_version_max" not in newer
    assert older["version"] == PROJECT["version"]
    assert older["wheels"] == ["./wheels/av.whl"]


@pytest.mark.parametrize(
    ("manager", "expected_command"),
    [
        ("apt-get", "apt-get install libsm6 libxi6"),
        ("dnf", "dnf install libSM libXi"),
        ("pacman", "pacman -S libsm libxi"),
    ],
)
def test_install_command_uses_the_package_manager_on_path(tmp_path, monkeypatch, manager, expected_command):
    (tmp_path / manager).touch(mode=0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert BUILD_SCRIPT["format_install_command"](["libSM.so.6", "libXi.so.6"]) == expected_command


def test_macos_older_than_the_bundled_wheels_is_rejected():
    assert BUILD_SCRIPT["PLATFORM_TAGS"]["macos-arm64"] == [f"macosx_{MIN_MACOS_VERSION}_0_arm64"]
    for supported_version in ("", "14.0", "26.1.2"):
        check_macos_version(supported_version)
    with pytest.raises(PiyingError, match=r"needs macOS 14 or later, and this is macOS 13\.6"):
        check_macos_version("13.6")
