"""Training samples for the model that decides which detected person is the target.

A tracker's own run has few hard cases. So the identity here follows the ground truth, and is also
asked about each image as it was some seconds earlier, with and without the target in view, and
about a newcomer who takes the target's exact position.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from lcrst_tracker import Box, Estimate, State
from lcrst_tracker.association.person_identity import PersonIdentity, has_reliable_embedding
from lcrst_tracker.core.scene import SceneObject

TARGET, STRANGER, AMBIGUOUS = 1, 0, -1
MIN_LABEL_IOU = 0.35
MIN_PART_OVERLAP = 0.8  # fraction of a detection inside the target's box, from which it is a part
MIN_GAP, MAX_GAP = 0.3, 8.0  # seconds; simulated gaps are log-uniform
SNAPSHOT_COUNT = 90
ABSENT_PROBABILITY = 0.5  # that the target is removed after a simulated gap
DRIFT_PROBABILITY = 0.15  # that the long-term tracker is then on the nearest stranger
LEARN_PROBABILITY = 0.6  # that a match updates the dictionary, as a certain one does


class ChoiceSample(NamedTuple):
    """Alternatives of which at most one is chosen."""

    features: np.ndarray  # (N, d)
    is_chosen: np.ndarray  # (N,)


def label_detections(
    boxes: Sequence[Box], truth_box: Box | None, other_boxes: Sequence[Box]
) -> list[int]:
    """Return TARGET, STRANGER or AMBIGUOUS for each box, from a one-to-one assignment."""
    if truth_box is None or not boxes:
        return [STRANGER] * len(boxes)
    ious = np.array([[known.iou(box) for box in boxes] for known in (truth_box, *other_boxes)])
    ious[ious < MIN_LABEL_IOU] = 0
    labels = [
        AMBIGUOUS
        if iou or truth_box.intersection(box).area > MIN_PART_OVERLAP * box.area
        else STRANGER
        for box, iou in zip(boxes, ious[0], strict=True)
    ]
    for row, column in zip(*linear_sum_assignment(ious, maximize=True), strict=True):
        if ious[row, column]:
            labels[column] = STRANGER if row else TARGET
    return labels


class PersonSampler:
    """Collects the samples of one target. `identity` must be empty."""

    def __init__(self, identity: PersonIdentity, rng: np.random.Generator) -> None:
        self.samples: list[ChoiceSample] = []
        self._identity = identity
        self._rng = rng
        self._snapshots: deque[PersonIdentity] = deque(maxlen=SNAPSHOT_COUNT)
        self._labels_by_id: dict[int, int] = {}  # of the current update
        self._impostor_ids: set[int] = set()

    def add_update(
        self, people: list[SceneObject], labels: list[int], time: float, estimate: Estimate
    ) -> None:
        """`estimate` is the long-term tracker's, for the image in which `people` were detected."""
        self._labels_by_id = dict(zip((person.id for person in people), labels, strict=True))
        if self._snapshots:
            self._add_sample(self._identity, people, time, estimate)
            if self._rng.random() < 0.5:
                self._add_gap_sample(people, time, estimate)
        if TARGET not in labels:
            return
        target = people[labels.index(TARGET)]
        if self._snapshots and target.has_new_embedding:
            self._add_impostor_samples(target, people, time, estimate)
        if self._snapshots or has_reliable_embedding(target):
            is_learned = not self._snapshots or self._rng.random() < LEARN_PROBABILITY
            self._identity.record_match(target, float(is_learned), people, time)
            self._snapshots.append(self._identity.copy())

    def _add_gap_sample(self, people: list[SceneObject], time: float, estimate: Estimate) -> None:
        rng = self._rng
        start_time = time - math.exp(rng.uniform(math.log(MIN_GAP), math.log(MAX_GAP)))
        identity = min(self._snapshots, key=lambda item: abs(item.last_match_time - start_time))
        assert identity.last_match
        gap = time - identity.last_match_time
        predicted_box = identity.last_match.predict_box(min(gap, 0.5))
        strangers = [person for person in people if self._labels_by_id[person.id] == STRANGER]
        is_absent = rng.random() < ABSENT_PROBABILITY
        drift_box = self._select_drift_box(strangers, predicted_box, gap)
        outcome = rng.random()
        if drift_box and outcome < DRIFT_PROBABILITY:
            estimate = Estimate(drift_box, rng.uniform(0.4, 0.98), State.TRACKING)
        elif is_absent or outcome < 0.5:
            estimate = Estimate(predicted_box, rng.uniform(0.05, 0.4), State.LOST)
        self._add_sample(identity.copy(), strangers if is_absent else people, time, estimate)

    def _add_impostor_samples(
        self, target: SceneObject, people: list[SceneObject], time: float, estimate: Estimate
    ) -> None:
        """Give the target's detection the embedding of each stranger who is new to the identity."""
        for person in people:
            is_new = (
                self._labels_by_id[person.id] == STRANGER and person.id not in self._impostor_ids
            )
            if is_new and person.has_new_embedding:
                self._impostor_ids.add(person.id)
                embeddings = (*target.recent_embeddings[:-1], person.recent_embeddings[-1])
                impostor = target._replace(recent_embeddings=embeddings)
                (candidate,) = self._identity.copy().rank_people([impostor], time, estimate)
                features = np.array([candidate.features], float)
                self.samples.append(ChoiceSample(features, np.array([False])))

    def _select_drift_box(
        self, strangers: list[SceneObject], predicted_box: Box, gap: float
    ) -> Box | None:
        """Return the nearest stranger's box with noise, if a tracker could drift to it."""
        boxes = [person.detection.box for person in strangers]
        center = predicted_box.center
        box = min(boxes, key=lambda item: math.dist(item.center, center), default=None)
        max_distance = predicted_box.height * (0.3 + 0.5 * gap)
        if box is None or math.dist(box.center, center) > max_distance:
            return None
        noise = Box(*self._rng.normal(0, 0.06, 2), *self._rng.normal(1, 0.08, 2))
        return box.apply_correction(Box(0, 0, 1, 1), noise)

    def _add_sample(
        self, identity: PersonIdentity, people: list[SceneObject], time: float, estimate: Estimate
    ) -> None:
        rows = [
            (candidate.features, label == TARGET)
            for candidate in identity.rank_people(people, time, estimate)
            if (label := self._labels_by_id[candidate.person.id]) != AMBIGUOUS
        ]
        if rows:
            features, is_chosen = zip(*rows, strict=True)
            self.samples.append(ChoiceSample(np.array(features, float), np.array(is_chosen)))
