"""Several sources on one armature. Each is first converted to an intermediate motion file, which can be cached."""

from dataclasses import replace
from pathlib import Path
from statistics import mode
from typing import Any

from ...core.errors import PiyingError
from ...core.files import to_valid_unicode
from .output import create_output_scene, key_motion, load_character_skeleton, save_rig
from .request_types import CaptureRequest, CombineRequest, MotionRequest, SensorRequest
from .result import ConversionResult, ignore_stage
from .sensor import synthesize_gait
from .sources import capture_source, read_bvh_source

# Stored in intermediate motion files.
_CAPTURE_PRODUCER, _SENSOR_PRODUCER, _RETARGET_PRODUCER = "capture", "sensor", "retarget"


def validate_combined_request(request: MotionRequest) -> None:
    """Reject the settings that cannot apply to one action among several."""
    if isinstance(request, CaptureRequest) and request.source.everyone:
        raise PiyingError("--combine takes one person from each video, not all.")
    if isinstance(request, SensorRequest) and (request.curve_path or request.add_props):
        raise PiyingError("--curve and --steps belong to one take, and do not go with --combine.")


def write_intermediate_motion(request: MotionRequest, path: Path) -> ConversionResult:
    """Write the motion that `request` would key."""
    from ...core.motion.motion_file import write_motion_file

    if isinstance(request, SensorRequest):
        write_motion_file(synthesize_gait(request, ignore_stage)[1].motion, path, _SENSOR_PRODUCER)
    elif isinstance(request, CaptureRequest):
        load_character_skeleton(request)
        captured, result = capture_source(request.source, ignore_stage)
        write_motion_file(captured.motions[0], path, _CAPTURE_PRODUCER)
        return result
    else:
        write_motion_file(read_bvh_source(request.source, with_labels=True), path, _RETARGET_PRODUCER)
    return ConversionResult()


def combine_motions(request: CombineRequest) -> ConversionResult:
    """A motion that cannot be keyed is left out, and reported in `errors_by_action`."""
    from ...core.motion import Skeleton
    from ...core.motion.motion_file import read_motion_file

    contents = {name: read_motion_file(path) for name, path in request.motion_paths.items()}
    motions = [motion for motion, _ in contents.values()]
    context, character = create_output_scene(request, mode(motion.rate for motion in motions))
    from ..scene.characters.mannequin_rig import add_mannequin_rig

    has_fingers = max(len(motion.skeleton.rest) for motion in motions) > len(Skeleton.create_standard().rest)
    rig_name = to_valid_unicode(request.output_path.stem)
    rig: Any = character or add_mannequin_rig(context, Skeleton.create_standard(has_fingers=has_fingers), rig_name)
    actions, errors_by_action = [], {}
    for name, (motion, producer) in contents.items():
        settings, label_origin = request.target.settings, "MODEL"
        if producer == _SENSOR_PRODUCER:  # the gait was synthesized for these legs
            settings, label_origin = replace(settings, plant_feet=False), "SENSOR"
        elif producer == _RETARGET_PRODUCER:
            settings = replace(settings, span=(request.bvh_time_range.start_s, request.bvh_time_range.end_s))
        try:
            key_motion(context, request, motion, to_valid_unicode(name), rig, label_origin, settings)
        except PiyingError as error:
            errors_by_action[name] = str(error)
            continue
        rig.animation_data.action.use_fake_user = True
        actions.append(rig.animation_data.action)
    if not actions:
        raise PiyingError(next(iter(errors_by_action.values())))
    save_rig(context, request, rig, actions)
    return ConversionResult(errors_by_action=errors_by_action)
