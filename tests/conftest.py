import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

DATA_DIRECTORY = Path(os.environ.get("PIYING_DATA", Path(__file__).parents[2] / "shared" / "data"))

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def isolate_user_directories(tmp_path_factory):
    """No test reads or writes the user's cache or Blender settings."""
    os.environ["PIYING_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["BLENDER_USER_RESOURCES"] = str(tmp_path_factory.mktemp("blender"))


@pytest.fixture(scope="session")
def shared():
    """The directory of third-party clips, rigs and logs, which the repository may not contain."""
    if not DATA_DIRECTORY.is_dir():
        pytest.skip(f"needs the data directory {DATA_DIRECTORY}")
    return DATA_DIRECTORY


@pytest.fixture(scope="session")
def cmu(shared):
    """CMU clips by name: `cmu["07_01"].to_motion()`."""
    from piying.models.training.cmu import load_clips

    return load_clips(shared / "mocap" / "cmu.npz")


@pytest.fixture
def context():
    """An empty scene at 24 fps, with the add-on registered."""
    import bpy

    import piying

    bpy.ops.wm.read_homefile(use_empty=True)
    piying.register()
    return bpy.context


def pytest_sessionfinish(session, exitstatus):
    session.config.exit_status = int(exitstatus)


@pytest.hookimpl(trylast=True)
def pytest_unconfigure(config):
    """bpy 4.5 can hang while Python shuts down."""
    if "bpy" in sys.modules and hasattr(config, "exit_status"):
        sys.stdout.flush()
        os._exit(config.exit_status)
