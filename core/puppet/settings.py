"""The puppet's user settings and the screen's dimensions. Imports no numpy."""

import json
from dataclasses import dataclass
from typing import Self

BUILT_IN_FIGURES = {
    "warrior": "A general in armour, in twelve parts",
    "civil": "A lady, in eleven parts",
    "nine": "A boxer in nine parts, with a sliding waist",
}
TRANSITION_MODES = {  # of an entry or an exit
    "none": "Stay on the screen",
    "side": "Glide past the edge of the screen",
    "lift": "Move away from the screen, growing and fading",
}

SCREEN_WIDTH_M = 6.08
SCREEN_TOP_M, SCREEN_BOTTOM_M = 3.12, -0.3  # relative to the ground line
FADE_OUT_DISTANCE_M = 3.0  # a part this far from the screen casts no shadow


@dataclass(frozen=True)
class Direction:
    """The settings for animating a puppet from one motion, and the puppet's initial state."""

    tradition: float = 0.25  # stylization weight: 0 reproduces the actor's steps; 1 glides, with swinging legs
    entry: str = "none"  # a key of TRANSITION_MODES
    exit: str = "none"  # a key of TRANSITION_MODES
    fit: bool = True  # scale down root translation and jumps that would leave the screen
    stride: float = 1.0  # the maximum scale of the root translation
    facing: int = 1  # initial: 1 to the right, -1 to the left
    position: float = 0.0  # the initial root x, in metres in the figure's local space
    middle: float = 0.0  # the x of the screen's center, in the same space
    scale: float = 1.0  # of the figure on the stage
    pose: tuple[float, ...] = ()  # the part rotations to blend from, in radians; () for no blend

    def to_json(self) -> str:
        """Serialize with the keys of format version 1."""
        return json.dumps(
            {
                "tradition": self.tradition,
                "entry": self.entry,
                "exit": self.exit,
                "fit": self.fit,
                "stride": self.stride,
                "facing": self.facing,
                "position": self.position,
                "middle": self.middle,
                "scale": self.scale,
                "pose": self.pose,
            }
        )

    @classmethod
    def from_json(cls, text: str) -> Self:
        record = json.loads(text)
        return cls(
            tradition=record["tradition"],
            entry=record["entry"],
            exit=record["exit"],
            fit=record["fit"],
            stride=record["stride"],
            facing=record["facing"],
            position=record["position"],
            middle=record["middle"],
            scale=record["scale"],
            pose=tuple(record["pose"]),
        )
