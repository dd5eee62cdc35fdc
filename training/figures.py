"""Renders random figures in several consecutive poses.

A figure's 3D primitives are drawn from back to front. So its contour changes and its parts occlude
each other when it rotates, as those of real objects do.
"""

from typing import NamedTuple

import cv2
import numpy as np

from .figure_models import sample_figure_model
from .figure_primitives import FigureKind, Primitive
from .textures import Rng, make_background, make_fractal_noise

POSE_COUNT = 10
RENDER_SIZE = 96  # pixels per side

_PIXELS_PER_UNIT = 0.36 * RENDER_SIZE
_SUBPIXEL_BITS = 4  # of the coordinates that are passed to OpenCV
_MIN_MASK_PIXELS = 12  # if the annotated parts cover fewer, the whole figure is annotated


class RenderedPose(NamedTuple):
    pixels: np.ndarray  # uint8 BGRA, with premultiplied alpha
    mask: np.ndarray  # uint8: 255 on the annotated parts
    hull: np.ndarray  # (N, 2): the convex hull of the mask, as x and y


class _Shading(NamedTuple):
    light: np.ndarray  # (3,): the direction of the light, scaled by its strength
    gain_map: np.ndarray  # (RENDER_SIZE, RENDER_SIZE, 1): multiplicative texture
    offset_map: np.ndarray  # of the same shape: additive highlights


def render_figure(rng: Rng, kind: FigureKind) -> list[RenderedPose]:
    """Return `POSE_COUNT` consecutive poses of a new random figure."""
    if kind is FigureKind.PATCH:
        return [_render_background_patch(rng)] * POSE_COUNT
    model = sample_figure_model(rng, kind)
    yaw = rng.uniform(0, 2 * np.pi)
    yaw_step = rng.normal(0, rng.choice([0.03, 0.12, 0.25]))
    pitch = rng.uniform(0, 0.25) if rng.random() < 0.7 else rng.uniform(0.2, 1.0)
    phase = rng.uniform(0, 7)
    phase_step = rng.uniform(0.1, 1.0)
    shading = _sample_shading(rng)
    poses = []
    for index in range(POSE_COUNT):
        primitives = model.make_primitives(phase + phase_step * index)
        poses.append(_render_pose(primitives, yaw + yaw_step * index, pitch, shading))
    return poses


def _sample_shading(rng: Rng) -> _Shading:
    light = rng.normal(size=3) * rng.uniform(0.05, 0.3)
    gain_map = 1 + rng.uniform(0.02, 0.2) * make_fractal_noise(rng, RENDER_SIZE, RENDER_SIZE)
    offset_map = rng.exponential(5) * make_fractal_noise(rng, RENDER_SIZE, RENDER_SIZE)
    return _Shading(light, gain_map[..., None], offset_map[..., None])


def _render_pose(
    primitives: list[Primitive], yaw: float, pitch: float, shading: _Shading
) -> RenderedPose:
    pitch_rotation, _ = cv2.Rodrigues(np.array([pitch, 0, 0]))
    yaw_rotation, _ = cv2.Rodrigues(np.array([0, yaw, 0]))
    rotation = pitch_rotation @ yaw_rotation
    image = np.zeros((RENDER_SIZE, RENDER_SIZE, 4), np.uint8)
    mask = np.zeros((RENDER_SIZE, RENDER_SIZE), np.uint8)
    rotated_primitives = [_rotate_primitive(primitive, rotation) for primitive in primitives]
    for primitive in sorted(rotated_primitives, key=_compute_mean_depth, reverse=True):
        draw_primitive = _draw_capsule if primitive.radius else _draw_polygon
        draw_primitive(image, mask, primitive, shading.light)

    alpha = image[..., 3:]
    colors = image[..., :3] * shading.gain_map + shading.offset_map * (alpha / 255)
    image[..., :3] = np.clip(colors, 0, alpha)
    if np.count_nonzero(mask) < _MIN_MASK_PIXELS:
        mask = np.ascontiguousarray(alpha[..., 0])
    return RenderedPose(image, mask, _compute_hull(mask))


