"""Train the puppet's mapping network on the guideline: `python -m piying.models.training.puppet_map CMU_NPZ`."""

import argparse
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.labels.recognise import label_motion
from ...core.puppet.guideline import GUIDELINE, compute_base_pose, compute_posture_offsets
from ...core.puppet.mapping_network import MODEL_PATH, compute_pose_features, train_mapping_network
from ...core.puppet.part_rotations import compute_row_weights
from ...core.puppet.sketch import sketch
from .cmu import Clip, load_clips

GRID_SHAPE = (24, 20)
RARE_ACTION_PATTERN = re.compile("bow|wave|laugh|flip|sit|punch|box|kick", re.IGNORECASE)  # all such clips are used
COMMON_CLIP_STRIDE = 6  # one in this many of the other clips is used
MAX_FRAMES_PER_CLIP = 480
MAX_FRAMES_PER_ROW = 3000
FRAME_QUOTAS = {"none": 4 * MAX_FRAMES_PER_ROW, "walk": 2 * MAX_FRAMES_PER_ROW}  # the rows with a higher limit
TEST_SUBJECT_STRIDE = 5  # subjects whose number is a multiple of it are held out
ROW_NAMES = [*(row.name for row in GUIDELINE), "none"]


class Examples(NamedTuple):
    pose_features: Array  # [frame_count, 37]
    target_offsets: Array  # [frame_count, 11], radians: what the guideline adds to the direct projection
    row_indices: Array  # [frame_count], into ROW_NAMES


def create_examples(clips: list[Clip]) -> Examples:
    pose_features, target_offsets, row_indices = [], [], []
    for clip in clips:
        motion = clip.select_frames(slice(MAX_FRAMES_PER_CLIP)).to_motion()
        projected = sketch(replace(motion, segments=label_motion(motion)))
        base_pose, row_weights = compute_base_pose(projected.bone_angles), compute_row_weights(projected)
        pose_features.append(compute_pose_features(projected))
        target_offsets.append(compute_posture_offsets(base_pose, row_weights, projected.stride_weight))
        row_indices.append(np.c_[projected.active_rows, np.ones(projected.frame_count, bool)].argmax(axis=1))
    return Examples(
        np.concatenate(pose_features).astype(np.float32), np.concatenate(target_offsets), np.concatenate(row_indices)
    )


def sample_balanced_frames(row_indices: Array) -> Array:
    """Return the indices of random frames, up to each guideline row's quota."""
    shuffled = np.random.default_rng(0).permutation(len(row_indices))
    quotas = [FRAME_QUOTAS.get(name, MAX_FRAMES_PER_ROW) for name in ROW_NAMES]
    return np.concatenate([shuffled[row_indices[shuffled] == index][:quota] for index, quota in enumerate(quotas)])


def print_errors(examples: Examples, predicted_offsets: Array) -> None:
    residuals = [examples.target_offsets, examples.target_offsets - predicted_offsets]
    baseline_errors, network_errors = np.degrees(np.abs(residuals).mean(axis=2))
    masks = {name: examples.row_indices == index for index, name in enumerate(ROW_NAMES)}
    masks["all"] = np.ones(len(examples.row_indices), bool)
    print("| Row | Frames | Direct projection | Network |")
    for name, mask in masks.items():
        if mask.any():
            print(f"| {name} | {mask.sum()} | {baseline_errors[mask].mean():.1f} | {network_errors[mask].mean():.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, help="the path of cmu.npz")
    clips = [
        clip
        for index, clip in enumerate(load_clips(parser.parse_args().archive).values())
        if index % COMMON_CLIP_STRIDE == 0 or RARE_ACTION_PATTERN.search(clip.description)
    ]
    training_set = create_examples([clip for clip in clips if clip.subject % TEST_SUBJECT_STRIDE != 0])
    frames = sample_balanced_frames(training_set.row_indices)
    network = train_mapping_network(training_set.pose_features[frames], training_set.target_offsets[frames], GRID_SHAPE)
    network.save(MODEL_PATH)

    test_set = create_examples([clip for clip in clips if clip.subject % TEST_SUBJECT_STRIDE == 0])
    print(f"Trained on {len(frames)} frames. Mean absolute error in degrees, on held-out subjects:")
    print_errors(test_set, network(test_set.pose_features))


if __name__ == "__main__":
    main()
