"""A random articulated 3D model of a person who walks or rides."""

import numpy as np

from .figure_primitives import FigureKind, FigureModel, Primitive, compute_joint_positions
from .textures import Rng, sample_color


class PersonModel(FigureModel):
    def __init__(self, rng: Rng, kind: FigureKind) -> None:
        self._kind = kind
        self._annotates_limbs = kind in (FigureKind.PERSON, FigureKind.RIDER)
        self._annotates_torso = kind is not FigureKind.HEAD
        self._annotates_head = kind is not FigureKind.TORSO

        self._shirt_color = sample_color(rng)
        self._trouser_color = sample_color(rng)
        self._shoe_color = sample_color(rng)
        self._accessory_color = sample_color(rng)
        self._vehicle_color = sample_color(rng)
        if rng.random() < 0.2:
            self._trouser_color = self._shirt_color
        else:
            self._trouser_color *= rng.uniform(0.3, 1)
        self._skin_color = np.array([140, 165, 215]) * rng.uniform(0.35, 1.1)
        if rng.random() < 0.8:
            self._hair_color = np.array([40, 50, 65]) * rng.uniform(0.3, 2.2)
        else:
            self._hair_color = sample_color(rng)
        self._forearm_color = self._skin_color if rng.random() < 0.3 else self._shirt_color
        self._shin_color = self._skin_color if rng.random() < 0.3 else self._trouser_color

        has_large_motion = kind is FigureKind.RIDER or rng.random() < 0.25
        self._swing_amplitude = rng.uniform(0.05, 1.1 if has_large_motion else 0.5)
        self._width_scale = rng.uniform(0.85, 1.35)
        # Rows: upper joint, lower joint, abduction. Columns: two legs, then two arms.
        self._joint_amplitudes = rng.normal(0, 0.6 if has_large_motion else 0.08, (3, 4))
        self._lean_angle = rng.uniform(0, 0.8 if has_large_motion else 0.0)
        self._has_backpack, self._has_coat, self._rides_board = rng.random(3) < 0.3
        print_count = rng.integers(5)
        print_centers = rng.uniform((-0.14, -0.55, -0.14), (0.14, 0, 0.14), (print_count, 1, 3))
        self._shirt_prints = print_centers + rng.normal(0, 0.04, (print_count, 2, 3))

    def make_primitives(self, phase: float) -> list[Primitive]:
        lean = self._lean_angle * (1 + 0.5 * np.sin(0.4 * phase))
        up = np.array([np.sin(lean), -np.cos(lean), 0])
        head_center = 0.8 * up
        primitives = []
        for side_index, side_sign in enumerate((-1, 1)):
            outward = np.array([0, 0, side_sign * self._width_scale])
            swing = self._swing_amplitude * np.sin(phase) * side_sign
            primitives += self._make_leg(phase, side_index, swing, hip=0.08 * outward)
            shoulder = 0.55 * up + 0.2 * outward
            primitives += self._make_arm(phase, side_index, side_sign, swing, shoulder)
            primitives.append(self._make_torso_half(up, outward))
            primitives.append(self._make_eye(head_center, side_sign, outward))
        primitives += self._make_head(head_center, up)
        primitives += self._make_accessories(up)
        if self._kind is FigureKind.RIDER:
            primitives += self._make_board() if self._rides_board else self._make_cycle()

        if self._kind is FigureKind.HEAD:
            return _scale_primitives(primitives, scale=3.2, origin=head_center)
        if self._kind is FigureKind.TORSO:
            return _scale_primitives(primitives, scale=1.5, origin=0.25 * up)
        return primitives

    def _make_leg(
        self, phase: float, side_index: int, swing: float, hip: np.ndarray
    ) -> list[Primitive]:
        amplitudes = self._joint_amplitudes[:, side_index]
        hip_bend, knee_bend, abduction = amplitudes * np.cos(0.3 * phase + side_index)
        angles = [swing + hip_bend, swing - abs(knee_bend) - self._swing_amplitude / 2]
        _, knee, ankle = compute_joint_positions(hip, angles, 0.44, abduction / 3)
        toe = np.add(ankle, (0.1, 0.03, 0))
        is_annotated = self._annotates_limbs
        return [
            Primitive([hip, knee], self._trouser_color, 0.09 * self._width_scale, is_annotated),
            Primitive([knee, ankle], self._shin_color, 0.06 * self._width_scale, is_annotated),
            Primitive([ankle, toe], self._shoe_color, 0.04, is_annotated),
        ]

    def _make_arm(
        self, phase: float, side_index: int, side_sign: int, swing: float, shoulder: np.ndarray
    ) -> list[Primitive]:
        amplitudes = self._joint_amplitudes[:, 2 + side_index]
        bends = amplitudes * (0.5 + np.cos(0.4 * phase + side_index)) * 1.5
        shoulder_bend, elbow_bend, abduction = bends
        angles = [shoulder_bend - swing, shoulder_bend - swing + abs(elbow_bend)]
        _, elbow, hand = compute_joint_positions(shoulder, angles, 0.3, side_sign * abs(abduction))
        width_scale, is_annotated = self._width_scale, self._annotates_limbs
        return [
            Primitive([shoulder, elbow], self._shirt_color, 0.055 * width_scale, is_annotated),
            Primitive([elbow, hand], self._forearm_color, 0.042 * width_scale, is_annotated),
            Primitive([hand, hand], self._skin_color, 0.04, is_annotated),
        ]

    def _make_torso_half(self, up: np.ndarray, outward: np.ndarray) -> Primitive:
        hem_height = -0.25 if self._has_coat else 0.05
        ends = [hem_height * up + 0.07 * outward, 0.5 * up + 0.08 * outward]
        return Primitive(ends, self._shirt_color, 0.125 * self._width_scale, self._annotates_torso)

    def _make_eye(self, head_center: np.ndarray, side_sign: int, outward: np.ndarray) -> Primitive:
        eye = np.add(head_center, (0.1, -0.02, 0.045 * side_sign))
        ends = [eye, eye + 0.012 * outward]
        return Primitive(ends, 0.3 * self._skin_color, 0.013, self._annotates_head)

    def _make_head(self, center: np.ndarray, up: np.ndarray) -> list[Primitive]:
        skin_color, is_annotated = self._skin_color, self._annotates_head
        neck = [0.6 * up, center - 0.1 * up]
        face = [center - 0.04 * up, center + 0.02 * up]
        hair_center = np.add(center, (-0.03, -0.045, 0))
        mouth = [np.add(center, (0.1, 0.08, z)) for z in (-0.03, 0.03)]
        return [
            Primitive(neck, 0.85 * skin_color, 0.05, self._annotates_limbs),
            Primitive(face, skin_color, 0.1, is_annotated),
            Primitive([hair_center, hair_center], self._hair_color, 0.105, is_annotated),
            Primitive(mouth, 0.6 * skin_color, 0.01, is_annotated),
        ]

    def _make_accessories(self, up: np.ndarray) -> list[Primitive]:
        primitives = [
            Primitive(list(ends), self._accessory_color, 0.035, self._annotates_torso)
            for ends in self._shirt_prints
        ]
        if self._has_backpack:
            ends = [np.add(height * up, (-0.18, 0, 0)) for height in (0.2, 0.42)]
            primitives.append(Primitive(ends, self._accessory_color, 0.11, self._annotates_limbs))
        return primitives

    def _make_board(self) -> list[Primitive]:
        return [Primitive([(-0.6, 0.92, 0), (0.6, 0.9, 0)], self._vehicle_color, 0.06)]

    def _make_cycle(self) -> list[Primitive]:
        """A bicycle, or with thicker tubes a motorcycle."""
        angles = np.linspace(0, 2 * np.pi, 9)
        rim = 0.33 * np.array([(np.cos(angle), np.sin(angle), 0) for angle in angles])
        tire_radius = 0.02 + 0.25 * max(self._width_scale - 1.05, 0)
        primitives = []
        for hub in ((-0.55, 0.7, 0), (0.55, 0.7, 0)):
            for index in range(len(rim) - 1):
                ends = list(hub + rim[index : index + 2])
                primitives.append(Primitive(ends, np.full(3, 35), tire_radius))
            primitives.append(Primitive([hub, (0.2, 0.2, 0)], self._vehicle_color, 2 * tire_radius))
        return primitives


def _scale_primitives(
    primitives: list[Primitive], scale: float, origin: np.ndarray
) -> list[Primitive]:
    return [
        primitive._replace(
            points=list(scale * (primitive.points - origin)), radius=scale * primitive.radius
        )
        for primitive in primitives
    ]
