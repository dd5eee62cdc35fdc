"""The boxes of all labeled objects, from which a tracker's identity errors are measured."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ...core.box import Box
from ...core.errors import InputError
from .annotations import FrameTruth, GroundTruth
from .reader import read_ground_truth

SCENE_FILE_NAME = "everyone.mot"
MIN_OBJECT_IOU = 0.5  # a box is on a labeled object if its IoU is strictly above this


class SceneTruth(NamedTuple):
    """Every labeled object in one frame, including the targets."""

    boxes: Mapping[str, Box]  # by object id
    object_ids: Mapping[str, str]  # by target id; a target that is not among the objects has none

    def find_other_object(self, target_id: str, box: Box) -> str | None:
        """Return the id of the object that `box` is on, excluding the target's own, or None."""
        return _find_object(self.boxes, box, excluded_id=self.object_ids[target_id])

    def map_boxes(self, transform: Callable[[Box], Box]) -> SceneTruth:
        return self._replace(boxes={key: transform(box) for key, box in self.boxes.items()})


def load_scene_truths(
    truths: Sequence[GroundTruth],
    truth_by_frame: Mapping[int, FrameTruth],
    add_warning: Callable[[str], None],
) -> dict[int, SceneTruth]:
    """Return the scene of each frame of `truth_by_frame`, or {} if only the targets are labeled.

    The objects are those of `SCENE_FILE_NAME` beside the first of `truths`. Without that file, they
    are the targets themselves, if one of `truths` has several ids.
    """
    if not truths:
        return {}
    path = truths[0].path.with_name(SCENE_FILE_NAME)
    if path.is_file() and path != truths[0].path:
        try:
            return _read_scene_file(path, truth_by_frame, add_warning)
        except (InputError, OSError) as error:
            add_warning(f"{error}; {SCENE_FILE_NAME} is ignored")
    if all(len(truth.boxes_by_target) == 1 for truth in truths):
        return {}
    object_ids = {target_id: target_id for truth in truths for target_id in truth.boxes_by_target}
    return {
        number: SceneTruth({key: box for key, box in boxes.items() if box}, object_ids)
        for number, boxes in truth_by_frame.items()
    }


def _read_scene_file(
    path: Path, truth_by_frame: Mapping[int, FrameTruth], add_warning: Callable[[str], None]
) -> dict[int, SceneTruth]:
    scene = read_ground_truth(path, "mot")
    for message in scene.warnings:
        add_warning(message)
    boxes_by_frame: dict[int, dict[str, Box]] = {number: {} for number in truth_by_frame}
    for object_id, boxes in scene.boxes_by_target.items():
        for number, box in boxes.items():
            if box and number in boxes_by_frame:
                boxes_by_frame[number][object_id] = box

    match_counts: dict[str, Counter[str | None]] = {}  # by target id, and then by object id
    for number, truth_boxes in truth_by_frame.items():
        for target_id, box in truth_boxes.items():
            if box:
                matched_id = _find_object(boxes_by_frame[number], box)
                match_counts.setdefault(target_id, Counter())[matched_id] += 1
    object_ids = {}
    for target_id, counts in match_counts.items():
        [(matched_id, match_count)] = counts.most_common(1)
        if matched_id is not None and match_count > counts.total() / 2:
            object_ids[target_id] = matched_id
        else:
            target_name = f"target {target_id}" if target_id else "the target"
            add_warning(
                f"no id in {path.name} has an IoU above {MIN_OBJECT_IOU} with {target_name} in "
                "over half of its frames, so its identity errors are not measured"
            )
    return {number: SceneTruth(boxes, object_ids) for number, boxes in boxes_by_frame.items()}


def _find_object(boxes: Mapping[str, Box], box: Box, excluded_id: str | None = None) -> str | None:
    """Return the key of the box with the highest IoU, if that is above `MIN_OBJECT_IOU`."""
    best_id, best_iou = None, MIN_OBJECT_IOU
    for object_id, object_box in boxes.items():
        if object_id != excluded_id and (iou := box.iou(object_box)) > best_iou:
            best_id, best_iou = object_id, iou
    return best_id
