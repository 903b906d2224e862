"""Logs in the layouts and containers that apps export. Each must give the samples of `compute_acceleration`."""

import json
import re
import zipfile
from xml.sax.saxutils import escape

import numpy as np
import pytest
from log_text import STANDARD_GRAVITY, TIMES, XYZ_FORMAT, assert_expected_samples, compute_acceleration, format_log
from scipy.io import savemat

from piying.core.errors import PiyingError
from piying.core.sensor.detection import has_log_content
from piying.core.sensor.reader import read_log
from piying.core.sensor.settings import LogSettings
from piying.core.sensor.stream import label_stream

SAMPLES = compute_acceleration(TIMES)
GRAVITY = np.tile((0, STANDARD_GRAVITY, 0), (len(TIMES), 1))
ANGULAR_VELOCITY = np.c_[np.sin(6 * TIMES), np.cos(5 * TIMES), np.sin(4 * TIMES)]
MAGNETIC_FIELD = 45 * np.c_[np.sin(0.4 * np.sin(6 * TIMES)), np.cos(0.4 * np.sin(6 * TIMES)), 0 * TIMES]
TIME_STEPS_MS = np.diff(np.round(TIMES * 1000 + np.random.default_rng(0).uniform(-0.9, 0.9, len(TIMES))), prepend=-20)


def format_table(header, *columns, separator=","):
    rows = [separator.join(f"{value:.15g}" for value in row) for row in np.column_stack(columns)]
    return "\n".join([header, *rows]).lstrip() + "\n"


def interleave_sensors(header, values_by_sensor):
    rows = [
        f"{1_700_000_000_000 + 20 * index},{sensor},{','.join(map(str, values[index]))}"
        for index in range(len(TIMES))
        for sensor, values in values_by_sensor.items()
    ]
    return "\n".join([header, *rows]).lstrip() + "\n"


def write_workbook(path, rows_by_sheet):
    """The minimal parts of an .xlsx file."""
    schemas = "http://schemas.openxmlformats.org"
    namespace, relationships = (
        f'xmlns="{schemas}/spreadsheetml/2006/main"',
        f"{schemas}/officeDocument/2006/relationships",
    )

    def format_cell(value):
        return (
            f'<c t="inlineStr"><is><t>{escape(value)}</t></is></c>'
            if isinstance(value, str)
            else f"<c><v>{value}</v></c>"
        )

    with zipfile.ZipFile(path, "w") as archive:
        sheets = links = ""
        for number, (title, rows) in enumerate(rows_by_sheet.items(), 1):
            sheets += f'<sheet name="{title}" sheetId="{number}" r:id="r{number}"/>'
            links += f'<Relationship Id="r{number}" Type="{relationships}/worksheet" Target="worksheets/{number}.xml"/>'
            row_elements = "".join(f"<row>{''.join(map(format_cell, row))}</row>" for row in rows)
            archive.writestr(
                f"xl/worksheets/{number}.xml",
                f"<worksheet {namespace}><sheetData>{row_elements}</sheetData></worksheet>",
            )
        archive.writestr(
            "xl/workbook.xml", f'<workbook {namespace} xmlns:r="{relationships}"><sheets>{sheets}</sheets></workbook>'
        )
        archive.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        root_link = f'<Relationship Id="r0" Type="{relationships}/officeDocument" Target="xl/workbook.xml"/>'
        archive.writestr("_rels/.rels", f"<Relationships>{root_link}</Relationships>")
    return path


def build_sheet(quantity, unit, values):
    return [["Time (s)", *(f"{quantity} {axis} ({unit})" for axis in "xyz")], *np.c_[TIMES, values].tolist()]


def build_records(sensor, values):
    return [
        {"sensor": sensor, "time": str(1_700_000_000 * 10**9 + round(time * 1e9)), "seconds_elapsed": str(time)}
        | {"z": str(z), "y": str(y), "x": str(x)}
        for time, (x, y, z) in zip(TIMES, values, strict=True)
    ]


