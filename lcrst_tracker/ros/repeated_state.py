"""The QoS for subscribing to a state that its publisher repeats, such as a lease."""

from rclpy.qos import QoSProfile, ReliabilityPolicy


def make_repeated_state_qos(depth: int) -> QoSProfile:
    """Best effort, because waiting for a lost message would only delay its successors."""
    return QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)
