"""Time video to BVH, as a whole process with a cold cache, and a baseline program on the same file.

    python bench_capture.py CLIP... [--peer "PYTHON peer_mediapipe.py"] [--seconds 60] [--lines 720]

Each clip is looped forward and backward into a 30 fps H.264 video of that duration. Requires ffmpeg and Linux.
"""

import argparse
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import measure_process


def create_looped_video(clip_path, directory, duration_s, shorter_side_px):
    cycle_path, video_path = Path(directory, "cycle.mp4"), Path(directory, f"{clip_path.stem}_{duration_s}.mp4")
    scale_filter = f"scale='if(gt(iw,ih),-2,{shorter_side_px})':'if(gt(iw,ih),{shorter_side_px},-2)'"
    filter_graph = f"fps=30,{scale_filter},trim=end=10,split[a][b];[b]reverse[r];[a][r]concat"
    ffmpeg, encoder_options = ["ffmpeg", "-v", "error", "-y"], ["-an", "-preset", "veryfast", "-crf", "20"]
    subprocess.run(
        [*ffmpeg, "-i", clip_path, "-filter_complex", filter_graph, *encoder_options, cycle_path], check=True
    )
    loop_options = ["-stream_loop", "-1", "-i", cycle_path, "-t", str(duration_s), "-c", "copy"]
    subprocess.run([*ffmpeg, *loop_options, video_path], check=True)
    return video_path


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clips", type=Path, nargs="+")
    parser.add_argument("--peer", type=shlex.split, help="the baseline's command; the video's path is appended")
    parser.add_argument("--seconds", type=int, default=60, help="the video's duration")
    parser.add_argument("--lines", type=int, default=720, help="the video's shorter side, in pixels")
    arguments = parser.parse_args()
    for clip_path in arguments.clips:
        with tempfile.TemporaryDirectory() as directory:
            video_path = create_looped_video(clip_path, directory, arguments.seconds, arguments.lines)
            command = [
                sys.executable,
                "-m",
                "piying",
                "capture",
                video_path,
                "-o",
                Path(directory, "out.bvh"),
                "--force",
            ]
            cold_s, memory_mb = measure_process(command, PIYING_CACHE=directory)
            cached_s, _ = measure_process(command, PIYING_CACHE=directory)
            summary = f"{cold_s:.1f} s, {memory_mb:.0f} MB; from the cache {cached_s:.1f} s"
            if arguments.peer:
                baseline_s, _ = measure_process([*arguments.peer, video_path])
                summary += f"; baseline {baseline_s:.1f} s, {baseline_s / cold_s:.1f}x"
            print(f"{clip_path.parent.name}/{clip_path.stem}: {summary}", flush=True)


if __name__ == "__main__":
    main()
