"""Frame timing, seeking, image sequences and invalid files."""

import av
import cv2
import numpy as np
import pytest
from videos import SAMPLE_VIDEO, decode_frame_index, embed_frame_indices, read_clip_frames, write_video

from piying.core.errors import PiyingError
from piying.core.video.landmark_models import CropBox, apply_affine
from piying.core.video.reader import open_video

FRAME_SIZE = (256, 144)


def create_indexed_frames(frame_count=60):
    frames = read_clip_frames("sample")[:frame_count]
    return embed_frame_indices([cv2.resize(frame, FRAME_SIZE, interpolation=cv2.INTER_AREA) for frame in frames])


def decode_indices(frames):
    return [decode_frame_index(frame.to_rgb(FRAME_SIZE[0]) / 255) for frame in frames]


@pytest.mark.parametrize(
    ("file_name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.mkv", "libx264"),
        ("a.ts", "libx264"),
        ("a.avi", "libx264"),
        ("b.avi", "mpeg4"),
        ("a.mov", "mjpeg"),
    ],
)
def test_any_time_range_yields_exactly_its_frames(tmp_path, file_name, codec):
    options = {"g": "12", "bf": "2", "preset": "fast"} if codec == "libx264" else {}
    pixel_format = "yuvj420p" if codec == "mjpeg" else "yuv420p"
    path = write_video(tmp_path / file_name, create_indexed_frames(), 30, codec, pixel_format, codec_options=options)
    video = open_video(path)
    assert video.times == pytest.approx(np.arange(60) / 30, abs=1e-3)
    assert (video.frame_rate, video.size) == (30, FRAME_SIZE)
    for start_index, stop_index in np.sort(np.random.default_rng(0).choice(60, (6, 2), replace=False)):
        frames = video.read_frames(video.times[start_index], video.times[stop_index])
        assert decode_indices(frames) == list(range(start_index, stop_index))


def test_variable_frame_rate_keeps_its_timestamps(tmp_path):
    times = np.cumsum(np.r_[0, np.random.default_rng(0).choice([1, 1, 2, 5], 59)]) / 60
    path = write_video(tmp_path / "variable.mp4", create_indexed_frames(), 60, times=times, codec_options={"g": "10"})
    video = open_video(path)
    assert video.times == pytest.approx(times)
    assert decode_indices(video.read_frames(times[25], times[31])) == list(range(25, 31))


@pytest.mark.parametrize("file_name", ["a.mp4", "a.mkv"])
def test_read_frames_at_repeats_skips_and_clamps_frames(tmp_path, file_name):
    video = open_video(write_video(tmp_path / file_name, create_indexed_frames(30), codec_options={"g": "10"}))
    frames = list(video.read_frames_at(np.array([12.5, 12.9, 13, 14, 25, 99]) / 30))
    assert decode_indices(frames) == [12, 12, 13, 14, 25, 29]
    assert frames[0] is frames[1]
    assert decode_indices(video.read_frames_at(np.array([-1.0]))) == [0]
    assert list(video.read_frames_at(np.empty(0))) == []


def test_frames_discarded_by_an_edit_list_are_skipped(tmp_path):
    video = open_video(write_video(tmp_path / "trimmed.mp4", create_indexed_frames(), times=(np.arange(60) - 10) / 30))
    assert video.duration == pytest.approx(50 / 30)
    assert decode_indices(video.read_frames()) == list(range(10, 60))


def test_wrong_frame_count_in_the_header_is_ignored(tmp_path):
    path = write_video(tmp_path / "a.avi", create_indexed_frames(), codec="mpeg4")
    data = bytearray(path.read_bytes())
    for offset in (data.index(b"avih") + 24, data.index(b"strh") + 40):  # dwTotalFrames and dwLength
        data[offset : offset + 4] = (999).to_bytes(4, "little")
    path.write_bytes(data)
    with av.open(path) as container:
        assert container.streams.video[0].frames == 999
    assert open_video(path).duration == pytest.approx(2)


