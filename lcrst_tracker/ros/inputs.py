"""A subscription that adapts its reliability to that of its publishers."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSPolicyKind, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions
from rclpy.subscription import Subscription

from .distros import SubscriptionEventCallbacks

_MAX_SUGGESTED_TOPICS = 8


def make_latched_qos() -> QoSProfile:
    """Return the QoS with which a late subscriber still receives the last message."""
    return QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class AdaptiveQosSubscription:
    """Reliable by default, and best effort once a best-effort publisher appears.

    With default DDS settings, a best-effort subscription loses many large images, even on one
    computer, and a reliable subscription receives nothing from a best-effort camera.

    Args:
        qos: a queue depth. A full profile, or a `qos_overrides` parameter for the reliability,
            disables the adaptation.
        reliable: False starts as best effort, for a topic that may cross a lossy link, on which a
            reliable subscription stalls for seconds. Call `use_reliable` if its messages are large.
    """

    def __init__(
        self,
        node: Node,
        message_class: type,
        topic: str,
        callback: Callable[[Any], None],
        qos: QoSProfile | int,
        reliable: bool = True,
    ) -> None:
        self.topic_name = node.resolve_topic_name(topic)
        self._node = node
        self._message_class = message_class
        self._unresolved_topic = topic
        self._callback = callback
        self._qos = QoSProfile(depth=qos) if isinstance(qos, int) else copy.copy(qos)
        if not reliable:
            self._qos.reliability = ReliabilityPolicy.BEST_EFFORT
        override_name = f"qos_overrides.{self.topic_name}.subscription.reliability"
        self._is_adaptive = isinstance(qos, int) and not node.has_parameter(override_name)
        self._overridable_policies = [QoSPolicyKind.HISTORY, QoSPolicyKind.DEPTH]
        if not self._is_adaptive:
            self._overridable_policies.append(QoSPolicyKind.RELIABILITY)
        self._subscription = self._create_subscription()

    def needs_best_effort(self) -> bool:
        """Return whether `use_best_effort` would connect a publisher that is now incompatible."""
        return self._is_adaptive and self._has_incompatible_publisher()

    def use_best_effort(self) -> None:
        """Resubscribe as best effort. Call this on the executor's thread."""
        self._set_reliability(ReliabilityPolicy.BEST_EFFORT)

    def use_reliable(self) -> None:
        """Resubscribe as reliable, if every publisher is. Call this on the executor's thread."""
        is_best_effort = self._qos.reliability == ReliabilityPolicy.BEST_EFFORT
        if is_best_effort and not self._has_best_effort_publisher():
            self._set_reliability(ReliabilityPolicy.RELIABLE)

    def diagnose_missing_messages(self) -> str:
        """Return the most likely reason why no message is received, from the ROS graph."""
        package_name = self._message_class.__module__.split(".")[0]
        expected_type = f"{package_name}/msg/{self._message_class.__name__}"
        publishers = self._node.get_publishers_info_by_topic(self.topic_name)
        if not publishers:
            return self._diagnose_missing_publisher(expected_type)
        if all(publisher.topic_type != expected_type for publisher in publishers):
            actual_type = publishers[0].topic_type
            return f"the topic's type is {actual_type}, not {expected_type}; check the transport"
        if self._has_incompatible_publisher():
            return "the publisher is best effort, and this subscription is reliable"
        return "the publisher sends nothing, or its messages are lost in transit"

    def destroy(self) -> None:
        self._is_adaptive = False  # a queued `use_best_effort` must not resubscribe
        self._node.destroy_subscription(self._subscription)

    def _diagnose_missing_publisher(self, expected_type: str) -> str:
        compressed_topic = f"{self.topic_name}/compressed"
        if self._node.count_publishers(compressed_topic):
            return f"only {compressed_topic} is published; set the transport to compressed"
        alternatives = [
            topic
            for topic, type_names in self._node.get_topic_names_and_types()
            if expected_type in type_names
            and "/annotated" not in topic
            and self._node.count_publishers(topic)
        ]
        if not alternatives:
            return "the topic has no publisher; is the camera running?"
        suggestions = ", ".join(alternatives[:_MAX_SUGGESTED_TOPICS])
        return f"the topic has no publisher; remap to one of {suggestions}"

    def _has_incompatible_publisher(self) -> bool:
        is_reliable = self._qos.reliability == ReliabilityPolicy.RELIABLE
        return is_reliable and self._has_best_effort_publisher()

    def _has_best_effort_publisher(self) -> bool:
        return any(
            publisher.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT
            for publisher in self._node.get_publishers_info_by_topic(self.topic_name)
        )

    def _set_reliability(self, reliability: ReliabilityPolicy) -> None:
        if self._is_adaptive and reliability != self._qos.reliability:
            self._node.destroy_subscription(self._subscription)
            self._qos.reliability = reliability
            self._subscription = self._create_subscription()
            self._node.get_logger().info(f"resubscribed to {self.topic_name} as {reliability.name}")

    def _create_subscription(self) -> Subscription:
        return self._node.create_subscription(
            self._message_class,
            self._unresolved_topic,
            self._callback,
            self._qos,
            qos_overriding_options=QoSOverridingOptions(self._overridable_policies),
            # The default callback warns of incompatible QoS, which adaptation resolves.
            event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=not self._is_adaptive),
        )
