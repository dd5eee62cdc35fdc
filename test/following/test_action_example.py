"""`examples/follow_target.py` against a server that signals it before it accepts the goal."""

import signal
import sys

from action_harness import EXAMPLE_PATH
from ros_harness import DEFAULT_TIMEOUT, wait_until

# isort: split
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.task import Future

from lcrst_tracker.action import FollowTarget


def test_signal_before_the_goal_is_accepted_cancels_it(harness):
    goals = []
    cancel_future = Future()

    def signal_and_accept(request):
        wait_until(lambda: harness.processes)[0].send_signal(signal.SIGTERM)
        return GoalResponse.ACCEPT

    async def execute_goal(goal):
        goals.append(goal)
        await cancel_future
        goal.canceled()
        return FollowTarget.Result(message="canceled")

    def end_canceled_goal():
        if goals and goals[0].is_cancel_requested and not cancel_future.done():
            cancel_future.set_result(None)

    ActionServer(
        harness.node,
        FollowTarget,
        "follow_target",
        execute_goal,
        goal_callback=signal_and_accept,
        cancel_callback=lambda _: CancelResponse.ACCEPT,
    )
    harness.node.create_timer(0.02, end_canceled_goal)
    client = harness.start_process(sys.executable, EXAMPLE_PATH, 10, 10, 40, 40)
    assert client.wait(DEFAULT_TIMEOUT) == 0
    assert "ended: canceled" in client.read_log()
