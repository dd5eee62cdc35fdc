"""A robot's TF, as its drivers would publish it. Importing this skips where tf2_ros is missing."""

from rgbd_harness import CAMERA_FRAME, SECOND
from ros_harness import wait_until

# isort: split
import pytest
from geometry_msgs.msg import TransformStamped
from rclpy.qos import DurabilityPolicy, QoSProfile
from scipy.spatial.transform import Rotation
from tf2_msgs.msg import TFMessage

from lcrst_tracker.io.messages.header import make_header_msg
from lcrst_tracker.ros.types import get_message_class

pytest.importorskip("tf2_ros", reason="tf2_ros comes only with a ROS 2 distro")

_BODY_FROM_OPTICAL = Rotation.from_euler("ZX", [-90, -90], degrees=True)


def make_tf_msg(parent_frame, child_frame, stamp, translation, rotation):
    """Return a message with one transform. `rotation` is a SciPy `Rotation`."""
    message = TransformStamped(
        header=make_header_msg(get_message_class, stamp, parent_frame), child_frame_id=child_frame
    )
    vector, quaternion = message.transform.translation, message.transform.rotation
    vector.x, vector.y, vector.z = map(float, translation)
    quaternion.x, quaternion.y, quaternion.z, quaternion.w = map(float, rotation.as_quat())
    return TFMessage(transforms=[message])


class RobotTfPublisher:
    """Publishes odom -> base_link, which is on the floor, and a static base_link -> camera."""

    def __init__(self, harness, camera_position=(0, 0, 0.6), pan=0.0, tilt=0.0):
        self._node = harness.node
        self._publisher = harness.node.create_publisher(TFMessage, "/tf", 100)
        latched_qos = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        static_publisher = harness.node.create_publisher(TFMessage, "/tf_static", latched_qos)
        camera_rotation = Rotation.from_euler("ZY", [pan, tilt]) * _BODY_FROM_OPTICAL
        static_publisher.publish(
            make_tf_msg("base_link", CAMERA_FRAME, 0, camera_position, camera_rotation)
        )

    def publish_odometry(self, base, stamp):
        rotation = Rotation.from_euler("z", base.heading)
        self._publisher.publish(
            make_tf_msg("odom", "base_link", stamp, (base.x, base.y, 0), rotation)
        )

    def publish_initial_odometry(self, base, stamp):
        """Wait for the listeners, and publish `base` at rest for the second before `stamp`."""

        def are_listeners_matched():
            listener_count = self._node.count_subscribers("/tf")
            return 0 < listener_count <= self._publisher.get_subscription_count()

        wait_until(are_listeners_matched, "the TF listeners")
        self.publish_odometry(base, stamp - SECOND)
        self.publish_odometry(base, stamp)
