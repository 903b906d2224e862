"""Sampling a rig's settings, whether they are keyframed or driven by custom properties such as IK/FK switches."""

import re

import bpy
import numpy as np

from ....core.arrays import Array
from ..animation.curve_sampling import TRANSFORM_PROPERTIES, CurvesByPath, sample_property
from ..animation.keyframes import parse_bone_name
from ..characters.dependencies import OBJECT_NODE

_CUSTOM_PROPERTY_PATTERN = re.compile(r'pose\.bones\["[^"]*"\]\["([^"]*)"\]')
_EQUALITY_EXPRESSION_PATTERN = re.compile(r"var == (\d+)")  # with which Rigify's drivers select a parent


class UnsupportedRigError(Exception):
    """Something that the approximation does not model may move the bones, on frames that cannot be identified."""


class SettingSampler:
    """Samples properties of `armature` at `frames`, and records which ones were sampled."""

    def __init__(self, armature: bpy.types.Object, curves: CurvesByPath, frames: Array) -> None:
        self._armature, self._curves, self._frames = armature, curves, frames
        driver_curves = armature.animation_data.drivers if armature.animation_data else ()
        self._driver_curves = {curve.data_path: curve for curve in driver_curves if not curve.mute}
        self._sampled_paths: set[str] = set()

    def check_all_sampled(self, bone_names: set[str]) -> None:
        """Raise `UnsupportedRigError` if an unsampled setting of the object or of `bone_names` is keyed or driven.

        Keyed transforms and custom properties are not settings, and `hide` does not affect the pose.
        """
        keyed_paths = {
            data_path
            for data_path in self._curves
            if not data_path.endswith('"]') and data_path.rpartition(".")[2] not in TRANSFORM_PROPERTIES
        }
        unsampled_paths = (keyed_paths | self._driver_curves.keys()) - self._sampled_paths
        owner_names = {parse_bone_name(data_path) for data_path in unsampled_paths if not data_path.endswith(".hide")}
        if owner_names & {OBJECT_NODE, *bone_names}:
            raise UnsupportedRigError

    def sample_setting(self, owner: bpy.types.bpy_struct, property_name: str) -> Array:
        """[frame_count or 1, 1]: the keyed value, or that of a driver whose only variable is a custom property."""
        data_path = owner.path_from_id(property_name)
        self._sampled_paths.add(data_path)
        if not (curve := self._driver_curves.get(data_path)):
            return sample_property([getattr(owner, property_name)], self._curves.get(data_path, []), self._frames)
        driver, variables = curve.driver, curve.driver.variables
        if not driver.is_valid or len(variables) != 1 or variables[0].type != "SINGLE_PROP":
            raise UnsupportedRigError
        values = self._sample_custom_property(variables[0].targets[0])
        if driver.type == "SCRIPTED":
            if not (match := _EQUALITY_EXPRESSION_PATTERN.fullmatch(driver.expression)):
                raise UnsupportedRigError
            values = (values == int(match[1])).astype(float)
        if not curve.modifiers and not curve.keyframe_points:
            return values
        unique_values, inverse_indices = np.unique(values, return_inverse=True)
        return np.array([curve.evaluate(value) for value in unique_values])[inverse_indices].reshape(-1, 1)

    def _sample_custom_property(self, target: bpy.types.DriverTarget) -> Array:
        """[frame_count or 1, 1]. `target` must be an undriven, numeric custom property of one of the bones."""
        data_path, match = target.data_path, _CUSTOM_PROPERTY_PATTERN.fullmatch(target.data_path)
        pose_bone = self._armature.pose.bones.get(parse_bone_name(data_path))
        current_value = pose_bone.get(match[1]) if pose_bone and match else None
        if (
            target.id != self._armature
            or data_path in self._driver_curves
            or not isinstance(current_value, int | float)
        ):
            raise UnsupportedRigError
        values = sample_property([current_value], self._curves.get(data_path, []), self._frames)
        return np.trunc(values) if isinstance(current_value, int) else values
