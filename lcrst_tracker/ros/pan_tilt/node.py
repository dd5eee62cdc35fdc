"""The `pan_tilt` executable: keeps the followed target centered. It needs no range."""

from __future__ import annotations

from rclpy.duration import Duration
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from ...control.joint_history import JointPositions
from ...control.observation import TargetObservation
from ...control.pan_tilt_control_law import COMMAND_HORIZON, PanTiltControlLaw
from ...control.settings import PanTiltSettings
from ...control.stop_reason import StopCause, StopReason
from ...io.messages.header import stamp_to_nanoseconds
from ..follower.node import FollowerNode
from ..runtime import run_node


class PanTiltNode(FollowerNode[PanTiltSettings]):
    """Each trajectory is short, so the head stops by itself when this node publishes no more."""

    def __init__(self) -> None:
        super().__init__("pan_tilt", PanTiltSettings())
        self._trajectory_publisher = self.create_publisher(JointTrajectory, "joint_trajectory", 1)
        subscription = self.create_subscription(
            JointState, "joint_states", self._on_joint_state, qos_profile_sensor_data
        )
        self._control_law = PanTiltControlLaw(
            subscription.topic_name, self._trajectory_publisher.topic_name
        )

    def process_observation(self, observation: TargetObservation) -> StopReason | None:
        output = self._control_law.run_step(self.settings, observation, self._get_ros_time())
        if output.command is None:
            return output.stop_reason
        self._publish_trajectory(output.command)
        return self._check_subscriber() or output.stop_reason

    def reset_motion_guard(self) -> None:
        self._control_law.reset_motion_guard()

    def get_diagnostic_values(self) -> dict[str, str]:
        return {"capture offset (ms)": f"{self._control_law.capture_offset * 1e3:.0f}"}

    def _check_subscriber(self) -> StopReason | None:
        if self._trajectory_publisher.get_subscription_count():
            return None
        return StopReason(
            StopCause.NO_COMMAND_SUBSCRIBER,
            f"{self._trajectory_publisher.topic_name} has no subscriber; set the launch argument "
            "joint_trajectory to the joint controller's topic, <controller>/joint_trajectory",
        )

    def _get_ros_time(self) -> float:
        return self.get_clock().now().nanoseconds * 1e-9

    def _publish_trajectory(self, command: JointPositions) -> None:
        point = JointTrajectoryPoint(
            positions=[command.pan, command.tilt],
            time_from_start=Duration(seconds=COMMAND_HORIZON).to_msg(),
        )
        joint_names = [self.settings.pan_joint, self.settings.tilt_joint]
        self._trajectory_publisher.publish(JointTrajectory(joint_names=joint_names, points=[point]))

    def _on_joint_state(self, message: JointState) -> None:
        settings = self.settings
        positions = dict(zip(message.name, message.position, strict=False))
        if settings.pan_joint in positions and settings.tilt_joint in positions:
            self._control_law.add_joint_state(
                settings,
                time=stamp_to_nanoseconds(message.header.stamp) * 1e-9,
                positions=JointPositions(
                    pan=positions[settings.pan_joint], tilt=positions[settings.tilt_joint]
                ),
                ros_time=self._get_ros_time(),
            )


def main() -> int:
    return run_node(PanTiltNode)
