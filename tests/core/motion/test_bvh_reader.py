import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from skeletons import create_walk

from piying.core.arrays import normalize_vectors
from piying.core.errors import PiyingError
from piying.core.motion import Motion, Skeleton
from piying.core.motion import quaternions as quat
from piying.core.motion.bvh_reader import read_bvh
from piying.core.motion.bvh_writer import write_bvh
from piying.core.motion.skeleton import JOINT, get_joint_pair
from piying.core.sources import load_motion

Y_UP = quat.from_axis_angle((1, 0, 0), -np.pi / 2)


def write_external_bvh(path, motion, axes, scale=1.0, euler_order="ZYX", names=None):
    """Write `motion` independently of `write_bvh`.

    `axes[j]` is the orientation of joint j's axes in the rest pose, and `axes[-1]` converts world axes to the file's.
    """
    skeleton, lines, columns = motion.skeleton, ["HIERARCHY"], [quat.rotate(axes[-1], motion.root) * scale]
    world_rotations = quat.multiply(axes[-1], quat.multiply(motion.world_rotations, axes[:-1]))

    def write_joint(joint):
        parent = skeleton.parents[joint]
        offset = quat.rotate(quat.invert(axes[parent]), skeleton.offsets[joint]) * scale
        channels = ["Xposition Yposition Zposition"] * int(joint == 0) + [axis + "rotation" for axis in euler_order]
        lines.extend([f"{'JOINT' if joint else 'ROOT'} {(names or skeleton.names)[joint]}", "{"])
        lines.extend(["OFFSET {:f} {:f} {:f}".format(*offset), f"CHANNELS {3 if joint else 6} {' '.join(channels)}"])
        local_rotations = (
            quat.multiply(quat.invert(world_rotations[:, parent]), world_rotations[:, joint])
            if joint
            else world_rotations[:, 0]
        )
        columns.append(Rotation.from_quat(local_rotations).as_euler(euler_order, degrees=True, suppress_warnings=True))
        for child in np.flatnonzero(np.array(skeleton.parents) == joint):
            write_joint(child)
        lines.append("}")

    write_joint(0)
    header = "\n".join([*lines, "MOTION", f"Frames: {motion.frames}", f"Frame Time: {1 / motion.rate:.6f}"])
    np.savetxt(path, np.hstack(columns), "%f", header=header, comments="")
    return path


@pytest.fixture
def walk_file(tmp_path):
    write_bvh(create_walk(), tmp_path / "walk.bvh")
    return tmp_path / "walk.bvh"


def test_round_trip_preserves_the_motion(tmp_path):
    rng = np.random.default_rng(0)
    walk = create_walk()
    rotations = np.hstack([walk.rotations, normalize_vectors(rng.normal(size=(walk.frames, 30, 4)))])
    motion = Motion(
        Skeleton.create_standard(has_fingers=True), 29.97, walk.root, rotations, walk.contacts, walk.confidence
    )
    write_bvh(motion, tmp_path / "a.bvh")
    actual = read_bvh(tmp_path / "a.bvh")
    assert actual.rate == pytest.approx(29.97)
    assert actual.positions == pytest.approx(motion.positions, abs=1e-4)
    assert quat.compute_angle(actual.rotations, motion.rotations).max() < 1e-3


@pytest.mark.parametrize(("scale", "euler_order"), [(1, "XYZ"), (100, "ZXY"), (17.7, "YXZ"), (1000, "ZYX")])
@pytest.mark.parametrize("to_file_axes", [Y_UP, quat.identity()])
def test_motion_is_independent_of_unit_euler_order_and_up_axis(tmp_path, scale, euler_order, to_file_axes):
    axes = np.vstack([np.tile(quat.invert(to_file_axes), (22, 1)), to_file_axes])
    actual = read_bvh(write_external_bvh(tmp_path / "a.bvh", create_walk(), axes, scale, euler_order))
    assert actual.rate == 24
    assert actual.positions == pytest.approx(create_walk().positions, abs=1e-3)
    assert (actual.contacts == create_walk().contacts).mean() > 0.85


@pytest.mark.parametrize("seed", range(4))
def test_zero_pose_with_random_joint_axes_is_read(tmp_path, seed):
    walk = create_walk()
    axes = np.vstack([normalize_vectors(np.random.default_rng(seed).normal(size=(22, 4))), Y_UP])
    names = [f"joint{joint}" for joint in range(22)] if seed % 2 else None
    actual = read_bvh(write_external_bvh(tmp_path / "a.bvh", walk, axes, 100, names=names))
    assert actual.positions == pytest.approx(walk.positions, abs=0.01)
    limbs = [joint for name in ("Arm", "ForeArm", "UpLeg", "Leg", "Foot") for joint in get_joint_pair(name)]
    assert np.degrees(quat.compute_angle(actual.world_rotations, walk.world_rotations))[:, limbs].max() < 2


