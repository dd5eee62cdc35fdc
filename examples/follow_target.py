#!/usr/bin/env python3
"""Follow the target in a ROI until it has been lost for five seconds.

The arguments are the ROI's x, y, width and height in pixels:

    python3 follow_target.py 128 79 64 78

A goal outlives its client, so this program cancels the goal on every exit that it can intercept:
Ctrl-C and the other termination signals, an exception, and a closed stdout.
"""

import select
import signal
import sys
import threading
import time

import rclpy
from rclpy.action import ActionClient
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rclpy.task import Future

from lcrst_tracker.action import FollowTarget
from lcrst_tracker.msg import Roi

SPIN_TIMEOUT = 0.1  # seconds
CANCEL_RETRY_INTERVAL = 0.5  # seconds
CANCEL_TIMEOUT = 10.0  # seconds


class FollowTargetGoal:
    """One goal. Its callbacks only store values, so that none can raise while it is canceled."""

    def __init__(self, node: Node, client: ActionClient, goal: FollowTarget.Goal) -> None:
        self.feedback: FollowTarget.Feedback | None = None
        self.result: FollowTarget.Result | None = None
        self._node = node
        self._goal_future = client.send_goal_async(goal, feedback_callback=self._on_feedback)
        self._goal_future.add_done_callback(self._on_accepted)

    def cancel_and_wait(self) -> None:
        """Return when the goal has ended, or after `CANCEL_TIMEOUT`."""
        deadline = time.monotonic() + CANCEL_TIMEOUT
        next_request_time = 0.0
        while self.result is None and time.monotonic() < deadline:
            # A goal can be canceled only after the server has accepted it.
            if self._goal_future.done() and time.monotonic() >= next_request_time:
                self._goal_future.result().cancel_goal_async()
                next_request_time = time.monotonic() + CANCEL_RETRY_INTERVAL
            rclpy.spin_once(self._node, timeout_sec=SPIN_TIMEOUT)

    def _on_accepted(self, future: Future) -> None:
        future.result().get_result_async().add_done_callback(self._on_result)

    def _on_feedback(self, message: FollowTarget.Impl.FeedbackMessage) -> None:
        self.feedback = message.feedback

    def _on_result(self, future: Future) -> None:
        self.result = future.result().result


def install_signal_handlers() -> threading.Event:
    """Return an event that termination signals set. Ctrl-Z is one, because the robot drives on."""
    stop_event = threading.Event()
    signal_numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGTSTP]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it
        signal_numbers.append(signal.SIGHUP)
    for signal_number in signal_numbers:
        signal.signal(signal_number, lambda *_: stop_event.set())
    return stop_event


def print_feedback(feedback: FollowTarget.Feedback) -> None:
    """Skip the line if stdout is full, because a blocked write would delay the cancel request."""
    _, writable_files, _ = select.select([], [sys.stdout], [], 0)
    if writable_files:
        print(feedback.problem or f"following at {feedback.range:.2f} m", flush=True)


def main() -> None:
    x, y, width, height = map(float, sys.argv[1:5])
    stop_event = install_signal_handlers()
    # rclpy's signal handlers would shut the context down before the goal can be canceled.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node("follow_target_client")
    client = ActionClient(node, FollowTarget, "follow_target")
    while not (stop_event.is_set() or client.server_is_ready()):
        time.sleep(SPIN_TIMEOUT)
    if stop_event.is_set():
        return

    roi = Roi(x=x, y=y, width=width, height=height)
    request = FollowTarget.Goal(roi=roi, distance=1.5, lost_timeout=5.0)
    goal = FollowTargetGoal(node, client, request)
    try:
        while goal.result is None and not stop_event.is_set():
            rclpy.spin_once(node, timeout_sec=SPIN_TIMEOUT)
            if goal.feedback:
                print_feedback(goal.feedback)
                goal.feedback = None
    finally:
        goal.cancel_and_wait()
    if goal.result is None:
        sys.exit(f"the cancel was not confirmed in {CANCEL_TIMEOUT:g} s: the robot may be moving")
    print(f"ended: {goal.result.message}")


if __name__ == "__main__":
    main()
