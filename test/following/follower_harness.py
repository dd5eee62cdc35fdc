"""A follower node in its own process, and a scripted source of the tracker's topics."""

from ros_harness import DEFAULT_TIMEOUT, wait_until

# isort: split
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import PoseStamped, Quaternion
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.duration import Duration
from rclpy.parameter import Parameter
from std_msgs.msg import Bool

from lcrst_tracker.msg import TargetStatus


class FollowerClient:
    """Starts the follower `executable` with `parameters`.

    Unlike the node's default, the controller advances without an obstacle sensor.
    """

    def __init__(self, harness, executable, *ros_arguments, **parameters):
        if executable == "follow_controller":
            parameters = {"require_obstacle_sensor": False} | parameters
        self._diagnostics = harness.record_topic(DiagnosticArray, "/diagnostics")
        self._entry_name = f"{executable}: following"
        self._get_parameters = harness.create_service_caller(
            GetParameters, f"{executable}/get_parameters"
        )
        self._set_parameters = harness.create_service_caller(
            SetParameters, f"{executable}/set_parameters"
        )
        self.process = harness.start_node(*ros_arguments, executable=executable, **parameters)

    def set_parameter(self, name, value):
        """Return whether the node accepts the value."""
        parameter = Parameter(name, value=value).to_parameter_msg()
        (result,) = self._set_parameters(parameters=[parameter]).results
        return result.successful

    def wait_for_callbacks(self):
        """Return when the node has handled the messages that have already reached it."""
        # Its one executor thread serves ready subscriptions before services. The call is repeated
        # because a response is lost if it is sent before its reader is matched.
        wait_until(lambda: self._get_parameters(timeout=1.0, names=[]), "the follower to respond")

    def wait_for_status(self, predicate, start_index=None):
        """Return the next `DiagnosticStatus` of the node for which `predicate` is true."""

        def find_status(message):
            statuses = (status for status in message.status if status.name == self._entry_name)
            return next(filter(predicate, statuses), None)

        if start_index is None:
            start_index = len(self._diagnostics)
        return find_status(self._diagnostics.wait_for_message(find_status, start_index))

    def wait_for_tracker(self):
        """Wait until the node receives the tracker's heartbeat. Until then, it reports WARN."""
        self.wait_for_status(lambda status: status.level == DiagnosticStatus.OK, start_index=0)

    def stop_with_signal(self, signal_number):
        self.process.send_signal(signal_number)
        assert self.process.wait(DEFAULT_TIMEOUT) == 0


class ScriptedTarget:
    """Publishes the tracker's topics at 20 Hz, from attributes that a test can change at any time.

    Without a `target_id` it publishes no status, and publishes poses also while `is_visible` is
    false, so that only the heartbeat can stop the follower.
    """

    def __init__(self, harness, target_id=""):
        self.is_visible = True
        self.stamp_age = 0.0  # seconds
        self.position_xz = (-1.0, 3.0)  # meters, in the optical frame
        self._target_id = target_id
        self._clock = harness.node.get_clock()
        self._statuses = harness.create_publisher(TargetStatus, "lcrst_tracker/target_status")
        self._poses = harness.create_publisher(PoseStamped, "lcrst_tracker/target_pose")
        self._heartbeat = harness.create_publisher(Bool, "lcrst_tracker/target_visible")
        harness.node.create_timer(0.05, self._publish_messages)

    def set_state(self, is_visible=True, stamp_age=0.0, position_xz=(-1.0, 3.0)):
        """Set every attribute. The defaults are a fresh pose ahead and to the left."""
        self.is_visible = is_visible
        self.stamp_age = stamp_age
        self.position_xz = position_xz

    def _publish_messages(self):
        pose = PoseStamped()
        pose.header.frame_id = "camera"
        pose.header.stamp = (self._clock.now() - Duration(seconds=self.stamp_age)).to_msg()
        pose.pose.position.x, pose.pose.position.z = self.position_xz
        pose.pose.orientation = Quaternion(x=0.5, y=-0.5, z=0.5, w=0.5)  # x along the optical axis
        if self._target_id:
            self._statuses.publish(TargetStatus(header=pose.header, id=self._target_id))
        if self.is_visible or not self._target_id:
            self._poses.publish(pose)
        self._heartbeat.publish(Bool(data=self.is_visible))