def test_abducted_legs_in_the_rest_pose_do_not_tilt_the_feet(tmp_path):
    axes = np.vstack([np.tile(quat.invert(Y_UP), (22, 1)), Y_UP])
    for hip, angle_deg in zip(get_joint_pair("UpLeg"), (20, -20), strict=True):
        axes[hip : hip + 4] = quat.multiply(quat.from_axis_angle((0, 1, 0), np.radians(angle_deg)), axes[hip])
    actual = read_bvh(write_external_bvh(tmp_path / "a.bvh", create_walk(), axes, 17.7))
    assert np.degrees(quat.compute_angle(actual.world_rotations, create_walk().world_rotations)).max() < 0.1


def test_initial_t_pose_is_replaced_by_the_second_frame(tmp_path):
    walk = create_walk()
    write_bvh(replace(walk, rotations=np.vstack([quat.identity(1, 22), walk.rotations[1:]])), tmp_path / "a.bvh")
    assert read_bvh(tmp_path / "a.bvh").positions[:2] == pytest.approx(walk.positions[[1, 1]], abs=1e-4)


@pytest.mark.parametrize(
    "transform_text",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\n\n").replace(" ", "\t"),
        lambda text: re.sub(r"\s+\{", " {", text).lower(),
        lambda text: "Exported by some tool\n" + text.replace("Frames: 48", "Frames:49"),
    ],
)
def test_whitespace_case_bom_and_preamble_are_ignored(walk_file, transform_text):
    walk_file.write_bytes(transform_text(walk_file.read_text()).encode())
    assert read_bvh(walk_file).positions == pytest.approx(create_walk().positions, abs=1e-4)


@pytest.mark.parametrize(
    ("transform_text", "cause"),
    [
        (lambda text: "", "is empty"),
        (lambda text: "a,b\n1,2\n", "not a BVH"),
        (lambda text: text[:-40], "cut off"),
        (lambda text: text.replace("Frames: 48", "Frames: 999999999999"), "has 48 of its"),
        (lambda text: text.replace("}", "", 1), "braces"),
        (lambda text: text.replace("OFFSET 0.000000", "OFFSET x", 1), "line 4"),
        (lambda text: re.sub(r"Time: \S+", "Time: 0", text), "Frame Time of 0"),
        (lambda text: re.sub(r"\S+\n$", "nan\n", text), "frame 48"),
        (lambda text: "ROOT a\n{\nOFFSET 0 0 0\nCHANNELS 1 Xrotation\n}\nMOTION\nFrames: 1\nFrame Time: .1\n0", "Hips"),
    ],
)
def test_invalid_file_is_rejected_with_its_cause(walk_file, transform_text, cause):
    walk_file.write_text(transform_text(walk_file.read_text()))
    with pytest.raises(PiyingError, match=f"walk.bvh.*{cause}"):
        read_bvh(walk_file)


@pytest.mark.parametrize(("name", "min_speed", "max_speed"), [("walk", 1.1, 1.6), ("run", 2.5, 3.5)])
def test_third_party_clips_are_on_the_floor_and_face_their_direction_of_travel(shared, name, min_speed, max_speed):
    motion = read_bvh(shared / "mocap" / "bvh" / f"{name}.bvh")
    displacement = motion.root[-1] - motion.root[0]
    forward = quat.rotate(motion.rotations[:, 0], np.array([0.0, -1, 0])).mean(axis=0)
    assert min_speed < displacement @ forward / motion.duration < max_speed
    assert motion.positions[:, JOINT["LeftFoot"], 2].min() == pytest.approx(0.09, abs=0.03)
    assert motion.contacts.any(axis=0).all()


def write_rotated_bvh(path, motion, rest_axes, motion_axes):
    """Write a file in centimeters, with separate up axes for the rest pose and the motion."""
    return write_external_bvh(path, motion, np.vstack([np.tile(quat.invert(rest_axes), (22, 1)), motion_axes]), 100)


def split_bvh(path):
    """Return the hierarchy's text and the values [frame_count, channel_count]."""
    hierarchy, _, frames = path.read_text().partition("MOTION")
    return hierarchy, np.loadtxt(frames.splitlines()[3:])


def save_bvh(path, hierarchy, values):
    np.savetxt(
        path, values, "%f", header=f"{hierarchy}MOTION\nFrames: {len(values)}\nFrame Time: 0.041667", comments=""
    )
    return path


@pytest.mark.parametrize("is_in_place", [False, True])
@pytest.mark.parametrize(("rest_axes", "motion_axes"), [(Y_UP, quat.identity()), (quat.identity(), Y_UP)])
def test_up_axis_of_the_motion_may_differ_from_the_rest_pose(tmp_path, rest_axes, motion_axes, is_in_place):
    walk = create_walk()
    walk = replace(walk, root=walk.root * (1, not is_in_place, 1))
    motion = read_bvh(write_rotated_bvh(tmp_path / "a.bvh", walk, rest_axes, motion_axes))
    assert motion.positions == pytest.approx(walk.positions, abs=1e-3)


