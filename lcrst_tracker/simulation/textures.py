"""Seeded textures for synthetic scenes: uint8 BGR, or BGRA if they are not rectangular."""

import cv2
import numpy as np

TEXTURE_SIZE = 192  # pixels per side of an object's texture
ROOM_FLOOR_ROW = 390  # where the floor begins, in a room texture that is 480 pixels high

_MARKING_GRID_SIZE = 3  # an object has one marking in each cell of a square grid
_MARKING_COUNT = _MARKING_GRID_SIZE**2

_ROOM_HEIGHT = 480  # pixels, before it is resized
_SHELF_ROWS = (110, 230, 350)
_BOOK_GAP_PROBABILITY = 0.15
_PLANK_HEIGHT = 18  # pixels
_WALL_COLOR = (206, 214, 218)
_BOOK_TITLE_COLOR = (205, 210, 212)
_SHELF_COLOR = (84, 112, 146)
_SHELF_SHADOW_COLOR = (172, 180, 186)
_PLANK_JOINT_COLOR = (78, 98, 122)
_STONE_COLOR = (196, 192, 188)

Color = tuple[int, ...]  # BGR


def make_object_texture(seed: int) -> np.ndarray:
    """Return a brightly colored, rounded square with polygonal markings. BGRA."""
    return make_distractor_texture(seed, similarity=1.0)


def make_distractor_texture(seed: int, similarity: float = 1 / 3, variant: int = 0) -> np.ndarray:
    """Return an object with the outline and colors of `make_object_texture(seed)`. BGRA.

    Args:
        similarity: the fraction of the markings that are the same.
        variant: seeds the other markings.
    """
    object_rng = np.random.default_rng([seed, 0])
    variant_rng = np.random.default_rng([seed, 1, variant])
    hue = 12 + 47 * seed
    marking_colors = [convert_hsv_to_bgr(hue + 90, 210, 150), (245, 245, 245), (45, 35, 35)]
    image = np.full((TEXTURE_SIZE, TEXTURE_SIZE, 3), convert_hsv_to_bgr(hue, 200, 235), np.uint8)

    color_count = len(marking_colors)
    changed_cells = variant_rng.permutation(_MARKING_COUNT)[round(similarity * _MARKING_COUNT) :]
    for cell_index in range(_MARKING_COUNT):
        color_index, shape_samples = object_rng.integers(color_count), object_rng.random(4)
        if cell_index in changed_cells:
            color_index = (color_index + variant_rng.integers(1, color_count)) % color_count
            shape_samples = variant_rng.random(4)
        _draw_marking(image, cell_index, shape_samples, marking_colors[color_index])

    y, x = np.abs(np.mgrid[:TEXTURE_SIZE, :TEXTURE_SIZE] * 2 / (TEXTURE_SIZE - 1) - 1)
    superellipse_radius = (x**6 + y**6) ** (1 / 6)  # 1 on the outline
    edge_shading = 1 - 0.45 * superellipse_radius**14
    noise = _make_smooth_noise(object_rng, TEXTURE_SIZE, TEXTURE_SIZE, period=6)
    alpha = np.clip((1 - superellipse_radius) * TEXTURE_SIZE * 128, 0, 255).astype(np.uint8)
    return np.dstack([_apply_shading(image, edge_shading * (1 + 0.05 * noise)), alpha])


def make_room_texture(seed: int, size: tuple[int, int] = (640, 480)) -> np.ndarray:
    """Return a wall of bookshelves above a wooden floor. `size` is (width, height). BGR."""
    rng = np.random.default_rng([seed, 2])
    output_width, output_height = size
    width = max(round(_ROOM_HEIGHT * output_width / output_height), 1)
    image = np.full((_ROOM_HEIGHT, width, 3), _WALL_COLOR, np.uint8)
    for shelf_row in _SHELF_ROWS:
        _draw_bookshelf(image, shelf_row, rng)
    for plank_row in range(ROOM_FLOOR_ROW, _ROOM_HEIGHT, _PLANK_HEIGHT):
        image[plank_row:] = convert_hsv_to_bgr(15, rng.uniform(80, 105), rng.uniform(150, 180))
        joint_columns = rng.integers(width, size=3)
        image[plank_row] = image[plank_row:, joint_columns] = _PLANK_JOINT_COLOR
    blurred_image = cv2.GaussianBlur(image, (0, 0), sigmaX=0.9)
    shading = 1 + 0.025 * _make_smooth_noise(rng, _ROOM_HEIGHT, width, period=40)
    return cv2.resize(_apply_shading(blurred_image, shading), size)


