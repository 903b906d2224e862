import zipfile

import numpy as np
import pytest
from log_text import STANDARD_GRAVITY, TIMES, XYZ_FORMAT, assert_expected_samples, format_log

from piying.core.errors import PiyingError
from piying.core.sensor.reader import read_log, read_logs_by_person
from piying.core.sensor.settings import LogSettings


def read_content(directory, content, file_name="log.csv", **settings):
    (directory / file_name).write_text(content, "utf-8")
    return read_log(directory / file_name, LogSettings(**settings))


LOG_VARIANTS = {
    "plain": format_log(),
    "g under the same header": format_log(scale=1 / STANDARD_GRAVITY),
    "g under a header that says m/s2": format_log("t,x (m/s^2),y (m/s^2),z (m/s^2)", scale=1 / STANDARD_GRAVITY),
    "milli-g": format_log(scale=1000 / STANDARD_GRAVITY),
    "z, y, x": format_log("time,seconds_elapsed,z,y,x", "{ns},{t},{z},{y},{x}"),
    "milliseconds last": format_log("x,y,z,time", "{x}, {y}, {z}, {ms}"),
    "nanoseconds": format_log(row_format="{ns}," + XYZ_FORMAT),
    "dates over midnight": format_log(row_format="{datetime:%Y-%m-%d %H:%M:%S.%f}," + XYZ_FORMAT),
    "day first": format_log(row_format="{datetime:%d/%m/%Y %H:%M:%S.%f}," + XYZ_FORMAT),
    "twelve hours": format_log(row_format="{datetime:%m/%d/%Y %I:%M:%S.%f %p}," + XYZ_FORMAT),
    "time zone": format_log(row_format="{datetime:%Y-%m-%dT%H:%M:%S.%f}+02:00," + XYZ_FORMAT),
    "whole seconds": format_log(row_format="{datetime:%H:%M:%S}," + XYZ_FORMAT),
    "decimal commas": format_log().replace(",", ";").replace(".", ","),
    "quoted decimal commas": format_log('"t","x","y","z"', '"{t:.2f}","{x:.3f}","{y:.3f}","{z:.3f}"').replace(".", ","),
    "thousands": format_log(row_format='"{ms:,}",' + XYZ_FORMAT),
    "tabs and Windows": "\ufeff" + format_log().replace(",", "\t").replace("\n", "\r\n"),
    "spaces": format_log().replace(",", "  "),
    "title and blank rows": "My walk, 3 May\n\n" + format_log("TIME, X, Y, Z,\n,,,").replace("\n3.00", "\n\n,,,\n3.00"),
    "units row": format_log("time,x,y,z\ns,g,g,g", scale=1 / STANDARD_GRAVITY),
    "no header": format_log("", "{t:.2f};{x};{y};{z};"),
    "gyroscope first": format_log(
        "n,timestamp,gyr.x,gyr.y,gyr.z,acc.x,acc.y,acc.z", "{index},{ms},0.1,0.2,0.3," + XYZ_FORMAT
    ),
    "linear beside total": format_log(
        "time,ax,ay,az,gFx,gFy,gFz", "{t},0.1,0.2,0.3," + XYZ_FORMAT, scale=1 / STANDARD_GRAVITY
    ),
    "linear beside total, with spaces": format_log(
        "Time,Ax,Ay,Az,G Fx,G Fy,G Fz", "{t},0.1,0.2,0.3," + XYZ_FORMAT, scale=1 / STANDARD_GRAVITY
    ),
    "gravity columns": format_log(
        "time,gravity.x,gravity.y,gravity.z,userAcceleration.x,userAcceleration.y,userAcceleration.z",
        "{t},0,1,0," + XYZ_FORMAT,
        scale=1 / STANDARD_GRAVITY,
        subtracted=(0, STANDARD_GRAVITY, 0),
    ),
    "minus signs": format_log().replace("-", "\N{MINUS SIGN}"),
    "repeated timestamps": format_log(times=np.repeat(TIMES, np.arange(500) % 7 // 6 + 1)),
    "swapped timestamps": format_log(
        times=TIMES.reshape(-1, 2)[:, ::-1].ravel()[np.r_[1, 0, 3, 2, 4, 5, 7, 6, 9, 8, 10:500]]
    ),
    "newest first": format_log(times=TIMES[::-1]),
    "rows of zeros": format_log().replace("\n3.00", "\n0,0,0,0\n0,0,0,0\n2.99,0,0,0\n3.00"),
    "outlying timestamp": format_log().replace("\n3.00", "\n9999,1,9,1\n3.00"),
    "unmatched quote": format_log().replace("\n3.00", '\n2.99,"oops,,\n3.00'),
    "totals": format_log("x,y,z,time", XYZ_FORMAT + ",{ms}") + "1,2,3,850000002495000\n",
    "WISDM": format_log("", "33,Walking,{ns}," + XYZ_FORMAT + ";").replace(";\n", ";", 1).replace(";\n", ",;\n\n", 1),
}


@pytest.mark.parametrize("variant_name", LOG_VARIANTS)
def test_every_text_variant_gives_the_same_samples(tmp_path, variant_name):
    assert_expected_samples(read_content(tmp_path, LOG_VARIANTS[variant_name]))


@pytest.mark.parametrize("seed", range(5))
def test_irregular_sample_rate_is_resampled_by_its_timestamps(tmp_path, seed):
    rng = np.random.default_rng(seed)
    intervals_s = rng.uniform(0.9, 1.1, 5000) / rng.uniform(20, 400)
    times = np.r_[0, intervals_s.cumsum()]
    assert_expected_samples(
        read_content(tmp_path, format_log(row_format="{ns}," + XYZ_FORMAT, times=times[times < 10]))
    )


def test_gaps_are_preserved_unless_shortened_or_cropped(tmp_path):
    content = format_log(times=np.r_[TIMES, TIMES + 600])
    assert read_content(tmp_path, content).gaps == (pytest.approx((10, 600), abs=0.05),)
    assert read_content(tmp_path, content, longest_gap=5).gaps == (pytest.approx((10, 15), abs=0.05),)
    assert read_content(tmp_path, content, start=602, end=608).duration == pytest.approx(6, abs=0.05)


def test_clock_restart_begins_a_new_run(tmp_path):
    log = read_content(tmp_path, format_log(times=np.r_[TIMES + 50, TIMES]))
    assert [run.start for run in log.runs] == pytest.approx([0, 11.98])


def test_file_of_several_people_requires_the_person_setting(tmp_path):
    content = format_log("", "7,Walking,{ns}," + XYZ_FORMAT + ";")
    content += format_log("", "33,B,{ns}," + XYZ_FORMAT + ";", times=TIMES[:250])
    with pytest.raises(PiyingError, match=r"2 people: choose one of 7, 33 in Person \(--person\)"):
        read_content(tmp_path, content)
    log = read_content(tmp_path, content, person="33")
    assert_expected_samples(log, 5)
    assert [segment.label for segment in log.activities] == ["Jogging"]
    assert list(read_logs_by_person(tmp_path / "log.csv")) == ["7", "33"]


@pytest.mark.parametrize(
    ("content", "expected_message", "settings"),
    [
        (format_log("", XYZ_FORMAT), "--rate", {"rate": 50}),
        (format_log(row_format="{index}," + XYZ_FORMAT), "--time-unit", {"rate": 50}),
        (format_log("t,a,b,c,d", "{t},{z}," + XYZ_FORMAT), "--columns", {"columns": "t,B,c,5"}),
        (
            format_log("t,acc1 x,acc1 y,acc1 z,acc2 x,acc2 y,acc2 z", "{t},1,2,3," + XYZ_FORMAT),
            "--columns",
            {"columns": "5,6,7"},
        ),
    ],
    ids=["no times", "a counter", "no axes", "two sensors"],
)
def test_ambiguous_file_is_rejected_with_the_setting_that_resolves_it(tmp_path, content, expected_message, settings):
    with pytest.raises(PiyingError, match=expected_message):
        read_content(tmp_path, content)
    assert_expected_samples(read_content(tmp_path, content, **settings))


def test_log_in_g_without_gravity_requires_the_units_setting(tmp_path):
    gravity = (0, 9.6, 1)
    metric_log = read_content(tmp_path, format_log(subtracted=gravity))
    assert not metric_log.has_gravity
    with pytest.raises(PiyingError, match="--units"):
        read_content(tmp_path, format_log(scale=1 / STANDARD_GRAVITY, subtracted=gravity))
    g_log = read_content(tmp_path, format_log(scale=1 / STANDARD_GRAVITY, subtracted=gravity), units="g")
    assert g_log.runs[0].samples == pytest.approx(metric_log.runs[0].samples, abs=0.01)


@pytest.mark.parametrize(
    ("content", "file_name", "expected_message"),
    [
        (
            format_log("t,Gyroscope x (rad/s),Gyroscope y (rad/s),Gyroscope z (rad/s)"),
            "log.csv",
            "gyroscope.*export the acc",
        ),
        (format_log("time,wx,wy,wz"), "log.csv", "gyroscope"),
        (format_log(), "Gyroscope.csv", "gyroscope"),
        (format_log(), "Magnetometer.csv", "magnetometer"),
        (format_log("time,x,y", "{t},{x},{y}"), "log.csv", "which columns"),
        (format_log(times=TIMES * 50 + 1.7e9), "log.csv", "too few to show steps"),
        (format_log(row_format="{t},0,0,0"), "log.csv", "only zeros"),
        ("time,x,y,z\n", "log.csv", "no rows"),
        ("", "log.csv", "empty"),
        ("not a zip", "log.zip", "cannot be read"),
    ],
    ids=lambda value: value[:24],
)
def test_unusable_file_is_rejected_with_the_cause(tmp_path, content, file_name, expected_message):
    with pytest.raises(PiyingError, match=f"{file_name}.*{expected_message}"):
        read_content(tmp_path, content, file_name)


def test_separate_gravity_file_is_added_from_a_zip_directory_or_sibling(tmp_path):
    header, row_format = "time,seconds_elapsed,z,y,x", "{ns},{t},{z},{y},{x}"
    contents = {
        "Accelerometer.csv": format_log(header, row_format, subtracted=(0, STANDARD_GRAVITY, 0)),
        "Gravity.csv": format_log(header, f"{{ns}},{{t}},0,{STANDARD_GRAVITY},0"),
    }
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        for file_name, content in (contents | {"Annotation.csv": "", "Gyroscope.csv": format_log()}).items():
            archive.writestr(f"walk/{file_name}", content)
        archive.extractall(tmp_path)
    for file_name in ("export.zip", "walk", "walk/Accelerometer.csv"):
        assert_expected_samples(read_log(tmp_path / file_name))


@pytest.mark.parametrize("seed", range(40))
def test_corrupted_file_gives_finite_samples_or_a_piying_error(tmp_path, seed):
    rng = np.random.default_rng(seed)
    content = bytearray(list(LOG_VARIANTS.values())[seed % len(LOG_VARIANTS)].encode()[: rng.integers(30, 3000)])
    for byte_index in rng.integers(len(content), size=rng.integers(1, 60)):
        content[byte_index] = rng.choice(list(b'\0\n\r",;:e-.09\xff'))
    (tmp_path / "log.csv").write_bytes(content)
    try:
        log = read_log(tmp_path / "log.csv")
    except PiyingError as error:
        assert "log.csv" in str(error)
    else:
        assert all(np.isfinite(run.samples).all() for run in log.runs)


@pytest.mark.parametrize(
    ("file_name", "duration_s", "has_gravity"),
    [
        ("hyperimu_timestamp.csv", 3.3, True),
        ("ios_semicolon_short_running.csv", 11.8, True),
        ("phyphox_export.zip", 30, False),
        ("phyphox_linear_walking_front_pocket.csv", 49.2, False),
        ("phyphox_semicolon_point.csv", 12.8, True),
        ("physicstoolbox_gforce_walking_pocket.csv", 106.7, True),
        ("physicstoolbox_linear_gyro_walking_pocket.csv", 51.5, False),
        ("physicstoolbox_multi.csv", 38.4, True),
        ("sensorlogger_ios_export.zip", 4, True),
        ("sensorlogger_ios_stairs/AccelerometerUncalibrated.csv", 32.4, True),
        ("sensorlogger_renamed_header_standing.csv", 31.1, False),
        ("txyz_semicolon_no_header_walking.csv", 99, True),
        ("xyz_time_last_walking.csv", 1201.1, True),
    ],
)
def test_recorded_export_has_the_expected_duration_and_gravity(shared, file_name, duration_s, has_gravity):
    log = read_log(shared / "sensor" / "logs" / file_name)
    assert (log.duration, log.has_gravity) == (pytest.approx(duration_s, abs=0.15), has_gravity)
    mean_magnitude = np.linalg.norm(log.runs[-1].samples, axis=1).mean()
    assert 9 < mean_magnitude < 13 if has_gravity else 1 < mean_magnitude < 20
