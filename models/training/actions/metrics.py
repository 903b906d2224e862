"""Per-frame precision, recall and F1 of `label_motion`, against the labels from `rules`."""

import numpy as np

from ....core.arrays import Array
from ....core.labels.features import FEATURE_FRAME_RATE
from ....core.labels.recognise import label_motion
from ....core.motion import Motion
from ....core.onnx_model import OnnxModel
from .data import LabelledClip
from .rules import ALL_LABELS

Classifiers = tuple[OnnxModel, OnnxModel]  # the action classifier and the fight classifier


def predict_label_indices(motion: Motion, classifiers: Classifiers) -> Array:
    """Return each frame's label as an index into ALL_LABELS."""
    segments = label_motion(motion, *classifiers)
    frame_times = (np.arange(motion.frames) + 0.5) / FEATURE_FRAME_RATE
    segment_indices = np.searchsorted([segment.end for segment in segments[:-1]], frame_times)
    return np.array([ALL_LABELS.index(segment.label) for segment in segments])[segment_indices]


class LabelMetrics:
    """Frame counts for each of ALL_LABELS.

    Only a frame with exactly one valid label is a true positive or a false negative. An invalid prediction is a false
    positive on any frame.
    """

    def __init__(self) -> None:
        counts = np.zeros((4, len(ALL_LABELS)), int)
        self.true_positives, self.false_negatives, self.false_positives, self.clip_counts = counts
        self.person_ids: list[set[int]] = [set() for _ in ALL_LABELS]
        self.frame_count = 0

    def add_predictions(self, clip: LabelledClip, label_indices: Array) -> None:
        is_predicted = np.eye(len(ALL_LABELS), dtype=bool)[label_indices]
        is_only_label = clip.valid_labels & (clip.valid_labels.sum(axis=1, keepdims=True) == 1)
        self.true_positives += (is_only_label & is_predicted).sum(axis=0)
        self.false_negatives += (is_only_label & ~is_predicted).sum(axis=0)
        self.false_positives += (is_predicted & ~clip.valid_labels).sum(axis=0)
        self.clip_counts += is_only_label.any(axis=0)
        self.frame_count += len(label_indices)
        for index in np.flatnonzero(is_only_label.any(axis=0)):
            self.person_ids[index].add(clip.person_id)

    def format_table(self) -> str:
        supports = self.true_positives + self.false_negatives
        lines = ["| Label | People | Clips | Frames | Precision | Recall | F1 |", "|---|---|---|---|---|---|---|"]
        for index, (label, support) in enumerate(zip(ALL_LABELS, supports, strict=True)):
            count_cells = f"| {label} | {len(self.person_ids[index])} | {self.clip_counts[index]} | {support:,} |"
            if support:
                correct_count = self.true_positives[index]
                predicted_count = correct_count + self.false_positives[index]
                precision, recall = correct_count / max(predicted_count, 1), correct_count / support
                f1_score = 2 * correct_count / (predicted_count + support)
                lines.append(f"{count_cells} {precision:.3f} | {recall:.3f} | {f1_score:.3f} |")
            else:
                lines.append(f"{count_cells} {self.false_positives[index]:,} false positives | | |")
        return "\n".join([*lines, f"{supports.sum():,} of {self.frame_count:,} frames have exactly one valid label."])
