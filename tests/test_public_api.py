"""What the manual of Piying 0.1.0 showed keeps working. Names may be added, but not changed or removed."""

import importlib.util
import json
import tomllib
from pathlib import Path

import pytest
import snapshots
from synthetic_motions import create_standing_motion

from piying.blender_addon.cli import main
from piying.core.errors import PiyingError
from piying.core.motion.skeleton import JOINT
from piying.core.puppet.figure_file import read_figure

ROOT = Path(__file__).parents[1]
RELEASED = json.loads((ROOT / "tests/data/golden/interface.json").read_text())
MOTION_ATTRIBUTES = (
    "skeleton rate frames duration root rotations positions world_rotations contacts confidence gaps segments camera "
    "start"
)
TRAINING_MODULES = "actions art calibrate gait lifter.footage lifter.train puppet_map sensor sensor_paper"


@pytest.mark.parametrize("qualified_name", RELEASED["parameters"])
def test_parameters_keep_their_names_and_order(qualified_name):
    actual = {parameter["name"]: parameter for parameter in snapshots.describe_parameters(qualified_name)}
    expected = {parameter["name"]: parameter for parameter in RELEASED["parameters"][qualified_name]}
    actual_order, expected_order = (
        [name for name, parameter in parameters.items() if parameter["kind"] == "POSITIONAL_OR_KEYWORD"]
        for parameters in (actual, expected)
    )
    assert actual.keys() >= expected.keys()
    assert actual_order[: len(expected_order)] == expected_order
    assert all(name in expected and expected[name]["required"] for name in actual if actual[name]["required"])


@pytest.mark.parametrize("qualified_name", RELEASED["field_defaults"])
def test_dataclass_fields_keep_their_defaults(qualified_name):
    assert (
        snapshots.describe_field_defaults(qualified_name).items() >= RELEASED["field_defaults"][qualified_name].items()
    )


def test_operators_keep_their_arguments_and_enum_identifiers(context):
    actual = snapshots.describe_operators()
    for operator_name, arguments in RELEASED["operators"].items():
        for argument_name, type_and_items in arguments.items():
            assert set(actual[operator_name][argument_name]) >= set(type_and_items), (operator_name, argument_name)
    assert actual.keys() >= RELEASED["operators"].keys()


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_commands_keep_their_flags(command):
    assert set(snapshots.list_command_flags(command)) >= set(RELEASED["commands"][command])


def test_exit_codes_tell_bad_input_from_a_mistyped_command(tmp_path):
    assert main(["label", str(tmp_path / "missing.bvh")]) == 1
    assert main(["label", "--no-such-flag"]) == 2


def test_motion_keeps_its_attributes_and_joint_indices():
    motion = create_standing_motion()
    assert [name for name in MOTION_ATTRIBUTES.split() if not hasattr(motion, name)] == []
    assert motion.positions[:, JOINT["LeftHand"]].shape == (motion.frames, 3) and JOINT["Hips"] == 0


@pytest.mark.parametrize(("name", "part_count"), [("warrior", 12), ("civil", 11), ("nine", 9)])
def test_built_in_figures_keep_their_names(name, part_count):
    assert len(read_figure(name)[0].parts) == part_count


def test_bad_input_raises_piying_error():
    with pytest.raises(PiyingError):
        read_figure("no_such_figure")


@pytest.mark.parametrize("module_name", TRAINING_MODULES.split())
def test_training_commands_keep_their_module_names(module_name):
    assert importlib.util.find_spec(f"piying.models.training.{module_name}")


def test_package_keeps_its_entry_point_extras_and_extension_id():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert snapshots.import_name(project["scripts"]["piying"]) is main
    assert project["optional-dependencies"].keys() >= {"blender", "dask", "torch"}
    assert tomllib.loads((ROOT / "blender_manifest.toml").read_text())["id"] == "piying"
