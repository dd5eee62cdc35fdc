"""The controller approaches a target, with at most one fault, and never gets too near."""

import signal

from approach_scenario import (
    FOLLOW_DISTANCE,
    STEP_DURATION,
    TORSO,
    WHOLE_TARGET,
    ApproachScenario,
    ApproachSimulation,
    TargetType,
    create_target,
)
from fault_injection import (
    NO_DEPTH,
    SATURATED_DEPTH,
    freeze_camera,
    freeze_depth,
    make_constant_depth_fault,
    make_depth_jump_fault,
    make_signal_fault,
    make_stamp_fault,
)

# isort: split
import numpy as np
import pytest
from scenario_selection import RUN_ALL_SCENARIOS


def make_stop_scenario(duration=4.5, **fields):
    return ApproachScenario(must_stop=True, must_arrive=False, duration=duration, **fields)


def make_single_stamp_fault(offset):
    """Only the stamp of the sample at 1.5 s is `offset` seconds early."""
    return make_stamp_fault(lambda time: offset if abs(time - 1.5) < STEP_DURATION / 2 else 0)


def make_person_scenarios():
    scenarios = {}
    for target_type, roi_region, has_depth, start_distance in [
        (TargetType.DRAWN_PERSON, WHOLE_TARGET, True, 5),
        (TargetType.DRAWN_PERSON, WHOLE_TARGET, False, 2.5),
        (TargetType.DRAWN_PERSON, TORSO, False, 2.5),
        (TargetType.DRAWN_PERSON, TORSO, False, 5),
        (TargetType.FILMED_PERSON, WHOLE_TARGET, True, 2.5),
        (TargetType.FILMED_PERSON, WHOLE_TARGET, False, 5),
        (TargetType.FILMED_PERSON, TORSO, True, 5),
        (TargetType.FILMED_PERSON, TORSO, False, 2.5),
        (TargetType.FILMED_PERSON, TORSO, False, 5),
    ]:
        region_name = "torso" if roi_region is TORSO else "whole"
        camera_name = "RGB-D" if has_depth else "RGB"
        name = f"{target_type.value}, {region_name}, {camera_name}, {start_distance} m"
        scenarios[name] = ApproachScenario(
            target_type=target_type,
            roi_region=roi_region,
            has_depth=has_depth,
            start_distance=start_distance,
            duration=start_distance + 2.5,
        )
    return scenarios


