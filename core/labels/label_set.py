"""The built-in labels, their colors and the label file suffixes. The panel imports this, so it uses no numpy."""

import colorsys
import zlib

LABEL_FILE_SUFFIXES = (".json", ".csv")
LABEL_COLORS = {  # sRGB: cool hues for locomotion, muted ones for rest, warm ones for other actions
    "Walking": (0.26, 0.62, 0.33),
    "Jogging": (0.10, 0.62, 0.62),
    "Upstairs": (0.22, 0.48, 0.85),
    "Downstairs": (0.38, 0.33, 0.78),
    "Sitting": (0.58, 0.42, 0.27),
    "Standing": (0.40, 0.49, 0.58),
    "Jump": (0.90, 0.50, 0.10),
    "Turn": (0.62, 0.60, 0.12),
    "Flip": (0.85, 0.22, 0.62),
    "Wave": (0.88, 0.45, 0.50),
    "Fight": (0.80, 0.18, 0.16),
    "Bow": (0.60, 0.32, 0.72),
    "Nod": (0.42, 0.62, 0.80),
    "Laugh": (0.80, 0.62, 0.10),
    "Splits": (0.55, 0.16, 0.36),
    "Unknown": (0.33, 0.33, 0.33),
}


def get_label_color(label: str) -> tuple[float, float, float]:
    """The sRGB color of `label`. For a custom label, the hue is a stable hash of its name."""
    return LABEL_COLORS.get(label) or colorsys.hsv_to_rgb(zlib.crc32(label.encode()) / 2**32, 0.6, 0.7)
