"""Data augmentation of motions: mirroring, amplitude scaling, arm transfer, synthetic waves and capture noise."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ....core.arrays import Array, normalize_vectors, smoothstep
from ....core.labels.body_measurements import BodyMeasurements
from ....core.motion import Motion
from ....core.motion import quaternions as quat
from ....core.motion.skeleton import BODY_JOINT_COUNT, JOINT, MIRRORED_JOINTS, get_joint_pair, to_local_rotations

ARM_JOINTS = [joint for name in ("Arm", "ForeArm", "Hand") for joint in get_joint_pair(name)]
LEG_JOINTS = [joint for name in ("UpLeg", "Leg", "Foot", "ToeBase") for joint in get_joint_pair(name)]
# Standard deviations of a capture's error about each axis of a bone: constant, slowly varying, and per frame.
BIAS_DEG, DRIFT_DEG, JITTER_DEG = 6.0, 5.0, 0.5
DRIFT_SIGMA_S = 0.3
HEIGHT_DRIFT_M, HEIGHT_JITTER_M = 0.015, 0.002
GROUND_SLOPE_SIGMA = 0.03
MAX_SMOOTHING_SIGMA_S = 0.05  # simulates the solver's smoothing
MIN_KICK_HEIGHT_M = 0.3  # of one sole above the other
HIP_HEIGHT_MARGIN_M = 0.02
WAVE_RAISE_DURATION_S = 0.45
_JOINT_NOISE_SCALES = np.full(BODY_JOINT_COUNT, 0.5)  # capture is most accurate on the trunk
_JOINT_NOISE_SCALES[ARM_JOINTS] = 1.4
_JOINT_NOISE_SCALES[LEG_JOINTS] = 0.9


def add_capture_noise(motion: Motion, rng: np.random.Generator, strength: float = 1.0) -> Motion:
    """Simulate the errors of video capture. At a `strength` of 1 they have the size of the real ones."""

    def sample_drift(*shape: int) -> Array:
        """Return low-pass noise [frame_count, *shape] with unit variance."""
        sigma = DRIFT_SIGMA_S * motion.rate
        white_noise = rng.standard_normal((motion.frames, *shape), np.float32)
        filtered_noise = gaussian_filter1d(white_noise, sigma, axis=0, truncate=2.5, mode="wrap")
        return filtered_noise * np.sqrt(2 * np.sqrt(np.pi) * sigma)

    bias_deg = BIAS_DEG * rng.normal(size=(BODY_JOINT_COUNT, 3))
    drift_deg = DRIFT_DEG * sample_drift(BODY_JOINT_COUNT, 3)
    jitter_deg = JITTER_DEG * rng.normal(size=(motion.frames, BODY_JOINT_COUNT, 3))
    half_angles = np.radians(bias_deg + drift_deg + jitter_deg) * _JOINT_NOISE_SCALES[:, None] * strength / 2
    error_rotations = normalize_vectors(np.concatenate([half_angles, np.ones_like(half_angles[..., :1])], axis=-1))
    sigma_frames = max(1e-3, rng.uniform(0, MAX_SMOOTHING_SIGMA_S) * min(strength, 1) * motion.rate)
    world_rotations = quat.make_continuous(motion.world_rotations)
    world_rotations = normalize_vectors(gaussian_filter1d(world_rotations, sigma_frames, axis=0, mode="nearest"))
    height_errors = HEIGHT_DRIFT_M * sample_drift() + HEIGHT_JITTER_M * rng.normal(size=motion.frames)
    height_errors += (motion.root[:, :2] - motion.root[0, :2]) @ rng.normal(0, GROUND_SLOPE_SIGMA, 2)
    smoothed_root = gaussian_filter1d(motion.root, sigma_frames, axis=0, mode="nearest")
    return replace(
        motion,
        root=smoothed_root + strength * height_errors[:, None] * (0, 0, 1),
        rotations=to_local_rotations(quat.multiply(error_rotations, world_rotations)),
    )


def mirror_motion(motion: Motion) -> Motion:
    rotations = motion.rotations[:, MIRRORED_JOINTS[:BODY_JOINT_COUNT]] * (1, -1, -1, 1)
    return replace(motion, root=motion.root * (-1, 1, 1), rotations=rotations)


def scale_amplitude(motion: Motion, rng: np.random.Generator) -> Motion:
    """Scale each joint's deviation from its mean rotation, as a stylized animation does."""
    rotations = quat.make_continuous(motion.rotations)
    mean_rotations = normalize_vectors(rotations.mean(axis=0))
    gains = np.full((BODY_JOINT_COUNT, 1), rng.uniform(0.85, 1.35))
    gains[JOINT["Hips"]] = 1
    gains[ARM_JOINTS] = rng.uniform(0.7, 1.4)
    return replace(motion, rotations=normalize_vectors(mean_rotations + gains * (rotations - mean_rotations)))


