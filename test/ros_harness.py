"""Runs real nodes in their own processes, on a private DDS domain that is restricted to loopback.

    with RosTestHarness() as harness:
        tracker = harness.start_tracker(drop_after=1.0)
        tracker.publish_and_wait(scene[0].frame)
        tracker.start_tracking(scene[0].target_box)
        tracks = tracker.publish_and_wait(scene[1].frame).tracks

Importing this module skips the test module if ROS is not sourced. Under `tools/run` it always is.
"""

import array
import os
import signal
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

if "AMENT_PREFIX_PATH" not in os.environ:
    import pytest

    pytest.skip("needs ROS 2: source one, or use tools/run", allow_module_level=True)

import cv2
import rclpy
import yaml
from ament_index_python import get_package_prefix
from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.parameter import Parameter, parameter_value_to_python
from rclpy.qos import qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CompressedImage, Image
from vision_msgs.msg import Detection2DArray

from lcrst_tracker.camera.frame import Frame
from lcrst_tracker.io.messages.header import make_header_msg, make_time_msg, stamp_to_nanoseconds
from lcrst_tracker.io.messages.tracks import roi_to_msg
from lcrst_tracker.msg import TrackArray
from lcrst_tracker.pipeline.roi import Roi
from lcrst_tracker.ros.isolation import reserve_private_domain
from lcrst_tracker.ros.runtime import spin_in_thread
from lcrst_tracker.ros.types import get_message_class
from lcrst_tracker.srv import StartTracking, StopTracking

DEFAULT_TIMEOUT = 60.0  # seconds; only a failing test waits this long
_POLL_INTERVAL = 0.002  # seconds
_TERMINATE_TIMEOUT = 5.0  # seconds between SIGTERM and SIGKILL


def wait_until(predicate, description="the condition", timeout=DEFAULT_TIMEOUT):
    """Poll `predicate()`, and return its first truthy value."""
    deadline = time.monotonic() + timeout
    while True:
        value = predicate()
        if value:
            return value
        assert time.monotonic() < deadline, f"timed out after {timeout:g} s: {description}"
        time.sleep(_POLL_INTERVAL)


def get_executable_path(name):
    return str(Path(get_package_prefix("lcrst_tracker"), "lib", "lcrst_tracker", name))


def get_header_stamp(message):
    """Return the stamp of a message's header, in nanoseconds."""
    return stamp_to_nanoseconds(message.header.stamp)


def frame_to_image_msg(frame, compressed=False):
    """Return a bgr8 or mono8 `Image`, or a JPEG `CompressedImage`."""
    header = make_header_msg(get_message_class, frame.stamp, frame.frame_id)
    image = frame.image
    if compressed:
        _, jpeg = cv2.imencode(".jpg", image)
        return CompressedImage(header=header, format="jpeg", data=array.array("B", jpeg.tobytes()))
    return Image(
        header=header,
        height=frame.height,
        width=frame.width,
        encoding="bgr8" if image.ndim == 3 else "mono8",
        step=image[0].nbytes,
        data=array.array("B", image.tobytes()),
    )


class MessageRecorder(list):
    """Every message of a topic. `receive_times` has the `time.monotonic()` of each."""

    def __init__(self, topic):
        super().__init__()
        self.topic = topic
        self.receive_times = []

    def add_message(self, message):
        self.receive_times.append(time.monotonic())
        self.append(message)

    def wait_for_message(self, predicate=lambda message: True, start_index=0):
        """Return the first message from `start_index` on that satisfies `predicate`."""
        matches = wait_until(
            lambda: [message for message in self[start_index:] if predicate(message)],
            f"a message on {self.topic}",
        )
        return matches[0]

    def wait_for_next_message(self, predicate=lambda message: True):
        return self.wait_for_message(predicate, len(self))


class LoggedProcess(subprocess.Popen):
    """A process group whose output goes to a file."""

    def __init__(self, command, log_path, env):
        self._log_path = log_path
        with log_path.open("w") as log_file:
            super().__init__(
                [
                    "setpriv",
                    "--pdeathsig=TERM",
                    *map(str, command),
                ],  # exits if the tests are killed
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=log_file,
                env=env,
                cwd=log_path.parent,
                start_new_session=True,
            )

    def read_log(self):
        return self._log_path.read_text()

    def get_thread_ids(self):
        return [int(name) for name in os.listdir(f"/proc/{self.pid}/task")]

    def get_cpu_seconds(self):
        """Return the CPU time of all running threads, including those of DDS."""
        total_ns = 0
        for thread_id in self.get_thread_ids():
            run_time, *_ = Path(f"/proc/{self.pid}/task/{thread_id}/schedstat").read_text().split()
            total_ns += int(run_time)
        return total_ns * 1e-9

    def stop(self):
        if self.poll() is None:
            os.killpg(self.pid, signal.SIGCONT)
            os.killpg(self.pid, signal.SIGTERM)
            try:
                self.wait(_TERMINATE_TIMEOUT)
            except subprocess.TimeoutExpired:
                os.killpg(self.pid, signal.SIGKILL)
                self.wait()