def read_content(directory, content, file_name="log.csv", encoding="utf-8", **settings):
    """Write `content`, assert that it is detected as a log, and read it."""
    (directory / file_name).write_text(content, encoding)
    assert has_log_content(directory / file_name)
    return read_log(directory / file_name, LogSettings(**settings))


ALL_SENSORS = {"GYR": ANGULAR_VELOCITY, "ACC": SAMPLES, "MAG": MAGNETIC_FIELD}
LAYOUTS = {
    "Russian": format_log("Время (с),Ускорение x (м/с²),Ускорение y (м/с²),Ускорение z (м/с²)"),  # noqa: RUF001
    "Japanese": format_log("時刻,加速度X,加速度Y,加速度Z"),
    "Finnish, with a counter": format_log(
        "rivi,aika,kiihtyvyys x,kiihtyvyys y,kiihtyvyys z", "{index},{ms}," + XYZ_FORMAT
    ),
    "no Latin letters": format_log("시간,가로,세로,깊이"),
    "unknown sensor names": format_table(
        "aika,kierto x,kierto y,kierto z,voima x,voima y,voima z", TIMES, ANGULAR_VELOCITY, SAMPLES
    ),
    **{
        f"{count} counts": format_table("t,x,y,z", TIMES, np.round(SAMPLES / STANDARD_GRAVITY * count))
        for count in (256, 16384)
    },
    "sensor column": interleave_sensors("timestamp,sensor,x,y,z", ALL_SENSORS),
    "sensor column without a header": interleave_sensors("", ALL_SENSORS),
    "Android's type codes": interleave_sensors(
        "t,sensor_type,x,y,z", dict(zip("412", ALL_SENSORS.values(), strict=True))
    ),
    "unknown sensor values": interleave_sensors("t,laji,x,y,z", dict(zip("JKL", ALL_SENSORS.values(), strict=True))),
    "gravity rows": interleave_sensors("t,type,x,y,z", {"linear_acceleration": SAMPLES - GRAVITY, "gravity": GRAVITY}),
    "time steps": format_table("x,y,z,time diff in ms", SAMPLES, TIME_STEPS_MS),
    "time steps named time": format_table("x,y,z,time", SAMPLES, TIME_STEPS_MS),
    "constant time steps": format_table("dt,x,y,z", 0.02 + 0 * TIMES, SAMPLES),
    "unnamed time steps": format_table("# Accelerometer Values\n#", SAMPLES, TIME_STEPS_MS, separator=" "),
    "times beside time steps": format_table("delta time,time,x,y,z", TIME_STEPS_MS, TIMES, SAMPLES),
    "minutes": format_table("Time (min),x,y,z", TIMES / 60, SAMPLES),
    "hours": format_table("time [h],x,y,z", TIMES / 3600, SAMPLES),
    "Excel days": format_table("time,x,y,z", 45_300.5 + TIMES / 86_400, SAMPLES),
    "Excel's minutes and seconds": format_log(row_format="12:{t:06.3f}," + XYZ_FORMAT),
    "counters": format_table("", 6.4e12 + TIMES * 1e9, SAMPLES, 0 * TIMES, TIMES // 0.5, TIMES // 0.2),
    "unnamed gyroscope": format_table("", TIMES, ANGULAR_VELOCITY, SAMPLES),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_samples(tmp_path, layout, caplog):
    assert_expected_samples(read_content(tmp_path, LAYOUTS[layout]))
    assert not caplog.text


def test_minutes_under_a_plain_header_need_the_time_unit(tmp_path):
    content = format_table("time,x,y,z", TIMES / 60, SAMPLES)
    with pytest.raises(PiyingError, match="--time-unit"):
        read_content(tmp_path, content)
    assert_expected_samples(read_content(tmp_path, content, time_unit="min"))


@pytest.mark.parametrize("layout", ["sensor column", "time steps"])
def test_stream_has_the_duration_of_its_file(layout):
    assert list(label_stream(LAYOUTS[layout].splitlines()))[-1].end == pytest.approx(10, abs=0.2)


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (format_table("t,x,y,z", TIMES, MAGNETIC_FIELD), "--units"),
        (format_table("t,x,y,z", TIMES, np.round(100 * MAGNETIC_FIELD)), "--units"),
        (format_table("", TIMES, SAMPLES, SAMPLES), "--columns"),
        (format_table("x,y,z,distance", SAMPLES, 1.4 * TIMES), "--rate"),
        (interleave_sensors("t,sensor,x,y,z", {"Hip": SAMPLES, "Wrist": SAMPLES}), "mixes Hip, Wrist in its sensor"),
        (interleave_sensors("t,sensor,x,y,z", {"GYR": ANGULAR_VELOCITY}), "no accelerometer in its sensor column"),
        (re.sub("ACC|GYR|MAG", "", interleave_sensors("t,sensor,x,y,z", ALL_SENSORS)), "alternates"),
        (format_table("t,x,y,z", np.arange(1000) / 100, np.c_[SAMPLES, ANGULAR_VELOCITY].reshape(-1, 3)), "alternates"),
    ],
    ids=[
        "microtesla",
        "magnetometer counts",
        "two triples",
        "distance",
        "two accelerometers",
        "no accelerometer",
        "blank sensor column",
        "no sensor column",
    ],
)
def test_ambiguous_values_are_rejected(tmp_path, content, expected_message):
    with pytest.raises(PiyingError, match=expected_message):
        read_content(tmp_path, content)


