"""The long-term tracker carries the box in every frame, and a person's identity overrules it.

propose   long-term proposal -> match a person of a new scene update -> correct and score the box
commit    learn that person and its neighbors -> move or restart the long-term tracker
"""

from __future__ import annotations

import enum
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ...association.person_identity import PersonCandidate, PersonIdentity, has_reliable_embedding
from ...association.scene_detector import SceneDetector
from ...core.box import Box
from ...core.estimate import Estimate, State
from ...core.limits import MIN_BOX_SIDE
from ...core.scene import SceneObject, SceneUpdate
from ...features.affine_box import AffineBox
from ...inference.batching import InferenceTask
from ...inference.coco import PERSON
from ...inference.linear_model import LinearModel
from ..base import Proposal, Tracker, TrackerInputs
from ..long_term.numerics import sigmoid
from ..long_term.tracker import LongTermTracker
from ..memory import Memory
from .evidence import IdentityEvidence, ScoreFeatures, is_known_stranger
from .parameters import DEFAULT_PARAMETERS, ReidParameters

_ESTIMATE_HISTORY_LENGTH = 64  # frames, for scene updates that arrive late
_MAX_ISOLATED_OCCLUSION = 0.05
_MIN_OTHER_CLASS_SCORE = 0.4


class TargetClass(enum.Enum):
    UNKNOWN = enum.auto()  # no reliable detection has matched its box yet
    PERSON = enum.auto()
    OTHER = enum.auto()  # it is left to the long-term tracker, and needs no scene updates


class Correction(enum.Enum):
    """What a scene update requires of the long-term tracker."""

    NONE = enum.auto()
    MOVE = enum.auto()  # its box is on the matched person
    RESTART = enum.auto()  # it is not, so what it has learned may be of someone else
    DROP = enum.auto()  # its box is on a stranger, and nobody is matched


class _TimedEstimate(NamedTuple):
    time: float
    estimate: Estimate


@dataclass(frozen=True)
class ReidProposal(Proposal):
    inputs: TrackerInputs
    long_term_proposal: Proposal
    update: SceneUpdate | None
    evidence: IdentityEvidence | None = None  # after this frame; None unless the target is a person
    correction: Correction = Correction.NONE
    features: ScoreFeatures | None = None  # for `training/fit_identity.py`


@dataclass
class _TargetState:
    """All the state that `init` or `recall` creates. Times are seconds since then."""

    identity: PersonIdentity
    history: deque[_TimedEstimate]  # the long-term tracker's, after corrections
    evidence: IdentityEvidence = field(default_factory=lambda: IdentityEvidence(0.0, 0.0))
    target_class: TargetClass = TargetClass.UNKNOWN
    time: float = 0.0
    update_time: float = -math.inf  # of the last scene update
    tracked_time: float = 0.0  # of the last frame that was reported as TRACKING
    is_tracked: bool = True  # in the last frame
    loss_reason: str = ""  # it is kept until the loss ends
    unclassified_seconds: float = 0.0  # for which it was large and tracked, but not detected


