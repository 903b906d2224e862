"""The image network: its poses, labels, renderer, training, export and metrics."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from piying.models.training.image_network import inference, metrics
from piying.models.training.image_network.keypoints import JOINT_INDEX, KEYPOINTS, get_keypoint_pairs
from piying.models.training.image_network.pose_library import PoseLibrary, mirror_poses, parse_bvh_poses
from piying.models.training.image_network.procedural_poses import MOVEMENTS, generate_poses


@pytest.fixture
def torch():
    module = pytest.importorskip("torch", reason="training needs torch")
    module.manual_seed(0)
    return module


@pytest.fixture(scope="module")
def data_directory():
    directory = Path(os.environ.get("PIYING_DATA", Path(__file__).parents[3] / "shared" / "data"))
    if not (directory / "synthetic").is_dir():
        pytest.skip("PIYING_DATA must name the data directory")
    return directory


@pytest.fixture(scope="module")
def avatars(data_directory):
    from piying.models.training.image_network.assets import load_avatars

    return load_avatars(data_directory / "synthetic" / "avatars.npz")


def sample_movement_bodies(avatars, movement, count):
    from piying.models.training.image_network.bodies import BodySampler

    poses = generate_poses(MOVEMENTS[movement], count, np.random.default_rng(0))
    return BodySampler(avatars, PoseLibrary(poses.astype(np.float32), np.full(count, 1 / count))).sample_bodies(count)


def make_heatmaps(positions):
    """Logits [keypoints, 64, 64] of Gaussians at `positions` [keypoints, 2], in crop coordinates."""
    distances = np.arange(64) + 0.5 - 64 * np.asarray(positions)[..., None]
    return (-0.5 * (distances[:, 0, None, :] ** 2 + distances[:, 1, :, None] ** 2)).astype(np.float32)


def sample_labels(torch, count):
    from piying.models.training.image_network.bodies import Bodies
    from piying.models.training.image_network.scenes import sample_scenes

    keypoints = torch.rand(count, len(KEYPOINTS), 3)
    rotations = torch.eye(3).expand(count, len(KEYPOINTS), 3, 3)
    return keypoints, sample_scenes(Bodies(torch.zeros(count), torch.zeros(count), keypoints, rotations))


@pytest.mark.parametrize("movement", MOVEMENTS)
def test_procedural_knees_and_elbows_never_bend_backward(movement):
    poses = generate_poses(MOVEMENTS[movement], 200, np.random.default_rng(0))
    for pose_set in (poses, mirror_poses(poses)):
        assert (pose_set[:, [JOINT_INDEX["LeftLeg"], JOINT_INDEX["RightLeg"]], 0] >= 0).all()
        assert (pose_set[:, JOINT_INDEX["LeftForeArm"], 2] <= 0).all()
        assert (pose_set[:, JOINT_INDEX["RightForeArm"], 2] >= 0).all()


def test_bvh_yaw_becomes_a_rotation_about_z():
    hierarchy = "ROOT Hips\n{\nCHANNELS 6 Xposition Yposition Zposition Yrotation Zrotation Xrotation\n}\n"
    poses = parse_bvh_poses(hierarchy + "MOTION\nFrames: 1\nFrame Time: 0.04\n1 2 3 90 0 0\n")
    np.testing.assert_allclose(poses[0, JOINT_INDEX["Hips"]], (0, 0, np.pi / 2), atol=1e-9)


@pytest.mark.parametrize(
    ("movement", "upper", "lower"), [("pull_up", "Wrist", "Shoulder"), ("handstand", "Hip", "Wrist")]
)
def test_movements_order_the_keypoints_by_height(torch, avatars, movement, upper, lower):
    heights = sample_movement_bodies(avatars, movement, 200).keypoints[..., 2]
    is_ordered = heights[:, get_keypoint_pairs(upper)].mean(1) > heights[:, get_keypoint_pairs(lower)].mean(1)
    assert is_ordered.float().mean() > 0.75
    assert heights.min() > 0


def test_labels_unproject_to_the_original_keypoints(torch):
    keypoints, (scenes, labels) = sample_labels(torch, 32)
    focal_lengths = 1 / scenes.views[:, -1:]
    depths_m = (labels.depths + focal_lengths) * labels.crop_side_m[:, None]
    rays = torch.cat([(labels.positions - 0.5) / focal_lengths[..., None], torch.ones(32, len(KEYPOINTS), 1)], dim=2)
    errors_m = metrics.compute_aligned_errors((rays * depths_m[..., None]).numpy(), keypoints.numpy())
    assert errors_m.max() < 1e-3


def test_rendered_body_covers_its_keypoint_labels(torch, data_directory, avatars):
    if not shutil.which("c++"):
        pytest.skip("the CPU renderer needs a C++ compiler")
    from piying.models.training.image_network.assets import load_panoramas
    from piying.models.training.image_network.augmentation import composite_layers, simulate_camera
    from piying.models.training.image_network.renderer import Renderer
    from piying.models.training.image_network.scenes import sample_scenes

    scenes, labels = sample_scenes(sample_movement_bodies(avatars, "side_kick", 8))
    renderer = Renderer(avatars, load_panoramas(data_directory / "synthetic" / "panoramas.npz"), torch.device("cpu"))
    bodies, backgrounds, occluders = renderer.render_layers(scenes)
    grid = 2 * labels.positions[:, metrics.REFERENCE_KEYPOINTS, None] - 1
    coverage = torch.nn.functional.grid_sample(bodies[:, 3:], grid, align_corners=False)[:, 0]
    assert coverage[grid.abs().amax(-1) < 0.99].mean() > 0.97
    assert bodies[:, 3].mean() < 0.4
    images = simulate_camera(composite_layers(bodies, backgrounds, occluders, labels.presence))
    assert images.shape == (8, 3, 224, 224)
    assert 0 <= images.min() < images.max() <= 1


def test_losses_vanish_for_exact_outputs(torch):
    from piying.models.training.image_network.losses import compute_losses
    from piying.models.training.image_network.network import Outputs

    labels = sample_labels(torch, 4)[1][1]._replace(presence=torch.ones(4))
    outputs = Outputs(
        heatmaps=torch.tensor(np.stack([make_heatmaps(positions) for positions in labels.positions.numpy()])),
        depths=labels.depths,
        log_errors=torch.zeros(4, len(KEYPOINTS), 2),
        rotations=labels.rotations,
        up=labels.up,
        log_crop_side=labels.crop_side_m.log()[:, None],
        presence_logit=torch.full((4, 1), 20.0),
    )
    losses = compute_losses(outputs, labels)
    transposed_losses = compute_losses(outputs._replace(heatmaps=outputs.heatmaps.mT.contiguous()), labels)
    assert max(loss for name, loss in losses.items() if name != "heatmap") < 0.01
    assert transposed_losses["heatmap"] > 10 * losses["heatmap"]


def test_checkpoint_restores_the_weights_and_the_schedule(torch, tmp_path):
    from piying.models.training.image_network.train import Trainer, TrainingSettings

    trainer, resumed_trainer = (Trainer(TrainingSettings(), torch.device("cpu")) for _ in range(2))
    initial_weights = trainer.network.decoder.cells.weight.clone()
    trainer.elapsed_s = 12.5
    trainer.run_step(torch.rand(1, 3, 224, 224), sample_labels(torch, 1)[1][1]._replace(presence=torch.ones(1)))
    trainer.save_checkpoint(tmp_path)
    resumed_trainer.load_checkpoint(tmp_path)
    assert (resumed_trainer.step_count, resumed_trainer.elapsed_s) == (1, 12.5)
    assert torch.equal(resumed_trainer.network.decoder.cells.weight, trainer.network.decoder.cells.weight)
    assert not torch.equal(trainer.network.decoder.cells.weight, initial_weights)


def test_exported_model_matches_torch_in_opencv(torch, tmp_path):
    pytest.importorskip("onnx", reason="the export needs onnx")
    from piying.models.training.image_network.export import export_network
    from piying.models.training.image_network.network import ImageNetwork

    network, crop = ImageNetwork().eval().requires_grad_(False), torch.rand(1, 3, 224, 224)
    network.blocks = network.blocks[:2]
    for parameter in network.parameters():
        parameter.add_(0.02 * torch.randn_like(parameter))  # no layer of a trained network is constant
    export_network(network, tmp_path / "model.onnx")
    actual = inference.load_model(tmp_path / "model.onnx")(crop.numpy())
    for name, expected in network(crop)._asdict().items():
        np.testing.assert_allclose(actual[name], expected.numpy(), atol=0.05, err_msg=name)


def test_heatmap_decoding_ignores_a_weaker_second_peak():
    logits = np.logaddexp(make_heatmaps([(0.213, 0.704)]) + np.log(3), make_heatmaps([(0.8, 0.3)]))
    positions, confidences = inference.decode_heatmaps(logits)
    np.testing.assert_allclose(positions, [(0.213, 0.704)], atol=1e-3)
    assert confidences[0] == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize("side", [100, 700])
def test_crop_keeps_the_position_of_a_marker(side):
    image = np.zeros((600, 800, 3), np.uint8)
    image[290:310, 390:410] = 255
    crop = inference.extract_crop(image, inference.Box(400 - 0.25 * side, 300 - 0.6 * side, side))[0, 0]
    centers = (np.arange(224) + 0.5) / 224
    actual = [np.average(centers, weights=crop.sum(axis)) for axis in (0, 1)]
    np.testing.assert_allclose(actual, (0.25, 0.6), atol=1e-3)


def test_metrics_isolate_one_displaced_joint():
    reference = np.random.default_rng(0).uniform(-0.5, 0.5, (30, 12, 3))
    points = reference @ Rotation.from_rotvec((0.3, 1, 0.2)).as_matrix() + (0, 0, 5)
    assert metrics.compute_aligned_errors(2 * points, reference).max() < 1e-9
    assert metrics.compute_aligned_errors(points * (1, 1, -1), reference).mean() > 0.1
    points[7, 2, 0] += 0.2
    errors = metrics.compute_reprojection_errors(900 * points[..., :2] / points[..., 2:] + 400, reference)
    assert errors[7, 2] == pytest.approx(0.2, rel=0.05)
    assert np.median(errors) < 1e-3


def test_pcp_fails_only_the_limbs_of_a_displaced_joint():
    labels = np.random.default_rng(0).uniform(0, 100, (1, 12, 2))
    positions = labels.copy()
    positions[0, 1] += 500  # the left elbow
    assert metrics.compute_pcp(positions, labels).tolist() == [0.5, 0.5, 1, 1]
