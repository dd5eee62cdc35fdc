"""The `follow_target` action: a goal leases its target from the tracker until the goal ends."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from rclpy.action import ActionServer, CancelResponse
from rclpy.action.server import ServerGoalHandle
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.task import Future

from lcrst_tracker.action import FollowTarget
from lcrst_tracker.msg import LeaseRequest

from ...control.lease import LeaseEnd, LeaseHolder, LeaseState
from ...control.observation import TargetObservation
from ...control.stop_reason import StopCause, StopReason
from ...core.errors import InputError
from .server_heartbeat import ServerHeartbeatExchange

Result = FollowTarget.Result
Feedback = FollowTarget.Feedback

RESPONSE_TIMEOUT = 10.0  # seconds for the tracker to accept a goal's target
_FEEDBACK_PERIOD = 0.1  # seconds
_RESULT_DELIVERY_TIME = 0.3  # seconds in which the last result and request are delivered

_GOAL_STARTING = StopReason(StopCause.GOAL_STARTING, "a follow_target goal is starting")
_GOAL_ENDED = StopReason(StopCause.GOAL_ENDED, "the follow_target goal has ended")
_GOAL_NOT_OWNED = StopReason(
    StopCause.GOAL_NOT_OWNED, "the target belongs to a follow_target goal of another server"
)
_SHUTTING_DOWN = StopReason(StopCause.SHUTTING_DOWN, "the follower was shut down")


@dataclass
class _Goal:
    handle: ServerGoalHandle
    start_time: float  # on the steady clock
    result: FollowTarget.Result | None = None  # set when the goal ends
    result_future: Future = field(default_factory=Future)  # done when the client may be told
    needs_stop: bool = False  # it has been active, and the base's stop is not confirmed yet
    target_id: str = ""  # set when the tracker grants the lease
    last_seen_time: float | None = None  # on the control clock; at first, the first step's time
    last_feedback_time: float = -math.inf  # on the control clock

    @property
    def request(self) -> FollowTarget.Goal:
        return self.handle.request

    @property
    def token(self) -> str:
        """Servers that have not detected each other yet share it, and so share the lease's end."""
        return bytes(self.handle.goal_id.uuid).hex()


