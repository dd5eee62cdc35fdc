"""An obstacle sensor: its latest measurement, its memory, and whether it still works."""

from __future__ import annotations

import abc
import math
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ...camera.depth_grid import DepthGrid
from ...camera.rigid_transform import IDENTITY
from ...core.errors import TransformError
from ..settings import ControllerSettings
from ..stop_reason import StopCause, StopReason
from ..transforms import CameraMount, TransformSource
from .depth_view import DepthView
from .floor import FloorEstimator
from .memory import ObstacleMemory
from .odometry import BaseMotionEstimator, PlanarPose
from .scan_view import PlanarScan, ScanView
from .sensor_view import SensorView

_MIN_SENSOR_TIMEOUT = 0.5  # seconds; two periods of a slow scanner, with jitter
_MAX_FROZEN_TRAVEL = 0.25  # meters on a measurement that repeats exactly

DataT = TypeVar("DataT", DepthGrid, PlanarScan)


class SensorHeader(NamedTuple):
    stamp: int  # nanoseconds
    frame_id: str
    receive_time: float  # seconds on the control clock
    age: float  # seconds from `stamp` until the arrival

    @property
    def capture_time(self) -> float:
        return self.receive_time - self.age


class ObstacleSensor(Generic[DataT], abc.ABC):
    """Holds the latest message until a control step processes it.

    Attributes:
        topic: for display.
        is_used: whether a message has arrived. From then on, the robot depends on this sensor.
        view, view_pose: the latest measurement, and the base's local pose at its capture.
    """

    def __init__(self, topic: str, transforms: TransformSource) -> None:
        self.topic = topic
        self.is_used = False
        self.is_in_tf = False
        self.memory = ObstacleMemory()
        self.view: SensorView | None = None
        self.view_pose = PlanarPose()
        self._transforms = transforms
        self._mount = CameraMount(transforms)
        self._pending: tuple[SensorHeader, DataT] | None = None
        self._receive_time = -math.inf  # of the latest accepted message
        self._stamp = 0
        self._update_time = -math.inf  # `_receive_time` of the latest processed message
        self._rejection = ""  # of the latest message
        self._fingerprint = b""

    def add_measurement(
        self, settings: ControllerSettings, header: SensorHeader, data: DataT
    ) -> None:
        """Accept a message, unless its stamp makes the pose at its capture unknown."""
        self.is_used = True
        is_recent = abs(header.receive_time - self._receive_time) < _get_timeout(settings)
        if not -settings.timeout <= header.age <= settings.timeout + settings.max_stamp_offset:
            self._rejection = (
                f"its messages are {header.age:.1f} s old on arrival. Check the sensor's stamps, "
                "the clocks and use_sim_time"
            )
        elif header.stamp < self._stamp and is_recent:
            self._rejection = "its stamps step back"
        else:
            self._pending = header, data
            self._receive_time, self._stamp = header.receive_time, header.stamp

    def reject_message(self, cause: str) -> None:
        """Record that a message could not be converted."""
        self.is_used = True
        self._rejection = cause

    def process_measurement(
        self, settings: ControllerSettings, motion: BaseMotionEstimator
    ) -> None:
        """Update `view`, `memory` and `motion` from the latest message, if there is a new one."""
        if self._pending is None:
            return
        (header, data), self._pending = self._pending, None
        self._add_odometry(settings, header, motion)
        values = self._get_values(data)
        # A repeated measurement shows its obstacles from where it was first captured.
        if (fingerprint := values.tobytes()) != self._fingerprint:
            try:
                self.view = self._create_view(settings, header, data)
            except TransformError as error:
                self._rejection = str(error)
                return
            self.view_pose = motion.get_pose(header.capture_time)
            self.memory.add_view(self.view, self.view_pose, settings.robot_radius)
            # A sensor that has nothing in range repeats its measurement although it works.
            self._fingerprint = fingerprint if self._has_returns(settings, data) else b""
        elif self.view is not None and not self.view.problem:
            travel = abs(motion.get_pose(header.capture_time).position - self.view_pose.position)
            if travel > _MAX_FROZEN_TRAVEL:
                self.view.problem = "it is frozen: its data repeat exactly although the robot moves"
        self._update_time, self._rejection = header.receive_time, ""

    def find_fault(self, settings: ControllerSettings, now: float) -> StopReason | None:
        """Return why this used sensor cannot show that the path is clear, or None."""
        timeout = _get_timeout(settings)
        if self.view is None or abs(now - self._update_time) > timeout:
            if not self._rejection:
                text = f"{self.topic} is silent: no message in {timeout:g} s"
                return StopReason(StopCause.OBSTACLE_SENSOR_SILENT, text)
            problem = self._rejection
        else:
            problem = self.view.problem
        if problem:
            text = f"{self.topic} cannot show obstacles: {problem}"
            return StopReason(StopCause.OBSTACLE_SENSOR_INVALID, text)
        return None

    def _add_odometry(
        self, settings: ControllerSettings, header: SensorHeader, motion: BaseMotionEstimator
    ) -> None:
        if not settings.fixed_frame or settings.fixed_frame == settings.base_frame:
            return
        try:
            fixed_from_base = self._transforms.lookup_transform(
                settings.fixed_frame, settings.base_frame, header.stamp
            )
        except TransformError:
            return  # the commands replace it
        motion.add_odometry(header.capture_time, PlanarPose.from_transform(fixed_from_base))

    @abc.abstractmethod
    def _get_values(self, data: DataT) -> np.ndarray:
        """Return the measured distances."""

    def _has_returns(self, settings: ControllerSettings, data: DataT) -> bool:
        """Return whether `data` shows something that the base's motion would change."""
        return True

    @abc.abstractmethod
    def _create_view(
        self, settings: ControllerSettings, header: SensorHeader, data: DataT
    ) -> SensorView:
        """Raises `TransformError` if TF has had the sensor's pose, but does not have it now."""


class DepthSensor(ObstacleSensor[DepthGrid]):
    def __init__(self, topic: str, transforms: TransformSource) -> None:
        super().__init__(topic, transforms)
        self.floor_estimator = FloorEstimator()

    def _get_values(self, data: DepthGrid) -> np.ndarray:
        return data.depths

    def _create_view(
        self, settings: ControllerSettings, header: SensorHeader, data: DepthGrid
    ) -> SensorView:
        mount = self._mount.lookup_pose(settings.base_frame, header.frame_id, header.stamp)
        self.is_in_tf = self._mount.is_in_tf(settings.base_frame, header.frame_id)
        return DepthView(data, mount, self.is_in_tf, self.floor_estimator, settings.robot_height)


class ScanSensor(ObstacleSensor[PlanarScan]):
    def _get_values(self, data: PlanarScan) -> np.ndarray:
        return data.ranges

    def _has_returns(self, settings: ControllerSettings, data: PlanarScan) -> bool:
        min_range = max(data.range_min, 2 * settings.robot_radius)  # beyond the robot's own body
        return bool(((data.ranges > min_range) & (data.ranges < data.range_max)).any())

    def _create_view(
        self, settings: ControllerSettings, header: SensorHeader, data: PlanarScan
    ) -> SensorView:
        mount = self._mount.lookup_pose(settings.base_frame, header.frame_id, header.stamp)
        self.is_in_tf = self._mount.is_in_tf(settings.base_frame, header.frame_id)
        return ScanView(data, mount if self.is_in_tf else IDENTITY)


def _get_timeout(settings: ControllerSettings) -> float:
    return max(settings.timeout, _MIN_SENSOR_TIMEOUT)
