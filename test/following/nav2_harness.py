"""A `navigate_to_pose` server that moves nothing. Importing this skips without nav2_msgs."""

from functools import partial

from follower_harness import FollowerClient
from ros_harness import wait_until

# isort: split
import pytest
from action_msgs.msg import GoalStatus, GoalStatusArray
from geometry_msgs.msg import PoseStamped
from rclpy.action import ActionClient, ActionServer, CancelResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.qos import qos_profile_action_status_default
from rclpy.task import Future

NavigateToPose = pytest.importorskip("nav2_msgs.action").NavigateToPose

ACTION_NAME = "navigate_to_pose"
BEHAVIOR_TREE = "/follow.xml"
ABORT_MESSAGE = "no valid path"
HAS_ERROR_MESSAGE = hasattr(NavigateToPose.Result, "error_msg")  # not on older distros
_SERVICE_CLASSES = {
    "send_goal": NavigateToPose.Impl.SendGoalService,
    "get_result": NavigateToPose.Impl.GetResultService,
    "cancel_goal": NavigateToPose.Impl.CancelGoalService,
}


def start_nav2_follower(harness, **parameters):
    return FollowerClient(harness, "nav2_follower", behavior_tree=BEHAVIOR_TREE, **parameters)


def wait_for_reason(follower, text):
    """Wait for the follower's next diagnostic message that contains `text`."""
    follower.wait_for_status(lambda status: text in status.message)


class OperatorClient:
    """Another client of the action, such as RViz. Its goals use Nav2's default behavior tree."""

    def __init__(self, harness, action_name=ACTION_NAME):
        self._harness = harness
        self._action_client = harness.call_in_executor(
            partial(ActionClient, harness.node, NavigateToPose, action_name)
        )
        harness.callback(harness.call_in_executor, self._action_client.destroy)
        self._cancel_all_goals = harness.create_service_caller(
            NavigateToPose.Impl.CancelGoalService, f"{action_name}/_action/cancel_goal"
        )

    def send_goal(self, x=0.0, y=0.0):
        """Send a goal in the `map` frame, and return the future of its result."""
        wait_until(self._action_client.server_is_ready, "the navigate_to_pose server")
        goal = NavigateToPose.Goal()
        goal.pose.header.frame_id = "map"
        goal.pose.pose.position.x, goal.pose.pose.position.y = x, y
        call_in_executor = self._harness.call_in_executor
        goal_future = call_in_executor(partial(self._action_client.send_goal_async, goal))
        handle = wait_until(goal_future.result, "the operator's goal to be accepted")
        return call_in_executor(handle.get_result_async)

    def cancel_all_goals(self):
        self._cancel_all_goals()


def wait_for_end_status(result_future):
    return wait_until(result_future.result, "the operator's goal to end").status


