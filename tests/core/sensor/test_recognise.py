import numpy as np
import pytest
from logs import LOG_RATE_HZ, MIXED_ACTIVITIES, create_segments, simulate_log_rows, write_log
from scipy.spatial.transform import Rotation

from piying.core.errors import PiyingError
from piying.core.labels.decode import merge_segments
from piying.core.sensor.features import STANDARD_GRAVITY, compute_features
from piying.core.sensor.recognise import label_log
from piying.core.sensor.settings import BUILT_IN_MODELS, LogSettings
from piying.core.sensor.stream import label_stream

EXPECTED_SEGMENTS = create_segments(MIXED_ACTIVITIES)
EXPECTED_LABELS = [segment.label for segment in EXPECTED_SEGMENTS]
MIDPOINT_TIMES = [(segment.start + segment.end) / 2 for segment in EXPECTED_SEGMENTS]
GRAVITY = np.array([0, STANDARD_GRAVITY, 0])


def sample_labels(segments, times):
    """The label at each of `times`, or None outside all `segments`."""
    return [
        next((segment.label for segment in segments if segment.start <= time < segment.end), None) for time in times
    ]


def label_rows(directory, rows, header="time,x,y,z"):
    np.savetxt(directory / "log.csv", rows, "%.4f", ",", header=header, comments="")
    return label_log(directory / "log.csv")


@pytest.fixture(scope="module")
def mixed_rows():
    return simulate_log_rows(MIXED_ACTIVITIES)


@pytest.fixture(scope="module")
def mixed_segments(tmp_path_factory, mixed_rows):
    return label_rows(tmp_path_factory.mktemp("mixed"), mixed_rows)


def test_segment_boundaries_match_the_activity_changes(mixed_segments):
    assert [segment.label for segment in mixed_segments] == EXPECTED_LABELS
    expected_ends = [segment.end for segment in EXPECTED_SEGMENTS]
    assert [segment.end for segment in mixed_segments] == pytest.approx(expected_ends, abs=1.5)


@pytest.mark.parametrize("factors", [(-1, -1, 1), (-1, 1, -1), (-1, -1, -1), (-1 / STANDARD_GRAVITY,) * 3])
def test_segments_are_invariant_to_axis_signs_and_units(tmp_path, mixed_rows, mixed_segments, factors):
    actual = [(segment.end, segment.label) for segment in label_rows(tmp_path, mixed_rows * (1, *factors))]
    assert actual == [(segment.end, segment.label) for segment in mixed_segments]


@pytest.mark.parametrize("has_gravity", [True, False])
def test_features_other_than_the_up_vector_are_invariant_to_rotation(has_gravity):
    windows = np.random.default_rng(0).normal(size=(8, 128, 3)) * (4, 2, 1) + GRAVITY * has_gravity
    actual = compute_features(windows @ Rotation.random(8, rng=1).as_matrix(), has_gravity)
    assert actual[..., :5] == pytest.approx(compute_features(windows, has_gravity)[..., :5], abs=1e-4)


def test_standing_is_distinguished_from_sitting_with_the_phone_sideways(tmp_path, mixed_rows):
    segments = label_rows(tmp_path, mixed_rows[:, [0, 2, 1, 3]])
    assert sample_labels(segments, MIDPOINT_TIMES) == EXPECTED_LABELS


def test_without_gravity_sitting_and_standing_are_merged_with_a_warning(tmp_path, caplog):
    path, static_label = write_log(tmp_path / "linear.csv", has_gravity=False), "Sitting or Standing"
    expected_labels = [static_label, "Walking", "Jogging", static_label, static_label]
    assert sample_labels(label_log(path), MIDPOINT_TIMES) == expected_labels
    assert "linear.csv has no gravity, so Sitting and Standing cannot be told apart" in caplog.text
    with pytest.raises(PiyingError, match="no gravity, which the paper's model needs"):
        label_log(path, LogSettings(model="paper"))