@pytest.mark.parametrize(
    "date_format", ["{:02}/02/2024 ", "02/{:02}/2024 ", "{}.2.24 ", "{} Feb 2024 ", "{:02}/02/2024,"]
)
def test_gap_of_a_day_is_preserved_in_any_date_format(tmp_path, date_format):
    header = "date,time,x,y,z" if date_format.endswith(",") else "time,x,y,z"
    first_day = format_log(header, date_format.format(1) + "10:00:{t:06.3f}," + XYZ_FORMAT)
    second_day = format_log("", date_format.format(2) + "10:01:{t:06.3f}," + XYZ_FORMAT)
    assert read_content(tmp_path, first_day + second_day).gaps == (pytest.approx((10, 86_460), abs=0.1),)


def corrupt_rows(content, fraction):
    lines = content.splitlines()
    for index in np.random.default_rng(0).permutation(np.arange(45, 500))[: round(500 * fraction)]:
        lines[index] = lines[index].partition(",")[0] + ",#VALUE!,1,2"
    return "\n".join(lines)


def test_unreadable_rows_are_reported_and_a_majority_is_rejected(tmp_path, caplog):
    read_content(tmp_path, corrupt_rows(format_log(), 0.1))
    assert "50 of 500 rows" in caplog.text
    with pytest.raises(PiyingError, match="425 of 500 rows"):
        read_content(tmp_path, corrupt_rows(format_log(), 0.85))


@pytest.mark.parametrize("settings", [{"rate": 20}, {"person": "7"}])
def test_setting_that_does_not_apply_is_reported(tmp_path, caplog, settings):
    assert_expected_samples(read_content(tmp_path, format_log(), **settings))
    assert f"--{next(iter(settings))}" in caplog.text


def test_non_utf8_file_is_read_or_rejected_for_its_encoding(tmp_path):
    assert_expected_samples(read_content(tmp_path, format_log("时间,加速度x,加速度y,加速度z"), encoding="gbk"))
    with pytest.raises(PiyingError, match="UTF-8 encoding"):
        read_content(tmp_path, format_log().replace(",", "\t"), "log.txt", "utf-16")


METADATA_SHEETS = {
    "Metadata Device": [["property", "value"], ["version", "1.1.16"]],
    "Metadata Time": [["event", "experiment time", "system time"], ["START", 0, 1.7e9], ["PAUSE", 10, 1.7e9 + 10]],
}
GRAVITY_SHEET = {"Gravity": build_sheet("Gravity", "m/s^2", GRAVITY)}
GYROSCOPE_SHEET = {"Gyroscope": build_sheet("Gyroscope", "rad/s", ANGULAR_VELOCITY)}
LINEAR_SHEET = {"Linear Acceleration": build_sheet("Linear Acceleration", "m/s^2", SAMPLES - GRAVITY)}
ACCELERATION_ROWS = build_sheet("Acceleration", "m/s^2", SAMPLES)


