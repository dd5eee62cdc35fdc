"""Random 3D models of animals, vehicles and generic objects, and the factory of all models."""

import numpy as np

from .figure_primitives import Decal, FigureKind, FigureModel, Primitive, compute_joint_positions
from .person_model import PersonModel
from .textures import Rng, sample_color

# The faces of a cuboid, as indices of its corners. The bottom is never visible.
_SIDE_FACES = ((0, 1, 3, 2), (4, 6, 7, 5), (0, 2, 6, 4), (1, 5, 7, 3))
_TOP_FACE = (0, 4, 5, 1)
_WINDOW_EXTENT = (0.1, 0.9, 0.1, 0.9)  # minimum and maximum u, then v, on a face


def sample_figure_model(rng: Rng, kind: FigureKind) -> FigureModel:
    """Return a random model of any `kind` but `PATCH`."""
    match kind:
        case FigureKind.ANIMAL:
            return _AnimalModel(rng)
        case FigureKind.VEHICLE:
            return _VehicleModel(rng)
        case FigureKind.GENERIC_OBJECT:
            return _GenericObjectModel(rng)
        case _:
            return PersonModel(rng, kind)


class _AnimalModel(FigureModel):
    """A quadruped or a bird."""

    def __init__(self, rng: Rng) -> None:
        if rng.random() < 0.6:
            self._body_color = sample_color(rng)
        else:
            self._body_color = np.array([70, 105, 140]) * rng.uniform(0.3, 1.5)
        self._face_color = self._body_color if rng.random() < 0.6 else sample_color(rng)
        self._limb_color = self._body_color if rng.random() < 0.6 else sample_color(rng)
        self._half_length = rng.uniform(0.2, 0.5)
        self._body_radius = rng.uniform(0.15, 0.36)
        self._leg_segment_length = rng.uniform(0.05, 0.36)
        self._neck_length = rng.uniform(0.15, 0.5)
        self._swing_amplitude = rng.uniform(0.1, 0.8)
        self._neck_angle = rng.uniform(1.3, 3)
        self._has_wings = rng.random() < 0.25

    def make_primitives(self, phase: float) -> list[Primitive]:
        radius = self._body_radius
        front = np.array([self._half_length, -0.1, 0])
        rear = np.array([-self._half_length, -0.1, 0])
        neck_angles = [self._neck_angle + 0.4 * np.sin(phase / 2), 1.2]
        _, head, nose = compute_joint_positions(front, neck_angles, self._neck_length)
        tail_angle = -1.4 + self._swing_amplitude * np.sin(phase)
        tail = compute_joint_positions(rear, [tail_angle], radius + self._neck_length / 2)
        primitives = [
            Primitive([front, rear], self._body_color, radius),
            Primitive([front, head], self._body_color, 0.45 * radius),
            Primitive([head, (head + nose) / 2], self._face_color, 0.45 * radius),
            Primitive(tail, self._face_color, 0.04),
        ]
        attachments = [(front, -1), (front, 1), (rear, 1), (rear, -1)]
        for index, (body_end, side_sign) in enumerate(attachments):
            if self._has_wings:
                tip = (0, 0.8 * np.sin(phase), side_sign * (0.5 + 0.5 * abs(np.cos(phase))))
                primitives.append(Primitive([body_end, (front + rear) / 2, tip], self._limb_color))
            else:
                hip = np.add(body_end, (0, 0.6 * radius, 0.5 * side_sign * radius))
                primitives += self._make_leg(phase + 1.6 * index, hip)
        return primitives

    def _make_leg(self, phase: float, hip: np.ndarray) -> list[Primitive]:
        swing = self._swing_amplitude * np.sin(phase)
        angles = [swing, swing - self._swing_amplitude / 2]
        _, knee, foot = compute_joint_positions(hip, angles, self._leg_segment_length)
        return [
            Primitive([hip, knee], self._body_color, self._body_radius / 3),
            Primitive([knee, foot], self._limb_color, self._body_radius / 5),
        ]


