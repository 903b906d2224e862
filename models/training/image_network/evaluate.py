"""Scores on real images: Leeds Sports Pose, and the captures with a 3D reference beside the tracker's keypoints."""

import io
import threading
import zipfile
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from .inference import Box, Estimate, estimate_pose, load_model
from .metrics import LIMB_NAMES, REFERENCE_KEYPOINTS, compute_pcp, compute_pose_errors, compute_reprojection_errors

CAPTURE_SETS = ("capture", "capture_dynamic")
TIME_TOLERANCE_S = 0.004
_LSP_JOINTS = [9, 10, 11, 3, 4, 5, 8, 7, 6, 2, 1, 0]  # in the order of `REFERENCE_KEYPOINTS`


class EstimatorPool:
    """Runs `estimate_pose` in `thread_count` threads, each with its own copy of the model."""

    def __init__(self, model_path: Path, thread_count: int) -> None:
        self._model_path, self._thread_count = model_path, thread_count
        self._thread_state = threading.local()
        self._executor = ThreadPoolExecutor(thread_count)

    def estimate_poses(self, inputs: Iterable[tuple[np.ndarray, Box]]) -> dict[str, np.ndarray]:
        """The fields of `Estimate`, stacked over the (image, box) pairs of `inputs`."""
        pending: deque[Future[Estimate]] = deque()
        estimates = []
        for image, box in inputs:
            pending.append(self._executor.submit(self._estimate_pose, image, box))
            if len(pending) > 2 * self._thread_count:  # bounds the decoded frames in memory
                estimates.append(pending.popleft().result())
        estimates += [future.result() for future in pending]
        return dict(zip(Estimate._fields, map(np.array, zip(*estimates, strict=True)), strict=True))

    def _estimate_pose(self, image: np.ndarray, box: Box) -> Estimate:
        if not hasattr(self._thread_state, "model"):
            self._thread_state.model = load_model(self._model_path)
        return estimate_pose(self._thread_state.model, image, box)


def evaluate_model(data_directory: Path, model_path: Path, track_directory: Path | None, thread_count: int) -> None:
    """Print the scores. The captures are scored only with a `track_directory` of `<case>.track` files."""
    cv2.setNumThreads(1)
    pool = EstimatorPool(model_path, thread_count)
    pcp = score_lsp(pool, data_directory / "lsp_test.zip")
    print(f"PCP {pcp.mean():.3f}:", ", ".join(f"{n} {v:.3f}" for n, v in zip(LIMB_NAMES, pcp, strict=True)), flush=True)
    if track_directory is None:
        return
    print("case, then errors in mm: tracker 2D, tracker 3D, network 2D, network 3D")
    for set_name in CAPTURE_SETS:
        rows = []
        for video_path in sorted((data_directory / set_name).glob("*/video.*")):
            rows.append(score_capture(pool, video_path, track_directory / f"{video_path.parent.name}.track"))
            _print_row(video_path.parent.name, rows[-1])
        _print_row(f"{set_name}, mean", np.mean(rows, axis=0))


def score_lsp(pool: EstimatorPool, archive_path: Path) -> np.ndarray:
    """Strict PCP per `LIMB_NAMES`. The first box is the whole image."""
    with zipfile.ZipFile(archive_path) as archive:
        labels = np.load(io.BytesIO(archive.read("joints.npy")))[:, _LSP_JOINTS, :2]
        jpegs = [archive.read(name) for name in sorted(archive.namelist()) if name.endswith(".jpg")]
    inputs = []
    for jpeg in jpegs:
        image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB)
        height, width = image.shape[:2]
        side = max(width, height)
        inputs.append((image, Box((width - side) / 2, (height - side) / 2, side)))
    return compute_pcp(pool.estimate_poses(inputs)["positions"][:, REFERENCE_KEYPOINTS], labels)


def score_capture(pool: EstimatorPool, video_path: Path, track_path: Path) -> np.ndarray:
    """Mean 2D and 3D errors in meters of the track's first person, then of the network on the same frames."""
    with np.load(video_path.with_name("reference.npz")) as stored:
        reference_times, reference_joints = stored["time"], stored["xyz"]
    with np.load(track_path) as track:
        is_scored = (track["0/times"] >= reference_times[0]) & (track["0/times"] <= reference_times[-1])
        times, positions, depths_m, scales = (track[f"0/{k}"][is_scored] for k in ("times", "points", "depth", "metre"))
        frames = read_frames(video_path, times, track["size"].tolist())
    columns = reference_joints.reshape(len(reference_times), -1).T
    reference = np.stack([np.interp(times, reference_times, column) for column in columns], 1).reshape(-1, 12, 3)
    estimates = pool.estimate_poses(zip(frames, map(Box.from_keypoints, positions), strict=True))
    return np.r_[
        _score_keypoints(positions, depths_m * scales[:, None], reference),
        _score_keypoints(
            estimates["positions"], estimates["depths_m"] * estimates["pixels_per_meter"][:, None], reference
        ),
    ]


def read_frames(video_path: Path, times: np.ndarray, size: list[int]) -> Iterator[np.ndarray]:
    """The upright RGB frame at each of the ascending `times`, resized to `size` so that its pixels are square."""
    video = cv2.VideoCapture(str(video_path))
    video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    has_frame = video.grab()
    start_ms = video.get(cv2.CAP_PROP_POS_MSEC)
    for time in times:
        while has_frame and (video.get(cv2.CAP_PROP_POS_MSEC) - start_ms) / 1000 < time - TIME_TOLERANCE_S:
            has_frame = video.grab()
        if not has_frame:
            raise ValueError(f"{video_path} has no frame at {time:.3f} s.")
        yield cv2.cvtColor(cv2.resize(video.retrieve()[1], size), cv2.COLOR_BGR2RGB)


def _score_keypoints(positions: np.ndarray, depths_px: np.ndarray, reference: np.ndarray) -> tuple[float, float]:
    positions, depths_px = positions[:, REFERENCE_KEYPOINTS], depths_px[:, REFERENCE_KEYPOINTS]
    errors_2d = compute_reprojection_errors(positions, reference)
    return errors_2d.mean(), compute_pose_errors(positions, depths_px, reference).mean()


def _print_row(title: str, errors_m: np.ndarray) -> None:
    print(f"{title:24}", *(f"{1000 * error:7.1f}" for error in errors_m), flush=True)
