"""A decoded frame. Crops are sampled from its YUV planes, so a 4K frame is never converted or rotated as a whole."""

from functools import cached_property

import av
import cv2
import numpy as np

from ..arrays import Array

THUMBNAIL_SIZE_PX = 320  # the longer side: sufficient for camera motion and motion detection
SIGNATURE_SAMPLE_COUNT = 120  # along the longer side
SIGNATURE_SIZE = (32, 32)  # the grid that those samples are averaged into
BT709_COLORSPACE = 1  # FFmpeg's AVCOL_SPC_BT709
_BT709_LUMA_WEIGHTS, _BT601_LUMA_WEIGHTS = (0.2126, 0.0722), (0.299, 0.114)  # of red and blue
_BLACK_YUV, _FULL_RANGE_BLACK_YUV = (16, 128, 128), (0, 128, 128)
_LIMITED_TO_FULL_RANGE = (255 / 219, 255 / 224, 255 / 224)
_MIN_THUMBNAIL_SIDE_PX = 8
_MAX_SAMPLING_STEP_PX = 1.5  # bilinear sampling with a larger step aliases


class DecodedFrame:
    """Frame coordinates are upright square pixels, with (0, 0) at the top left corner of the first pixel."""

    def __init__(self, time: float, av_frame: av.VideoFrame, upright_to_stored: Array, size: tuple[int, int]) -> None:
        self.time = time  # seconds from the video's first frame
        self.size = size  # upright width and height, in square pixels
        self._av_frame = av_frame
        self._upright_to_stored = upright_to_stored  # [3, 3]: from frame coordinates to those of `av_frame`

    @cached_property
    def _planes(self) -> list[Array]:
        """The Y, U and V planes, with 4:2:0 subsampling."""
        if self._av_frame.format.name not in ("yuv420p", "yuvj420p"):
            self._av_frame = self._av_frame.reformat(format="yuv420p", dst_color_range="MPEG", threads=1)
        return [
            np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[: plane.height, : plane.width]
            for plane in self._av_frame.planes
        ]

    def extract_crop(self, crop_to_frame: Array, size: tuple[int, int]) -> Array:
        """[height, width, 3], RGB from 0 to 1: a crop of `size`, with the affine transform `crop_to_frame` [3, 3]."""
        luma_plane, *chroma_planes = self._planes
        crop_to_stored = self._upright_to_stored @ crop_to_frame
        chroma_size = (size[0] + 1) // 2, (size[1] + 1) // 2
        chroma_to_crop = np.diag([size[0] / chroma_size[0], size[1] / chroma_size[1], 1])
        chroma_to_plane = np.diag([0.5, 0.5, 1]) @ crop_to_stored @ chroma_to_crop
        chroma = [
            cv2.resize(warp_plane(plane, chroma_to_plane, chroma_size, _BLACK_YUV[1]), size) for plane in chroma_planes
        ]
        yuv = cv2.merge([warp_plane(luma_plane, crop_to_stored, size, _BLACK_YUV[0]), *chroma])
        return cv2.transform(yuv, self._compute_yuv_to_rgb()) * np.float32(1 / 255)

    def to_rgb(self, longer_side_px: int) -> Array:
        """[height, width, 3], 8-bit RGB: the upright frame scaled to `longer_side_px`, with even dimensions."""
        width, height = (max(2, 2 * round(side * longer_side_px / max(self.size) / 2)) for side in self.size)
        rgb = self.extract_crop(np.diag([self.size[0] / width, self.size[1] / height, 1]), (width, height))
        return cv2.convertScaleAbs(rgb, alpha=255)

    def to_av_frame(self, max_side_px: int) -> av.VideoFrame:
        """An upright frame with even dimensions up to `max_side_px`: the decoded one itself, if it qualifies."""
        has_even_size = not any(side % 2 for side in self.size)
        if max(self.size) <= max_side_px and has_even_size and (self._upright_to_stored == np.eye(3)).all():
            return self._av_frame
        return av.VideoFrame.from_ndarray(self.to_rgb(min(max_side_px, max(self.size))), "rgb24")

    @property
    def thumbnail_scale(self) -> float:
        """Frame pixels per thumbnail pixel."""
        return max(self.size) / THUMBNAIL_SIZE_PX

    @cached_property
    def thumbnail(self) -> Array:
        """[height, width]: the upright luma plane, scaled to `THUMBNAIL_SIZE_PX`."""
        scale = self.thumbnail_scale
        width, height = (max(_MIN_THUMBNAIL_SIDE_PX, round(side / scale)) for side in self.size)
        thumbnail_to_stored = self._upright_to_stored @ np.diag([scale, scale, 1])
        return warp_plane(self._planes[0], thumbnail_to_stored, (width, height), _BLACK_YUV[0])

    def compute_signature(self) -> Array:
        """[1024]: a subsampled luma grid for cut detection. Its length does not depend on the stored resolution."""
        luma_plane = self._planes[0]
        stride = max(1, max(luma_plane.shape) // SIGNATURE_SAMPLE_COUNT)
        samples = np.ascontiguousarray(luma_plane[::stride, ::stride])
        return cv2.resize(samples, SIGNATURE_SIZE, interpolation=cv2.INTER_AREA).ravel()

    def _compute_yuv_to_rgb(self) -> Array:
        """[3, 4]: the affine color transform for the frame's color space and range."""
        red, blue = _BT709_LUMA_WEIGHTS if self._av_frame.colorspace == BT709_COLORSPACE else _BT601_LUMA_WEIGHTS
        green, v_to_red, u_to_blue = 1 - red - blue, 2 - 2 * red, 2 - 2 * blue
        matrix = np.array(
            [[1, 0, v_to_red], [1, -u_to_blue * blue / green, -v_to_red * red / green], [1, u_to_blue, 0]]
        )
        if self._av_frame.color_range == av.video.reformatter.ColorRange.JPEG:
            return np.c_[matrix, -matrix @ _FULL_RANGE_BLACK_YUV]
        matrix *= _LIMITED_TO_FULL_RANGE
        return np.c_[matrix, -matrix @ _BLACK_YUV]


def warp_plane(plane: Array, output_to_plane: Array, size: tuple[int, int], border_value: int) -> Array:
    """Resample `plane` to `size` through the affine `output_to_plane`. Downsampling first avoids aliasing."""
    (a, b, x), (c, d, y) = output_to_plane[:2].tolist()  # Python floats are faster than arrays of this size
    step_px, pyramid_level = abs(a * d - b * c) ** 0.5, 0
    while step_px > _MAX_SAMPLING_STEP_PX * 2**pyramid_level:
        pyramid_level += 1
    if pyramid_level:
        factor = 2**pyramid_level
        corner_xs = [x + a * u + b * v for u in (0, size[0]) for v in (0, size[1])]
        corner_ys = [y + c * u + d * v for u in (0, size[0]) for v in (0, size[1])]
        left, top = max(0, int(min(corner_xs)) - factor), max(0, int(min(corner_ys)) - factor)
        column_count = (min(plane.shape[1], int(max(corner_xs)) + 2 * factor) - left) // factor
        row_count = (min(plane.shape[0], int(max(corner_ys)) + 2 * factor) - top) // factor
        if min(column_count, row_count) < 1:
            return np.full(size[::-1], border_value, np.uint8)
        plane = plane[top : top + row_count * factor, left : left + column_count * factor]
        for _ in range(pyramid_level):
            plane = cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        a, b, c, d, x, y = (value / factor for value in (a, b, c, d, x - left, y - top))
    # OpenCV's origin is the center of the first pixel.
    matrix = np.array([[a, b, x + (a + b - 1) / 2], [c, d, y + (c + d - 1) / 2]])
    return cv2.warpAffine(plane, matrix, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderValue=border_value)
