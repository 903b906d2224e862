"""The settings of a batch as a whole. Those of its conversions are in one template request for each source kind."""

import re
from dataclasses import dataclass
from pathlib import Path

from ...core.errors import PiyingError
from ..conversion.request_types import (
    BvhSource,
    CaptureRequest,
    LabelRequest,
    LogSource,
    PuppetRequest,
    Request,
    RetargetRequest,
    SensorRequest,
    VideoSource,
)

FORMATS = {
    "bvh": "Motion for any 3D program",
    "glb": "A character and its clip, as glTF",
    "fbx": "A character and its clip, as FBX",
    "blend": "A Blender file",
    "mp4": "A shadow play, rendered",
    "json": "Action labels, as JSON",
    "csv": "Action labels, as a table",
}
COMBINED_FORMATS = ("blend", "glb", "fbx")
PUPPET_FORMATS = ("blend", "mp4")
LABEL_FORMATS = ("json", "csv")
SOURCE_KINDS = ("video", "log", "bvh")  # stored in the report
REPORT_NAME = "piying-report.json"


@dataclass(frozen=True)
class BatchSettings:
    input_directory: Path
    output_directory: Path
    format: str  # one of FORMATS
    puppet: bool = False  # implied by the format "mp4"
    combined_stem: str = ""  # if set, the name of one output file for all inputs
    recursive: bool = False
    exclude_patterns: tuple[str, ...] = ()  # shell wildcards, for names or for paths relative to `input_directory`
    overwrite: bool = False
    job_count: int = 0  # files at a time; 0 is one for each core
    scheduler_address: str = ""  # of a Dask cluster
    blender_executable: str = ""  # for the workers, where Python cannot import bpy

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise PiyingError(f"The format must be one of {', '.join(FORMATS)}, not {self.format}.")
        if self.puppet and self.format not in PUPPET_FORMATS:
            raise PiyingError(f"A shadow play is written as {' or '.join(PUPPET_FORMATS)}, not as {self.format}.")
        if self.combined_stem and (self.puppet or self.format not in COMBINED_FORMATS):
            raise PiyingError(f"Takes are combined on a character, not a puppet, as {', '.join(COMBINED_FORMATS)}.")
        if re.search(r"[/\\:]|^\.", self.combined_stem):
            raise PiyingError(f"The combined file needs a plain name, not {self.combined_stem}.")
        if self.job_count < 0:
            raise PiyingError(f"--jobs must be 1 or more, not {self.job_count}.")
        if self.job_count and self.scheduler_address:
            raise PiyingError("--jobs does not apply with --scheduler: the cluster's threads set the number of jobs.")

    @property
    def suffix(self) -> str:
        return f".{self.format}"

    @property
    def combined_name(self) -> str:
        return self.combined_stem.removesuffix(self.suffix) + self.suffix

    def create_template(self, kind: str) -> Request:
        """The default request for the inputs of `kind`, with placeholders for its source and output paths."""
        video, log, bvh, output_path = (
            VideoSource(Path()),
            LogSource(Path()),
            BvhSource(Path()),
            Path(f"_{self.suffix}"),
        )
        sources: dict[str, VideoSource | LogSource | BvhSource] = {"video": video, "log": log, "bvh": bvh}
        if self.puppet or self.format == "mp4":
            return PuppetRequest(source=sources[kind], output_path=output_path)
        if self.format in LABEL_FORMATS:
            return LabelRequest(source=sources[kind], output_path=output_path)
        requests: dict[str, Request] = {
            "video": CaptureRequest(source=video, output_path=output_path),
            "log": SensorRequest(source=log, output_path=output_path),
            "bvh": RetargetRequest(source=bvh, output_path=output_path),
        }
        return requests[kind]
