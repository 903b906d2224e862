"""Builds kernels/render.cu for the GPU or the CPU, and calls it on torch tensors."""

import ctypes
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from .assets import Avatars
from .keypoints import CROP_SIZE_PX
from .scenes import Scenes

LAYER_CHANNEL_COUNTS = (4, 3, 4)  # premultiplied: the body's RGBA, the background's RGB, the occluders' RGBA
_COMPILER_COMMANDS = {
    "cuda": ("nvcc", "-arch=native", "--use_fast_math", "-Xcompiler", "-fPIC"),
    "cpu": ("c++", "-fPIC", "-x", "c++"),
}


class Renderer:
    def __init__(self, avatars: Avatars, panoramas: np.ndarray, device: torch.device) -> None:
        self._device = device
        self._library = _build_library(device.type)
        self._panoramas = torch.tensor(panoramas, device=device).contiguous()
        arrays = (avatars.joint_positions, avatars.vertices, avatars.faces, avatars.textures, avatars.skin_colors)
        self._avatar_tensors = [torch.tensor(array, device=device).contiguous() for array in arrays]
        self._element_counts = [array.shape[1] for array in arrays[:3]]
        self._workspace_size = self._library.get_workspace_size(avatars.vertices.shape[1])

    def render_layers(self, scenes: Scenes) -> tuple[Tensor, ...]:
        """The layers of `LAYER_CHANNEL_COUNTS`, each [count, channels, size, size]."""
        count = len(scenes.seeds)
        layers = torch.empty(count, sum(LAYER_CHANNEL_COUNTS), CROP_SIZE_PX, CROP_SIZE_PX, device=self._device)
        workspace = torch.empty(count, self._workspace_size, dtype=torch.uint8, device=self._device)
        tensors = [*self._avatar_tensors, *(tensor.contiguous() for tensor in scenes), layers, workspace]
        fields = [count, *self._element_counts, self._panoramas.data_ptr(), len(self._panoramas)]
        fields += [tensor.data_ptr() for tensor in tensors]
        stream = torch.cuda.current_stream().cuda_stream if self._device.type == "cuda" else None
        if error_code := self._library.render_batch((ctypes.c_uint64 * len(fields))(*fields), ctypes.c_void_p(stream)):
            raise RuntimeError(f"render_batch failed with CUDA error {error_code} for {count} images.")
        return layers.nan_to_num_(0, 0, 0).split(LAYER_CHANNEL_COUNTS, dim=1)


@cache
def _build_library(device_type: str) -> ctypes.CDLL:
    source_path = Path(__file__).with_name("kernels") / "render.cu"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        library_path = str(Path(directory) / "render.so")
        command = [*_COMPILER_COMMANDS[device_type], "-std=c++17", "-O2", "-shared", str(source_path)]
        subprocess.run([*command, "-o", library_path], check=True)
        return ctypes.CDLL(library_path)