class ReidTracker(Tracker):
    """Tracks a whole person by identity, and anything else as `long_term_tracker` does.

    Args:
        create_identity: returns the empty identity of a new target.
        score_model: maps `ScoreFeatures` to the logit of the reported score.
        scene_detector: is run when `get_scene_interval` has passed, until `use_shared_scene`.
        coast_time: seconds without a reported box after which COASTING becomes LOST.
    """

    def __init__(
        self,
        long_term_tracker: LongTermTracker,
        create_identity: Callable[[], PersonIdentity],
        score_model: LinearModel,
        scene_detector: SceneDetector,
        coast_time: float,
        parameters: ReidParameters = DEFAULT_PARAMETERS,
    ) -> None:
        description = f"YOLOX-Nano, OSNet and {long_term_tracker.network_description}"
        super().__init__(long_term_tracker.detects_loss, description)
        self._long_term = long_term_tracker
        self._create_identity = create_identity
        self._score_model = score_model
        self._scene_detector: SceneDetector | None = scene_detector
        self._coast_time = coast_time
        self._parameters = parameters
        self._state = _TargetState(create_identity(), deque())

    def use_shared_scene(self) -> None:
        self._scene_detector = None

    def get_scene_interval(self) -> float:
        state, parameters = self._state, self._parameters
        if state.target_class is TargetClass.OTHER:
            return math.inf
        match = state.evidence.match
        is_confident = match is not None and match.probability > parameters.confident_probability
        if match and is_confident and match.person.occlusion < _MAX_ISOLATED_OCCLUSION:
            return parameters.slow_interval
        return parameters.fast_interval

    def remember(self) -> Memory:
        return self._long_term.remember()

    def _initialize(self, image: np.ndarray, box: Box) -> None:
        self._long_term.init(image, box, stamp=0.0)
        self._reset_state(Estimate(box, 1.0, State.TRACKING))

    def _initialize_from_memory(self, image: np.ndarray, memory: Memory) -> Estimate:
        estimate = self._long_term.recall(image, memory, stamp=0.0)
        self._reset_state(estimate)
        return estimate

    def _correct(self, image: np.ndarray, box: Box) -> None:
        self._long_term.correct(image, box)

    def _propose(self, inputs: TrackerInputs) -> InferenceTask[Proposal]:
        state = self._state
        state.time += inputs.dt
        excluded_boxes = list(inputs.other_target_boxes)
        if not state.history[-1].estimate.seen:
            excluded_boxes += state.evidence.predict_stranger_boxes(state.time)
        priors = inputs.priors
        if matched_box := self._predict_matched_box(state.evidence):
            priors = priors._replace(detection_boxes=[matched_box, *priors.detection_boxes])
        long_term_proposal = yield from self._long_term.propose(
            inputs.image, state.time, excluded_boxes, priors
        )
        estimate = long_term_proposal.estimate
        state.history.append(_TimedEstimate(state.time, estimate))
        update = self._get_scene_update(inputs)
        if state.target_class is not TargetClass.PERSON:
            return ReidProposal(estimate, inputs, long_term_proposal, update)

        evidence, correction, box = state.evidence, Correction.NONE, estimate.box
        if not estimate.seen:
            evidence = evidence._replace(is_continuous=False)
        if update:
            evidence, correction, box = self._apply_update(update, evidence, estimate.box)
        matched_box = self._predict_matched_box(evidence)
        if matched_box and (
            correction is Correction.RESTART
            or box.iou(matched_box) < self._parameters.min_agreement_iou
        ):
            box = matched_box
        image_size = inputs.image.shape[1], inputs.image.shape[0]
        box = box.clip_to_image(*image_size)
        if min(box.width, box.height) < MIN_BOX_SIDE:
            box, correction = estimate.box, Correction.NONE
        features = evidence.compute_features(estimate, box, state.time, image_size)
        estimate = self._make_estimate(estimate, box, features, evidence)
        return ReidProposal(
            estimate, inputs, long_term_proposal, update, evidence, correction, features
        )

    def _commit(self, proposal: ReidProposal, accepted: bool) -> None:
        state, update, evidence = self._state, proposal.update, proposal.evidence
        state.is_tracked = proposal.estimate.seen
        state.loss_reason = "" if state.is_tracked else proposal.estimate.reason
        if state.is_tracked and accepted:
            state.tracked_time = state.time
        if evidence is None:
            self._long_term.commit(proposal.long_term_proposal, accepted)
            if update and accepted and state.target_class is TargetClass.UNKNOWN:
                self._classify_target(update, proposal.inputs.image.shape[0])
            if update:
                state.update_time = state.time - update.age
            return

        state.evidence = evidence
        is_plausible = proposal.estimate.score > self._parameters.learn_probability
        self._long_term.commit(proposal.long_term_proposal, accepted and is_plausible)
        if update is None:
            return
        state.update_time = evidence.time
        if proposal.correction is Correction.DROP:
            self._long_term.drop_hypothesis()
            self._replace_last_estimate(state=State.LOST)
        if evidence.match is None or not accepted:
            return
        person, _, probability = evidence.match
        state.identity.record_match(person, probability, select_people(update), evidence.time)
        if proposal.correction is Correction.MOVE:
            self._long_term.move_box(proposal.estimate.box)
            self._replace_last_estimate(box=proposal.estimate.box)
        elif proposal.correction is Correction.RESTART:
            self._long_term.init(
                update.image, self._add_margin(person.detection.box), evidence.time
            )
            self._replace_last_estimate(box=proposal.estimate.box, state=State.TRACKING)

    def _reset_state(self, estimate: Estimate) -> None:
        history = deque([_TimedEstimate(0.0, estimate)], maxlen=_ESTIMATE_HISTORY_LENGTH)
        self._state = _TargetState(self._create_identity(), history)
        self.caveat = self._long_term.caveat

    def _get_scene_update(self, inputs: TrackerInputs) -> SceneUpdate | None:
        state = self._state
        if self._scene_detector is None:
            update = inputs.priors.scene_update
            is_usable = update is not None and state.time - update.age >= state.history[0].time
            return update if is_usable else None
        if state.time - state.update_time < self.get_scene_interval() - inputs.dt / 2:
            return None
        target_boxes = [state.history[-1].estimate.box]
        return self._scene_detector.detect_scene(inputs.image, state.time, target_boxes)

    def _classify_target(self, update: SceneUpdate, image_height: int) -> None:
        """Decide from the detection at the tracker's box whether the target is a whole person."""
        state, parameters = self._state, self._parameters
        time = state.time - update.age
        estimate = self._get_estimate_at(time)
        if not estimate.seen:
            return
        best = max(
            update.objects, key=lambda item: item.detection.box.iou(estimate.box), default=None
        )
        if best and best.detection.box.iou(estimate.box) > parameters.person_iou:
            if best.detection.label == PERSON and has_reliable_embedding(best):
                state.target_class = TargetClass.PERSON
                state.identity.record_match(best, 1.0, select_people(update), time)
                state.evidence = IdentityEvidence(time, match_time=time)
            elif best.detection.label != PERSON and best.detection.score > _MIN_OTHER_CLASS_SCORE:
                state.target_class = TargetClass.OTHER
        elif estimate.box.height > parameters.detectable_height * image_height:
            state.unclassified_seconds += time - max(state.update_time, 0.0)
            if state.unclassified_seconds > parameters.classification_timeout:
                state.target_class = TargetClass.OTHER

    def _apply_update(
        self, update: SceneUpdate, evidence: IdentityEvidence, current_box: Box
    ) -> tuple[IdentityEvidence, Correction, Box]:
        """Match the target at the update's own time. Return the box for the current frame too."""
        state, parameters = self._state, self._parameters
        time = state.time - update.age
        past = self._get_estimate_at(time)
        candidates = state.identity.rank_people(select_people(update), time, past)
        match = self._select_match(candidates)
        if match and self._is_contested(match, past, evidence):
            match = None
        evidence = evidence.add_update(time, candidates, match, past.seen)
        if match is None:
            is_on_stranger = past.seen and self._is_on_stranger(past.box, candidates)
            return evidence, Correction.DROP if is_on_stranger else Correction.NONE, current_box

        person = match.person
        detected_box = self._add_margin(person.detection.box)
        is_still_tracked = past.seen and state.history[-1].estimate.seen
        if not is_still_tracked or past.box.iou(detected_box) < parameters.restart_iou:
            is_reliable = (
                match.probability > parameters.restart_probability
                and person.detection.score > parameters.restart_detection_score
            )
            return evidence, Correction.RESTART if is_reliable else Correction.NONE, current_box
        gain = parameters.box_gain * (1 - parameters.occlusion_discount * person.occlusion)
        gain *= min(person.detection.score / parameters.confident_detection_score, 1.0)
        blended_box = AffineBox.from_box(past.box).interpolate_to(detected_box, gain, gain).box
        return evidence, Correction.MOVE, current_box.apply_correction(past.box, blended_box)

    def _select_match(self, candidates: list[PersonCandidate]) -> PersonCandidate | None:
        if candidates and candidates[0].probability > self._parameters.match_probability:
            return candidates[0]
        return None

    def _is_contested(
        self, match: PersonCandidate, long_term: Estimate, previous: IdentityEvidence
    ) -> bool:
        """It takes two updates in a row to overrule a tracked box that is on something else."""
        iou = long_term.box.iou(match.person.detection.box)
        if not long_term.seen or iou >= self._parameters.min_agreement_iou:
            return False
        return not previous.candidates or previous.candidates[0].person.id != match.person.id

    def _is_on_stranger(self, box: Box, candidates: list[PersonCandidate]) -> bool:
        """`candidates` are sorted, so the first at the box is the most probable there."""
        for candidate in candidates:
            if candidate.person.detection.box.iou(box) > self._parameters.stranger_iou:
                return is_known_stranger(candidate) and candidate.person.has_new_embedding
        return False

    def _make_estimate(
        self, long_term: Estimate, box: Box, features: ScoreFeatures, evidence: IdentityEvidence
    ) -> Estimate:
        score = sigmoid(self._score_model.compute_logit(features))
        if score > self._parameters.report_probability:
            state = State.TRACKING
            reason = "" if self._state.is_tracked else evidence.describe_reacquisition(long_term)
        else:
            is_coasting = self._state.time - self._state.tracked_time <= self._coast_time
            state = State.COASTING if is_coasting else State.LOST
            reason = self._state.loss_reason or evidence.describe_loss(long_term, features)
        return replace(long_term, box=box, score=score, state=state, reason=reason)

    def _predict_matched_box(self, evidence: IdentityEvidence) -> Box | None:
        """Return the current box of the person whom the last scene update matched, if recently."""
        age = self._state.time - evidence.time
        if evidence.match is None or age > self._parameters.max_match_age:
            return None
        return self._add_margin(evidence.match.person.predict_box(age))

    def _add_margin(self, box: Box) -> Box:
        margin = self._parameters.box_margin
        return Box.from_center(*box.center, margin * box.width, margin * box.height)

    def _get_estimate_at(self, time: float) -> Estimate:
        return min(self._state.history, key=lambda item: abs(item.time - time)).estimate

    def _replace_last_estimate(self, **changes: Any) -> None:
        time, estimate = self._state.history.pop()
        self._state.history.append(_TimedEstimate(time, replace(estimate, **changes)))


def select_people(update: SceneUpdate) -> list[SceneObject]:
    return [item for item in update.objects if item.detection.label == PERSON]
