"""The rendered test clips, their ground truth, and an encoder that is independent of the product's."""

from fractions import Fraction
from functools import cache
from pathlib import Path

import av
import numpy as np

DATA_DIRECTORY = Path(__file__).parents[1] / "data"
SAMPLE_VIDEO = DATA_DIRECTORY / "sample.mp4"
TICKS_PER_SECOND = 600  # the time base of variable-rate videos
AUDIO_SAMPLE_RATE, TONE_FREQUENCY_HZ = 48000, 880
INDEX_BIT_COUNT = 8


def load_ground_truth(name, person_index=0):
    """A person's joint positions [frames, joints, 3] at 30 fps, and their height, both in meters."""
    arrays = np.load(DATA_DIRECTORY / f"{name}.npz")
    return arrays["joints"][person_index], float(arrays["heights"][person_index])


@cache
def read_clip_frames(name):
    """The clip's frames as 8-bit RGB arrays. The list is cached: do not modify it."""
    with av.open(DATA_DIRECTORY / f"{name}.mp4") as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def compute_background_image(name="sample"):
    """The temporal median of the clip, which removes its moving performer."""
    return np.median(read_clip_frames(name)[::12], axis=0).astype(np.uint8)


def create_static_frames():
    """One frame of a standing person repeated for 2.5 s at 30 fps, with sensor noise."""
    noise = np.random.default_rng(0).normal(0, 2, (7, 540, 960, 1))
    image = read_clip_frames("jump")[0]
    return [(image + noise[index % len(noise)]).clip(0, 255).astype(np.uint8) for index in range(75)]


def write_video(
    path,
    frames,
    frame_rate=30,
    codec="libx264",
    pixel_format="yuv420p",
    times=None,
    rotation=0,
    tone_start_s=None,
    codec_options=None,
    muxer_options=None,
):
    """Encode the RGB `frames` to `path`, and return `path`.

    `times` are the frames' timestamps in seconds. `rotation` sets the display matrix, in degrees.
    `tone_start_s` adds an audio stream that is silent until that time.
    """
    default_options = {"preset": "ultrafast", "crf": "16"} if codec == "libx264" else {}
    options, time_base = default_options | (codec_options or {}), Fraction(1, TICKS_PER_SECOND)
    height, width = frames[0].shape[:2]
    with av.open(str(path), "w", options=muxer_options or {}) as container:
        stream = container.add_stream(
            codec, Fraction(frame_rate), options, width=width, height=height, pix_fmt=pixel_format
        )
        audio = container.add_stream("aac", AUDIO_SAMPLE_RATE, layout="mono") if tone_start_s is not None else None
        if times is not None:
            stream.codec_context.time_base = time_base
        if rotation:
            stream.set_display_rotation(rotation)
        for index, image in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            if times is not None:
                frame.pts, frame.time_base = round(times[index] * TICKS_PER_SECOND), time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if audio:
            container.mux(audio.encode(_create_tone(len(frames) / frame_rate, tone_start_s)) + audio.encode())
    return path


def embed_frame_indices(frames):
    """Copies of `frames` with their index drawn along the top as black and white blocks, least significant first."""
    marked_frames = [frame.copy() for frame in frames]
    for index, frame in enumerate(marked_frames):
        block_height, block_width = frame.shape[0] // 8, frame.shape[1] // INDEX_BIT_COUNT
        bits = index >> np.arange(INDEX_BIT_COUNT) & 1
        frame[:block_height, : INDEX_BIT_COUNT * block_width] = (255 * bits).repeat(block_width)[:, None]
    return marked_frames


def decode_frame_index(image):
    """The index that `embed_frame_indices` drew on `image`, which has values from 0 to 1 and its top row first."""
    block_centers = (np.arange(INDEX_BIT_COUNT) * 2 + 1) * image.shape[1] // (2 * INDEX_BIT_COUNT)
    bits = image[image.shape[0] // 16, block_centers, 1] > 0.5
    return int(bits @ 2 ** np.arange(INDEX_BIT_COUNT))


def _create_tone(duration_s, tone_start_s):
    times = np.arange(round(AUDIO_SAMPLE_RATE * duration_s)) / AUDIO_SAMPLE_RATE
    samples = 0.5 * np.sin(2 * np.pi * TONE_FREQUENCY_HZ * times) * (times >= tone_start_s)
    frame = av.AudioFrame.from_ndarray(samples.astype(np.float32)[None], "fltp", "mono")
    frame.sample_rate, frame.pts = AUDIO_SAMPLE_RATE, 0
    return frame