class RosTestHarness(ExitStack):
    """A private domain, a spinning probe `node` in it, and the processes started there.

    Args:
        print_logs: print each process's output on exit.
    """

    def __init__(self, print_logs=True):
        super().__init__()
        self._print_logs = print_logs
        self.processes = []
        # Set by `__enter__`:
        self.directory = None  # temporary; the working directory of each process
        self.env = None
        self.node = None

    def __enter__(self):
        domain_id = self.enter_context(reserve_private_domain())
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.env = dict(os.environ, ROS_DOMAIN_ID=str(domain_id), ROS_LOG_DIR=str(self.directory))
        context = rclpy.Context()
        rclpy.init(
            args=["probe", "--ros-args", "--disable-external-lib-logs"],
            context=context,
            domain_id=domain_id,
            signal_handler_options=SignalHandlerOptions.NO,
        )
        self.callback(context.shutdown)
        self.node = rclpy.create_node("probe", context=context, enable_rosout=False)
        self.enter_context(spin_in_thread(self.node))
        return self

    def start_process(self, *command, **env):
        """Start a program in this domain, with additional environment variables."""
        log_path = self.directory / f"{len(self.processes)}.log"
        process = LoggedProcess(command, log_path, self.env | env)
        self.processes.append(process)
        if self._print_logs:
            self.callback(lambda: print(process.read_log(), end=""))
        self.callback(process.stop)
        return process

    def start_node(self, *ros_arguments, executable="tracker_node", **parameters):
        """Start one of this package's nodes, and return its process."""
        if parameters:
            parameter_path = self.directory / f"{len(self.processes)}.yaml"
            parameter_path.write_text(yaml.safe_dump({"/**": {"ros__parameters": parameters}}))
            ros_arguments = (*ros_arguments, "--params-file", parameter_path)
        return self.start_process(get_executable_path(executable), "--ros-args", *ros_arguments)

    def start_tracker(self, *ros_arguments, namespace="", **parameters):
        """Start `tracker_node`, and return its client once the node responds."""
        process = self.start_node("-r", f"__ns:={namespace or '/'}", *ros_arguments, **parameters)
        compressed = parameters.get("image_transport") == "compressed"
        return TrackerNodeClient(self, process, namespace, compressed)

    def call_in_executor(self, function):
        """Return `function()`, which runs between the probe's callbacks and so races with none.

        An action client drops a response that arrives before its request is registered.
        """
        # In a list, because a task that returns a future is not done on every rclpy.
        task = self.node.executor.create_task(lambda: [function()])
        (value,) = wait_until(task.result, "the probe's executor")
        return value

    def record_topic(self, message_class, topic, qos=1000):
        """Return a `MessageRecorder`.

        To miss no message, call this before the publishing node starts, or call
        `TrackerNodeClient.get_lifecycle_state` afterwards.
        """
        recorder = MessageRecorder(topic)
        self.node.create_subscription(message_class, topic, recorder.add_message, qos)
        self.node.executor.wake()
        return recorder

    def create_publisher(self, message_class, topic, qos=10):
        """Return a publisher once it has matched a subscription."""
        publisher = self.node.create_publisher(message_class, topic, qos)
        wait_until(publisher.get_subscription_count, f"a subscriber to {topic}")
        return publisher

    def create_image_publisher(self, topic="image", compressed=False, best_effort=False):
        qos = qos_profile_sensor_data if best_effort else 10
        if compressed:
            return self.create_publisher(CompressedImage, f"{topic}/compressed", qos)
        return self.create_publisher(Image, topic, qos)

    def create_service_caller(self, service_class, name):
        """Return a function from a request's fields to the response, or to None on a timeout."""
        client = self.node.create_client(service_class, name)

        def call_service(timeout=DEFAULT_TIMEOUT, **fields):
            wait_until(client.service_is_ready, f"the service {name}")
            response_event = threading.Event()
            future = client.call_async(service_class.Request(**fields))
            future.add_done_callback(lambda _: response_event.set())
            return future.result() if response_event.wait(timeout) else None

        return call_service