class _VehicleModel(FigureModel):
    """A rigid body and cabin, usually with wheels and lamps."""

    def __init__(self, rng: Rng) -> None:
        body_color = sample_color(rng)
        window_color = rng.uniform(15, 110) * np.array([1.1, 1.05, 1])
        half_length, half_width = rng.uniform(0.75, 1.1), rng.uniform(0.3, 0.45)
        half_height, cabin_half_height = rng.uniform(0.1, 0.2), rng.uniform(0.08, 0.22)
        cabin_half_length = half_length * rng.uniform(0.4, 1.0)
        body_half_size = (half_length, half_height, half_width)
        self._primitives = _make_cuboid(rng, (0, 0.1, 0), body_half_size, body_color, taper=0.95)

        cabin_x = rng.uniform(-1, 0.3) * (half_length - cabin_half_length)
        cabin_color = body_color if rng.random() < 0.8 else sample_color(rng)
        self._primitives += _make_cuboid(
            rng,
            center=(cabin_x, 0.1 - half_height - cabin_half_height, 0),
            half_size=(cabin_half_length, cabin_half_height, 0.95 * half_width),
            color=cabin_color,
            taper=rng.uniform(0.55, 1),
            window_color=window_color,
        )
        if rng.random() < 0.8:
            self._primitives += _make_wheels_and_lamps(half_length, half_height, half_width)

    def make_primitives(self, phase: float) -> list[Primitive]:
        return self._primitives


class _GenericObjectModel(FigureModel):
    """Capsules of decreasing radius, which may deform, and sometimes a cuboid."""

    def __init__(self, rng: Rng) -> None:
        self._colors = [sample_color(rng) for _ in range(rng.integers(1, 4))]
        self._deformation_amplitude = rng.choice([0, 0, 0.15])
        capsule_count = rng.integers(1, 9)
        self._cuboid = []
        if rng.random() < 0.45:
            half_size = tuple(rng.uniform(0.2, 0.7, 3))
            taper = rng.uniform(0.6, 1)
            self._cuboid = _make_cuboid(rng, (0, 0, 0), half_size, self._colors[0], taper)
            capsule_count //= 4
        self._capsule_ends = rng.normal(0, 0.28, (capsule_count, 2, 3))
        self._phase_offsets = 9 * rng.normal(0, 0.28, (capsule_count, 2, 3))
        self._radii = rng.uniform(0.3, 0.65) * rng.uniform(0.5, 0.9) ** np.arange(capsule_count)

    def make_primitives(self, phase: float) -> list[Primitive]:
        deformation = self._deformation_amplitude * np.sin(phase + self._phase_offsets)
        capsules = [
            Primitive(list(ends), self._colors[index % len(self._colors)], self._radii[index])
            for index, ends in enumerate(self._capsule_ends + deformation)
        ]
        return self._cuboid + capsules


def _make_cuboid(
    rng: Rng,
    center: tuple,
    half_size: tuple,
    color: np.ndarray,
    taper: float,
    window_color: np.ndarray | None = None,
) -> list[Primitive]:
    """The top is `taper` times as long as the base. Faces have windows, or else random decals."""
    signs = np.array([(x, y, z) for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)], float)
    signs[signs[:, 1] < 0] *= (taper, 1, (1 + taper) / 2)
    corners = center + signs * half_size
    primitives = []
    for face in (*_SIDE_FACES, _TOP_FACE):
        face_corners = corners[list(face)]
        decals = [
            _make_decal(face_corners, np.sort(rng.random((2, 2))).ravel(), sample_color(rng))
            for _ in range(rng.integers(4))
        ]
        if window_color is not None:
            window = _make_decal(face_corners, _WINDOW_EXTENT, window_color)
            decals = [] if face == _TOP_FACE else [window]
        primitives.append(Primitive(list(face_corners), color, decals=tuple(decals)))
    return primitives


def _make_decal(face_corners: np.ndarray, extent: np.ndarray | tuple, color: np.ndarray) -> Decal:
    """Map the rectangle (min u, max u, min v, max v) onto a face, by bilinear interpolation."""
    min_u, max_u, min_v, max_v = extent
    u = np.array([min_u, max_u, max_u, min_u])[:, None]
    v = np.array([min_v, min_v, max_v, max_v])[:, None]
    corner_00, corner_10, corner_11, corner_01 = face_corners
    first_edge = corner_00 + u * (corner_10 - corner_00)
    second_edge = corner_01 + u * (corner_11 - corner_01)
    return Decal(first_edge * (1 - v) + second_edge * v, color)


def _make_wheels_and_lamps(
    half_length: float, half_height: float, half_width: float
) -> list[Primitive]:
    headlamp_color, tail_lamp_color = np.array([230, 235, 240]), np.array([30, 30, 170])
    primitives = []
    for x_sign, lamp_color in ((1, headlamp_color), (-1, tail_lamp_color)):
        for z in (-half_width, half_width):
            hub = (0.62 * x_sign * half_length, 0.1 + half_height, 0.8 * z)
            lamp = (x_sign * half_length, 0.05, 0.75 * z)
            primitives.append(Primitive([hub, hub], np.full(3, 25), 0.13))
            primitives.append(Primitive([lamp, lamp], lamp_color, 0.045))
    return primitives