class FakeNav2Server:
    """A real action server of Nav2's type. Its goals run until a test or a cancel ends them.

    As in `bt_navigator`, a new goal preempts the running one if both have the same behavior tree,
    and is aborted otherwise.
    """

    def __init__(self, harness, action_name=ACTION_NAME):
        self.goals = []  # the handle of every goal so far
        self.goal_updates = harness.record_topic(PoseStamped, "goal_update")
        self._harness = harness
        self._running_goal = None
        self._end_future = None  # of the running goal's final `GoalStatus`
        create_server = partial(
            ActionServer,
            harness.node,
            NavigateToPose,
            action_name,
            self._execute_goal,
            callback_group=ReentrantCallbackGroup(),
            cancel_callback=lambda _: CancelResponse.ACCEPT,
        )
        server = harness.call_in_executor(create_server)
        # Destroying the node leaves its action servers in the graph, and the next test reuses the
        # domain. There, such a server would receive goals and never respond.
        harness.callback(harness.call_in_executor, server.destroy)
        harness.node.create_timer(0.02, self._end_goal_if_canceled)

    def get_active_goals(self):
        return [goal for goal in self.goals if goal.is_active]

    def wait_for_goal(self):
        """Return the handle of the oldest active goal."""
        return wait_until(self.get_active_goals, "a navigate_to_pose goal")[0]

    def wait_until_idle(self):
        wait_until(lambda: not self.get_active_goals(), "the navigate_to_pose goal to end")

    def abort_goal(self):
        self._harness.call_in_executor(partial(self._end_goal, GoalStatus.STATUS_ABORTED))

    def complete_goal(self):
        self._harness.call_in_executor(partial(self._end_goal, GoalStatus.STATUS_SUCCEEDED))

    async def _execute_goal(self, goal):
        running_goal = self._running_goal
        self.goals.append(goal)
        status = GoalStatus.STATUS_ABORTED
        if not running_goal or running_goal.request.behavior_tree == goal.request.behavior_tree:
            self._end_goal(GoalStatus.STATUS_ABORTED)
            self._running_goal = goal
            end_future = self._end_future = Future()
            await end_future
            status = end_future.result()

        result = NavigateToPose.Result()
        if status == GoalStatus.STATUS_CANCELED:
            goal.canceled()
        elif status == GoalStatus.STATUS_SUCCEEDED:
            goal.succeed()
        else:
            if HAS_ERROR_MESSAGE:
                result.error_msg = ABORT_MESSAGE
            goal.abort()
        return result

    def _end_goal(self, status):
        if self._running_goal:
            self._running_goal = None
            self._end_future.set_result(status)

    def _end_goal_if_canceled(self):
        if self._running_goal and self._running_goal.is_cancel_requested:
            self._end_goal(GoalStatus.STATUS_CANCELED)


class FaultyNav2Link:
    """Relays `navigate_to_pose` to a server of another name, as an unreliable network would.

    Attributes:
        lost_requests: the names of the action's services whose requests are lost.
        lost_responses: the same for responses.
        lost_request_count: how many requests were lost.
    """

    def __init__(self, harness, server_name):
        self.lost_requests = set()
        self.lost_responses = set()
        self.lost_request_count = 0
        self._harness = harness
        self._node = harness.node
        self._server_name = server_name
        self._callback_group = ReentrantCallbackGroup()
        self._destructors = []

    def connect_server(self, server_name=None):
        """Add the action to the ROS graph. Another `server_name` is a restart of Nav2."""
        self._server_name = server_name or self._server_name
        self._harness.call_in_executor(self._create_endpoints)

    def disconnect_server(self):
        """Remove the action from the graph, as DDS does after a long outage. Its goals run on."""
        self._harness.call_in_executor(self._destroy_endpoints)

    def _create_endpoints(self):
        node, qos = self._node, qos_profile_action_status_default
        public_prefix, server_prefix = f"{ACTION_NAME}/_action", f"{self._server_name}/_action"
        for name, service_class in _SERVICE_CLASSES.items():
            client = node.create_client(
                service_class, f"{server_prefix}/{name}", callback_group=self._callback_group
            )
            service = node.create_service(
                service_class,
                f"{public_prefix}/{name}",
                self._make_relay_callback(name, client),
                callback_group=self._callback_group,
            )
            self._destructors.append(partial(node.destroy_service, service))
        feedback_publisher = node.create_publisher(
            NavigateToPose.Impl.FeedbackMessage, f"{public_prefix}/feedback", 10
        )
        status_publisher = node.create_publisher(GoalStatusArray, f"{public_prefix}/status", qos)
        subscription = node.create_subscription(
            GoalStatusArray, f"{server_prefix}/status", status_publisher.publish, qos
        )
        self._destructors += [
            partial(node.destroy_subscription, subscription),
            partial(node.destroy_publisher, status_publisher),
            partial(node.destroy_publisher, feedback_publisher),
        ]

    def _destroy_endpoints(self):
        for destroy_endpoint in self._destructors:
            destroy_endpoint()
        self._destructors.clear()

    def _make_relay_callback(self, service_name, client):
        async def relay_request(request, _):
            if service_name in self.lost_requests:
                self.lost_request_count += 1
                await Future()  # never done
            response = await client.call_async(request)
            if service_name in self.lost_responses:
                await Future()
            return response

        return relay_request
