"""Short synthetic clips: the crops that a tracker with realistic errors would pass to the refiner.

A clip's first crop is the initial template. Boxes are as in `crop_geometry`.
"""

from typing import NamedTuple

import numpy as np

from .crop_geometry import compute_log_aspect, convert_to_crop_units, get_box_size
from .noise_models import BoxErrorModel, SensorModel
from .synthetic_objects import AssetLibrary
from .synthetic_scene import SyntheticScene
from .textures import Rng

_GAP_PROBABILITIES = (0.0, 0.8, 0.1, 0.2)  # of a long gap in time before each crop
CLIP_LENGTH = len(_GAP_PROBABILITIES)
UNKNOWN_VISIBILITY = -1.0
_MIN_VISIBLE_FRACTION = 0.2  # at or below this, a crop counts as showing no object


class LabeledCrop(NamedTuple):
    """The refiner's input for one frame, and its training targets. Edges are in crop units."""

    pixels: np.ndarray  # uint8 BGR, (CROP_SIZE, CROP_SIZE, 3)
    log_aspect: float  # log(width / height) of the tracker's box
    template_edges: np.ndarray  # the refined box, with which this crop becomes a template
    true_edges: np.ndarray  # of the object that the tracker is on
    mask: np.ndarray  # (GRID_SIZE, GRID_SIZE), 0 to 255
    has_true_edges: bool  # whether `true_edges` is supervised
    matches_initial_template: bool  # it shows the object of the first crop
    matches_recent_template: bool  # it shows the object of the previous crop
    visible_fraction: float  # of the first crop's object, or else `UNKNOWN_VISIBILITY`


class ClipGenerator:
    """Composes random clips from `figure_count` figures and `background_count` backgrounds."""

    def __init__(self, rng: Rng, figure_count: int, background_count: int) -> None:
        self._rng = rng
        self._assets = AssetLibrary(rng, figure_count, background_count)

    def generate_clip(self, is_hard: bool) -> list[LabeledCrop]:
        """Return `CLIP_LENGTH` consecutive crops.

        Args:
            is_hard: add recolored copies of the target, walls, and boxes that stay on the
                background while the target moves.
        """
        clip = _ClipSimulation(self._rng, self._assets, is_hard)
        return [clip.simulate_frame(index) for index in range(CLIP_LENGTH)]


class _ClipSimulation:
    """The state of one clip. `_target` is the object that the simulated tracker is on."""

    def __init__(self, rng: Rng, assets: AssetLibrary, is_hard: bool) -> None:
        self._rng = rng
        self._assets = assets
        self._is_hard = is_hard
        self._kind = assets.sample_kind()
        self._initial_target = assets.sample_object(self._kind, position=np.zeros(2))
        self._target = self._initial_target
        # A user's ROI is not exactly tight: the offset of each edge, in widths and heights.
        self._roi_margins = rng.normal(0.01, rng.choice([0.015, 0.05]), 4) * (-1, -1, 1, 1)
        self._box_errors = BoxErrorModel(rng)
        self._sensor = SensorModel(rng)
        self._scene = SyntheticScene(rng, assets, self._kind, self._target, is_hard)
        self._box_stays_on_background = is_hard and rng.random() < 0.25

    def simulate_frame(self, index: int) -> LabeledCrop:
        is_first = index == 0
        is_after_gap = self._rng.random() < _GAP_PROBABILITIES[index]
        previous_target = self._target
        if not is_first:
            self._advance_scene(is_after_gap)
        target = self._target
        self._sensor.update_illumination(is_after_gap or is_first)

        tight_box = target.box
        padded_box = tight_box + self._roi_margins * np.tile(get_box_size(tight_box), 2)
        true_box = self._scene.clip_box(padded_box)
        if self._box_stays_on_background and not is_first:
            self._box_errors.add_center_error(-target.velocity / get_box_size(true_box))
        crop_box = self._box_errors.sample_predicted_box(true_box, is_after_gap)
        log_aspect = compute_log_aspect(crop_box)
        crop = self._scene.render_crop(target, crop_box)
        pixels = self._sensor.degrade_crop(crop.pixels, log_aspect)
        refined_box = self._box_errors.sample_refined_box(true_box)

        is_visible = crop.visible_fraction > _MIN_VISIBLE_FRACTION and not target.is_absent
        is_initial_target = target is self._initial_target
        matches_recent_template = is_visible and target is previous_target
        return LabeledCrop(
            pixels=pixels,
            log_aspect=log_aspect,
            template_edges=convert_to_crop_units(refined_box, crop_box),
            true_edges=convert_to_crop_units(true_box, crop_box),
            mask=crop.mask if matches_recent_template else np.zeros_like(crop.mask),
            has_true_edges=matches_recent_template,
            matches_initial_template=is_visible and is_initial_target,
            matches_recent_template=matches_recent_template,
            visible_fraction=crop.visible_fraction if is_initial_target else UNKNOWN_VISIBILITY,
        )

    def _advance_scene(self, is_after_gap: bool) -> None:
        """Move all objects. The tracker may drift to another object, and the scene may change."""
        rng, scene = self._rng, self._scene
        for synthetic_object in (self._target, *scene.neighbors, *scene.occluders):
            synthetic_object.advance_state(is_after_gap)

        drift_probability = 0.22 if is_after_gap else 0.07
        if self._is_hard:
            drift_probability *= 1.4
        has_drifted = rng.random() < drift_probability
        if has_drifted:
            self._target = self._assets.sample_replacement(self._kind, self._target, self._is_hard)

        if self._is_hard and self._target.is_absent and rng.random() < 0.6:
            scene.occluders = []  # the target has left, and its background is unchanged
        elif is_after_gap or (has_drifted and rng.random() < 0.3):
            self._scene = SyntheticScene(
                rng, self._assets, self._kind, self._target, self._is_hard, previous=scene
            )
