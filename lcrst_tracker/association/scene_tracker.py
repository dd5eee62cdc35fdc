"""Gives stable ids to everything that a detector finds, whether or not it is a target."""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..core.box import Box
from ..core.detection import Detection
from ..core.scene import SceneObject
from ..inference.coco import PERSON

EmbeddingExtractor = Callable[[Sequence[Box]], np.ndarray]  # returns (N, d) unit vectors

MIN_NEW_TRACK_SCORE = 0.25  # a weaker detection can only continue a track
MAX_EMBEDDINGS_PER_UPDATE = 4
RECENT_EMBEDDING_COUNT = 3
_TRACK_TIMEOUT = 1.5  # seconds without a detection after which a track ends
_EMBEDDING_INTERVAL = 0.8  # seconds between embeddings of a person who is far from every target
_VELOCITY_TIME_CONSTANT = 0.4  # seconds
_BOX_BUFFER = 0.3  # fraction of a box's size by which it is enlarged on each side for matching
_NEUTRAL_SIMILARITY = 0.7  # the cosine that is evidence neither for nor against a match
_SIMILARITY_WEIGHT = 2.0
_MIN_AFFINITY = 0.1


@dataclass
class _SceneTrack:
    id: int
    detection: Detection
    time: float  # of that detection
    velocity: complex = 0j  # x + iy
    embedding_time: float = -math.inf
    embeddings: deque[np.ndarray] = field(
        default_factory=lambda: deque(maxlen=RECENT_EMBEDDING_COUNT)
    )

    def predict_box(self, time: float) -> Box:
        box, displacement = self.detection.box, self.velocity * (time - self.time)
        return box._replace(x=box.x + displacement.real, y=box.y + displacement.imag)

    def add_detection(self, detection: Detection, time: float) -> None:
        dt = time - self.time
        if dt > 0:
            displacement = complex(*detection.box.center) - complex(*self.detection.box.center)
            gain = -math.expm1(-dt / _VELOCITY_TIME_CONSTANT)
            self.velocity += gain * (displacement / dt - self.velocity)
        self.detection, self.time = detection, time


class SceneTracker:
    """Matches detections to constant-velocity tracks by buffered IoU, height and embedding."""

    def __init__(self) -> None:
        self._tracks: list[_SceneTrack] = []
        self._track_ids = itertools.count(1)

    def update_tracks(
        self,
        time: float,
        detections: Sequence[Detection],
        target_boxes: Sequence[Box],
        extract_embeddings: EmbeddingExtractor,
    ) -> list[SceneObject]:
        """Return the detections that start or continue a track.

        Args:
            time: of the detections' image, in seconds.
            target_boxes: where targets are expected. People near them are embedded first.
            extract_embeddings: for boxes in that image.
        """
        self._tracks = [item for item in self._tracks if 0 <= time - item.time <= _TRACK_TIMEOUT]
        affinity = np.zeros((len(detections), len(self._tracks)))
        for column, track in enumerate(self._tracks):
            for row, detection in enumerate(detections):
                affinity[row, column] = _compute_box_affinity(track, detection, time)

        rows = self._select_rows_to_embed(time, detections, target_boxes, affinity)
        boxes = [detections[row].box for row in rows]
        embeddings = dict(zip(rows, extract_embeddings(boxes), strict=True))
        for row, embedding in embeddings.items():
            for column in np.flatnonzero(affinity[row]).tolist():
                if known_embeddings := self._tracks[column].embeddings:
                    similarity = max(float(known @ embedding) for known in known_embeddings)
                    affinity[row, column] += _SIMILARITY_WEIGHT * (similarity - _NEUTRAL_SIMILARITY)

        track_by_row = self._match_tracks(affinity)
        objects = []
        for row, detection in enumerate(detections):
            if row in track_by_row:
                track = track_by_row[row]
            elif detection.score >= MIN_NEW_TRACK_SCORE:
                track = _SceneTrack(next(self._track_ids), detection, time)
                self._tracks.append(track)
            else:
                continue
            track.add_detection(detection, time)
            if row in embeddings:
                track.embeddings.append(embeddings[row])
                track.embedding_time = time
            objects.append(
                SceneObject(
                    track.id,
                    detection,
                    velocity=(track.velocity.real, track.velocity.imag),
                    occlusion=_compute_occlusion(detection, detections),
                    recent_embeddings=tuple(track.embeddings),
                    has_new_embedding=row in embeddings,
                )
            )
        return objects

    def _match_tracks(self, affinity: np.ndarray) -> dict[int, _SceneTrack]:
        affinity = np.where(affinity > _MIN_AFFINITY, affinity, 0.0)
        rows, columns = linear_sum_assignment(affinity, maximize=True)
        return {
            row: self._tracks[column]
            for row, column in zip(rows.tolist(), columns.tolist(), strict=True)
            if affinity[row, column] > 0
        }

    def _select_rows_to_embed(
        self,
        time: float,
        detections: Sequence[Detection],
        target_boxes: Sequence[Box],
        affinity: np.ndarray,
    ) -> list[int]:
        """Prefer people who overlap a target, and then those whose last embedding is oldest."""
        track_by_row = self._match_tracks(affinity)
        search_boxes = [_enlarge_box(box, _BOX_BUFFER) for box in target_boxes]
        priorities = {}
        for row, detection in enumerate(detections):
            if detection.label != PERSON or detection.score < MIN_NEW_TRACK_SCORE:
                continue
            overlap = max((box.iou(detection.box) for box in search_boxes), default=0.0)
            track = track_by_row.get(row)
            age = time - track.embedding_time if track else math.inf
            if overlap > 0 or age >= _EMBEDDING_INTERVAL:
                priorities[row] = (overlap, age, detection.score)
        return sorted(priorities, key=priorities.__getitem__)[-MAX_EMBEDDINGS_PER_UPDATE:]


def _compute_box_affinity(track: _SceneTrack, detection: Detection, time: float) -> float:
    """Return 0 if they cannot match, and up to 1 for equal boxes."""
    if track.detection.label != detection.label:
        return 0.0
    predicted_box, box = track.predict_box(time), detection.box
    iou = _enlarge_box(predicted_box, _BOX_BUFFER).iou(_enlarge_box(box, _BOX_BUFFER))
    return iou * min(box.height / predicted_box.height, predicted_box.height / box.height)


def _compute_occlusion(detection: Detection, detections: Sequence[Detection]) -> float:
    covered_areas = [
        detection.box.intersection(other.box).area
        for other in detections
        if other is not detection and other.label == PERSON and other.score >= MIN_NEW_TRACK_SCORE
    ]
    return max(covered_areas, default=0.0) / detection.box.area


def _enlarge_box(box: Box, fraction: float) -> Box:
    scale = 1 + 2 * fraction
    return Box.from_center(*box.center, scale * box.width, scale * box.height)
