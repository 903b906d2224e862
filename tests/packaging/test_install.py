"""Piying installed as users install it, outside the checkout."""

import os
import shutil
import site
import subprocess
import sys
import textwrap
import tomllib
import venv
from pathlib import Path

import pytest
from videos import SAMPLE_VIDEO

ROOT = Path(__file__).parents[2]
PYTHON_TAG = "py{}{}".format(*sys.version_info)
BLENDER_PACKAGE_PREFIXES = (
    *("attr", "bpy", "cattr", "certifi", "charset", "idna"),
    *("numpy", "requests", "typing_ext", "urllib3", "zstandard"),
)
SCRIPT_PROLOGUE = """
import os, sys
from functools import partial
from pathlib import Path

def reject_network_access(event, _):
    assert event not in ("socket.connect", "socket.getaddrinfo"), event

sys.addaudithook(reject_network_access)
import bpy
bpy.ops.wm.read_homefile(use_empty=True)

def install_extension(path):
    bpy.ops.extensions.package_install_files(filepath=path, repo="user_default", enable_on_install=True)
"""
SCRIPT_EPILOGUE = "sys.stdout.flush()\nos._exit(0)\n"  # bpy 4.5 can hang at exit
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="builds the Linux zip")


def run_command(*command, **options):
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert process.returncode == 0, process.stdout[-3000:] + process.stderr[-3000:]
    return process.stdout


def create_environment(directory, is_included):
    """Return a Python that has those entries of this one's site-packages whose name passes `is_included`."""
    venv.create(directory, symlinks=True)
    site_packages = next(directory.glob("lib/python*/site-packages"))
    for entry in Path(site.getsitepackages()[0]).iterdir():
        if is_included(entry.name) and "piying" not in entry.name:
            (site_packages / entry.name).symlink_to(entry)
    return directory / "bin" / "python"


def run_in_clean_blender(directory, script):
    """Run `script` with only the packages that Blender ships, and an empty user directory."""
    python = create_environment(directory / "blender", lambda name: name.startswith(BLENDER_PACKAGE_PREFIXES))
    home_directory = directory / "用户 皮影"
    (home_directory / "blender").mkdir(parents=True)
    environment = {
        "HOME": str(home_directory),
        "BLENDER_USER_RESOURCES": str(home_directory / "blender"),
        "LANG": "C.UTF-8",
    }
    source = SCRIPT_PROLOGUE + textwrap.dedent(script) + SCRIPT_EPILOGUE
    return run_command(python, "-c", source, env=environment, cwd=directory)


@pytest.fixture(scope="module")
def video_path():
    """Real footage where the data directory exists."""
    real_video_path = ROOT.parent / "shared" / "data" / "capture" / "lab_walk" / "video.mp4"
    return real_video_path if real_video_path.exists() else SAMPLE_VIDEO


@pytest.fixture(scope="module")
def zip_path():
    run_command(sys.executable, ROOT / "build.py", "zip", f"linux-x64-{PYTHON_TAG}")
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    return ROOT / "dist" / f"piying-{version}-linux-x64-{PYTHON_TAG}.zip"


def test_zip_installs_offline_and_captures_without_loading_litert_in_blender(tmp_path, zip_path, video_path):
    copied_video = str(shutil.copy(video_path, tmp_path / "走路.mp4"))
    script = f"""
        install_extension({str(zip_path)!r})
        assert not {{"scipy", "cv2", "av"}} & set(sys.modules), "enabling must not import the numerical libraries"
        from bl_ext.user_default.piying.blender_addon.processes.job import Job, call_by_import_path
        work = partial(call_by_import_path, "core.pose.capture:capture_video", Path({copied_video!r}))
        assert Job(work).wait_for_result().frames > 30
        assert bpy.ops.piying.capture_video(filepath={copied_video!r}, quality="BEST", end=0.5) == {{"FINISHED"}}
        assert bpy.ops.piying.capture_video(filepath={copied_video!r}, quality="FAST", end=0) == {{"FINISHED"}}
        rig, scene = bpy.context.object, bpy.context.scene
        scene.frame_set(25)
        print("DISTANCE", rig.pose.bones["Hips"].head.xy.length)
        assert bpy.ops.piying.add_puppet() == {{"FINISHED"}}
        assert "ai_edge_litert" not in sys.modules
        assert not (Path.home() / ".cache/piying/libraries").exists(), "intact wheels need no private copy"
        bpy.ops.preferences.addon_disable(module="bl_ext.user_default.piying")
        assert not hasattr(scene, "piying_capture")
    """
    output = run_in_clean_blender(tmp_path, script)
    assert 0.6 < float(output.split("DISTANCE")[1].split()[0]) < 1.8


