"""The inputs of the pipeline for one frame."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..camera.camera_model import CameraModel
from ..camera.depth import DepthImage
from ..camera.frame import Frame, validate_image
from ..camera.rigid_transform import RigidTransform
from ..core.box import Box
from ..core.detection import Detection, DetectionSet
from ..core.errors import InputError
from ..localization.localizer import CameraGeometry


@dataclass(frozen=True)
class FrameInputs:
    """One image, and the other sensor data for it. Only `image` is required.

    Attributes:
        image: uint8, (H, W) gray or (H, W, 3) BGR; or a `Frame`, which has its own stamp.
        stamp: seconds. Without stamps, frames are 1/30 s apart.
        depth: (H, W) Z values registered to the image, at any resolution: uint16 millimeters or
            floating-point meters. Or the `DepthImage`s received since the previous frame, which
            are matched to frames by stamp.
        camera: the intrinsics. Ranges, positions and priors need them.
        camera_pose: the pose of the optical frame (z forward, y down) in a fixed frame.
        floor_pose: the same, in a frame whose plane z = 0 is the floor.
        detections: everything that a detector found in this image, or a `DetectionSet` for an
            earlier one. None means that the detector did not run. Needs `detector_enabled`.
    """

    image: np.ndarray | Frame
    stamp: float | None = None
    depth: np.ndarray | Sequence[DepthImage] | None = None
    camera: CameraModel | None = None
    camera_pose: RigidTransform | None = None
    floor_pose: RigidTransform | None = None
    detections: Sequence[Detection] | DetectionSet | None = None

    def make_frame(self, default_stamp: int) -> Frame:
        """Return the image as a `Frame`. `default_stamp` (nanoseconds) replaces a missing stamp."""
        if isinstance(self.image, Frame):
            return self.image
        validate_image(self.image)
        if self.stamp is not None and not math.isfinite(self.stamp):
            raise InputError(f"stamp must be a finite number of seconds, not {self.stamp}")
        stamp = default_stamp if self.stamp is None else round(self.stamp * 1e9)
        return Frame.from_image(self.image, stamp)

    def make_geometry(self, frame: Frame) -> CameraGeometry:
        camera = self.camera
        if camera and (camera.width, camera.height) != (frame.width, frame.height):
            raise InputError(
                f"camera is for {camera.width} x {camera.height} images, "
                f"but image is {frame.width} x {frame.height}"
            )
        return CameraGeometry(camera, self.camera_pose, self.floor_pose)

    def make_depth_images(self, frame: Frame) -> Sequence[DepthImage]:
        if isinstance(self.depth, np.ndarray):
            return [DepthImage.from_array(self.depth, frame.stamp, frame.frame_id)]
        return self.depth or []

    def make_detection_set(self, frame: Frame) -> DetectionSet | None:
        if self.detections is None or isinstance(self.detections, DetectionSet):
            return self.detections
        detections = [detection._replace(box=Box(*detection.box)) for detection in self.detections]
        return DetectionSet(frame.stamp, detections, frame.frame_id)