def make_pillar_texture(seed: int = 0) -> np.ndarray:
    """Return a fluted stone column, for use as an occluder. BGR."""
    rng = np.random.default_rng([seed, 3])
    height, width = 3 * TEXTURE_SIZE, TEXTURE_SIZE
    angles = np.linspace(0, np.pi, width)
    shading = 0.62 + 0.38 * np.sin(angles) + 0.04 * np.cos(14 * angles)
    noise = _make_smooth_noise(rng, height, width, period=5)
    image = np.full((height, width, 3), _STONE_COLOR, np.uint8)
    return _apply_shading(image, shading + 0.025 * noise)


def convert_hsv_to_bgr(hue: float, saturation: float, value: float) -> Color:
    """Convert from OpenCV's 8-bit HSV, in which the hue wraps at 180."""
    hsv_pixel = np.array([[[hue % 180, saturation, value]]], np.uint8)
    return tuple(cv2.cvtColor(hsv_pixel, cv2.COLOR_HSV2BGR)[0, 0].tolist())


def _draw_marking(
    image: np.ndarray, cell_index: int, shape_samples: np.ndarray, color: Color
) -> None:
    """Draw a regular polygon, whose shape is given by four uniform samples from 0 to 1."""
    vertex_sample, rotation_sample, *offset_samples = shape_samples
    vertex_count = 3 + int(vertex_sample**2 * 8)
    cell = np.array(divmod(cell_index, _MARKING_GRID_SIZE))
    center = TEXTURE_SIZE * (0.22 + 0.28 * cell + 0.08 * (np.array(offset_samples) - 0.5))
    radius = 0.135 * TEXTURE_SIZE
    angles = rotation_sample * 2 * np.pi + np.arange(vertex_count) * 2 * np.pi / vertex_count
    vertices = center + radius * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    cv2.fillPoly(image, [vertices.astype(np.int32)], color, cv2.LINE_AA)


def _draw_bookshelf(image: np.ndarray, shelf_row: int, rng: np.random.Generator) -> None:
    left = int(rng.integers(30))
    while left < image.shape[1]:
        book_width, book_height = int(rng.integers(8, 24)), int(rng.integers(48, 92))
        right = left + book_width
        color = convert_hsv_to_bgr(rng.uniform(0, 180), rng.uniform(25, 95), rng.uniform(105, 200))
        cv2.rectangle(image, (left, shelf_row - book_height), (right, shelf_row), color, cv2.FILLED)
        title_row = shelf_row - int(book_height * rng.uniform(0.5, 0.85))
        cv2.line(image, (left + 3, title_row), (right - 3, title_row), _BOOK_TITLE_COLOR, 2)
        left = right + 2
        if rng.random() < _BOOK_GAP_PROBABILITY:
            left += int(rng.integers(25, 90))
    image[shelf_row : shelf_row + 8] = _SHELF_COLOR
    image[shelf_row + 8 : shelf_row + 12] = _SHELF_SHADOW_COLOR


def _make_smooth_noise(
    rng: np.random.Generator, height: int, width: int, period: int
) -> np.ndarray:
    """Return (height, width) Gaussian noise that is interpolated over `period` pixels."""
    coarse_noise = rng.standard_normal((height // period + 2, width // period + 2))
    return cv2.resize(coarse_noise, (width, height), interpolation=cv2.INTER_CUBIC)


def _apply_shading(image: np.ndarray, gain: np.ndarray) -> np.ndarray:
    return (image * gain[..., None]).clip(0, 255).astype(np.uint8)
