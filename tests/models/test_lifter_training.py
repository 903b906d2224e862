"""The lifter's data generation, training and export, on a few samples."""

import numpy as np
import pytest

from piying.core.onnx_model import load_onnx_model
from piying.core.pose.lift import LIFTER_MODEL_PATH


def test_lifter_fits_a_generated_batch_and_its_export_matches_torch(shared, cmu, tmp_path):
    torch = pytest.importorskip("torch")
    from piying.models.training.lifter.motion_dataset import MotionDataset
    from piying.models.training.lifter.network import Lifter, compute_losses
    from piying.models.training.lifter.noise_model import TrackerNoiseModel
    from piying.models.training.lifter.tracker_sampling import sample_tracker_outputs
    from piying.models.training.lifter.train import sample_training_batch
    from piying.models.training.onnx_export import export_onnx_model

    torch.manual_seed(0)
    tracker_samples = sample_tracker_outputs(shared, clip_count=6, frame_count=3, seed=0)
    noise_model = TrackerNoiseModel(tracker_samples, tracker_samples, step_count=30)
    dataset = MotionDataset([cmu[name].to_motion() for name in ("05_02", "09_01", "14_01")])
    features, targets = sample_training_batch(dataset, noise_model, None, np.random.default_rng(0), batch_size=4)
    assert list(features.shape) == load_onnx_model(LIFTER_MODEL_PATH, "lifter").metadata["shape"]

    model, pose_losses = Lifter(features.shape[-1]), []
    optimizer = torch.optim.Adam(model.parameters(), 3e-4)
    for _ in range(40):
        losses = compute_losses(model(features), targets)
        optimizer.zero_grad()
        sum(losses.values()).backward()
        optimizer.step()
        pose_losses.append(losses["pose"].item())
    assert pose_losses[-1] < pose_losses[0] / 2

    export_onnx_model(model, tmp_path / "lifter.onnx", tuple(features.shape), "lifter")
    exported_output = load_onnx_model(tmp_path / "lifter.onnx", "lifter")(features.numpy())
    assert exported_output == pytest.approx(model(features).detach().numpy(), abs=1e-3)
