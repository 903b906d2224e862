"""Draws a colored, named band over each segment in the Dope Sheet, the Timeline and the NLA editor."""

from bisect import bisect_left, bisect_right
from operator import attrgetter
from typing import Any, NamedTuple, cast

import blf
import bpy
import gpu
from gpu_extras.batch import batch_for_shader

from ...core.labels.label_set import get_label_color
from ..properties.labels import displayed_segments

# Sizes are at a UI scale of 1. The first three are those of Blender's own rows.
RULER_HEIGHT_PX = 23
MARKER_ROW_HEIGHT_PX = 42
SCROLL_BAR_HEIGHT_PX = 12
BAND_HEIGHT_PX = 20
FONT_SIZE_PX = 11
CAP_HEIGHT_PX = 0.75 * FONT_SIZE_PX
MARGIN_PX = 5
SWATCH_SIZE_PX = 10
MIN_SEPARATED_WIDTH_PX = 4  # a gap at the end of a narrower band would hide its color
MIN_TINTED_WIDTH_PX = 8  # the tint above a narrower band would flicker
TINT_ALPHA = 0.1
LEGEND_BACKGROUND_COLOR = (0.08, 0.08, 0.08, 1)
MIN_TRUNCATED_LENGTH = 3  # characters of a label that does not fit its band
FONT_ID = 0

CLASSES = ()
_EDITOR_TYPES = (bpy.types.SpaceDopeSheetEditor, bpy.types.SpaceNLA)
_draw_handlers: list[Any] = []


class Rectangle(NamedTuple):
    left: float
    right: float
    bottom: float
    top: float
    color: tuple[float, ...]  # RGBA


class Caption(NamedTuple):
    left: float
    bottom: float  # of its band
    text: str


def draw_label_bands() -> None:
    context = bpy.context
    segments, region = displayed_segments.get(context.scene.session_uid), context.region
    if not segments:
        return
    ui_scale = context.preferences.system.ui_scale
    first_frame, last_frame = (cast(Any, region.view2d).region_to_view(x, 0)[0] for x in (0, region.width))
    start_index = bisect_right(segments, first_frame, key=attrgetter("end"))
    visible_segments = segments[start_index : bisect_left(segments, last_frame, key=attrgetter("start"))]
    has_marker_row = cast(Any, context.space_data).show_markers and context.scene.timeline_markers
    band_height, margin = BAND_HEIGHT_PX * ui_scale, MARGIN_PX * ui_scale
    ruler_bottom = region.height - RULER_HEIGHT_PX * ui_scale
    bottom = (MARKER_ROW_HEIGHT_PX if has_marker_row else SCROLL_BAR_HEIGHT_PX) * ui_scale
    bottom = min(bottom, ruler_bottom - band_height)  # a low Timeline has no room for both markers and bands
    top = bottom + band_height
    blf.size(FONT_ID, FONT_SIZE_PX * ui_scale)
    text_widths = {segment.label: blf.dimensions(FONT_ID, segment.label)[0] for segment in visible_segments}
    pixels_per_frame = region.width / (last_frame - first_frame)
    rectangles: list[Rectangle] = []
    captions: list[Caption] = []
    for segment in visible_segments:
        left = max((segment.start - first_frame) * pixels_per_frame, 0)
        right = min((segment.end - first_frame) * pixels_per_frame, region.width)
        color, width = get_label_color(segment.label), right - left
        if width >= MIN_TINTED_WIDTH_PX * ui_scale:
            rectangles.append(Rectangle(left, right, top, ruler_bottom, (*color, TINT_ALPHA)))
        gap = ui_scale if width >= MIN_SEPARATED_WIDTH_PX * ui_scale else 0
        rectangles.append(Rectangle(left, max(right - gap, left + 1), bottom, top, (*color, 1)))
        fitting_length = int(len(segment.label) * (width - 1.5 * margin) / max(text_widths[segment.label], 1))
        if fitting_length >= min(MIN_TRUNCATED_LENGTH, len(segment.label)):
            captions.append(Caption(left + margin, bottom, segment.label[:fitting_length]))
    if top + band_height < ruler_bottom:
        legend_labels = sorted(text_widths.keys() - {caption.text for caption in captions})
        legend_widths = {label: text_widths[label] for label in legend_labels}
        _add_legend(rectangles, captions, legend_widths, top + margin, ui_scale)
    _draw_rectangles(rectangles)
    _draw_captions(captions, ui_scale)


def _add_legend(
    rectangles: list[Rectangle], captions: list[Caption], text_widths: dict[str, float], bottom: float, ui_scale: float
) -> None:
    """Append a swatch and a caption for each label of `text_widths`, none of whose bands fits its name."""
    left = margin = MARGIN_PX * ui_scale
    swatch_size = SWATCH_SIZE_PX * ui_scale
    swatch_bottom = bottom + (BAND_HEIGHT_PX - SWATCH_SIZE_PX) / 2 * ui_scale
    for label, text_width in text_widths.items():
        swatch_left, right = left + margin, left + swatch_size + text_width + 3 * margin
        swatch_right, color = swatch_left + swatch_size, (*get_label_color(label), 1)
        rectangles.append(Rectangle(left, right, bottom, bottom + BAND_HEIGHT_PX * ui_scale, LEGEND_BACKGROUND_COLOR))
        rectangles.append(Rectangle(swatch_left, swatch_right, swatch_bottom, swatch_bottom + swatch_size, color))
        captions.append(Caption(swatch_right + margin, bottom, label))
        left = right


def _draw_rectangles(rectangles: list[Rectangle]) -> None:
    vertices, colors = [], []
    for left, right, bottom, top, color in rectangles:
        vertices += [(left, bottom), (right, bottom), (right, top), (left, bottom), (right, top), (left, top)]
        colors += [color] * 6
    shader = gpu.shader.from_builtin("FLAT_COLOR")
    batch = batch_for_shader(shader, "TRIS", {"pos": vertices, "color": colors})
    gpu.state.blend_set("ALPHA")
    batch.draw(shader)
    gpu.state.blend_set("NONE")


def _draw_captions(captions: list[Caption], ui_scale: float) -> None:
    baseline_offset = (BAND_HEIGHT_PX - CAP_HEIGHT_PX) / 2 * ui_scale
    blf.color(FONT_ID, 1, 1, 1, 1)
    for left, bottom, text in captions:
        blf.position(FONT_ID, round(left), round(bottom + baseline_offset), 0)
        blf.draw(FONT_ID, text)


def register() -> None:
    _draw_handlers[:] = [
        editor.draw_handler_add(draw_label_bands, (), "WINDOW", "POST_PIXEL") for editor in _EDITOR_TYPES
    ]


def unregister() -> None:
    for editor, handler in zip(_EDITOR_TYPES, _draw_handlers, strict=True):
        editor.draw_handler_remove(handler, "WINDOW")
