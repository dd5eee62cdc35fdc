"""The base class of the followers that move a base: it adds the action, TF and `on_loss`."""

from __future__ import annotations

import abc
from typing import TypeVar

from ...control.loss_behavior import describe_search, should_search
from ...control.observation import TargetObservation
from ...control.settings import MobileBaseSettings
from ...control.stop_reason import StopReason
from ...control.target_history import TargetMotionHistory
from .action_server import FollowTargetServer
from .node import FollowerNode
from .transform_source import TfTransformSource

MobileBaseSettingsT = TypeVar("MobileBaseSettingsT", bound=MobileBaseSettings)


class MobileBaseFollowerNode(FollowerNode[MobileBaseSettingsT]):
    """Passes to `command_base` only the observations that the action's goal allows.

    It implements `runtime.GracefulShutdown`: the control steps continue until the base has stopped.
    """

    def __init__(self, name: str, default_settings: MobileBaseSettingsT) -> None:
        super().__init__(name, default_settings)
        self.transforms = TfTransformSource(self)
        self.target_history = TargetMotionHistory()
        self.action_server = FollowTargetServer(
            self,
            self.tracker_name,
            validate_distance=self.validate_goal_distance,
            run_control_step=self.run_control_step,
        )

    @abc.abstractmethod
    def command_base(self, observation: TargetObservation, is_searching: bool) -> StopReason | None:
        """Command the base, as `on_loss` specifies if `is_searching`. Return why not following."""

    @abc.abstractmethod
    def validate_goal_distance(self, distance: float) -> None:
        """Raise `InputError` unless this follower can keep a goal's `distance`, in meters."""

    def process_observation(self, observation: TargetObservation) -> StopReason | None:
        goal_stop_reason = self.action_server.update_goal(observation, self.lease_state)
        if goal_stop_reason:
            observation = TargetObservation(observation.now, goal_stop_reason)
        if observation.target_id != self.target_history.target_id:
            self.target_history = TargetMotionHistory(observation.target_id)

        is_searching = should_search(self.settings, observation, self.target_history)
        stop_reason = self.command_base(observation, is_searching)
        self.action_server.publish_feedback(observation, stop_reason, is_searching)
        self.action_server.send_results(self.is_base_stopped())
        if is_searching and stop_reason:
            return describe_search(self.settings, stop_reason)
        return stop_reason

    def is_base_stopped(self) -> bool:
        """Return whether the stop that `command_base` last commanded has been confirmed."""
        return True

    def begin_shutdown(self) -> None:
        self.action_server.begin_shutdown()
        self.run_control_step()

    def is_shutdown_complete(self) -> bool:
        return self.is_base_stopped() and self.action_server.is_shutdown_complete()