@pytest.mark.parametrize("rotation_deg", [90, 180, 270])
def test_rotation_tag_is_applied(tmp_path, rotation_deg):
    upright_frames = create_indexed_frames(3)
    stored_frames = [np.rot90(frame, -rotation_deg // 90) for frame in upright_frames]
    video = open_video(write_video(tmp_path / "a.mp4", stored_frames, rotation=rotation_deg))
    assert np.abs(next(video.read_frames()).to_rgb(256).astype(int) - upright_frames[0]).mean() < 4


def test_crop_matches_the_frame_sampled_through_its_matrix():
    frame, rng = next(open_video(SAMPLE_VIDEO).read_frames()), np.random.default_rng(0)
    blurred_image = cv2.GaussianBlur(read_clip_frames("sample")[0], (0, 0), 1)
    pixel_centers = np.indices((128, 128)).T + 0.5
    for _ in range(10):
        box = CropBox(480, 270, rng.uniform(60, 370), rng.uniform(-3, 3))
        crop_to_frame = box.compute_crop_to_frame(128, is_mirrored=rng.random() < 0.5)
        sample_points = (apply_affine(crop_to_frame, pixel_centers) - 0.5).astype(np.float32)
        expected = cv2.remap(blurred_image, sample_points, None, cv2.INTER_LINEAR)
        assert np.abs(frame.extract_crop(crop_to_frame, (128, 128)) * 255 - expected).mean() < 4


def test_any_image_opens_its_sequence_in_a_directory_with_special_characters(tmp_path):
    (directory := tmp_path / "100% 皮影").mkdir()
    for frame_number, image in enumerate(create_indexed_frames(12), 95):
        (directory / f"take2.{frame_number:04}.PNG").write_bytes(cv2.imencode(".png", image)[1])
    video = open_video(directory / "take2.0100.PNG", sequence_rate=12)
    assert video.duration == pytest.approx(1)
    assert decode_indices(video.read_frames()) == list(range(12))
    (directory / "take2.0103.PNG").unlink()
    with pytest.raises(PiyingError, match="no frame 103"):
        open_video(directory / "take2.0100.PNG")


@pytest.mark.parametrize(
    ("file_name", "muxer_options"),
    [("a.mp4", None), ("b.mp4", {"movflags": "faststart"}), ("a.mkv", None), ("a.avi", None)],
)
def test_truncated_file_is_rejected(tmp_path, file_name, muxer_options):
    path = write_video(tmp_path / file_name, create_indexed_frames(110), muxer_options=muxer_options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(PiyingError, match=f"{file_name}.*cut off"):
        open_video(path)


@pytest.mark.parametrize(
    ("file_name", "content", "expected_cause"),
    [
        ("a.mp4", None, "does not exist"),
        ("a.mp4", b"", "is empty"),
        ("a.mp4", b"words " * 99, "not a video"),
        ("a.txt", b"words\n" * 999, "not a video"),
        ("a.png", b"words " * 99, "damaged"),
    ],
    ids=["missing", "empty", "text_as_mp4", "text", "text_as_png"],
)
def test_error_for_an_invalid_file_names_the_file_and_the_cause(tmp_path, file_name, content, expected_cause):
    if content is not None:
        (tmp_path / file_name).write_bytes(content)
    with pytest.raises(PiyingError, match=f"{file_name}.*{expected_cause}"):
        open_video(tmp_path / file_name)


def test_frame_size_above_the_limit_is_rejected(tmp_path):
    with pytest.raises(PiyingError, match="larger than 8192"):
        open_video(write_video(tmp_path / "wide.mp4", [np.zeros((16, 8200, 3), np.uint8)]))


def test_time_range_is_validated_and_aligned_to_a_frame(tmp_path):
    video = open_video(write_video(tmp_path / "long.mp4", create_indexed_frames(5), times=np.arange(5) * 2000))
    with pytest.raises(PiyingError, match="longer than 2 hours"):
        video.resolve_time_range(0, None)
    assert video.resolve_time_range(2500, 4000) == (2000, 4000)
    with pytest.raises(PiyingError, match="has nothing from 5"):
        video.resolve_time_range(5, 2)
