"""The base class of every node that moves a robot in response to the followed target."""

from __future__ import annotations

import abc
import time
from collections.abc import Collection
from typing import Generic, TypeVar

from geometry_msgs.msg import PointStamped, PoseStamped
from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.parameter import Parameter
from std_msgs.msg import Bool

from lcrst_tracker.msg import TargetLease, TargetStatus

from ...control.lease import LeaseState
from ...control.observation import TargetObservation
from ...control.settings import FollowerSettings
from ...control.stop_reason import StopReason
from ...control.target_monitor import TargetMonitor
from ...core.errors import InputError
from ..parameters import declare_settings, get_parameter_values
from ..repeated_state import make_repeated_state_qos
from .messages import (
    lease_state_from_msg,
    target_bearing_from_msg,
    target_pose_from_msg,
    target_status_from_msg,
)
from .status_reporter import FollowerStatusReporter

CONTROL_PERIOD = 0.05  # seconds
_DIAGNOSTICS_PERIOD = 1.0  # seconds
_POSE_TOPIC = "lcrst_tracker/target_pose"
_VISIBILITY_TOPIC = "lcrst_tracker/target_visible"

FollowerSettingsT = TypeVar("FollowerSettingsT", bound=FollowerSettings)


class FollowerNode(Node, Generic[FollowerSettingsT], abc.ABC):
    """Subscribes to the tracker, calls `process_observation` periodically, and reports its result.

    Attributes:
        settings: the current parameter values.
        tracker_name: the tracker node's fully qualified name.
    """

    def __init__(self, name: str, default_settings: FollowerSettingsT) -> None:
        super().__init__(name, automatically_declare_parameters_from_overrides=True)
        self.validate_parameter_names(self.get_parameters_by_prefix(""))
        self.settings = declare_settings(self, default_settings)
        self.add_on_set_parameters_callback(self._on_set_parameters)
        # Derived from the pose topic, so that remapping that topic is enough.
        self.tracker_name, _, _ = self.resolve_topic_name(_POSE_TOPIC).rpartition("/")
        self._monitor = TargetMonitor(time.monotonic)
        self._is_control_enabled = True

        tracker = self.tracker_name
        self._lease_topic = f"{tracker}/target_lease"
        self.create_subscription(
            TargetLease, self._lease_topic, self._on_lease, make_repeated_state_qos(1)
        )
        self.create_subscription(TargetStatus, f"{tracker}/target_status", self._on_status, 1)
        self.create_subscription(PoseStamped, _POSE_TOPIC, self._on_pose, 1)
        self.create_subscription(PointStamped, f"{tracker}/target_bearing", self._on_bearing, 1)
        self.create_subscription(Bool, _VISIBILITY_TOPIC, self._on_visibility, 1)
        self._reporter = FollowerStatusReporter(self)

        steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(CONTROL_PERIOD, self.run_control_step, clock=steady_clock)
        self.create_timer(_DIAGNOSTICS_PERIOD, self._publish_diagnostics, clock=steady_clock)
        if self.get_clock().ros_time_is_active:
            # Simulated time may run faster than the steady clock.
            self.create_timer(CONTROL_PERIOD, self.run_control_step)

    @property
    def lease_state(self) -> LeaseState | None:
        """The tracker's latest `target_lease`; None if it has sent none."""
        return self._monitor.lease_state

    @abc.abstractmethod
    def process_observation(self, observation: TargetObservation) -> StopReason | None:
        """Command the robot. Return why it is not following the target, or None if it is."""

    def validate_parameter_names(self, names: Collection[str]) -> None:
        """Raise `InputError` for a given parameter that this node must not silently ignore."""

    def reset_motion_guard(self) -> None:
        """Called when the target or a parameter changes, to allow motion on a static image."""

    def get_diagnostic_values(self) -> dict[str, str]:
        """Return the node's own key-value pairs for `/diagnostics`."""
        return {}

    def run_control_step(self) -> None:
        """Run one step now. Besides the timers, events that may require a stop call this."""
        if self._is_control_enabled:
            observation = self._monitor.get_observation(self.settings, self._get_control_time())
            self._reporter.set_stop_reason(self.process_observation(observation))

    def disable_control(self) -> None:
        """Skip all further steps, so that none can override the stop at shutdown."""
        self._is_control_enabled = False

    def _on_pose(self, message: PoseStamped) -> None:
        pose = target_pose_from_msg(message)
        now, age = self._get_control_time(), self._compute_age(pose.stamp)
        self._monitor.add_pose(self.settings, pose, now, age)

    def _on_bearing(self, message: PointStamped) -> None:
        bearing = target_bearing_from_msg(message)
        now, age = self._get_control_time(), self._compute_age(bearing.stamp)
        self._monitor.add_bearing(self.settings, bearing, now, age)

    def _on_status(self, message: TargetStatus) -> None:
        change = self._monitor.add_status(target_status_from_msg(message), self._get_control_time())
        if change.is_new_target:
            self.reset_motion_guard()
        if change.needs_immediate_step:
            self.run_control_step()

    def _on_lease(self, message: TargetLease) -> None:
        if self._monitor.add_lease_state(lease_state_from_msg(message)):
            self.run_control_step()

    def _on_visibility(self, message: Bool) -> None:
        if not self._monitor.is_lease_required:
            # The tracker creates that publisher first, so it is in the graph before this message.
            self._monitor.is_lease_required = self.count_publishers(self._lease_topic) > 0
        has_disappeared = self._monitor.add_visibility(message.data)
        if has_disappeared:
            self.run_control_step()

    def _on_set_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        try:
            self.settings = self.settings.with_overrides(get_parameter_values(parameters))
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.reset_motion_guard()
        return SetParametersResult(successful=True)

    def _publish_diagnostics(self) -> None:
        values = {"stamp offset (ms)": f"{self._monitor.stamp_offset * 1e3:.0f}"}
        self._reporter.publish_diagnostics(values | self.get_diagnostic_values())

    def _get_control_time(self) -> float:
        """Return simulated time if it is in use, or else steady time, in seconds."""
        clock = self.get_clock()
        return clock.now().nanoseconds * 1e-9 if clock.ros_time_is_active else time.monotonic()

    def _compute_age(self, stamp: int) -> float:
        """Return the seconds from `stamp` until now, on the ROS clock."""
        return (self.get_clock().now().nanoseconds - stamp) * 1e-9
