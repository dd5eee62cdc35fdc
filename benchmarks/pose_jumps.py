"""False and missed jumps of the camera's pose on a real clip, and the time that the check takes.

LCRST_DATA=... tools/run python3 benchmarks/pose_jumps.py
"""

import copy
import sys
import time
from statistics import median

from common import REPOSITORY_ROOT, describe_hardware, make_data_parser, print_table

sys.path.append(str(REPOSITORY_ROOT / "test" / "localization"))

from test_state_estimation import read_tum_inputs
from tf_jump_scenario import make_planar_pose

from lcrst_tracker.localization.pose_jumps import PoseJumpDetector
from lcrst_tracker.localization.thumbnail import Thumbnail

CLIP_RATE = 30  # Hz
YAW_JUMP = make_planar_pose(yaw=0.25).rotation


def measure_detector(all_inputs, stride):
    """Return a row of the table, for every `stride`-th frame from each possible first frame."""
    false_jumps, detections, frame_times, jump_times = [], [], [], []
    for first_index in range(stride):
        detector = PoseJumpDetector()
        for index, inputs in enumerate(all_inputs[first_index::stride]):
            seconds, pose = inputs.image.seconds, inputs.camera_pose
            image, (depth,) = inputs.image.image, inputs.depth
            _ = depth.values  # the range needs the decoded depth in any case
            jump_detector = copy.deepcopy(detector)

            start_time = time.process_time()
            thumbnail = Thumbnail(image, inputs.camera, depth, [])
            false_jumps.append(detector.check_pose(seconds, pose, thumbnail).continuity.is_jump)
            frame_times.append(time.process_time() - start_time)
            if index >= 2:  # the detector knows the camera's velocity
                jumped_pose = pose._replace(rotation=YAW_JUMP @ pose.rotation)
                start_time = time.process_time()
                check = jump_detector.check_pose(seconds, jumped_pose, thumbnail)
                jump_times.append(time.process_time() - start_time)
                detections.append(check.continuity.is_jump)
    return (
        f"{CLIP_RATE / stride:g} Hz",
        f"{sum(false_jumps)} of {len(false_jumps)}",
        f"{sum(detections)} of {len(detections)}",
        f"{median(frame_times) * 1e3:.2f}",
        f"{median(jump_times) * 1e3:.2f}",
    )


def main():
    clip_directory = make_data_parser(__doc__).parse_args().data / "rgbd" / "tum_fr1_rpy"
    all_inputs = list(read_tum_inputs(clip_directory, first_index=0))
    print(describe_hardware())
    header = "Rate", "False jumps", "Detected jumps", "Median frame (ms)", "A jump (ms)"
    print_table(header, [measure_detector(all_inputs, stride) for stride in (1, 2, 3, 6)])


if __name__ == "__main__":
    main()