class FollowTargetServer:
    """Serves one goal at a time. A valid new goal replaces the active one.

    Each control step calls `update_goal`, commands the base, and then calls `publish_feedback` and
    `send_results`.
    """

    def __init__(
        self,
        node: Node,
        tracker_name: str,
        validate_distance: Callable[[float], None],
        run_control_step: Callable[[], None],
    ) -> None:
        """Create the action server on `node`.

        Args:
            node: the follower.
            tracker_name: the tracker node's fully qualified name.
            validate_distance: raises `InputError` for a distance that the follower cannot keep.
            run_control_step: runs a control step at once.
        """
        self._tracker_name = tracker_name
        self._validate_distance = validate_distance
        self._run_control_step = run_control_step
        self._goal: _Goal | None = None
        self._ended_goals: list[_Goal] = []  # whose results have not been sent
        self._last_result_time = -math.inf  # on the steady clock
        self._is_shutting_down = False
        self._lease = LeaseHolder()
        self._lease_request = LeaseRequest()
        self._lease_publisher = node.create_publisher(
            LeaseRequest, f"{tracker_name}/lease_requests", 1
        )
        action_name = node.resolve_topic_name("follow_target")  # older rcl does not remap actions
        self._heartbeats = ServerHeartbeatExchange(node, action_name)
        self._server = ActionServer(
            node,
            FollowTarget,
            action_name,
            self._execute_goal,
            callback_group=ReentrantCallbackGroup(),  # new goals arrive while one is awaited
            cancel_callback=lambda _: CancelResponse.ACCEPT,
        )

    @property
    def goal_distance(self) -> float:
        """The active goal's `distance` in meters, or 0 for the follower's own setting."""
        return self._goal.request.distance if self._goal else 0.0

    @property
    def goal_id(self) -> bytes:
        """The active goal's UUID, or empty."""
        return bytes(self._goal.handle.goal_id.uuid) if self._goal else b""

    def update_goal(
        self, observation: TargetObservation, lease_state: LeaseState | None
    ) -> StopReason | None:
        """Advance the goal. Return why the robot must not act on `observation`, or None.

        Args:
            lease_state: the tracker's latest; None if it has sent none.
        """
        lease_end = self._lease.apply_state(lease_state) if lease_state else None
        if self._goal:
            self._advance_goal(self._goal, observation, lease_end)
        operation = self._lease.take_due_operation(time.monotonic())
        if operation is not None:
            self._lease_request.operation = operation.value
            self._lease_publisher.publish(self._lease_request)

        if self._is_shutting_down:
            return _SHUTTING_DOWN
        if any(goal.needs_stop for goal in self._ended_goals):
            return self._heartbeats.check_duplicates() or _GOAL_ENDED
        if self._goal:
            return self._check_goal_target(self._goal, observation)
        if lease_state and self._lease.is_release_pending:
            return _GOAL_ENDED
        return _GOAL_NOT_OWNED if observation.lease_token else None

    def publish_feedback(
        self, observation: TargetObservation, stop_reason: StopReason | None, is_searching: bool
    ) -> None:
        """Send the result of a control step to the goal's client, at most at 10 Hz."""
        goal, now = self._goal, observation.now
        if goal is None or goal.last_seen_time is None:
            return
        if abs(now - goal.last_feedback_time) < _FEEDBACK_PERIOD:
            return
        goal.last_feedback_time = now
        if not goal.target_id:
            state = Feedback.STARTING
        elif is_searching:
            state = Feedback.SEARCHING
        elif stop_reason:
            state = Feedback.WAITING
        else:
            state = Feedback.FOLLOWING
        feedback = Feedback(
            state=state,
            id=goal.target_id,
            range=observation.range if observation.pose else math.nan,
            time_unseen=now - goal.last_seen_time,
            problem=stop_reason.text if stop_reason else "",
        )
        goal.handle.publish_feedback(feedback)

    def send_results(self, is_base_stopped: bool) -> None:
        """Send the result of each ended goal on which no server can still be moving its base."""
        if is_base_stopped:
            for goal in self._ended_goals:
                goal.needs_stop = False
        is_stopping = any(goal.needs_stop for goal in self._ended_goals)
        self._heartbeats.publish_if_due(is_moving_on_goal=is_stopping or self._goal is not None)
        if self._ended_goals and not is_stopping and self._heartbeats.are_others_stopped():
            ended_goals, self._ended_goals = self._ended_goals, []
            for goal in ended_goals:
                goal.result_future.set_result(goal.result)
            self._last_result_time = time.monotonic()

    def begin_shutdown(self) -> None:
        """Make the following control steps stop the base and end every goal."""
        self._is_shutting_down = True

    def is_shutdown_complete(self) -> bool:
        """The lease's release is not awaited: the tracker may be exiting too, and it expires."""
        if self._goal or self._ended_goals:
            return False
        return time.monotonic() - self._last_result_time > _RESULT_DELIVERY_TIME

    async def _execute_goal(self, handle: ServerGoalHandle) -> FollowTarget.Result:
        goal = _Goal(handle, start_time=time.monotonic())
        try:
            self._validate_request(goal.request)
        except InputError as error:
            self._end_goal(goal, Result.REFUSED, str(error))
        else:
            self._activate_goal(goal)
        self._run_control_step()

        await goal.result_future
        result = goal.result_future.result()
        if result.reason == Result.CANCELED:
            handle.canceled()
        else:
            handle.abort()
        return result

    def _validate_request(self, request: FollowTarget.Goal) -> None:
        has_roi = bool(request.roi.width or request.roi.height)
        if has_roi == bool(request.id):
            given = "both" if has_roi else "neither"
            raise InputError(f"a goal needs either roi or id, but has {given}")
        if math.isnan(request.lost_timeout) or request.lost_timeout < 0:
            raise InputError(
                f"lost_timeout must be 0 or more seconds, not {request.lost_timeout:g}"
            )
        if request.distance:
            self._validate_distance(request.distance)

    def _activate_goal(self, goal: _Goal) -> None:
        if self._goal:
            self._end_goal(self._goal, Result.REPLACED, "a newer goal replaced this goal")
        self._goal = goal
        goal.needs_stop = True
        request = goal.request
        self._lease_request = LeaseRequest(
            token=goal.token, roi=request.roi, id=request.id, stamp=request.stamp
        )
        self._lease.acquire_lease(goal.token)

    def _advance_goal(
        self, goal: _Goal, observation: TargetObservation, lease_end: LeaseEnd | None
    ) -> None:
        goal.target_id = self._lease.target_id
        is_target_visible = observation.is_visible and observation.lease_token == goal.token
        if goal.last_seen_time is None or is_target_visible:
            goal.last_seen_time = observation.now
        time_unseen = observation.now - goal.last_seen_time
        lost_timeout = goal.request.lost_timeout

        if goal.handle.is_cancel_requested:
            self._end_goal(goal, Result.CANCELED, "the goal was canceled")
        elif self._is_shutting_down:
            self._end_goal(goal, Result.ENDED, _SHUTTING_DOWN.text)
        elif duplicate := self._heartbeats.check_duplicates():
            self._end_goal(goal, Result.ENDED if goal.target_id else Result.REFUSED, duplicate.text)
        elif lease_end:
            reason = Result.ENDED if lease_end.was_granted else Result.REFUSED
            self._end_goal(goal, reason, lease_end.reason)
        elif not goal.target_id and time.monotonic() - goal.start_time > RESPONSE_TIMEOUT:
            message = f"{self._tracker_name} did not respond in {RESPONSE_TIMEOUT:g} s"
            self._end_goal(goal, Result.REFUSED, message)
        elif goal.target_id and 0 < lost_timeout < time_unseen:
            message = f"the target was not visible for lost_timeout ({lost_timeout:g} s)"
            self._end_goal(goal, Result.LOST, message)

    def _check_goal_target(self, goal: _Goal, observation: TargetObservation) -> StopReason | None:
        if not (goal.target_id and self._heartbeats.are_others_stopped()):
            return _GOAL_STARTING
        if observation.lease_token == goal.token:
            return None
        return observation.stop_reason or _GOAL_STARTING

    def _end_goal(self, goal: _Goal, reason: int, message: str) -> None:
        if goal is self._goal:
            self._goal = None
            self._lease.release_lease()
        goal.result = Result(reason=reason, message=message)
        self._ended_goals.append(goal)
