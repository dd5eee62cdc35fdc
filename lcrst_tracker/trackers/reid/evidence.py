"""What the scene updates say about the tracker's box, in their own frames and between them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ...association.person_identity import PersonCandidate, compute_smallness
from ...core.box import Box
from ...core.estimate import Estimate
from ..long_term.numerics import clamp

_STRANGER_PROBABILITY = 0.05  # below this, a detected person may be known not to be the target
_MAX_STRANGER_SMALLNESS = 0.25
_SAME_PERSON_IOU = 0.35
_MIN_STRANGER_SCORE = 0.5  # of the detector
_MATCH_RATE_GAIN, _MISS_RATE_GAIN = 0.1, 0.03
_MAX_MATCH_RATE = 0.98
_NOMINAL_UPDATE_INTERVAL = 0.1  # seconds; misses that are closer together are not independent
_MAX_MISSES_PER_UPDATE = 3
_PROBABILITY_MARGIN = 0.005


class ScoreFeatures(NamedTuple):
    """The inputs of the fitted model of the probability that the reported box is on the target."""

    tracker_logit: float  # of the long-term tracker's own score
    is_tracked: float  # by the long-term tracker
    tracker_agreement: float  # the IoU of its box with the reported one
    is_continuous: float  # it has not lost the target since the last match
    is_matched: float  # the last scene update matched a person
    match_logit: float  # of that match; 0 without one
    log_time_since_match: float
    miss_surprise: float  # log(1 + the negative log probability of the updates since that match)
    person_logit: float  # of the detected person at the box; 0 if there is none
    probability_elsewhere: float  # that the target is a person away from the box
    stranger_coverage: float  # the fraction of the box that another person covers
    small_miss: float  # how small it is, if it was not matched; the detector misses small people
    is_truncated: float  # by the image border
    truncated_miss: float  # it is truncated and was not matched, as when it has just left


def is_known_stranger(candidate: PersonCandidate) -> bool:
    """A low probability alone is not enough: a small target can have one after a missed match."""
    return (
        candidate.probability < _STRANGER_PROBABILITY
        and candidate.features.smallness < _MAX_STRANGER_SMALLNESS
        and candidate.person.detection.score > _MIN_STRANGER_SCORE
    )


class IdentityEvidence(NamedTuple):
    """The outcome of the last scene update. Times are seconds since the target started."""

    time: float  # of that update's image
    match_time: float  # of the last update with a match
    candidates: Sequence[PersonCandidate] = ()
    match: PersonCandidate | None = None
    is_continuous: bool = True
    match_rate: float = 0.7  # how often an update matches while the target is in view
    miss_surprise: float = 0.0

    def add_update(
        self,
        time: float,
        candidates: Sequence[PersonCandidate],
        match: PersonCandidate | None,
        is_tracked: bool,
    ) -> IdentityEvidence:
        """Return the evidence after an update. `is_tracked` is the long-term tracker's state."""
        if match:
            match_rate = self.match_rate + _MATCH_RATE_GAIN * (_MAX_MATCH_RATE - self.match_rate)
            return IdentityEvidence(time, time, candidates, match, match_rate=match_rate)
        miss_count = min((time - self.time) / _NOMINAL_UPDATE_INTERVAL, _MAX_MISSES_PER_UPDATE)
        return self._replace(
            time=time,
            candidates=candidates,
            match=None,
            match_rate=self.match_rate * (1 - _MISS_RATE_GAIN) if is_tracked else self.match_rate,
            miss_surprise=self.miss_surprise - miss_count * math.log(1 - self.match_rate),
        )

    def predict_stranger_boxes(self, time: float) -> list[Box]:
        return [
            candidate.person.predict_box(time - self.time)
            for candidate in self.candidates
            if is_known_stranger(candidate)
        ]

    def describe_loss(self, long_term: Estimate, features: ScoreFeatures) -> str:
        """Return display text. `long_term` is the long-term tracker's estimate."""
        if not long_term.seen and long_term.reason:
            return long_term.reason
        if features.truncated_miss:
            return "at or beyond the image border: no detected person matches"
        if features.person_logit < 0:
            return "identity mismatch: the person at the box is probably someone else"
        return "identity not confirmed: no detected person matches"

    def describe_reacquisition(self, long_term: Estimate) -> str:
        if self.match:
            return f"re-identified: probability {self.match.probability:.2f}"
        return long_term.reason or "reacquired without a break"

    def compute_features(
        self, estimate: Estimate, box: Box, time: float, image_size: tuple[int, int]
    ) -> ScoreFeatures:
        """Describe `box`, which is to be reported instead of the long-term tracker's `estimate`."""
        best_iou, person_logit = _SAME_PERSON_IOU, 0.0
        probability_elsewhere = stranger_coverage = 0.0
        for person, _, probability in self.candidates:
            person_box = person.predict_box(time - self.time)
            iou = person_box.iou(box)
            if iou > best_iou:
                best_iou, person_logit = iou, _compute_logit(probability)
            if iou < _SAME_PERSON_IOU:
                probability_elsewhere += probability
            coverage = person_box.intersection(box).area / max(box.area, 1.0)
            stranger_confidence = (1 - probability) * person.detection.score
            stranger_coverage = max(stranger_coverage, coverage * stranger_confidence)
        is_truncated = any(box.get_truncated_axes(*image_size))
        return ScoreFeatures(
            tracker_logit=_compute_logit(estimate.score),
            is_tracked=estimate.seen,
            tracker_agreement=estimate.box.iou(box),
            is_continuous=self.is_continuous,
            is_matched=self.match is not None,
            match_logit=_compute_logit(self.match.probability) if self.match else 0.0,
            log_time_since_match=math.log(0.1 + min(time - self.match_time, 10.0)),
            miss_surprise=math.log1p(self.miss_surprise),
            person_logit=person_logit,
            probability_elsewhere=probability_elsewhere,
            stranger_coverage=stranger_coverage,
            small_miss=0.0 if self.match else compute_smallness(box),
            is_truncated=is_truncated,
            truncated_miss=is_truncated and self.match is None,
        )


def _compute_logit(probability: float) -> float:
    probability = clamp(probability, _PROBABILITY_MARGIN, 1 - _PROBABILITY_MARGIN)
    return math.log(probability / (1 - probability))
