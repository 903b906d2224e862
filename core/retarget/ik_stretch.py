"""A model of the scale that Blender's iterative IK solver gives a stretchable two-bone limb."""

import numpy as np

from ..arrays import Array, compute_norms, normalize_vectors

MIN_BEND_RAD = 1e-3  # Blender's solver never straightens a limb completely
MIN_REST_BEND_SINE = 1e-3  # keeps the logarithm finite for a limb that is straight in the rest pose
BEND_SAMPLE_COUNT = 100  # of the table that maps a target distance to a scale


def compute_solver_scales(upper_vector: Array, lower_vector: Array, bend_angles: Array, compliance: float) -> Array:
    """The scale at `bend_angles`, in radians, of a limb whose rest bones are `upper_vector` and `lower_vector`.

    The solver divides each step between bending and scaling, with the weight `compliance` for scaling. Bending changes
    the length of a straighter limb less, so integrated from rest, the scale is linear in log(sin(bend / 2)).
    """
    direction_change = normalize_vectors(upper_vector) - normalize_vectors(lower_vector)
    rest_sine = max(compute_norms(direction_change) / 2, MIN_REST_BEND_SINE)
    return 1 - compliance * np.log(np.sin(np.maximum(bend_angles, MIN_BEND_RAD) / 2) / rest_sine)


def compute_stretch_scales(upper_vector: Array, lower_vector: Array, distances: Array, compliance: float) -> Array:
    """The scale of the same limb when its IK target is at `distances` from its base."""
    upper_length, lower_length = compute_norms(upper_vector), compute_norms(lower_vector)
    bend_angles = np.geomspace(np.pi, MIN_BEND_RAD, BEND_SAMPLE_COUNT)
    scales = compute_solver_scales(upper_vector, lower_vector, bend_angles, compliance)
    extensions = np.sqrt(upper_length**2 + lower_length**2 + 2 * upper_length * lower_length * np.cos(bend_angles))
    return np.maximum(np.interp(distances, scales * extensions, scales), distances / (upper_length + lower_length))
