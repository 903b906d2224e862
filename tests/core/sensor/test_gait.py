import numpy as np
import pytest
from logs import create_segments, generate_steps, synthesize_activities, write_log
from scipy.spatial import KDTree

from piying.core.arrays import compute_norms
from piying.core.errors import PiyingError
from piying.core.motion import Segment, Skeleton
from piying.core.motion import quaternions as quat
from piying.core.motion.skeleton import CONTACT_JOINTS, get_joint_pair
from piying.core.sensor.animate import animate_log, animate_segments
from piying.core.sensor.gait_cycles import GAIT_CYCLES_PATH, GAITS, load_gait_cycles, save_gait_cycles
from piying.core.sensor.log import SampleRun, SensorLog
from piying.core.sensor.reader import read_log
from piying.core.sensor.settings import GaitSettings
from piying.models.training.imu_simulation import find_foot_strikes

ALL_ACTIVITIES = [
    ("Standing", 2),
    ("Walking", 5),
    ("Jogging", 5),
    ("Walking", 3),
    ("Upstairs", 6),
    ("Downstairs", 5),
    ("Standing", 2),
    ("Sitting", 6),
    ("Jogging", 5),
    ("Unknown", 3),
]
FIGURE_EIGHT = tuple(
    (20 + 9 * np.cos(angle), 5 * np.sin(2 * angle), 0.0) for angle in np.linspace(0, 2 * np.pi, 400, endpoint=False)
)
FRAME_RATE = 30  # the default of `GaitSettings`
ANKLE_HEIGHT_M, STAIR_RISE_M = 0.08, 0.168  # for the standard skeleton
MAX_SLIDE_M = 1e-3


def measure_foot_slide(motion):
    """The largest displacement, in metres, of a contact joint between two frames in which it is planted."""
    contact_mask = motion.contacts[1:] & motion.contacts[:-1]
    return (compute_norms(np.diff(motion.positions[:, CONTACT_JOINTS], axis=0)) * contact_mask).max()


@pytest.fixture(scope="module")
def walking_run(tmp_path_factory):
    (run,) = read_log(write_log(tmp_path_factory.mktemp("walk") / "log.csv", [("Walking", 12)])).runs
    return run


@pytest.mark.parametrize("seed", range(12))
def test_random_activity_sequence_is_continuous_without_foot_slide(seed):
    rng, frame_rate = np.random.default_rng(seed), 60
    activities = [(rng.choice([*GAITS, "Sitting", "Standing"]), rng.uniform(0.5, 5)) for _ in range(12)]
    skeleton = Skeleton.create_standard(rng.uniform(1, 2.4), has_fingers=seed == 0)
    curve = FIGURE_EIGHT if seed % 2 else ()
    motion = synthesize_activities(activities, skeleton, rate=frame_rate, curve=curve, closed=True).motion
    assert measure_foot_slide(motion) < MAX_SLIDE_M
    assert motion.contacts.any(axis=1).mean() > 0.8
    assert np.degrees(quat.compute_angle(motion.rotations[1:], motion.rotations[:-1])).max() < 25
    root_accelerations = compute_norms(np.diff(motion.root, 2, axis=0)) * frame_rate**2
    assert root_accelerations.max() < 70 * skeleton.leg_length


def test_foot_strikes_match_step_times_within_50_ms():
    activities = [("Walking", 6), ("Jogging", 6)]
    motion, steps = synthesize_activities(activities, rate=60).motion, generate_steps(activities)
    for side_index in (0, 1):
        expected_times = steps.times[(steps.is_left != side_index) & (steps.times < 11.8)]
        actual_times = find_foot_strikes(motion, side_index)
        assert np.abs(actual_times - expected_times[:, None]).min(axis=1).max() < 0.05


def test_each_stair_changes_the_height_and_has_a_tread_under_the_foot():
    result = synthesize_activities(ALL_ACTIVITIES)
    motion, treads = result.motion, result.props[:-1]  # the last box is the seat
    _, _, upstairs_count, downstairs_count = np.bincount(generate_steps(ALL_ACTIVITIES).gaits)
    heel_heights = motion.positions[:, get_joint_pair("Foot"), 2] - ANKLE_HEIGHT_M
    assert heel_heights[motion.contacts[:, ::2]].max() == pytest.approx(upstairs_count * STAIR_RISE_M)
    final_stair_count = upstairs_count - (downstairs_count - 1)  # a sequence's last step brings the feet together
    assert heel_heights[-1].min() == pytest.approx(final_stair_count * STAIR_RISE_M, abs=1e-3)

    soles = motion.positions[:, CONTACT_JOINTS] - motion.skeleton.rest[CONTACT_JOINTS] * (0, 0, 1)
    is_over_tread = (soles[..., 1:2] <= treads[:, 0, 1]) & (soles[..., 1:2] > treads[:, 3, 1])
    clearances = soles[..., 2] - is_over_tread @ treads[:, 0, 2]
    assert np.abs(clearances[motion.contacts]).max() < 1e-3
    assert clearances.min() > -0.01