def remove_elevation(motion: Motion, rng: np.random.Generator) -> Motion:
    """Subtract the smoothed height of the lower sole, as in a game's loop or a capture that stays on the ground."""
    body = BodyMeasurements(motion)
    ground_heights = body.smooth_signal(body.sole_heights.min(axis=1), sigma_s=rng.choice([0.02, 0.15, 0.4]))
    return replace(motion, root=motion.root - ground_heights[:, None] * (0, 0, 1))


def clamp_hip_height(motion: Motion) -> Motion:
    """Limit the hips to their standing height, as in a game's jump, where the engine adds the elevation."""
    max_height = motion.skeleton.rest[JOINT["Hips"], 2] + HIP_HEIGHT_MARGIN_M
    return replace(motion, root=np.minimum(motion.root, (np.inf, np.inf, max_height)))


def replace_arms(motion: Motion, arm_source: Motion) -> Motion:
    rotations = motion.rotations.copy()
    rotations[:, ARM_JOINTS] = _repeat_ping_pong(arm_source, motion.frames).rotations[:, ARM_JOINTS]
    return replace(motion, rotations=rotations)


def transfer_arms_unless_kicking(motion: Motion, body_source: Motion) -> Motion:
    """Return `body_source` with the arms of `motion`, or `motion` itself if it contains a kick."""
    has_kick = np.ptp(BodyMeasurements(motion).sole_heights, axis=1).max() > MIN_KICK_HEIGHT_M
    return motion if has_kick else replace_arms(_repeat_ping_pong(body_source, motion.frames), motion)


def _repeat_ping_pong(motion: Motion, frame_count: int) -> Motion:
    """Repeat `motion` forward and backward for `frame_count` frames."""
    last_index = max(motion.frames - 1, 1)
    frame_indices = np.abs((np.arange(frame_count) + last_index) % (2 * last_index) - last_index)
    return motion.select_frames(frame_indices % motion.frames)


def add_synthetic_wave(motion: Motion, rng: np.random.Generator) -> tuple[Motion, Array]:
    """Blend in a wave of the left arm, since few are recorded. Also return the blend weights [frame_count]."""
    times, start_s = motion.times, rng.uniform(-1, motion.duration - 1.5)
    end_s = start_s + rng.uniform(2.2, 5)
    weights = smoothstep((times - start_s) / WAVE_RAISE_DURATION_S) * smoothstep(
        (end_s - times) / WAVE_RAISE_DURATION_S
    )
    frequencies_hz = rng.uniform(1, 3.2) * (1 + 0.1 * np.sin(times * 3))
    oscillation = np.sin(2 * np.pi * np.cumsum(frequencies_hz) / motion.rate)
    mean_elevation, azimuth, amplitude = np.radians(rng.uniform((-65, 0, 9), (65, 70, 38)))
    arm_elevations = mean_elevation + oscillation * amplitude * rng.uniform(0, 0.6) * (1 + mean_elevation)
    forearm_elevations = np.radians(rng.uniform(60, 105)) + oscillation * amplitude
    arm_cosines = np.cos(arm_elevations)
    arm_directions = np.c_[arm_cosines * np.cos(azimuth), -arm_cosines * np.sin(azimuth), np.sin(arm_elevations)]
    forearm_y = np.full(motion.frames, -rng.uniform(0, 0.7))
    forearm_directions = np.c_[np.cos(forearm_elevations), forearm_y, np.sin(forearm_elevations)]
    rest_direction = np.array([1.0, 0, 0])
    arm_rotations = quat.from_two_vectors(rest_direction, arm_directions)
    elbow_rotations = quat.multiply(
        quat.invert(arm_rotations), quat.from_two_vectors(rest_direction, forearm_directions)
    )
    rotations = motion.rotations.copy()
    for joint, wave_rotations in ((JOINT["LeftArm"], arm_rotations), (JOINT["LeftForeArm"], elbow_rotations)):
        rotations[:, joint] = quat.slerp(rotations[:, joint], wave_rotations, weights)
    return replace(motion, rotations=rotations), weights