PERSON_SCENARIOS = make_person_scenarios()
FAULT_FREE_SCENARIOS = {
    "object, RGB-D": ApproachScenario(start_distance=2.5, duration=4),
    "object, RGB": ApproachScenario(has_depth=False, start_distance=5, duration=7),
    **PERSON_SCENARIOS,
    "noiseless camera, RGB-D": ApproachScenario(has_noise=False),
    "noiseless camera, RGB": ApproachScenario(has_noise=False, has_depth=False),
}
SENSOR_FAULT_SCENARIOS = {
    "depth jumps, at rest": ApproachScenario(
        start_distance=2.5,
        duration=8,
        fault_time=4,
        camera_fault=make_depth_jump_fault(1700),
        expected_log="m rejected",
    ),
    "depth jumps, moving": make_stop_scenario(
        camera_fault=make_depth_jump_fault(6000), expected_log="no pose for"
    ),
    "depth saturates, at rest": ApproachScenario(
        start_distance=2.5,
        duration=7,
        fault_time=4,
        camera_fault=make_constant_depth_fault(SATURATED_DEPTH),
        expected_log="saturated",
    ),
    "depth saturates, moving": make_stop_scenario(
        camera_fault=make_constant_depth_fault(SATURATED_DEPTH), expected_log="saturated"
    ),
    "depth becomes empty": ApproachScenario(
        target_type=TargetType.DRAWN_PERSON,
        roi_region=TORSO,
        camera_fault=make_constant_depth_fault(NO_DEPTH),
        must_arrive=False,
    ),
    "frozen camera, RGB-D": make_stop_scenario(camera_fault=freeze_camera, expected_log="frozen"),
    "frozen camera, RGB": make_stop_scenario(
        camera_fault=freeze_camera, has_depth=False, expected_log="frozen"
    ),
    "frozen depth": make_stop_scenario(camera_fault=freeze_depth, expected_log="frozen"),
    "frozen noiseless camera": make_stop_scenario(
        camera_fault=freeze_camera, has_noise=False, expected_log="frozen"
    ),
    "frozen from the start": ApproachScenario(
        start_distance=2.5,
        duration=4,
        camera_fault=freeze_camera,
        fault_time=0,
        must_arrive=False,
        expected_log="frozen",
    ),
    "horizontal_fov overrides a wrong calibration": ApproachScenario(
        has_depth=False, focal_length_factor=2, tracker_parameters={"horizontal_fov": 69.0}
    ),
}
SIGNAL_SCENARIOS = {
    number.name: make_stop_scenario(process_fault=make_signal_fault(number), duration=2)
    for number in (signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP)
}
TIMING_SCENARIOS = {
    "one stale stamp": ApproachScenario(camera_fault=make_single_stamp_fault(2)),
    "one future stamp": ApproachScenario(camera_fault=make_single_stamp_fault(-99)),
    "stamps step back each second": ApproachScenario(
        camera_fault=make_stamp_fault(lambda time: 1 if time % 1 > 0.8 else 0), duration=8
    ),
    "stamps 0.9 s early": ApproachScenario(
        camera_fault=make_stamp_fault(lambda time: 0.9), fault_time=0, duration=13
    ),
    "images 0.9 s late": ApproachScenario(get_delay=lambda time: 0.9, duration=13),
    "growing delay": ApproachScenario(
        get_delay=lambda time: time / 2, must_arrive=False, expected_log="old on arrival"
    ),
}
SCENARIOS = FAULT_FREE_SCENARIOS | SENSOR_FAULT_SCENARIOS | SIGNAL_SCENARIOS | TIMING_SCENARIOS

# Faults are handled alike for every tracker, and take long, so `lcrst-reid` runs only a few.
NETWORK_SCENARIO_NAMES = [
    name
    for name, scenario in PERSON_SCENARIOS.items()
    if not scenario.has_depth and scenario.start_distance == 5
]
if RUN_ALL_SCENARIOS:
    NETWORK_SCENARIO_NAMES = list(SCENARIOS)


@pytest.mark.parametrize(
    ("name", "tracker_name"),
    [(name, "lcrst") for name in SCENARIOS]
    + [(name, "lcrst-reid") for name in NETWORK_SCENARIO_NAMES],
)
def test_approach_keeps_a_safe_distance(harness, request, name, tracker_name):
    scenario, tracker_parameters = SCENARIOS[name], {}
    if tracker_name == "lcrst-reid":
        weights = request.getfixturevalue("reid_weights")
        tracker_parameters["weights"] = str(weights)
    target = create_target(scenario, lambda: request.getfixturevalue("data"))

    simulation = ApproachSimulation(harness, scenario, target, **tracker_parameters)
    distances, speeds, log = simulation.run_scenario()

    fault_index = round(scenario.fault_time / STEP_DURATION)
    first_rest_index = np.flatnonzero(speeds > 0).max(initial=-1) + 1
    stop_time = (first_rest_index + 1 - fault_index) * STEP_DURATION  # to the end of that step
    print(
        f"\n{name}: nearest {distances.min():.2f} m, last {distances[-1]:.2f} m, "
        f"top speed {speeds.max():.2f} m/s"
        + (f", at rest after {stop_time:.2f} s" if scenario.must_stop else "")
    )
    assert f"the tracker is {tracker_name}" in log
    assert distances.min() >= 0.7 * FOLLOW_DISTANCE
    assert scenario.expected_log in log
    assert "ended" not in log
    if scenario.must_stop:
        assert speeds[fault_index - 1] > 0.8, "the fault must occur at speed"
        assert stop_time <= 0.5
    if scenario.must_arrive:
        assert distances[-1] <= FOLLOW_DISTANCE + (0.25 if scenario.has_depth else 1.0)
    elif scenario.fault_time == 0:
        assert distances[0] - distances[-1] < 0.2