def test_seated_character_has_level_thighs_above_the_seat():
    result = synthesize_activities([("Standing", 3), ("Sitting", 6), ("Standing", 3)])
    hips, knees = (result.motion.positions[:, get_joint_pair(name)].mean(axis=1) for name in ("UpLeg", "Leg"))
    seated_index, seat_center = 6 * FRAME_RATE, result.props[0, :4].mean(axis=0)
    assert (hips - knees)[[0, seated_index, -1], 2] == pytest.approx([0.42, 0, 0.42], abs=0.04)
    assert hips[seated_index] == pytest.approx(seat_center + np.array([0, 0, 0.09]), abs=0.03)


@pytest.mark.parametrize("height_m", [1.75, 0.7 * 1.75])
def test_root_stays_on_a_closed_curve_for_20_minutes(height_m):
    activities = [("Walking", 200), ("Jogging", 80), ("Sitting", 20)] * 4
    skeleton = Skeleton.create_standard(height_m)
    motion = synthesize_activities(activities, skeleton, rate=24, curve=FIGURE_EIGHT, closed=True).motion
    curve_points = np.linspace(FIGURE_EIGHT, np.roll(FIGURE_EIGHT, -1, axis=0), 40).reshape(-1, 3)
    distances_m, _ = KDTree(curve_points[:, :2]).query(motion.root[:, :2])
    assert distances_m.max() < 0.05
    assert compute_norms(np.diff(motion.root, axis=0)).sum() > 600 * height_m
    assert measure_foot_slide(motion) < MAX_SLIDE_M


def test_character_stops_at_the_end_of_an_open_curve():
    motion = synthesize_activities([("Walking", 40)], curve=((1, 1, 0), (5, 1, 0), (5, 6, 0))).motion
    assert motion.root[[0, 20 * FRAME_RATE, -1], :2] == pytest.approx(np.array([(1, 1), (5, 6), (5, 6)]), abs=0.05)


def test_turn_back_returns_to_the_start_facing_forward():
    motion = synthesize_activities([("Walking", 40)], curve=((1, 1, 0), (5, 1, 0), (5, 6, 0)), turn_back=True).motion
    assert compute_norms(motion.root[10 * FRAME_RATE :, :2] - (1, 1)).min() < 0.05
    assert measure_foot_slide(motion) < MAX_SLIDE_M
    forward = quat.rotate(motion.rotations[:, 0], np.array([0, -1.0, 0]))
    assert np.mean((forward * np.gradient(motion.root, axis=0)).sum(axis=1) > 0) > 0.97


def test_vertical_curve_is_rejected():
    with pytest.raises(PiyingError, match="too short"):
        synthesize_activities([("Walking", 40)], curve=((0, 0, 0), (0, 0, 5)))


def test_in_place_moves_the_feet_but_does_not_translate_the_root():
    motion = synthesize_activities(ALL_ACTIVITIES, in_place=True).motion
    assert compute_norms(motion.root[:, :2]).max() < 0.8
    assert motion.root[:, 2].max() < 1.1
    assert np.ptp(motion.positions[100:200, CONTACT_JOINTS[0], 1]) > 0.5


def test_higher_intensity_gives_longer_steps(walking_run):
    def measure_distance(gain):
        mean = walking_run.samples.mean(axis=0)
        log = SensorLog("", (SampleRun(0, mean + (walking_run.samples - mean) * gain),), has_gravity=True)
        return -animate_segments(log, [Segment(0, 12, "Walking")], GaitSettings(), None).motion.root[-1, 1]

    assert measure_distance(gain=1.6) > 1.2 * measure_distance(gain=0.6) > 8


def test_character_is_idle_in_gaps_and_unknown_segments(walking_run):
    log = SensorLog("", (walking_run, SampleRun(20, walking_run.samples)), has_gravity=True)
    motion = animate_segments(log, create_segments([("Walking", 26), ("Unknown", 6)]), GaitSettings(), None).motion
    for start_s, end_s in ((13, 19), (27, 32)):
        frames = slice(start_s * FRAME_RATE, end_s * FRAME_RATE)
        assert motion.contacts[frames].all()
        assert np.ptp(motion.root[frames, 1]) < 0.05
    assert np.ptp(motion.root[20 * FRAME_RATE : 26 * FRAME_RATE, 1]) > 4
    assert motion.gaps == log.gaps


def test_log_that_spans_days_is_rejected(tmp_path):
    path = tmp_path / "log.csv"
    rows = [f"{day * 86400 + index / 20},0,9.8,0\n" for day in (0, 3) for index in range(99)]
    path.write_text("t,x,y,z\n" + "".join(rows))
    with pytest.raises(PiyingError, match="--longest-gap"):
        animate_log(path)


def test_saved_gait_cycles_have_the_keys_and_arrays_of_the_shipped_file(tmp_path):
    save_gait_cycles(load_gait_cycles(), tmp_path / "gait.npz")
    with np.load(tmp_path / "gait.npz") as actual, np.load(GAIT_CYCLES_PATH) as expected:
        np.testing.assert_equal(dict(actual), dict(expected))
