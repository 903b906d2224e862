"""A point cloud renderer for footage with ground truth: avatars in a textured room, through a known camera."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np

from ....core.arrays import Array, normalize_vectors
from ....core.motion import Camera, Motion
from ....core.motion import quaternions as quat
from ....core.pose.camera_model import BLENDER_CAMERA_AXIS_SIGNS, SENSOR_WIDTH_MM
from .avatar import Avatar

ROOM_RADIUS_M = 11.0
WALL_HEIGHT_M = 8.0
FLOOR_TILE_SIZE_M = 6.0
MIN_PATCH_SIZE_PX, PATCH_SIZE_RANGE_PX = 4, 110  # of the rectangles in a room's textures
NEAR_PLANE_M = 0.1
DEPTH_STEPS_PER_M = 500  # depths are sorted as 16-bit integers, which NumPy sorts in linear time
BACK_FACE_THRESHOLD_M = -0.5  # of the dot product of a point's normal and its vector to the camera
SHADOW_OPACITY = 70  # of 255
SHADOW_POINT_STRIDE = 3
AMBIENT_INTENSITY, DIFFUSE_INTENSITY, HEADLIGHT_INTENSITY = 0.62, 0.55, 0.12

Actor = tuple[Avatar, Motion]  # the motion is on the avatar's skeleton


@dataclass(frozen=True, eq=False)
class Room:
    """A cylinder around the origin."""

    floor_texture: Array  # RGB, tiled
    wall_texture: Array  # RGB, for the whole circumference
    light_direction: Array  # [3], toward the light

    @classmethod
    def generate_random(cls, rng: np.random.Generator) -> Self:
        floor_texture = _generate_texture(768, 768, patch_count=260, contrast=12, rng=rng)
        wall_texture = _generate_texture(6144, 720, patch_count=1100, contrast=34, rng=rng)
        return cls(floor_texture, wall_texture, normalize_vectors(rng.normal(size=3) + (0, -0.6, 1.6)))

    def render_background(self, camera_position: Array, rays: Array) -> Array:
        """Return the RGB image [height, width, 3] for `rays` [height, width, 3] in world axes."""
        ray_x, ray_y, ray_z = np.moveaxis(rays, -1, 0)
        origin_x, origin_y, origin_z = camera_position.tolist()
        # The ray parameter of an intersection with the wall is the positive root of a t^2 + 2 b t = c.
        a, b = ray_x * ray_x + ray_y * ray_y, ray_x * origin_x + ray_y * origin_y
        c = ROOM_RADIUS_M**2 - origin_x * origin_x - origin_y * origin_y
        wall_t, floor_t = (np.sqrt(b**2 + a * c) - b) / a, origin_z / np.maximum(-ray_z, 1e-6)

        wall_azimuths = np.arctan2(origin_x + ray_x * wall_t, origin_y + ray_y * wall_t)
        wall_u = (wall_azimuths / (2 * np.pi) + 0.5) * self.wall_texture.shape[1]
        wall_v = (1 - (origin_z + ray_z * wall_t) / WALL_HEIGHT_M) * self.wall_texture.shape[0]
        wall = cv2.remap(self.wall_texture, wall_u, wall_v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)

        nearest_t, floor_px_per_m = np.minimum(floor_t, wall_t), len(self.floor_texture) / FLOOR_TILE_SIZE_M
        floor_u = (origin_x + ray_x * nearest_t) * floor_px_per_m
        floor_v = (origin_y + ray_y * nearest_t) * floor_px_per_m
        floor = cv2.remap(self.floor_texture, floor_u, floor_v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
        return np.where((floor_t < wall_t)[..., None], floor, wall)


class _View(NamedTuple):
    """The camera in one frame."""

    position: Array
    axes: Array  # [3, 3]: right, down and forward, as columns
    focal_px: float
    size: tuple[int, int]

    def project_points(self, points: Array) -> tuple[Array, Array, Array]:
        """Return the indices of the `points` that are in the image, their flat pixel indices, and their depths."""
        (width, height), (x, y, z) = self.size, ((points - self.position) @ self.axes).T
        columns, rows = np.floor(x / z * self.focal_px + width / 2), np.floor(y / z * self.focal_px + height / 2)
        indices = np.flatnonzero(
            (z > NEAR_PLANE_M) & (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
        )
        return indices, (rows[indices] * width + columns[indices]).astype(np.int32), z[indices]


def create_look_at_camera(position: Array, targets: Array, focal_mm: float, size: tuple[int, int]) -> Camera:
    """Return a camera at a fixed `position`, without roll, that is aimed at `targets` [frame_count, 3]."""
    backward = normalize_vectors(position - targets)
    right = normalize_vectors(np.cross((0, 0, 1), backward))
    rotations = quat.from_matrix(np.stack([right, np.cross(backward, right), backward], axis=-1))
    return Camera(np.tile(position, (len(targets), 1)), rotations, focal_mm, size)


def render_frames(actors: list[Actor], camera: Camera, room: Room) -> Iterator[Array]:
    """Yield an 8-bit RGB image for each frame of `camera`, which may rotate but not translate."""
    width, height = camera.size
    focal_px = camera.focal_mm / SENSOR_WIDTH_MM * max(camera.size)
    pixel_x, pixel_y = np.meshgrid(np.arange(width) + 0.5 - width / 2, np.arange(height) + 0.5 - height / 2)
    rays = np.stack([pixel_x, pixel_y, np.full_like(pixel_x, focal_px)], axis=-1).astype(np.float32)
    camera_axes = (quat.to_matrix(camera.rotation) * BLENDER_CAMERA_AXIS_SIGNS).astype(np.float32)
    colors, background = np.concatenate([avatar.colors for avatar, _ in actors]), np.empty(0)
    for frame_index, position in enumerate(camera.position.astype(np.float32)):
        view = _View(position, camera_axes[frame_index], focal_px, camera.size)
        if frame_index == 0 or (view.axes != camera_axes[frame_index - 1]).any():
            background = room.render_background(position, rays @ view.axes.T)
        point_clouds = [
            avatar.apply_pose(motion.positions[frame_index], quat.to_matrix(motion.world_rotations[frame_index]))
            for avatar, motion in actors
        ]
        points, normals = map(np.concatenate, zip(*point_clouds, strict=True))
        image = _add_floor_shadow(background, points[::SHADOW_POINT_STRIDE], view, room.light_direction)
        _draw_points(image, points, normals, colors, view, room.light_direction)
        yield cv2.GaussianBlur(image, (3, 3), 0.6)


def _generate_texture(width: int, height: int, patch_count: int, contrast: float, rng: np.random.Generator) -> Array:
    """Return an RGB image of random rectangles. `contrast` is the standard deviation of their brightness."""
    base_color = rng.uniform(110, 200) + rng.normal(0, 12, 3)
    image = np.full((height, width, 3), base_color, np.float32)
    patches = rng.integers(0, (width, height, PATCH_SIZE_RANGE_PX, PATCH_SIZE_RANGE_PX), (patch_count, 4))
    patches[:, 2:] += MIN_PATCH_SIZE_PX
    for x, y, patch_width, patch_height in patches.tolist():
        color = base_color + rng.normal(0, contrast) + rng.normal(0, contrast / 3, 3)
        image[y : y + patch_height, x : x + patch_width] = color
    return cv2.GaussianBlur(image, (0, 0), 0.8).clip(0, 255).astype(np.uint8)


def _add_floor_shadow(background: Array, points: Array, view: _View, light_direction: Array) -> Array:
    floor_points = points - points[:, 2:] * (light_direction / max(light_direction[2], 0.5))
    shadow = np.zeros(background.shape[:2], np.uint8)
    shadow.flat[view.project_points(floor_points)[1]] = SHADOW_OPACITY
    shadow = cv2.blur(cv2.dilate(shadow, None), (7, 7))
    return cv2.multiply(background, cv2.merge([255 - shadow] * 3), scale=1 / 255)


def _draw_points(
    image: Array, points: Array, normals: Array, colors: Array, view: _View, light_direction: Array
) -> None:
    """Draw each front-facing point as one pixel of `image`, from back to front."""
    front_indices = np.flatnonzero(np.einsum("pa,pa->p", normals, view.position - points) > BACK_FACE_THRESHOLD_M)
    visible_indices, pixel_indices, depths = view.project_points(points[front_indices])
    order = np.argsort((depths * -DEPTH_STEPS_PER_M).astype(np.int16), kind="stable")
    point_indices = front_indices[visible_indices[order]]
    diffuse = DIFFUSE_INTENSITY * (normals[point_indices] @ light_direction).clip(0)
    intensities = AMBIENT_INTENSITY + diffuse - HEADLIGHT_INTENSITY * normals[point_indices] @ view.axes[:, 2]
    image.reshape(-1, 3)[pixel_indices[order]] = (colors[point_indices] * intensities[:, None]).clip(0, 255)
