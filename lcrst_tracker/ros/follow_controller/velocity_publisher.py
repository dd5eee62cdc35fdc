"""Publishes velocity commands as `Twist` or `TwistStamped`, whichever the base subscribes to."""

from __future__ import annotations

import math
import time

from geometry_msgs.msg import Twist, TwistStamped
from rclpy.node import Node

from ...control.command_history import STOP_COMMAND, VelocityCommand
from ...control.settings import ControllerSettings
from ...control.stop_reason import StopCause, StopReason

_TOPIC = "cmd_vel"
_TYPE_CHECK_PERIOD = 0.25  # seconds
_CLASS_BY_STAMPED_SETTING = {"true": TwistStamped, "false": Twist}


class VelocityPublisher:
    """A topic has one type, and bases differ in which, so this replaces its publisher as needed."""

    def __init__(self, node: Node, settings: ControllerSettings) -> None:
        self.delivery_problem: StopReason | None = None  # why the base may get no commands
        self._node = node
        self._message_class = _CLASS_BY_STAMPED_SETTING.get(settings.stamped, Twist)
        self._publisher = node.create_publisher(self._message_class, _TOPIC, 1)
        self._type_check_time = -math.inf  # on the steady clock

    def publish_command(self, command: VelocityCommand, base_frame: str) -> None:
        message = TwistStamped()
        message.header.stamp = self._node.get_clock().now().to_msg()
        message.header.frame_id = base_frame
        message.twist.linear.x = command.linear
        message.twist.angular.z = command.angular
        self._publisher.publish(message if self._message_class is TwistStamped else message.twist)

    def update_message_type(self, settings: ControllerSettings) -> None:
        """Apply `settings.stamped` and update `delivery_problem`, at most four times per second."""
        now = time.monotonic()
        if now - self._type_check_time <= _TYPE_CHECK_PERIOD:
            return
        self._type_check_time = now
        topic = self._publisher.topic_name
        subscribed_types = self._get_subscribed_types(topic)
        message_class = self._select_message_class(settings, subscribed_types)
        if message_class is not self._message_class:
            self.publish_command(STOP_COMMAND, settings.base_frame)
            self._node.destroy_publisher(self._publisher)
            self._message_class = message_class
            self._publisher = self._node.create_publisher(message_class, _TOPIC, 1)
            self._node.get_logger().info(f"publishing {message_class.__name__} on {topic}")

        other_types = sorted(subscribed_types - {message_class.__name__})
        self.delivery_problem = None
        if other_types:
            self.delivery_problem = StopReason(
                StopCause.COMMAND_TYPE_MISMATCH,
                f"{topic} is published as {message_class.__name__}, but has a subscriber for "
                f"{', '.join(other_types)}; see the parameter `stamped`",
            )
        elif not (subscribed_types and self._publisher.get_subscription_count()):
            self.delivery_problem = StopReason(
                StopCause.NO_COMMAND_SUBSCRIBER,
                f"{topic} has no subscriber with a compatible QoS; set the launch argument "
                "cmd_vel to the base's topic",
            )

    def _get_subscribed_types(self, topic: str) -> set[str]:
        """Return short type names. Command-line tools are left out: they adapt to any type."""
        return {
            subscription.topic_type.rpartition("/")[2]
            for subscription in self._node.get_subscriptions_info_by_topic(topic)
            if not subscription.node_name.startswith("_ros2cli")
        }

    def _select_message_class(
        self, settings: ControllerSettings, subscribed_types: set[str]
    ) -> type:
        if settings.stamped in _CLASS_BY_STAMPED_SETTING:
            return _CLASS_BY_STAMPED_SETTING[settings.stamped]
        for message_class in (Twist, TwistStamped):
            if subscribed_types == {message_class.__name__}:
                return message_class
        return self._message_class