@pytest.mark.parametrize(
    "sheets",
    [
        {"Raw Data": [*ACCELERATION_ROWS, [10.0, "NaN", "NaN", "NaN"]]} | METADATA_SHEETS,
        METADATA_SHEETS | GYROSCOPE_SHEET | LINEAR_SHEET | GRAVITY_SHEET | {"Accelerometer": ACCELERATION_ROWS},
        LINEAR_SHEET | GRAVITY_SHEET,
        {"Notes": [["A walk"]], "Sheet1": ACCELERATION_ROWS, "Sheet2": []},
    ],
    ids=["phyphox", "several sensors", "linear and gravity", "saved by hand"],
)
def test_workbook_gives_its_accelerometer_sheet(tmp_path, sheets):
    path = write_workbook(tmp_path / "log.xlsx", sheets)
    assert has_log_content(path)
    assert_expected_samples(read_log(path))


def test_workbook_of_another_sensor_is_rejected(tmp_path):
    with pytest.raises(PiyingError, match="gyroscope"):
        read_log(write_workbook(tmp_path / "log.xlsx", GYROSCOPE_SHEET | METADATA_SHEETS))


@pytest.mark.parametrize("has_total", [False, True])
def test_sensor_logger_json_gives_the_total_acceleration(tmp_path, has_total):
    records = [{"sensor": "Metadata", "version": "2", "recording time": "2024-01-31_10-00-00", "platform": "ios"}]
    records += build_records("Gyroscope", ANGULAR_VELOCITY) + build_records("Accelerometer", SAMPLES - GRAVITY)
    records += build_records("TotalAcceleration", SAMPLES) if has_total else build_records("Gravity", GRAVITY)
    assert_expected_samples(read_content(tmp_path, json.dumps(records), "log.json"))


def test_json_records_may_nest_their_axes(tmp_path):
    records = [
        {"timestamp": time, "acceleration": {"x": x, "y": y, "z": z}}
        for time, x, y, z in np.c_[TIMES, SAMPLES].tolist()
    ]
    assert_expected_samples(read_content(tmp_path, json.dumps(records), "log.json"))


def test_matlab_file_is_rejected_with_the_remedy(tmp_path):
    savemat(tmp_path / "log.mat", {"Acceleration": SAMPLES})
    assert has_log_content(tmp_path / "log.mat")
    with pytest.raises(PiyingError, match=r"MATLAB file.*writetimetable"):
        read_log(tmp_path / "log.mat")


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("log.csv", ""),
        ("log.csv", "time,x,y,z\n"),
        ("log.txt", "time,AccX,AccY,AccZ\nno,numbers,at,all\n"),
        ("log.json", json.dumps(build_records("Accelerometer", SAMPLES))[:500]),
        ("log.zip", "not a zip"),
        ("log.xls", "not a workbook"),
    ],
    ids=lambda value: value[:12],
)
def test_damaged_log_is_detected_and_rejected(tmp_path, file_name, content):
    with pytest.raises(PiyingError, match=file_name):
        read_content(tmp_path, content, file_name)


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("notes.txt", "Take 1, 2 and 3 were shot on 12.03.2024.\nFix x, y, and z later.\n"),
        ("notes.txt", ""),
        ("shots.csv", "shot,actor,notes\n1,Ann,good\n2,Bo,again\n3,Cy,good\n"),
        ("labels.csv", "start,end,label,confidence\n" + "0,1.5,Walking,0.9\n" * 9),
        ("labels.json", '[{"start": 0, "end": 1, "label": "Walking", "confidence": 1}]'),
        ("settings.json", '{"camera": {"x": 0, "y": 1, "z": 2}, "time": 3}'),
        ("piying-report.json", '{"version": 1, "files": [{"input": "accel.csv", "kind": "log"}]}'),
    ],
    ids=lambda value: value[:12],
)
def test_other_files_are_not_detected_as_logs(tmp_path, file_name, content):
    (tmp_path / file_name).write_text(content)
    assert not has_log_content(tmp_path / file_name)
