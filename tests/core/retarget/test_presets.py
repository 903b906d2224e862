import json

import pytest
from skeletons import create_bones

from piying.core.errors import PiyingError
from piying.core.retarget.presets import load_preset, save_preset


def test_saved_preset_loads_unchanged(tmp_path):
    _, expected_map = create_bones("mmd")
    save_preset(expected_map, tmp_path / "map.json")
    assert load_preset(tmp_path / "map.json") == expected_map


def test_preset_accepts_utf16_any_joint_case_and_null_bones(tmp_path):
    path = tmp_path / "map.json"
    path.write_text(json.dumps({"version": 1, "bones": {"hips ": "a", "Neck": None}}), encoding="utf-16")
    assert load_preset(path) == {"Hips": "a"}


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("{", "as JSON"),
        ("[]", "not a bone map"),
        ('{"version": 2, "bones": {}}', "newer Piying"),
        ('{"version": 1, "bones": {"Wing": "a"}}', "Wing"),
    ],
)
def test_invalid_preset_is_rejected(tmp_path, text, expected_message):
    (tmp_path / "map.json").write_text(text)
    with pytest.raises(PiyingError, match=f"map.json.*{expected_message}"):
        load_preset(tmp_path / "map.json")