def _rotate_primitive(primitive: Primitive, rotation: np.ndarray) -> Primitive:
    decals = tuple(decal._replace(points=decal.points @ rotation.T) for decal in primitive.decals)
    return primitive._replace(points=np.array(primitive.points) @ rotation.T, decals=decals)


def _compute_mean_depth(primitive: Primitive) -> float:
    return primitive.points[:, 2].mean()


def _draw_capsule(
    image: np.ndarray, mask: np.ndarray, capsule: Primitive, light: np.ndarray
) -> None:
    ends = _project_points(capsule.points)
    thickness = max(round(2 * capsule.radius * _PIXELS_PER_UNIT), 1)
    shadow_color = _make_opaque_color(capsule.color, gain=0.8)
    mask_value = 255 if capsule.is_annotated else 0
    cv2.line(image, *ends.tolist(), shadow_color, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
    cv2.line(mask, *ends.tolist(), mask_value, thickness, cv2.LINE_8, _SUBPIXEL_BITS)
    if thickness > 2:  # a narrower, brighter line on the side of the light
        lit_ends = ends + (light[:2] * thickness * 8).astype(int)
        lit_color = _make_opaque_color(capsule.color, gain=1)
        lit_thickness = thickness * 6 // 10
        cv2.line(image, *lit_ends.tolist(), lit_color, lit_thickness, cv2.LINE_AA, _SUBPIXEL_BITS)


def _draw_polygon(
    image: np.ndarray, mask: np.ndarray, polygon: Primitive, light: np.ndarray
) -> None:
    points = polygon.points
    normal = np.cross(points[1] - points[0], points[2] - points[0])
    gain = 0.9 + float(light @ normal) / (np.linalg.norm(normal) + 1e-9)
    for shape in (polygon, *polygon.decals):
        color = _make_opaque_color(shape.color, gain)
        cv2.fillConvexPoly(image, _project_points(shape.points), color, cv2.LINE_AA, _SUBPIXEL_BITS)
    mask_value = 255 if polygon.is_annotated else 0
    cv2.fillConvexPoly(mask, _project_points(points), mask_value, cv2.LINE_8, _SUBPIXEL_BITS)


def _project_points(points: np.ndarray) -> np.ndarray:
    """Project (N, 3) points orthographically, to fixed-point pixel coordinates."""
    pixels = points[:, :2] * _PIXELS_PER_UNIT + RENDER_SIZE / 2
    return (pixels * 2**_SUBPIXEL_BITS).astype(np.int32)


def _make_opaque_color(color: np.ndarray, gain: float) -> list[float]:
    return [*(color * gain).tolist(), 255]


def _compute_hull(mask: np.ndarray) -> np.ndarray:
    """Return the convex hull, moved outward from the pixel centers to the pixel edges."""
    hull = cv2.convexHull(cv2.findNonZero(mask))[:, 0].astype(np.float32)
    return hull + 0.5 * np.sign(hull - hull.mean(0))


def _render_background_patch(rng: Rng) -> RenderedPose:
    """Return an opaque image, in which a central rectangle is annotated."""
    region = make_background(rng)[:160, :160]
    image = cv2.resize(region, (RENDER_SIZE, RENDER_SIZE), interpolation=cv2.INTER_AREA)
    half_height, half_width = rng.integers(14, 30, 2)
    center = RENDER_SIZE // 2
    mask = np.zeros((RENDER_SIZE, RENDER_SIZE), np.uint8)
    rows = slice(center - half_height, center + half_height)
    columns = slice(center - half_width, center + half_width)
    mask[rows, columns] = 255
    return RenderedPose(cv2.cvtColor(image, cv2.COLOR_BGR2BGRA), mask, _compute_hull(mask))
