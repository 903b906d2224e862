"""`VideoWriter`, checked by decoding its files with PyAV."""

from fractions import Fraction

import av
import numpy as np
import pytest
from videos import decode_frame_index, embed_frame_indices, write_video

from piying.core.video.writer import VideoWriter

IMAGES = embed_frame_indices([np.full((72, 128, 3), (200, 60, 30), np.uint8)] * 10)
CODEC_OPTIONS = {"preset": "veryfast", "crf": "12"}


def decode_frames(path):
    with av.open(path) as container:
        return list(container.decode(video=0))


@pytest.mark.parametrize(
    ("frame_rate", "expected_rate"), [(24, 24), (30000 / 1001, Fraction(30000, 1001)), (Fraction(25, 2), 12.5)]
)
def test_images_are_written_in_order_at_the_frame_rate(tmp_path, frame_rate, expected_rate):
    with VideoWriter(tmp_path / "a.mp4", frame_rate, CODEC_OPTIONS) as writer:
        for image in IMAGES:
            writer.write_image(image)
    frames = decode_frames(tmp_path / "a.mp4")
    assert [decode_frame_index(frame.to_ndarray(format="rgb24") / 255) for frame in frames] == list(range(10))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(10) / float(expected_rate))
    assert (frames[0].width, frames[0].height) == (128, 72)


def test_timestamps_give_a_variable_frame_rate(tmp_path):
    timestamps = [0, 13, 20, 61, 200]
    with VideoWriter(tmp_path / "a.mp4", 30, CODEC_OPTIONS, time_base=Fraction(1, 600)) as writer:
        for timestamp in timestamps:
            writer.write_frame(av.VideoFrame.from_ndarray(IMAGES[0], "rgb24"), timestamp)
    assert [frame.time * 600 for frame in decode_frames(tmp_path / "a.mp4")] == pytest.approx(timestamps)


@pytest.mark.parametrize(("is_bt709", "expected_luma"), [(False, 101), (True, 91)])
def test_color_matrix_matches_the_color_space_tag(tmp_path, is_bt709, expected_luma):
    with VideoWriter(tmp_path / "a.mp4", 30, CODEC_OPTIONS, is_bt709=is_bt709) as writer:
        writer.write_image(IMAGES[0])
    [frame] = decode_frames(tmp_path / "a.mp4")
    assert frame.to_ndarray()[50, 64] == pytest.approx(expected_luma, abs=2)
    assert (frame.colorspace == 1) == is_bt709  # 1 is AVCOL_SPC_BT709


def test_copied_audio_packets_are_unchanged(tmp_path):
    source_path = write_video(tmp_path / "source.mp4", IMAGES, tone_start_s=0.1)
    with av.open(source_path) as source, VideoWriter(tmp_path / "a.mp4", 30, CODEC_OPTIONS, (128, 72)) as writer:
        target_stream, expected_packets = writer.add_stream_copy(source.streams.audio[0]), []
        for packet in source.demux(audio=0):
            expected_packets.append(bytes(packet))
            writer.copy_packet(packet, target_stream)
        writer.write_image(IMAGES[0])
    with av.open(tmp_path / "a.mp4") as container:
        assert [bytes(packet) for packet in container.demux(audio=0)] == expected_packets
    assert len(expected_packets) > 10
