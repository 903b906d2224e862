"""Display matrices, pixel aspect ratios and changes of resolution."""

from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from pose_metrics import compute_pose_error_mm
from videos import load_ground_truth, read_clip_frames, write_video

from piying.core.pose.capture import capture_video
from piying.core.video.reader import open_video

MAX_CODEC_ERROR = 4  # mean absolute difference, in 8-bit levels


@pytest.fixture(scope="module")
def image():
    return resize_image(read_clip_frames("sample")[0], (256, 144))


def resize_image(image, size):
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def read_first_image(video):
    return next(video.read_frames()).to_rgb(256).astype(int)


def write_tagged_video(path, stored_image, rotation_deg=0, is_mirrored=False, sample_aspect=1):
    with av.open(str(path), "w") as container:
        height, width = stored_image.shape[:2]
        stream = container.add_stream("libx264", 30, {"crf": "10"}, width=width, height=height)
        stream.codec_context.sample_aspect_ratio = Fraction(sample_aspect)
        stream.set_display_rotation(rotation_deg, hflip=is_mirrored)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(stored_image), "rgb24")))
        container.mux(stream.encode())
    return path


def write_concatenated_video(path, *frame_lists):
    """One MPEG transport stream, as a recorder writes it when the resolution changes."""
    with av.open(str(path), "w") as container:
        stream, first_index = None, 0
        for frames in frame_lists:
            part_path = write_video(path.with_stem("part"), frames, times=(first_index + np.arange(len(frames))) / 30)
            with av.open(part_path) as part:
                stream = stream or container.add_stream_from_template(part.streams.video[0])
                for packet in part.demux():
                    if packet.size:
                        packet.stream = stream
                        container.mux(packet)
            first_index += len(frames)
    return path


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("rotation_deg", [0, 90, 180, 270])
def test_all_eight_display_matrices_are_applied(tmp_path, image, rotation_deg, is_mirrored):
    stored_image = np.rot90(image[:, ::-1] if is_mirrored else image, -rotation_deg // 90)
    path = write_tagged_video(tmp_path / "a.mp4", stored_image, rotation_deg, is_mirrored)
    video = open_video(path)
    assert np.abs(read_first_image(video) - image).mean() < MAX_CODEC_ERROR
    with av.open(path) as container:
        rotated_image = np.rot90(stored_image, next(container.decode(video=0)).rotation // 90)
    flip_x, flip_y = video.display_flip
    assert (rotated_image[:: -1 if flip_y else 1, :: -1 if flip_x else 1] == image).all()


@pytest.mark.parametrize(("rotation_deg", "expected_aspect"), [(0, (2, 1)), (90, (1, 2))])
def test_anamorphic_frames_are_unsqueezed_and_report_their_pixel_aspect(tmp_path, image, rotation_deg, expected_aspect):
    path = write_tagged_video(tmp_path / "a.mp4", resize_image(image, (128, 144)), rotation_deg, sample_aspect=2)
    video = open_video(path)
    assert video.pixel_aspect == expected_aspect
    assert np.abs(read_first_image(video) - np.rot90(image, rotation_deg // 90)).mean() < MAX_CODEC_ERROR


def test_resolution_change_causes_no_cut_and_no_pose_error(tmp_path):
    # The landmark model swaps the legs around frames 53 to 58, at any resolution. Resolving that takes later frames,
    # so a clip that ends at frame 60 occasionally keeps the swap, with or without a resolution change.
    frames = read_clip_frames("sample")[:80]
    small_frames = [resize_image(frame, (640, 360)) for frame in frames[30:]]
    motion = capture_video(write_concatenated_video(tmp_path / "a.ts", frames[:30], small_frames))
    expected_positions, _ = load_ground_truth("sample")
    assert motion.gaps == ()
    assert compute_pose_error_mm(motion.positions[30:], expected_positions[30:80]) < 48


def test_frame_of_another_aspect_ratio_is_fitted_without_distortion(tmp_path, image):
    video = open_video(write_concatenated_video(tmp_path / "a.ts", [image] * 5, [image[:, 56:200]] * 5))
    actual = list(video.read_frames())[-1].to_rgb(256).astype(int)
    assert np.abs(actual[:, 56:200] - image[:, 56:200]).mean() < MAX_CODEC_ERROR
    assert actual[:, :50].max() < 4
