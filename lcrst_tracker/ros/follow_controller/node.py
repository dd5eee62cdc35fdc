"""The `follow_controller` executable."""

from __future__ import annotations

import time

from ...control.command_history import STOP_COMMAND
from ...control.follow_controller import FollowController
from ...control.observation import TargetObservation
from ...control.settings import ControllerSettings
from ...control.stop_reason import StopReason
from ..follower.mobile_base_node import MobileBaseFollowerNode
from ..follower.node import CONTROL_PERIOD
from ..runtime import run_node
from .obstacle_inputs import ObstacleInputs
from .velocity_publisher import VelocityPublisher

# Some bases hold the last command indefinitely, and a message sent just before exit can be lost.
_SHUTDOWN_STOP_COUNT = 4


class FollowControllerNode(MobileBaseFollowerNode[ControllerSettings]):
    """Publishes the commands of a `FollowController` on `cmd_vel`."""

    def __init__(self) -> None:
        super().__init__("follow_controller", ControllerSettings())
        self._obstacle_inputs = ObstacleInputs(self, self._get_control_time, self._compute_age)
        self._controller = FollowController(self.transforms, self._obstacle_inputs.guard)
        self._velocity_publisher = VelocityPublisher(self, self.settings)

    def command_base(self, observation: TargetObservation, is_searching: bool) -> StopReason | None:
        output = self._controller.run_step(
            self.settings,
            observation,
            self.target_history,
            is_searching=is_searching,
            goal_distance=self.action_server.goal_distance,
        )
        self._velocity_publisher.update_message_type(self.settings)
        self._velocity_publisher.publish_command(output.command, self.settings.base_frame)
        return output.stop_reason or self._velocity_publisher.delivery_problem

    def validate_goal_distance(self, distance: float) -> None:
        self.settings.get_specs()["distance"].validate_value("distance", distance)

    def reset_motion_guard(self) -> None:
        self._controller.motion_guard.reset()

    def get_diagnostic_values(self) -> dict[str, str]:
        controller, values = self._controller, {}
        if controller.is_camera_in_tf is not None:
            assumed_pose = "assumed to be level and to face forward"
            values["camera"] = "pose from TF" if controller.is_camera_in_tf else assumed_pose
        if controller.uses_target_velocity is not None:
            values["target's velocity"] = "used" if controller.uses_target_velocity else "unknown"
        return values | self._obstacle_inputs.get_diagnostic_values()

    def destroy_node(self) -> None:
        self.disable_control()
        for _ in range(_SHUTDOWN_STOP_COUNT):
            self._velocity_publisher.publish_command(STOP_COMMAND, self.settings.base_frame)
            time.sleep(CONTROL_PERIOD)
        super().destroy_node()


def main() -> int:
    return run_node(FollowControllerNode, suspendable=False)