@pytest.mark.parametrize("signal_name", ["strong noise", "weak noise", "shaking", "tumbling"])
def test_signal_that_is_not_an_activity_is_unknown(tmp_path, signal_name):
    times = np.arange(20 * LOG_RATE_HZ) / LOG_RATE_HZ
    tumbling_up = np.c_[np.sin(2 * times), np.cos(2 * times) * np.cos(times), np.cos(2 * times) * np.sin(times)]
    values = {
        "strong noise": np.random.default_rng(5).normal(GRAVITY, 8, (len(times), 3)),
        "weak noise": np.random.default_rng(5).normal(GRAVITY, 2, (len(times), 3)),
        "shaking": GRAVITY + np.c_[12 * np.sin(38 * times), 0 * times, 3 * np.cos(38 * times)],
        "tumbling": STANDARD_GRAVITY * tumbling_up,
    }[signal_name]
    segments = label_rows(tmp_path, np.c_[times, values], "t,x (m/s2),y (m/s2),z (m/s2)")
    assert {segment.label for segment in segments} == {"Unknown"}


def test_gap_has_no_label_and_a_run_shorter_than_a_window_has_one(tmp_path):
    rows = simulate_log_rows([("Walking", 14)])
    rows[rows[:, 0] >= 10, 0] += 30
    assert sample_labels(label_rows(tmp_path, rows), [5, 20, 42]) == ["Walking", None, "Walking"]


def test_activity_column_is_used_only_with_use_activity(tmp_path):
    path, rows = tmp_path / "raw.txt", simulate_log_rows([("Walking", 9)])
    path.write_text("".join(f"1,Upstairs,{time * 1e9 + 1e12:.0f},{x},{y},{z};\n" for time, x, y, z in rows))
    assert [segment.label for segment in label_log(path)] == ["Walking"]
    assert [segment.label for segment in label_log(path, LogSettings(use_activity=True))] == ["Upstairs"]


def test_invalid_or_truncated_model_is_rejected(tmp_path):
    log_path, model_path = write_log(tmp_path / "log.csv", [("Standing", 3)]), tmp_path / "model.onnx"
    for content in (b"hello", BUILT_IN_MODELS["default"].read_bytes()[:5000]):
        model_path.write_bytes(content)
        with pytest.raises(PiyingError, match=r"model\.onnx is not a model that Piying trained"):
            label_log(log_path, LogSettings(model=str(model_path)))


@pytest.mark.parametrize("model", ["default", "paper"])
def test_built_in_model_is_85_percent_accurate_on_a_wisdm_recording(shared, model):
    path = shared / "sensor" / "wisdm" / "v1.1_head.csv"
    expected = label_log(path, LogSettings(person="20", use_activity=True))
    actual = label_log(path, LogSettings(person="20", model=model))
    times = np.concatenate([np.arange(segment.start, segment.end) for segment in expected])
    assert np.mean(np.array(sample_labels(actual, times)) == sample_labels(expected, times)) > 0.85


@pytest.mark.parametrize(
    "file_name",
    [
        "phyphox_linear_walking_front_pocket.csv",
        "physicstoolbox_gforce_walking_pocket.csv",
        "physicstoolbox_linear_gyro_walking_pocket.csv",
    ],
)
def test_recorded_walk_outside_the_training_data_is_labelled_walking(shared, file_name):
    segments = label_log(shared / "sensor" / "logs" / file_name)
    walking_s = sum(segment.end - segment.start for segment in segments if segment.label == "Walking")
    assert walking_s > 0.9 * sum(segment.end - segment.start for segment in segments)


@pytest.mark.parametrize(
    "format_time", ["{:.4f}".format, lambda time: f"12:00:{time // 1:02.0f}"], ids=["seconds", "whole-second clock"]
)
def test_stream_is_labelled_with_bounded_latency(mixed_rows, format_time):
    consumed_times = []

    def generate_lines():
        yield "time,x,y,z\n"
        for time, x, y, z in mixed_rows:
            consumed_times.append(time)
            yield f"{format_time(time)},{x},{y},{z}\n"

    reports = [(segment, consumed_times[-1]) for segment in label_stream(generate_lines())]
    _, first_report_time = reports[0]
    assert first_report_time < 4.5
    assert max(report_time - segment.start for segment, report_time in reports[3:]) < 1.5
    segments = merge_segments([segment for segment, _ in reports])
    assert sample_labels(segments, MIDPOINT_TIMES) == EXPECTED_LABELS
    assert segments[-1].end == pytest.approx(mixed_rows[-1, 0], abs=0.2)
    assert len(segments) < 12


def test_stream_without_samples_is_rejected():
    with pytest.raises(PiyingError, match="standard input has no rows"):
        list(label_stream(["time,x,y,z\n"]))
