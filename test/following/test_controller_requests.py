"""The order of start and stop requests determines whether the robot moves."""

import time

from approach_scenario import CAMERA_MODEL, STEP_DURATION
from closed_loop import ControllerLoop
from rgbd_harness import capture_rgbd
from ros_harness import wait_until

# isort: split
import pytest

from lcrst_tracker.core.box import Box
from lcrst_tracker.io.messages.tracks import roi_to_msg
from lcrst_tracker.pipeline.roi import Roi
from lcrst_tracker.ros.types import get_message_class
from lcrst_tracker.simulation.textures import make_object_texture
from lcrst_tracker.srv import StartTracking, StopTracking
from testbed.robot import Billboard, MobileBase, RgbdCamera

# Seconds between the start and the stop request, and the ids that the latter names.
STOP_REQUESTS = [(0, []), (0.002, []), (0.002, ["a"]), (0, ["a"])]


def make_start_request(rois, follow=False):
    messages = [roi_to_msg(get_message_class, roi) for roi in rois]
    return StartTracking.Request(rois=messages, follow=follow)


@pytest.mark.parametrize(
    ("queued_roi_count", "repeat_count"), [(0, 2), (60, 1)], ids=["idle", "behind a large request"]
)
def test_stop_cancels_only_the_starts_sent_before_it(harness, queued_roi_count, repeat_count):
    target, camera = Billboard(make_object_texture(0), 4.0, 0.3), RgbdCamera(CAMERA_MODEL)
    target_roi = Roi(camera.project_billboard(MobileBase(), target), "a")
    follow_request = make_start_request([target_roi], follow=True)
    large_request = make_start_request(
        [Roi(Box(5 * index, 20, 40, 40)) for index in range(queued_roi_count)]
    )
    loop = ControllerLoop(harness, STEP_DURATION)
    start_client = harness.node.create_client(StartTracking, "lcrst_tracker/start_tracking")
    stop_client = harness.node.create_client(StopTracking, "lcrst_tracker/stop_tracking")
    wait_until(lambda: start_client.service_is_ready() and stop_client.service_is_ready())

    def capture_target():
        return capture_rgbd(camera, MobileBase(), [target], loop.clock.now)

    def measure_speed():
        loop.rgbd.publish_and_wait(*capture_target())
        return loop.run_step().linear.x

    first_frame, _ = capture_target()
    loop.rgbd.calibrate_camera(CAMERA_MODEL, first_frame)
    for request_interval, stopped_ids in STOP_REQUESTS * repeat_count:
        futures = [start_client.call_async(large_request)] if queued_roi_count else []
        futures.append(start_client.call_async(follow_request))
        time.sleep(request_interval)  # the input under test, not a wait for the node
        futures.append(stop_client.call_async(StopTracking.Request(ids=stopped_ids)))
        for future in futures:
            wait_until(future.done, "a response")
        assert [measure_speed() for _ in range(4)] == [0] * 4
        loop.rgbd.tracker.stop_tracking()

    stop_client.call_async(StopTracking.Request())
    assert wait_until(start_client.call_async(follow_request).result).success
    wait_until(measure_speed, "the robot to move")
