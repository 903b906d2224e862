"""Properties of the quaternion functions, with SciPy as the reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from piying.core.arrays import compute_norms, normalize_vectors
from piying.core.motion import quaternions as quat

ANGLE_TOLERANCE_RAD = 1e-6  # `compute_angle` resolves about 1e-7 near zero, because it uses arccos


def generate_unit_vectors(dimension_count):
    vectors = st.lists(st.floats(-1, 1), min_size=dimension_count, max_size=dimension_count).map(np.array)
    return vectors.filter(lambda vector: compute_norms(vector) > 0.1).map(normalize_vectors)


ROTATIONS = generate_unit_vectors(4)
DIRECTIONS = generate_unit_vectors(3)


def test_batched_operations_match_scipy():
    rng = np.random.default_rng(0)
    a, b = normalize_vectors(rng.normal(size=(2, 50, 4)))
    vectors = rng.normal(size=(50, 3))
    expected = (Rotation.from_quat(a) * Rotation.from_quat(b).inv()).apply(vectors)
    assert quat.rotate(quat.multiply(a, quat.invert(b)), vectors) == pytest.approx(expected)
    assert quat.compute_angle(quat.from_matrix(quat.to_matrix(a)), a).max() < ANGLE_TOLERANCE_RAD
    for targets in (expected, -vectors, vectors):
        actual = quat.rotate(quat.from_two_vectors(vectors, targets), normalize_vectors(vectors))
        assert actual == pytest.approx(normalize_vectors(targets), abs=1e-6)


@given(ROTATIONS, ROTATIONS, DIRECTIONS)
def test_product_applies_the_right_factor_first(a, b, direction):
    expected = Rotation.from_quat(a).apply(Rotation.from_quat(b).apply(direction))
    assert quat.rotate(quat.multiply(a, b), direction) == pytest.approx(expected, abs=1e-9)


@given(ROTATIONS)
def test_product_with_the_inverse_is_the_identity(rotation):
    assert quat.multiply(rotation, quat.invert(rotation)) == pytest.approx(quat.identity(), abs=1e-9)


@given(ROTATIONS)
def test_matrix_and_rotation_vector_round_trips_preserve_the_rotation(rotation):
    assert quat.compute_angle(quat.from_matrix(quat.to_matrix(rotation)), rotation) < ANGLE_TOLERANCE_RAD
    assert quat.compute_angle(quat.from_rotvec(quat.to_rotvec(rotation)), rotation) < ANGLE_TOLERANCE_RAD


@given(DIRECTIONS, st.floats(-np.pi, np.pi))
def test_axis_angle_rotation_fixes_its_axis_and_has_its_angle(axis, angle):
    rotation = quat.from_axis_angle(axis, angle)
    assert quat.rotate(rotation, axis) == pytest.approx(axis, abs=1e-9)
    assert quat.compute_angle(rotation, quat.identity()) == pytest.approx(abs(angle), abs=ANGLE_TOLERANCE_RAD)


@given(DIRECTIONS, DIRECTIONS)
def test_rotation_between_vectors_is_the_shortest_including_antiparallel_ones(source, other_direction):
    for target in (other_direction, source, -source):
        rotation = quat.from_two_vectors(source, target)
        expected_angle = np.arccos(np.clip(source @ target, -1, 1))
        assert quat.rotate(rotation, source) == pytest.approx(target, abs=1e-6)
        assert quat.compute_angle(rotation, quat.identity()) == pytest.approx(expected_angle, abs=ANGLE_TOLERANCE_RAD)


@given(ROTATIONS, ROTATIONS, st.floats(0, 1))
def test_slerp_divides_the_shortest_arc_by_its_weight(a, b, weight):
    total_angle = (Rotation.from_quat(a).inv() * Rotation.from_quat(b)).magnitude()
    actual_angles = quat.compute_angle(quat.slerp(a, b, weight), np.array([a, b]))
    assert actual_angles == pytest.approx(total_angle * np.array([weight, 1 - weight]), abs=ANGLE_TOLERANCE_RAD)


@given(st.lists(ROTATIONS, min_size=1, max_size=8).map(np.array))
def test_make_continuous_preserves_rotations_and_removes_sign_flips(rotations):
    actual = quat.make_continuous(rotations)
    assert quat.compute_angle(actual, rotations).max() < ANGLE_TOLERANCE_RAD
    assert ((actual[1:] * actual[:-1]).sum(-1) >= -1e-12).all()