def create_conflicting_extension(directory):
    """An extension whose wheel has another distribution name, and a `cv2` package that cannot be imported."""
    wheel_name = "opencv_python-1.0.0-py3-none-any.whl"
    manifest = (ROOT / "blender_manifest.toml").read_text().replace('id = "piying"', 'id = "other"')
    files = {
        "wheel/cv2/__init__.py": "raise ImportError('incompatible OpenCV')",
        "wheel/opencv_python-1.0.0.dist-info/RECORD": "cv2/__init__.py,,\n",
        "extension/__init__.py": "def register(): pass\ndef unregister(): pass\n",
        "extension/blender_manifest.toml": f'wheels = ["./{wheel_name}"]\n{manifest}',
    }
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    shutil.move(
        shutil.make_archive(directory / "wheel", "zip", directory / "wheel"), directory / "extension" / wheel_name
    )
    return shutil.make_archive(directory / "other", "zip", directory / "extension")


def test_capture_works_after_another_extension_overwrites_and_deletes_opencv(tmp_path, zip_path):
    script = f"""
        install_extension({str(zip_path)!r})
        install_extension({create_conflicting_extension(tmp_path / "conflict")!r})
        [shared_package] = Path.home().glob("blender/extensions/.local/lib/*/site-packages/cv2")
        assert "incompatible" in (shared_package / "__init__.py").read_text()
        from bl_ext.user_default.piying.blender_addon.processes.job import Job, call_by_import_path
        work = partial(call_by_import_path, "core.pose.capture:capture_video", Path({str(SAMPLE_VIDEO)!r}))
        assert Job(work).wait_for_result().frames > 30
        repository = bpy.context.preferences.extensions.repos["User Default"]
        bpy.ops.extensions.package_uninstall(repo_directory=repository.directory, pkg_id="other")
        assert not shared_package.exists()
        assert bpy.ops.piying.capture_video(filepath={str(SAMPLE_VIDEO)!r}) == {{"FINISHED"}}
        print("LABELS", len(bpy.context.object.animation_data.action.piying_labels.segments))
    """
    assert int(run_in_clean_blender(tmp_path, script).split("LABELS")[1].split()[0]) > 0


@pytest.mark.parametrize("source_kind", ["wheel", "git"])
def test_pip_installs_a_working_command(tmp_path, video_path, source_kind):
    checkout = tmp_path / "a checkout"
    for name in run_command("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (checkout / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, checkout / name)
    if source_kind == "wheel":
        run_command(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, checkout)
        [requirement] = tmp_path.glob("piying-*.whl")
    else:
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
        for git_arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Add all files"]):
            run_command("git", *git_arguments, cwd=checkout)
        requirement = f"git+{checkout.as_uri()}"
    python = create_environment(tmp_path / "user", lambda name: not name.startswith(("bpy", "torch")))
    run_command(python, "-m", "pip", "install", requirement)
    shutil.rmtree(checkout)
    environment = {**os.environ, "PIYING_CACHE": str(tmp_path / "cache")}
    run_command(python.with_name("piying"), "capture", video_path, "-o", "take.bvh", cwd=tmp_path, env=environment)
    assert "Walking" in run_command(python.with_name("piying"), "label", "take.bvh", cwd=tmp_path)
    installed_package = next((tmp_path / "user").glob("lib/python*/site-packages/piying"))
    shipped_paths = [
        path.relative_to(ROOT)
        for name in ("core", "models", "blender_addon")
        for path in (ROOT / name).rglob("*.*")
        if path.suffix != ".pyc" and path.name != "image_network.onnx"
    ]
    assert [str(path) for path in shipped_paths if not (installed_package / path).exists()] == []
