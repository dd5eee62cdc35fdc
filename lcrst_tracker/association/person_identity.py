"""Decides which of the people in a scene update is one target."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.box import Box
from ..core.estimate import Estimate
from ..core.scene import SceneObject
from ..inference.linear_model import LinearModel
from .identity_dictionary import STRANGER_SIMILARITY, IdentityDictionary, IdentityScores

_MIN_UPDATE_PROBABILITY = 0.7  # of a match from which the dictionary is updated
_MAX_UPDATE_OCCLUSION = 0.25  # the embedding of a box that is more occluded is of two people
_MIN_UPDATE_SCORE = 0.4  # of the detector
_MAX_NEIGHBOR_OVERLAP = 0.3  # fraction of a neighbor's box inside the target's
_MAX_NEIGHBOR_COUNT = 256
_TRACK_TRUST_TIME, _STALENESS_TIME_CONSTANT, _MAX_TIME_SINCE_MATCH = 0.5, 1.5, 10.0  # seconds
_AMBIGUOUS_CODE = 0.4
_MAX_CONFLICT_IOU = 0.3
_SIMILARITY_GAIN = 0.1
_INITIAL_SIMILARITY = 0.85
_USUAL_SIMILARITY_DROP = 0.15  # between views of one person
_RELIABLE_HEIGHT_PX = 128  # the embeddings of smaller people carry less information
_NO_EMBEDDING_SCORES = IdentityScores(0.0, 0.0, STRANGER_SIMILARITY, STRANGER_SIMILARITY)


class PersonFeatures(NamedTuple):
    """The inputs of the fitted model, for one detected person."""

    # Appearance; see `IdentityScores`
    mean_object_code: float
    latest_object_code: float
    similarity_drop: float  # of `object_similarity`, below that of the target's earlier embeddings
    background_similarity: float
    is_embedding_old: float  # this detection was not embedded
    is_embedding_missing: float  # nor was any earlier one of its scene track

    # How reliable the embedding is, and products with `mean_object_code` that discount it
    occlusion: float
    occluded_code: float
    smallness: float
    small_code: float
    reliable_similarity_drop: float  # the part beyond `_USUAL_SIMILARITY_DROP`, times reliability
    reacquisition_code: float  # a high, reliable code, weighted by `staleness`

    # Continuity
    continues_track: float  # its scene track was matched last, and that was recently
    was_neighbor: float  # its scene track was seen beside the target
    tracker_overlap: float  # its IoU with the long-term tracker's box, times that box's score
    tracker_conflict: float  # that score, if a recently matched box is not on this person
    log_distance: float  # from the last match, in body heights, allowing for the time since
    height_change: float  # since the last match, likewise
    staleness: float  # rises from 0 to 1 with the time since the last match


class PersonCandidate(NamedTuple):
    person: SceneObject
    features: PersonFeatures
    probability: float  # that it is the target; the sum over candidates is below 1


def compute_smallness(box: Box) -> float:
    """Return 0 from `_RELIABLE_HEIGHT_PX`, and 1 at a height of 0."""
    return max(1 - box.height / _RELIABLE_HEIGHT_PX, 0.0)


def has_reliable_embedding(person: SceneObject) -> bool:
    """Return whether this detection was embedded, and shows one whole person."""
    return (
        person.has_new_embedding
        and person.occlusion < _MAX_UPDATE_OCCLUSION
        and person.detection.score > _MIN_UPDATE_SCORE
    )


class PersonIdentity:
    """A conditional logit model over all detected people, and the option that none is the target.

    Two people who fit equally well get less than 0.5 each, so neither is matched.
    """

    def __init__(self, model: LinearModel, dictionary: IdentityDictionary) -> None:
        self.last_match: SceneObject | None = None
        self.last_match_time = -math.inf
        self._model = model
        self._dictionary = dictionary
        self._usual_similarity = _INITIAL_SIMILARITY
        self._neighbor_ids: dict[int, None] = {}  # an ordered set of scene track ids
        self._scores_by_id: dict[int, IdentityScores] = {}  # as of each track's last embedding

    def rank_people(
        self, people: Sequence[SceneObject], time: float, tracker_estimate: Estimate
    ) -> list[PersonCandidate]:
        """Return the candidates, most probable first.

        Args:
            time: of their image, in seconds.
            tracker_estimate: the long-term tracker's, for that image.
        """
        self._scores_by_id = {person.id: self._score_person(person) for person in people}
        features = [self._compute_features(person, time, tracker_estimate) for person in people]
        odds = np.exp([self._model.compute_logit(item) for item in features])
        probabilities = (odds / (1 + odds.sum())).tolist()
        candidates = map(PersonCandidate, people, features, probabilities)
        return sorted(candidates, key=lambda candidate: -candidate.probability)

    def record_match(
        self, person: SceneObject, probability: float, people: Sequence[SceneObject], time: float
    ) -> None:
        """Take `person` for the target. If that is certain, learn it and the other `people`.

        The first match must be certain, and have a reliable embedding.
        """
        self.last_match, self.last_match_time = person, time
        self._neighbor_ids.pop(person.id, None)
        if probability < _MIN_UPDATE_PROBABILITY:
            return
        dictionary, box = self._dictionary, person.detection.box
        if has_reliable_embedding(person):
            if person.id in self._scores_by_id:
                similarity = self._scores_by_id[person.id].object_similarity
                self._usual_similarity += _SIMILARITY_GAIN * (similarity - self._usual_similarity)
            dictionary.add_object_atom(person.recent_embeddings[-1])
        for other in people:
            overlap = box.intersection(other.detection.box).area / other.detection.box.area
            if overlap < _MAX_NEIGHBOR_OVERLAP:
                self._neighbor_ids[other.id] = None
                if other.has_new_embedding:
                    dictionary.add_background_atom(other.recent_embeddings[-1])
        while len(self._neighbor_ids) > _MAX_NEIGHBOR_COUNT:
            del self._neighbor_ids[next(iter(self._neighbor_ids))]

    def copy(self) -> PersonIdentity:
        """Return a snapshot that later matches do not change."""
        snapshot = copy.copy(self)
        snapshot._dictionary = self._dictionary.copy()
        snapshot._neighbor_ids, snapshot._scores_by_id = dict(self._neighbor_ids), {}
        return snapshot

    def _score_person(self, person: SceneObject) -> IdentityScores:
        if not person.recent_embeddings:
            return _NO_EMBEDDING_SCORES
        if person.has_new_embedding or person.id not in self._scores_by_id:
            return self._dictionary.score_embeddings(person.recent_embeddings)
        return self._scores_by_id[person.id]

    def _compute_features(
        self, person: SceneObject, time: float, tracker_estimate: Estimate
    ) -> PersonFeatures:
        scores, box = self._scores_by_id[person.id], person.detection.box
        smallness = compute_smallness(box)
        reliability = max(1 - 1.5 * smallness, 0.0) * (1 - person.occlusion)
        excess_code = max(scores.mean_object_code - _AMBIGUOUS_CODE, 0.0)
        similarity_drop = max(self._usual_similarity - scores.object_similarity, 0.0)
        excess_drop = max(similarity_drop - _USUAL_SIMILARITY_DROP, 0.0)
        time_since_match = min(time - self.last_match_time, _MAX_TIME_SINCE_MATCH)
        staleness = -math.expm1(-time_since_match / _STALENESS_TIME_CONSTANT)
        distance, height_change = self._compare_with_last_match(box, time_since_match)
        tracker_iou = box.iou(tracker_estimate.box)
        is_conflict = tracker_estimate.seen and tracker_iou < _MAX_CONFLICT_IOU
        continues_track = 0.0
        if self.last_match and self.last_match.id == person.id:
            continues_track = math.exp(-time_since_match / _TRACK_TRUST_TIME)
        return PersonFeatures(
            mean_object_code=scores.mean_object_code,
            latest_object_code=scores.latest_object_code,
            similarity_drop=similarity_drop,
            background_similarity=scores.background_similarity,
            is_embedding_old=not person.has_new_embedding,
            is_embedding_missing=not person.recent_embeddings,
            occlusion=person.occlusion,
            occluded_code=person.occlusion * scores.mean_object_code,
            smallness=smallness,
            small_code=smallness * scores.mean_object_code,
            reliable_similarity_drop=reliability * excess_drop * person.has_new_embedding,
            reacquisition_code=staleness * reliability * excess_code,
            continues_track=continues_track,
            was_neighbor=person.id in self._neighbor_ids,
            tracker_overlap=tracker_iou * tracker_estimate.score,
            tracker_conflict=tracker_estimate.score * (1 - staleness) if is_conflict else 0.0,
            log_distance=math.log1p(distance / (0.2 + time_since_match)),
            height_change=height_change / math.sqrt(0.5 + time_since_match),
            staleness=staleness,
        )

    def _compare_with_last_match(self, box: Box, time_since_match: float) -> tuple[float, float]:
        """Return the distance from the predicted center in heights, and the log height ratio."""
        if self.last_match is None:
            return 0.0, 0.0
        last_box = self.last_match.predict_box(min(time_since_match, _TRACK_TRUST_TIME))
        distance = math.dist(box.center, last_box.center)
        return distance / last_box.height, abs(math.log(box.height / last_box.height))
