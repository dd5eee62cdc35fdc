"""Starts, corrects and ends targets from a detector that may be slower than the camera."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Sequence

from ..camera.frame import Frame
from ..camera.registration import is_same_frame
from ..core.box import validate_roi
from ..core.detection import Detection, DetectionSet
from ..core.errors import InputError
from ..core.track import Track
from .assignment import Match, are_labels_compatible, assign_detections, is_duplicate_detection
from .settings import DETECTOR_ID_PREFIX, DetectorSettings
from .status import DetectorStatus, UnconfirmedDetections
from .target_store import TargetStore

# Seconds
NEW_TRACK_DELAY = 0.4  # that a lost target has to claim an unmatched detection of its class
REASSOCIATION_WINDOW = 1.0  # after a loss, in which a detection at the target's box is that target
VERIFICATION_TIMEOUT = 0.3  # that a verifier has to accept a detection before an operator is asked

MIN_CORRECTION_IOU = 0.5  # for correcting the followed target, or one of unknown class
MAX_SUGGESTIONS_PER_TARGET = 4  # detections that a lost target evaluates from each set
MAX_QUEUED_SETS = 8
MAX_PENDING_VERIFICATIONS = 64


class DetectionAssociator:
    """Applies each detection set at its own stamp. It never chooses the target to follow."""

    def __init__(self, targets: TargetStore, settings: DetectorSettings) -> None:
        self.settings = settings
        self._targets = targets
        self._current_frame: Frame | None = None  # the last one that was tracked
        self._queued_sets: deque[DetectionSet] = deque(maxlen=MAX_QUEUED_SETS)
        # For each target that the detector started: the stamp of its last matching detection.
        self._last_detected: dict[str, int] = {}
        # For each class with an unmatched detection: the stamp since which it has had one.
        self._unmatched_since: dict[str, int] = {}
        # Detections that were suggested to lost targets, with the stamp at which that was done.
        self._pending_verification: deque[tuple[int, UnconfirmedDetections]] = deque(
            maxlen=MAX_PENDING_VERIFICATIONS
        )
        self._action_counts: Counter[str] = Counter()
        self._problem = ""

    def set_current_frame(self, frame: Frame) -> None:
        """Record that `frame` has been tracked."""
        if self._current_frame and frame.stamp < self._current_frame.stamp:
            self._queued_sets.clear()
            self._unmatched_since.clear()
            self._pending_verification.clear()
        self._current_frame = frame

    def add_detections(self, detection_set: DetectionSet) -> None:
        """Queue a set until its frame has been tracked."""
        frame = self._current_frame
        if frame and not is_same_frame(detection_set.frame_id, frame.frame_id):
            self._problem = (
                f"the detections have frame_id {detection_set.frame_id!r}, "
                f"but the images have {frame.frame_id!r}"
            )
            return
        if (
            frame
            and len(self._queued_sets) == MAX_QUEUED_SETS
            and detection_set.stamp > frame.stamp
        ):
            lead = (detection_set.stamp - frame.stamp) * 1e-9
            self._problem = f"the detections' stamps are {lead:.2f} s ahead of the images' stamps"
        self._queued_sets.append(detection_set)

    def apply_queued_detections(self) -> None:
        """Apply the sets whose frame has been tracked. `get_status` reports any problem."""
        frame = self._current_frame
        if frame is None or not self._queued_sets:
            return
        due_sets = [item for item in self._queued_sets if item.stamp <= frame.stamp]
        for detection_set in due_sets:
            self._queued_sets.remove(detection_set)
        for detection_set in due_sets:
            self._problem = ""
            try:
                self._apply_detections(detection_set, frame)
            except InputError as error:
                self._problem = str(error)

    def take_unconfirmed(self) -> UnconfirmedDetections | None:
        """Return the latest set whose `VERIFICATION_TIMEOUT` has expired since the last call.

        Detections for targets that have been reacquired in the meantime are removed.
        """
        now = self._current_frame.stamp if self._current_frame else 0
        pending, expired = self._pending_verification, None
        while pending and (now - pending[0][0]) * 1e-9 >= VERIFICATION_TIMEOUT:
            _, expired = pending.popleft()
        if expired is None:
            return None
        lost_ids = {
            track.id for track in self._targets.get_tracks_at(now) if not track.estimate.seen
        }
        detections = [detection for detection in expired.detections if detection.id in lost_ids]
        return UnconfirmedDetections(expired.stamp, detections)

    def get_status(self) -> DetectorStatus:
        return DetectorStatus(self._problem, dict(self._action_counts))

    def _apply_detections(self, detection_set: DetectionSet, current_frame: Frame) -> None:
        stamp, min_iou = detection_set.stamp, self.settings.detector_min_iou
        detections = self._select_valid_detections(detection_set, current_frame)
        tracks = self._targets.get_tracks_at(stamp)
        existing_ids = {track.id for track in tracks}
        for target_id in self._last_detected.keys() - existing_ids:
            del self._last_detected[target_id]

        tracked = [track for track in tracks if track.estimate.seen]
        matches, unmatched = assign_detections(tracked, detections, min_iou)
        self._correct_targets(matches, stamp)
        unmatched = self._follow_requested_detection(matches, unmatched, stamp)
        unmatched = self._remove_duplicates(unmatched, tracked, matches)

        lost = [track for track in tracks if not track.estimate.seen]
        self._suggest_to_lost_targets(lost, unmatched, stamp, current_frame.stamp)
        recently_lost = [
            track for track in lost if (stamp - track.last_seen) * 1e-9 <= REASSOCIATION_WINDOW
        ]
        lost_matches, unmatched = assign_detections(recently_lost, unmatched, min_iou)
        self._resume_targets(lost_matches, stamp, current_frame.stamp)
        self._end_undetected_targets(tracks, stamp)
        self._start_targets(unmatched, lost_matches, lost, stamp)

    def _select_valid_detections(
        self, detection_set: DetectionSet, current_frame: Frame
    ) -> list[Detection]:
        """Return the detections that have a valid box and `detector_min_score`, best first."""
        age = (current_frame.stamp - detection_set.stamp) * 1e-9
        if age > self.settings.detector_max_age:
            raise InputError(
                f"the detections are {age:.2f} s older than the latest image, and detector_max_age "
                f"is {self.settings.detector_max_age:g} s; they must have their image's stamp"
            )
        valid_detections = []
        for detection in detection_set.detections:
            if detection.score >= self.settings.detector_min_score:
                try:
                    validate_roi(detection.box, current_frame.width, current_frame.height)
                except InputError as error:
                    self._problem = f"a detection was ignored: {error}"
                else:
                    valid_detections.append(detection)
        return sorted(valid_detections, key=lambda detection: -detection.score)

    def _correct_targets(self, matches: Sequence[Match], stamp: int) -> None:
        for track, detection in matches:
            self._record_detection(track, stamp)
            if _can_correct(track, detection):
                self._targets.correct_target(track.id, detection.box, stamp)
                self._action_counts["corrected"] += 1

    def _follow_requested_detection(
        self, matches: Sequence[Match], unmatched: list[Detection], stamp: int
    ) -> list[Detection]:
        """Resolve a `follow_id` such as "detector:7", and return the detections still unmatched.

        The detector's id selects the object once. After that, the target's own id identifies it.
        """
        follow_id = self._targets.follow_id

        def is_requested(detection: Detection) -> bool:
            return bool(detection.id) and follow_id == DETECTOR_ID_PREFIX + detection.id

        for track, detection in matches:
            if is_requested(detection):
                self._targets.set_follow_id(track.id)
                return unmatched
        for detection in filter(is_requested, unmatched):
            target_id = self._start_target(detection, stamp)
            if self._targets.follow_id == follow_id:  # another thread may have changed it
                self._targets.set_follow_id(target_id)
            return [other for other in unmatched if other is not detection]
        return unmatched

    def _remove_duplicates(
        self, detections: list[Detection], tracked: Sequence[Track], matches: Sequence[Match]
    ) -> list[Detection]:
        # A part of an object is inside the object's detection more reliably than inside its track's
        # box, so both are compared.
        known_objects = [Detection(track.estimate.box, track.label) for track in tracked]
        known_objects += [match.detection for match in matches]
        return [item for item in detections if not self._is_duplicate(item, known_objects)]

    def _is_duplicate(self, detection: Detection, known_objects: Sequence[Detection]) -> bool:
        min_iou = self.settings.detector_min_iou
        return any(
            is_duplicate_detection(detection, known.label, known.box, min_iou)
            for known in known_objects
        )

    def _suggest_to_lost_targets(
        self, lost: Sequence[Track], unmatched: Sequence[Detection], stamp: int, now: int
    ) -> None:
        candidates = []
        for track in lost:
            compatible = [
                item for item in unmatched if are_labels_compatible(track.label, item.label)
            ]
            if not compatible:
                continue
            # Rotate the list, so that in a crowd every detection is evaluated sooner or later.
            offset = self._action_counts["suggested"] % len(compatible)
            suggested = (compatible[offset:] + compatible[:offset])[:MAX_SUGGESTIONS_PER_TARGET]
            self._targets.suggest_boxes(track.id, [detection.box for detection in suggested])
            self._action_counts["suggested"] += len(suggested)
            candidates += [detection._replace(id=track.id) for detection in compatible]
        self._pending_verification.append((now, UnconfirmedDetections(stamp, candidates)))

    def _resume_targets(self, lost_matches: Sequence[Match], stamp: int, now: int) -> None:
        """Restart the detector's own targets that the tracker has lost but the detector has not."""
        reacquired_ids = {
            track.id for track in self._targets.get_tracks_at(now) if track.estimate.seen
        }
        for track, detection in lost_matches:
            self._record_detection(track, stamp)
            # Only its own verifier may decide that an object is the target that a robot follows.
            if track.followed or track.id in reacquired_ids or track.id not in self._last_detected:
                continue
            self._start_target(detection, stamp, track.id)
            self._action_counts["resumed"] += 1

    def _end_undetected_targets(self, tracks: Sequence[Track], stamp: int) -> None:
        """End the targets that false positives started, which would otherwise never end."""
        timeout = self.settings.detector_drop_after
        for track in tracks:
            undetected_seconds = (stamp - self._last_detected.get(track.id, stamp)) * 1e-9
            if 0 < timeout < undetected_seconds and not track.followed:
                reason = f"not detected for more than {timeout:g} s (detector_drop_after)"
                self._targets.end_target(track.id, reason)
                del self._last_detected[track.id]

    def _start_targets(
        self,
        unmatched: Sequence[Detection],
        lost_matches: Sequence[Match],
        lost: Sequence[Track],
        stamp: int,
    ) -> None:
        classes, max_targets = self.settings.parse_classes(), self.settings.detector_max_targets
        detections = [item for item in unmatched if not classes or item.label in classes]
        self._unmatched_since = {
            item.label: self._unmatched_since.get(item.label, stamp) for item in detections
        }
        known_objects = [match.detection for match in lost_matches]
        for detection in detections:
            if self._may_be_lost_target(detection, lost, stamp):
                continue
            if self._is_duplicate(detection, known_objects):
                continue
            if len(self._last_detected) >= max_targets:
                raise InputError(
                    f"a {detection.label or 'detection'} started no target, because the limit "
                    f"detector_max_targets = {max_targets} is reached"
                )
            self._start_target(detection, stamp)
            self._action_counts["started"] += 1
            known_objects.append(detection)

    def _may_be_lost_target(self, detection: Detection, lost: Sequence[Track], stamp: int) -> bool:
        """A lost target cannot reacquire an object that has become another target."""
        compatible = [
            track for track in lost if are_labels_compatible(track.label, detection.label)
        ]
        if any(track.followed for track in compatible):
            return True
        unmatched_seconds = (stamp - self._unmatched_since.get(detection.label, stamp)) * 1e-9
        return bool(compatible) and unmatched_seconds < NEW_TRACK_DELAY

    def _start_target(self, detection: Detection, stamp: int, target_id: str = "") -> str:
        target_id = self._targets.start_detected_target(detection, stamp, target_id)
        self._last_detected[target_id] = stamp
        return target_id

    def _record_detection(self, track: Track, stamp: int) -> None:
        if track.id in self._last_detected:
            self._last_detected[track.id] = stamp


def _can_correct(track: Track, detection: Detection) -> bool:
    """Correction needs more evidence than a match: a box moved onto a neighbor stays there."""
    if track.estimate.partly_hidden:  # the detection may be of a fragment, or of the occluder
        return False
    is_same_class = track.label == detection.label
    if track.real_height and not is_same_class:  # the height belongs to the box that a user drew
        return False
    if is_same_class and not track.followed:
        return True
    return track.estimate.box.iou(detection.box) >= MIN_CORRECTION_IOU
