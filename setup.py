"""The setuptools entry point. The repository's root is the package, and the image networks are fetched into it."""

import runpy
import shutil
import sys
from pathlib import Path

from setuptools import find_packages, setup

build_script = runpy.run_path(str(Path(__file__).with_name("build.py")))
build_script["fetch_models"](Path(sys.executable))
shutil.rmtree(Path(__file__).with_name("build"), ignore_errors=True)  # stale files in it would be packaged
subpackages = find_packages(include=["core*", "blender_addon*", "models*"])
setup(
    packages=["piying", *(f"piying.{name}" for name in subpackages)],
    package_dir={"piying": "."},
    package_data={
        "": ["*.json", "*.npz", "*.onnx", "*.tflite", "*.md", "*.txt", "figures/**/*", "kernels/*", "locale/*"]
    },
    exclude_package_data={"": list(build_script["UNSHIPPED_PATTERNS"])},
)
