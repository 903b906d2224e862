"""Input protection and atomic writes."""

import os
import stat
import sys
from pathlib import Path

import pytest

from piying.core.errors import PiyingError
from piying.core.files import ProtectedInputs, check_input_file, write_atomically


@pytest.mark.parametrize("create_alias", [os.link, os.symlink])
def test_link_to_an_input_is_protected_in_both_directions(tmp_path, create_alias):
    (tmp_path / "log.csv").write_text("samples")
    create_alias(tmp_path / "log.csv", tmp_path / "alias.csv")
    for input_name, output_name in (("log.csv", "alias.csv"), ("alias.csv", "log.csv")):
        with pytest.raises(PiyingError, match=f"{output_name} would replace the input {input_name}"):
            ProtectedInputs([tmp_path / input_name]).check_output(tmp_path / output_name)


def test_only_existing_inputs_are_protected_under_any_equivalent_path(tmp_path):
    for name in ("log.csv", "copy.csv"):
        (tmp_path / name).write_text("samples")
    inputs = ProtectedInputs([tmp_path / "log.csv", tmp_path / "missing.csv"])
    inputs.check_output(tmp_path / "copy.csv")
    inputs.check_output(tmp_path / "new.csv")
    with pytest.raises(PiyingError, match="would replace"):
        inputs.check_output(tmp_path / "not created yet" / ".." / "log.csv")


def test_failed_write_keeps_the_old_file_and_removes_the_temporary_file(tmp_path):
    (path := tmp_path / "walk.bvh").write_text("old")
    with pytest.raises(ZeroDivisionError), write_atomically(path) as temporary_path:
        temporary_path.write_text(str(1 / 0))
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_result_gets_a_numbered_name_if_the_destination_cannot_be_replaced(tmp_path):
    (path := tmp_path / "play.mp4").mkdir()  # like an open file on Windows, a directory cannot be replaced
    (tmp_path / "play (2).mp4").write_text("earlier")
    with pytest.raises(PiyingError, match=r"saved as play \(3\)\.mp4"), write_atomically(path) as temporary_path:
        temporary_path.write_text("rendered")
    assert [(tmp_path / f"play ({number}).mp4").read_text() for number in (2, 3)] == ["earlier", "rendered"]


@pytest.mark.skipif(sys.platform == "win32", reason="compares POSIX modes")
def test_temporary_directory_has_default_permissions(tmp_path):
    (tmp_path / "plain").mkdir()
    with write_atomically(tmp_path / "walk.bvh") as temporary_path:
        temporary_path.touch()
        assert stat.S_IMODE(temporary_path.parent.stat().st_mode) == stat.S_IMODE((tmp_path / "plain").stat().st_mode)


def test_overlong_input_name_is_a_piying_error():
    with pytest.raises(PiyingError):
        check_input_file(Path("a" * 300 + ".bvh"), 1000)