class DiagnosticReport(NamedTuple):
    level: bytes
    message: str
    values: dict[str, str]


class TrackerNodeClient:
    """The topics and services of a tracker node that runs in `process`."""

    def __init__(self, harness, process, namespace="", compressed=False):
        self.harness = harness
        self.process = process
        self.namespace = namespace
        self.name = f"{namespace}/lcrst_tracker"
        self.image_publisher = None  # created on first use, unless a test sets it
        self._compressed = compressed
        self.detections = harness.record_topic(Detection2DArray, f"{self.name}/detections")
        self.tracks = harness.record_topic(TrackArray, f"{self.name}/tracks")
        self.diagnostics = harness.record_topic(DiagnosticArray, "/diagnostics")
        self._call_start_tracking = self._create_caller(StartTracking, "start_tracking")
        self._call_stop_tracking = self._create_caller(StopTracking, "stop_tracking")
        self._call_set_parameters = self._create_caller(SetParameters, "set_parameters")
        self._call_get_parameters = self._create_caller(GetParameters, "get_parameters")
        self._call_change_state = self._create_caller(ChangeState, "change_state")
        self.get_lifecycle_state()

    def get_lifecycle_state(self):
        """Return the state's label, once the node has discovered all the probe's endpoints.

        The request uses a new client, which is discovered after every earlier endpoint.
        """
        service_name = f"{self.name}/get_state"

        def is_service_listed():
            self._assert_running()
            return service_name in dict(self.harness.node.get_service_names_and_types())

        def request_state():
            self._assert_running()
            return call_get_state(
                timeout=1.0
            )  # a response is lost if its reader is not matched yet

        wait_until(is_service_listed, f"the service {service_name}")
        call_get_state = self._create_caller(GetState, "get_state")
        return wait_until(request_state, f"a response from {service_name}").current_state.label

    def change_lifecycle_state(self, transition_label):
        """Return whether the transition succeeded."""
        return self._call_change_state(transition=Transition(label=transition_label)).success

    def publish_image(self, image):
        """Publish a `Frame` or an image message, and return its stamp in nanoseconds."""
        if self.image_publisher is None:
            self.image_publisher = self.harness.create_image_publisher(
                f"{self.namespace}/image", self._compressed
            )
        message = frame_to_image_msg(image, self._compressed) if isinstance(image, Frame) else image
        self.image_publisher.publish(message)
        return get_header_stamp(message)

    def publish_and_wait(self, image):
        """Publish an image and return its `TrackArray`, so that results do not depend on speed."""
        detections_start, tracks_start = len(self.detections), len(self.tracks)
        stamp = self.publish_image(image)

        def has_stamp(message):
            return get_header_stamp(message) == stamp

        self.detections.wait_for_message(has_stamp, detections_start)
        return self.tracks.wait_for_message(has_stamp, tracks_start)

    def start_tracking(self, *rois, stamp=0, **fields):
        """Call `start_tracking` with `Box`es or `Roi`s."""
        roi_messages = [
            roi_to_msg(get_message_class, roi if isinstance(roi, Roi) else Roi(roi)) for roi in rois
        ]
        return self._call_start_tracking(
            rois=roi_messages, stamp=make_time_msg(get_message_class, stamp), **fields
        )

    def stop_tracking(self, *target_ids):
        return self._call_stop_tracking(ids=list(target_ids))

    def set_parameter(self, name, value):
        """Return the `SetParametersResult`."""
        parameter = Parameter(name, value=value).to_parameter_msg()
        (result,) = self._call_set_parameters(parameters=[parameter]).results
        return result

    def get_parameter(self, name):
        (value,) = self._call_get_parameters(names=[name]).values
        return parameter_value_to_python(value)

    def wait_for_status(self, entry_name, predicate=lambda message, values: True):
        """Return the next `DiagnosticReport` of this entry that satisfies `predicate`."""
        status_name = f"{self.name.removeprefix('/')}: {entry_name}"

        def find_report(diagnostics):
            for status in diagnostics.status:
                values = {pair.key: pair.value for pair in status.values}
                if status.name == status_name and predicate(status.message, values):
                    return DiagnosticReport(status.level, status.message, values)
            return None

        return find_report(self.diagnostics.wait_for_next_message(find_report))

    def _create_caller(self, service_class, service_name):
        return self.harness.create_service_caller(service_class, f"{self.name}/{service_name}")

    def _assert_running(self):
        assert self.process.poll() is None, self.process.read_log()
