"""Follow one chosen object through a camera's images, with or without ROS 2."""

import importlib
import pkgutil
from typing import TYPE_CHECKING, Any

# The generated `msg` and `srv` exist only in the installed copy; this lets a checkout find them.
__path__ = pkgutil.extend_path(__path__, __name__)

__version__ = "0.1.0"
__all__ = [
    "Box",
    "CameraModel",
    "Detection",
    "Estimate",
    "FrameInputs",
    "FrameResult",
    "InputError",
    "Memory",
    "Pipeline",
    "RigidTransform",
    "Roi",
    "State",
    "Tracker",
    "create_tracker",
]

if TYPE_CHECKING:
    from .camera.camera_model import CameraModel
    from .camera.rigid_transform import RigidTransform
    from .core.box import Box
    from .core.detection import Detection
    from .core.errors import InputError
    from .core.estimate import Estimate, State
    from .pipeline.inputs import FrameInputs
    from .pipeline.pipeline import Pipeline
    from .pipeline.results import FrameResult
    from .pipeline.roi import Roi
    from .trackers.base import Tracker
    from .trackers.memory import Memory
    from .trackers.registry import create_tracker

_MODULE_BY_NAME = {
    "Box": ".core.box",
    "CameraModel": ".camera.camera_model",
    "Detection": ".core.detection",
    "Estimate": ".core.estimate",
    "FrameInputs": ".pipeline.inputs",
    "FrameResult": ".pipeline.results",
    "InputError": ".core.errors",
    "Memory": ".trackers.memory",
    "Pipeline": ".pipeline.pipeline",
    "RigidTransform": ".camera.rigid_transform",
    "Roi": ".pipeline.roi",
    "State": ".core.estimate",
    "Tracker": ".trackers.base",
    "create_tracker": ".trackers.registry",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `lcrst --help` and `lcrst_tracker.srv` do not load NumPy."""
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULE_BY_NAME[name], __name__), name)
