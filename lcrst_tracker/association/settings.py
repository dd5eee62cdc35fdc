"""Settings for an external detector's input. This module does not import NumPy or ROS."""

import re
from dataclasses import dataclass

from ..core.errors import InputError
from ..core.settings import Settings, setting

DETECTOR_ID_PREFIX = "detector:"  # `follow_id` "detector:7" selects the detection whose id is 7
_MAX_CLASS_HEIGHT = 30  # meters


@dataclass(frozen=True)
class DetectorSettings(Settings):
    detector_enabled: bool = setting(False, "Start and correct targets from `detections_in`.")
    detector_classes: str = setting(
        "", "The classes that start targets, separated by commas. Empty: all classes."
    )
    detector_min_score: float = setting(
        0.5, "Detections with a lower score are ignored.", (0.0, 1.0)
    )
    detector_min_iou: float = setting(
        0.3, "Minimum IoU for matching a detection to an existing target.", (0.01, 1.0)
    )
    detector_max_age: float = setting(
        2.0, "Detections more than this many seconds late are ignored.", (0.0, 60.0)
    )
    detector_max_targets: int = setting(
        8, "Maximum number of targets that the detector starts.", (0, 128)
    )
    detector_drop_after: float = setting(
        5.0,
        "A target that the detector started ends after this many seconds without a matching "
        "detection, unless it is followed. 0: never.",
        (0.0, 86400.0),
    )
    detector_heights: str = setting(
        "", "The `real_height` in meters of each class that has one: `person: 1.7, dog: 0.5`."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.parse_heights()

    def parse_heights(self) -> dict[str, float]:
        """Return `detector_heights` as meters by class."""
        heights = {}
        for entry in filter(str.strip, self.detector_heights.strip("[]{} ").split(",")):
            match = re.fullmatch(r"\s*(?P<label>\S.*?)\s*[:=]\s*(?P<height>\d*\.?\d+)\s*", entry)
            if not (match and 0 < float(match["height"]) < _MAX_CLASS_HEIGHT):
                raise InputError(
                    f"detector_heights takes `class: meters`, separated by commas, with heights "
                    f"between 0 and {_MAX_CLASS_HEIGHT}, not {entry!r}"
                )
            heights[match["label"].strip("'\"")] = float(match["height"])
        return heights

    def get_class_height(self, label: str) -> float:
        """Return the `real_height` of the class `label` in meters, or 0 if it has none."""
        return self.parse_heights().get(label, 0.0)

    def parse_classes(self) -> set[str]:
        """Return the names in `detector_classes`."""
        return {name.strip() for name in self.detector_classes.split(",")} - {""}