@pytest.mark.parametrize(
    ("axes", "pitch_deg"), [(Y_UP, 90), (Y_UP, -90), (quat.identity(), 90), (quat.identity(), -90)]
)
@pytest.mark.parametrize("root_y", [0.0, 0.9, -0.9])
def test_lying_pose_is_not_mistaken_for_another_up_axis(tmp_path, axes, pitch_deg, root_y):
    rotations = quat.identity(48, 22)
    rotations[:, 0] = quat.from_axis_angle((1, 0, 0), np.radians(pitch_deg))
    expected = replace(create_walk(), rotations=rotations, root=np.tile((0, root_y, 0.13), (48, 1)))
    motion = read_bvh(write_rotated_bvh(tmp_path / "a.bvh", expected, axes, axes))
    assert motion.positions == pytest.approx(expected.positions, abs=1e-3)


@pytest.mark.parametrize("is_absolute", [False, True])
def test_position_channels_with_rounding_noise_keep_the_bone_lengths(tmp_path, is_absolute):
    hierarchy, values = split_bvh(write_rotated_bvh(tmp_path / "a.bvh", create_walk(), Y_UP, Y_UP))
    offsets = np.array(re.findall(r"OFFSET (\S+) (\S+) (\S+)", hierarchy)[1:], float)
    positions = offsets * is_absolute + np.random.default_rng(0).normal(0, 1e-5, (len(values), 21, 3))
    joint_values = np.concatenate([positions, values[:, 6:].reshape(-1, 21, 3)], axis=2).reshape(len(values), -1)
    hierarchy = hierarchy.replace("CHANNELS 3", "CHANNELS 6 Xposition Yposition Zposition")
    motion = read_bvh(save_bvh(tmp_path / "a.bvh", hierarchy, np.hstack([values[:, :6], joint_values])))
    assert motion.positions == pytest.approx(create_walk().positions, abs=1e-3)


@pytest.mark.parametrize("is_relative", [False, True])
def test_root_positions_may_be_relative_to_the_offset(tmp_path, is_relative):
    hierarchy, values = split_bvh(write_rotated_bvh(tmp_path / "a.bvh", create_walk(), Y_UP, Y_UP))
    hierarchy = re.sub(r"OFFSET .*", "OFFSET 20 95 0", hierarchy, count=1)
    values[:, :3] -= np.multiply((20, 95, 0), is_relative)
    assert read_bvh(save_bvh(tmp_path / "a.bvh", hierarchy, values)).root == pytest.approx(create_walk().root, abs=1e-3)


@pytest.mark.parametrize("has_common_root", [False, True])
def test_file_with_two_people_requires_a_person_number(tmp_path, has_common_root):
    hierarchy, values = split_bvh(write_rotated_bvh(tmp_path / "a.bvh", create_walk(), Y_UP, Y_UP))
    skeletons = 2 * hierarchy.removeprefix("HIERARCHY\n")
    if has_common_root:
        skeletons = f"ROOT Scene\n{{\nOFFSET 0 0 0\nCHANNELS 0\n{skeletons.replace('ROOT', 'JOINT')}}}\n"
    second_values = values + 200 * (np.arange(values.shape[1]) == 0)
    path = save_bvh(tmp_path / "a.bvh", "HIERARCHY\n" + skeletons, np.hstack([values, second_values]))
    with pytest.raises(PiyingError, match=r"a\.bvh holds 2 people.*1 \(Hips\), 2 \(Hips\).*--person"):
        read_bvh(path)
    with pytest.raises(PiyingError, match="no person 3"):
        read_bvh(path, person=3)
    for person in (1, 2):
        assert read_bvh(path, person=person).root == pytest.approx(
            create_walk().root + (2 * person - 2, 0, 0), abs=1e-3
        )


def test_non_humanoid_root_is_skipped_with_a_warning(walk_file, caplog):
    hierarchy, values = split_bvh(walk_file)
    hierarchy += "ROOT Ball\n{\nOFFSET 0 0 0\nCHANNELS 1 Xposition\n}\n"
    motion = read_bvh(save_bvh(walk_file, hierarchy, np.c_[values, values[:, 0]]))
    assert motion.positions == pytest.approx(create_walk().positions, abs=1e-3)
    assert "2 (Ball)" in caplog.text


def test_explicit_bone_map_overrides_detection(tmp_path):
    names = list(Skeleton.create_standard().names)
    swapped_names = [name.replace("LeftHand", "LeftProp").replace("LeftForeArm", "LeftHand") for name in names]
    axes = np.vstack([np.tile(quat.invert(Y_UP), (22, 1)), Y_UP])
    path = write_external_bvh(tmp_path / "a.bvh", create_walk(), axes, names=swapped_names)
    for bone_map in (dict(zip(names, swapped_names, strict=True)), {"LeftForeArm": "LeftHand", "LeftHand": "LeftProp"}):
        assert read_bvh(path, bone_map=bone_map).positions == pytest.approx(create_walk().positions, abs=1e-3)
    assert load_motion(path, bone_map=bone_map).positions == pytest.approx(create_walk().positions, abs=1e-3)
    with pytest.raises(PiyingError, match="lacks bones that its bone map names: Skull"):
        read_bvh(path, bone_map={"Head": "Skull"})
    with pytest.raises(PiyingError, match="not a BVH file"):
        load_motion(tmp_path / "a.csv", bone_map=bone_map)
