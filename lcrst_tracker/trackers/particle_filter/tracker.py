"""The tracker of the LCRST and PSC papers: a particle filter over affine boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...core.box import Box
from ...core.estimate import Estimate, State
from ...features.affine_box import AffineBox
from ...features.frame_sampler import CellGrid, FrameSampler
from ...features.patch_batch import PatchBatch
from ...inference.batching import InferenceTask, make_completed_task
from ..appearance.base import AppearanceModel, sample_negatives, sample_positives
from ..base import Proposal, Tracker, TrackerInputs
from ..motion import ConstantVelocityModel
from ..settings import GaussianSettings

_GRID_CELLS_PER_SIDE = 8
_NEGATIVES_PER_UPDATE = 8
# The standard deviation of position in the second and third rounds, relative to the first.
_SECOND_ROUND_STD_FACTOR, _THIRD_ROUND_STD_FACTOR = 0.2, 0.04
_MAX_HARD_NEGATIVE_IOU = 0.3  # with the target, and with each other hard negative
_MIN_PARTICLE_WEIGHT = 1e-9
_FIXED_SHAPE_STD = (0.0, 0.0, 0.0, 0.0)


class _RankedParticles(NamedTuple):
    """Particles in descending order of score, without those that the model discarded."""

    boxes: list[AffineBox]
    scores: np.ndarray
    best_reconstruction_score: float


@dataclass
class _ParticleFilterState:
    rng: np.random.Generator
    grid: CellGrid
    motion: ConstantVelocityModel
    frame_count: int = 0  # since initialization


@dataclass(frozen=True)
class _ParticleProposal(Proposal):
    sampler: FrameSampler
    motion: ConstantVelocityModel  # updated with the proposed box
    first_round_boxes: list[AffineBox]  # ranked; the source of hard negatives


class ParticleFilterTracker(Tracker):
    """Reports the best particles as the target whatever they show, so it cannot detect loss."""

    def __init__(self, settings: GaussianSettings, appearance_model: AppearanceModel) -> None:
        super().__init__()
        self._settings = settings
        self._appearance_model = appearance_model
        self._state: _ParticleFilterState | None = None

    def _initialize(self, image: np.ndarray, box: Box) -> None:
        initial_box = AffineBox.from_box(box)
        rng = np.random.default_rng(self._settings.seed)
        grid = CellGrid(initial_box, _GRID_CELLS_PER_SIDE)
        self._state = _ParticleFilterState(rng, grid, ConstantVelocityModel(initial_box))
        counts = self._appearance_model.sample_counts
        boxes = sample_positives(initial_box, counts.positive, rng)
        boxes += sample_negatives(initial_box, counts.negative, rng, self._settings.miss)
        samples = PatchBatch(FrameSampler(image, grid), boxes)
        self._appearance_model.initialize_model(samples, counts.positive)

    def _propose(self, inputs: TrackerInputs) -> InferenceTask[Proposal]:
        settings, state = self._settings, self._get_state()
        sampler = FrameSampler(inputs.image, state.grid)
        previous_box = state.motion.box
        sides = np.array([previous_box.width, previous_box.height])
        position_std = settings.shift_spread * previous_box.size / sides
        shape_std = (
            settings.scale_spread,
            settings.aspect_spread,
            settings.angle_spread,
            settings.skew_spread,
        )
        # Few particles cannot cover six dimensions, so position is estimated before shape.
        first_round = self._sample_and_rank(
            sampler,
            mean=previous_box,
            std=(*position_std, *_FIXED_SHAPE_STD),
            count=settings.particles,
            motion_penalty=settings.inertia,
        )
        second_round = self._sample_and_rank(
            sampler,
            mean=first_round.boxes[0],
            std=(*(_SECOND_ROUND_STD_FACTOR * position_std), *_FIXED_SHAPE_STD),
            count=settings.refinement,
        )
        third_round = self._sample_and_rank(
            sampler,
            mean=second_round.boxes[0],
            std=(*(_THIRD_ROUND_STD_FACTOR * position_std), *shape_std),
            count=settings.refinement,
        )

        image_height, image_width = inputs.image.shape[:2]
        box = _average_best_particles(third_round, settings.averaged)
        box = box.clamp_to_image(image_width, image_height)
        motion = state.motion.advance(inputs.dt).update(box)
        estimate = Estimate(
            box=box.box.clip_to_image(image_width, image_height),
            score=min(max(third_round.best_reconstruction_score, 0.0), 1.0),
            state=State.TRACKING,
            velocity=motion.velocity,
        )
        return make_completed_task(_ParticleProposal(estimate, sampler, motion, first_round.boxes))

    def _commit(self, proposal: _ParticleProposal, accepted: bool) -> None:
        settings, state = self._settings, self._get_state()
        state.motion = proposal.motion  # even if rejected: the filter has no other hypothesis
        state.frame_count += 1
        is_update_due = state.frame_count % settings.learn_every == 0
        if not (accepted and is_update_due and proposal.estimate.score >= settings.admitted):
            return
        box = proposal.motion.box
        hard_negatives = _select_hard_negatives(box, proposal.first_round_boxes, settings.rivals)
        random_count = _NEGATIVES_PER_UPDATE - len(hard_negatives)
        random_negatives = sample_negatives(box, random_count, state.rng, settings.miss)
        samples = PatchBatch(proposal.sampler, [box, *random_negatives, *hard_negatives])
        self._appearance_model.update_model(samples, positive_count=1)

    def _get_state(self) -> _ParticleFilterState:
        assert self._state is not None  # `Tracker` rejects any frame before `init`
        return self._state

    def _sample_and_rank(
        self,
        sampler: FrameSampler,
        mean: AffineBox,
        std: Sequence[float],
        count: int,
        motion_penalty: float = 0.0,
    ) -> _RankedParticles:
        """Score `mean` and `count - 1` Gaussian particles around it.

        Args:
            std: the standard deviation of each argument of `AffineBox.perturb`.
            motion_penalty: subtracted from a score, per squared standard deviation of offset.
        """
        random_noise = self._get_state().rng.normal(size=(count - 1, len(std)))
        noise = np.vstack([np.zeros(len(std)), random_noise])
        boxes = [mean.perturb(*perturbation) for perturbation in (noise * std).tolist()]
        appearance_scores = self._appearance_model.score(PatchBatch(sampler, boxes))
        position_noise = noise[:, :2]
        scores = appearance_scores.decision_score - motion_penalty * np.square(position_noise).sum(
            1
        )
        order = np.argsort(-scores)[: np.isfinite(scores).sum()]
        return _RankedParticles(
            boxes=[boxes[index] for index in order],
            scores=scores[order],
            best_reconstruction_score=float(appearance_scores.reconstruction_score[order[0]]),
        )


def _average_best_particles(particles: _RankedParticles, count: int) -> AffineBox:
    """Weight each of the best `count` particles by its margin over the worst of them."""
    scores = particles.scores[:count]
    weights = scores - scores[-1] + _MIN_PARTICLE_WEIGHT
    return AffineBox(*np.average(particles.boxes[:count], axis=0, weights=weights).tolist())


def _select_hard_negatives(
    target: AffineBox, ranked_boxes: list[AffineBox], max_count: int
) -> list[AffineBox]:
    """Return the best particles on other objects: those to which the tracker could drift."""
    selected: list[AffineBox] = []
    for candidate in ranked_boxes:
        if len(selected) == max_count:
            break
        ious = (candidate.box.iou(other.box) for other in (target, *selected))
        if all(iou < _MAX_HARD_NEGATIVE_IOU for iou in ious):
            selected.append(candidate)
    return selected
