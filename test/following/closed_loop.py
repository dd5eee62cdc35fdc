"""The tracker and a follower in a closed loop over DDS, in simulated time.

Time advances only when both nodes have responded, so results do not depend on the machine's speed.
"""

from follower_harness import FollowerClient
from rgbd_harness import SECOND, RgbdTrackerClient, get_stamp
from ros_harness import wait_until

# isort: split
from geometry_msgs.msg import TwistStamped
from rosgraph_msgs.msg import Clock

from lcrst_tracker.io.messages.header import make_time_msg
from lcrst_tracker.ros.types import get_message_class


class SimulatedClock:
    """Publishes `/clock` to the tracker and the follower. `now` is in nanoseconds."""

    def __init__(self, harness, step_duration):
        self.now = 100 * SECOND
        self.step_nanoseconds = round(step_duration * SECOND)
        self._publisher = harness.create_publisher(Clock, "/clock")
        wait_until(lambda: harness.node.count_subscribers("/clock") == 2, "both nodes")

    def advance_time(self):
        self.now += self.step_nanoseconds
        self._publisher.publish(Clock(clock=make_time_msg(get_message_class, self.now)))


class ControllerLoop:
    """The tracker and `follow_controller`, for a base that subscribes to `TwistStamped`."""

    def __init__(self, harness, step_duration, tracker_parameters=None, **controller_parameters):
        self.commands = harness.record_topic(TwistStamped, "cmd_vel")
        controller_parameters = {"use_sim_time": True, "max_speed": 1.2} | controller_parameters
        self.controller = FollowerClient(harness, "follow_controller", **controller_parameters)
        self.rgbd = RgbdTrackerClient(harness, use_sim_time=True, **tracker_parameters or {})
        self.clock = SimulatedClock(harness, step_duration)
        self._step_duration = step_duration

        def has_stamped_command():
            self.clock.advance_time()
            return self.commands and get_stamp(self.commands[-1])

        wait_until(has_stamped_command, "a command in simulated time")
        # The nodes may discover each other seconds after this process has discovered both.
        self.controller.wait_for_tracker()

    def run_step(self):
        """Advance time by one step, and return the `Twist` that then applies."""
        start_index = len(self.commands)
        self.clock.advance_time()

        def has_responded():
            has_exited = self.controller.process.poll() is not None
            return has_exited or self.clock.now in map(get_stamp, self.commands[start_index:])

        wait_until(has_responded, "a command")
        return self.commands[-1].twist

    def drive_base(self, base):
        """Run one step, and move the simulated `base` by its command."""
        command = self.run_step()
        base.apply_command(command.linear.x, command.angular.z, self._step_duration)
