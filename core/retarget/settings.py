"""The options of a retarget. This module imports no numerical library."""

from dataclasses import dataclass

from ..errors import PiyingError

# By identifier, the label and description of an enum item.
ROOT_MODES = {
    "ROOT": ("Root Bone", "The root bone gets the translation and yaw. Without a root bone, the hips do"),
    "HIPS": ("Hips", "The hips get the translation, and the root bone does not move"),
    "NONE": ("In Place", "The horizontal translation is removed"),
}
START_MODES = {
    "SOURCE": ("As Recorded", "At the source motion's position and heading"),
    "ORIGIN": ("At the Origin", "At the world's origin, facing -Y"),
    "CHARACTER": ("At the Character", "At the character's position and heading"),
}
MAX_TOLERANCE_MM = 200.0


@dataclass(frozen=True)
class RetargetSettings:
    root: str = "ROOT"  # a key of `ROOT_MODES`
    start: str = "SOURCE"  # a key of `START_MODES`
    plant_feet: bool = True
    tolerance_mm: float = 0.0  # the maximum joint error of keyframe reduction; 0 keyframes every frame
    span: tuple[float, float] | None = None  # the start and end of the range to use, in seconds; None for all
    loop: bool = False

    def __post_init__(self) -> None:
        if self.root not in ROOT_MODES or self.start not in START_MODES:
            raise PiyingError(
                f"Root motion is one of {', '.join(ROOT_MODES)}, and the start one of {', '.join(START_MODES)}."
            )
        if not 0 <= self.tolerance_mm <= MAX_TOLERANCE_MM:
            raise PiyingError(f"The tolerance must be from 0 to {MAX_TOLERANCE_MM:g} mm, not {self.tolerance_mm:g}.")
        if self.span and not 0 <= self.span[0] < self.span[1]:
            raise PiyingError(
                f"The range {self.span[0]:g} to {self.span[1]:g} s must start at 0 or later, and end later."
            )
