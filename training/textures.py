"""Random colors, textures and backgrounds with approximately the statistics of photographs."""

import colorsys

import cv2
import numpy as np

BACKGROUND_SIZE = 320  # pixels per side

Rng = np.random.Generator

_COMMON_HUES = (0.07, 0.1, 0.25, 0.6)  # two browns, green and blue
_NOISE_PERIODS = (1.5, 3, 6, 12, 24, 48)  # pixels


def sample_color(rng: Rng) -> np.ndarray:
    """Return BGR from 0 to 255. Most colors are unsaturated, and many are nearly black or white."""
    saturation = rng.beta(0.7, 3.0) if rng.random() < 0.75 else rng.uniform(0.4, 0.95)
    hue = rng.random() if rng.random() < 0.5 else rng.choice(_COMMON_HUES)
    value = 0.05 + 0.93 * rng.beta(0.9, 1.0)
    red, green, blue = colorsys.hsv_to_rgb(hue, saturation, value)
    return 255 * np.array([blue, green, red])


def make_fractal_noise(rng: Rng, height: int, width: int, stretch_x: float = 1.0) -> np.ndarray:
    """Return (height, width) noise with zero mean, unit variance and a random spectral slope."""
    slope = rng.uniform(-0.2, 0.9)
    noise = np.zeros((height, width), np.float32)
    for period in _NOISE_PERIODS:
        shape = int(height / period) + 2, int(width / period / stretch_x) + 2
        octave = rng.standard_normal(shape, np.float32) * np.float32(period**slope)
        noise += cv2.resize(octave, (width, height), interpolation=cv2.INTER_LINEAR)
    return (noise - noise.mean()) / (noise.std() + 1e-6)


def make_texture(rng: Rng, height: int, width: int, base_color: np.ndarray) -> np.ndarray:
    """Return a uniform, mottled, striped or tiled texture: float BGR, (height, width, 3)."""
    pattern_selector = rng.random()
    stretch_x = rng.choice([1, 1, 1, 4, 0.3])
    shading = make_fractal_noise(rng, height, width, stretch_x)[..., None]
    second_color = base_color + rng.uniform(0.1, 1) * (sample_color(rng) - base_color)
    second_weight: np.ndarray | float = 0.0
    if pattern_selector < 0.35:
        noise = make_fractal_noise(rng, height, width, stretch_x)
        second_weight = np.clip(noise * rng.uniform(0.3, 3), 0, 1)[..., None]
    elif pattern_selector < 0.55:
        second_weight = _make_tile_mask(rng, height, width)[..., None]
    colors = base_color + second_weight * (second_color - base_color)
    return colors * (1 + rng.exponential(0.08) * shading)


def make_background(rng: Rng) -> np.ndarray:
    """Return a square uint8 BGR image of overlapping shapes at all scales, often above a ground."""
    size = BACKGROUND_SIZE
    palette = [sample_color(rng) for _ in range(rng.integers(2, 9))]
    canvas = make_texture(rng, size, size, _sample_palette_color(rng, palette))
    for _ in range(rng.integers(0, 12)):
        _draw_textured_region(rng, canvas, palette)

    image = np.clip(canvas, 0, 255).astype(np.uint8)
    shape_count = int(np.exp(rng.uniform(1, 6.3)))
    for _ in range(shape_count):
        _draw_flat_shape(rng, image, palette)

    canvas = image.astype(np.float32)
    if rng.random() < 0.5:
        horizon = rng.integers(size // 3, 2 * size // 3)
        opacity = rng.uniform(0.7, 1)
        ground = make_texture(rng, size - horizon, size, _sample_palette_color(rng, palette))
        canvas[horizon:] += opacity * (ground - canvas[horizon:])
    canvas *= 1 + rng.uniform(0.02, 0.15) * make_fractal_noise(rng, size, size)[..., None]
    return cv2.GaussianBlur(np.clip(canvas, 0, 255).astype(np.uint8), (0, 0), rng.uniform(0.4, 1.0))


def _make_tile_mask(rng: Rng, height: int, width: int) -> np.ndarray:
    """A duty cycle above 1 along one axis turns the tiles into stripes."""
    y, x = np.ogrid[:height, :width]
    shear = rng.normal(0, 0.2)
    period_x, period_y = rng.uniform(4, 30, 2)
    duty_cycle_x, duty_cycle_y = rng.uniform(0.2, 1.2, 2)
    return ((x / period_x) % 1 < duty_cycle_x) & (((y + shear * x) / period_y) % 1 < duty_cycle_y)


def _sample_palette_color(rng: Rng, palette: list[np.ndarray]) -> np.ndarray:
    color = palette[rng.integers(len(palette))] if rng.random() < 0.8 else sample_color(rng)
    return np.clip(color * rng.uniform(0.6, 1.3) + rng.normal(0, 4, 3), 0, 255)


def _draw_textured_region(rng: Rng, canvas: np.ndarray, palette: list[np.ndarray]) -> None:
    """Draw a rectangle, or an irregular part of one."""
    width, height = np.exp(rng.uniform(np.log(25), np.log(BACKGROUND_SIZE), 2)).astype(int)
    x = rng.integers(BACKGROUND_SIZE - width + 1)
    y = rng.integers(BACKGROUND_SIZE - height + 1)
    texture = make_texture(rng, height, width, _sample_palette_color(rng, palette))
    noise = make_fractal_noise(rng, height, width)
    is_irregular = rng.random() < 0.35
    mask = noise > (0 if is_irregular else -np.inf)
    canvas[y : y + height, x : x + width][mask] = texture[mask]


def _draw_flat_shape(rng: Rng, image: np.ndarray, palette: list[np.ndarray]) -> None:
    """Draw a line, a rectangle or a convex polygon, whose size follows a power law."""
    center = rng.uniform(0, BACKGROUND_SIZE, 2)
    size = 2 / rng.uniform(0.002, 1) ** 0.5
    shape_selector = rng.random()
    if shape_selector < 0.25:
        angle = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)]) + rng.normal(0, 0.05)
        half_line = 9 * size * np.array([np.cos(angle), np.sin(angle)])
        start = tuple((center - half_line).astype(int).tolist())
        end = tuple((center + half_line).astype(int).tolist())
        color = _sample_palette_color(rng, palette).tolist()
        cv2.line(image, start, end, color, int(rng.integers(1, 5)), cv2.LINE_AA)
        return
    rectangle = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * rng.uniform(0.3, 1.5, 2)
    corners = rectangle if shape_selector < 0.55 else rng.normal(size=(6, 2))
    hull = cv2.convexHull((center + size * corners).astype(np.int32))
    cv2.fillConvexPoly(image, hull, _sample_palette_color(rng, palette).tolist(), cv2.LINE_AA)
