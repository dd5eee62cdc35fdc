"""The controller with its obstacle guard in a closed loop, for many sensors, mounts and faults."""

import math

import numpy as np
import pytest
from obstacle_scenarios import COURSES, MIN_CLEARANCE, ObstacleCourse, has_arrived
from obstacle_simulation import STEP_DURATION, GuardSimulation, make_depth_camera
from scipy.spatial.transform import Rotation

from lcrst_tracker.camera.rigid_transform import RigidTransform, quaternion_from_yaw
from lcrst_tracker.control.stop_reason import StopCause
from testbed.obstacles import Cuboid, SimulatedScanner, make_crate, make_doorway, make_figure


def make_scanner(roll=0.0, yaw=0.0, forward=0.0, **options):
    rotation = Rotation.from_euler("ZX", [yaw, roll]).as_matrix()
    return SimulatedScanner(RigidTransform(rotation, np.array([forward, 0, 0.2])), **options)


# The arguments of `GuardSimulation`.
ROBOTS = {
    "depth": lambda: {"camera": make_depth_camera()},
    "depth, TF, raised base_link": lambda: {
        "camera": make_depth_camera(),
        "has_tf": True,
        "base_height": 0.15,
    },
    "tilted depth": lambda: {"camera": make_depth_camera(1.0, tilt_degrees=25)},
    "tilted depth, TF": lambda: {"camera": make_depth_camera(1.0, 25, forward=0.1), "has_tf": True},
    "low depth, short range": lambda: {
        "camera": make_depth_camera(0.2, min_range=0.6, max_range=5.6)
    },
    "scan": lambda: {"scanner": make_scanner()},
    "scan, 0 for no return": lambda: {"scanner": make_scanner(missing_value=0.0)},
    "scan, upside down and rotated, TF": lambda: {
        "scanner": make_scanner(roll=math.pi, yaw=2.0, forward=0.15),
        "has_tf": True,
    },
    "narrow scan, NaN for no return": lambda: {
        "scanner": make_scanner(field_of_view=1.0, range_min=0.45, missing_value=math.nan)
    },
    "both": lambda: {"camera": make_depth_camera(), "scanner": make_scanner()},
}
each_sensor = pytest.mark.parametrize("robot_name", ["depth", "scan"])


def create_simulation(robot_name, **options):
    return GuardSimulation(**ROBOTS[robot_name]() | options)


def create_moving_simulation(robot_name, **options):
    simulation = create_simulation(robot_name, **options)
    simulation.run_for(1.2)
    assert simulation.base.linear_speed > 1.1
    return simulation


def compute_clearance(simulation):
    base = simulation.base
    distance = min(cuboid.compute_distance(base.x, base.y) for cuboid in simulation.cuboids)
    return distance - simulation.settings.robot_radius


def assert_stopped(simulation, cause, text=""):
    assert simulation.base.linear_speed == 0
    assert simulation.stop_reason.cause is cause
    assert text in simulation.stop_reason.text


@pytest.mark.parametrize("course_name", COURSES)
@pytest.mark.parametrize("robot_name", ROBOTS)
def test_base_keeps_clear_and_arrives(robot_name, course_name):
    simulation = create_simulation(robot_name)
    simulation.run_course(COURSES[course_name]).assert_success(simulation.base)


@each_sensor
def test_base_without_the_guard_would_collide(robot_name):
    simulation = create_simulation(robot_name, require_obstacle_sensor=False)
    simulation.filter_depth = simulation.filter_scan = lambda data: None
    for course in COURSES.values():
        if course.is_blocking:
            simulation.base.x = 0.0
            assert simulation.run_course(course).clearance < MIN_CLEARANCE


@each_sensor
@pytest.mark.parametrize(("offset", "width"), [(0.1, 0.9), (-0.1, 0.9), (0.0, 0.72)])
def test_base_passes_a_tight_doorway_slowly(robot_name, offset, width):
    simulation = create_simulation(robot_name)
    simulation.cuboids = make_doorway(2.5, offset, width)
    while simulation.base.x < 2.45:
        simulation.run_step()
        assert simulation.stop_reason is None
    assert simulation.base.linear_speed <= 0.35
    simulation.run_for(4)
    assert has_arrived(simulation.base)


@each_sensor
@pytest.mark.parametrize(("width", "robot_radius"), [(0.55, 0.25), (0.9, 0.45)])
def test_base_waits_at_a_doorway_that_is_too_narrow(robot_name, width, robot_radius):
    simulation = create_simulation(robot_name, robot_radius=robot_radius)
    simulation.cuboids = make_doorway(2.5, width=width)
    simulation.run_for(5)
    assert simulation.base.linear_speed == 0
    assert compute_clearance(simulation) >= MIN_CLEARANCE


@pytest.mark.parametrize(("robot_height", "is_blocking"), [(1.0, True), (0.5, False)])
def test_robot_height_decides_whether_a_table_blocks(robot_height, is_blocking):
    course = ObstacleCourse(lambda base_x: [Cuboid(3.0, 0, 0.8, 2.0, 0.76, 0.72)], is_blocking)
    simulation = GuardSimulation(make_depth_camera(0.4), robot_height=robot_height)
    simulation.run_course(course).assert_success(simulation.base)


@each_sensor
def test_thin_pole_blocks(robot_name):
    simulation = create_simulation(robot_name)
    course = ObstacleCourse(lambda base_x: [Cuboid(3.0, 0.1, 0.025, 0.025, 1.0)])
    simulation.run_course(course).assert_success(simulation.base)


@each_sensor
@pytest.mark.parametrize("side", [-1, 1])
def test_base_keeps_clear_while_it_turns_to_a_target_at_its_side(robot_name, side):
    simulation = create_moving_simulation(robot_name)
    simulation.cuboids = make_figure(simulation.base.x + 1.7, side * 0.85)
    simulation.run_for(0.3)
    simulation.target_xy = (simulation.base.x + 3, side * 2.2)
    simulation.run_for(3)
    assert simulation.base.linear_speed == 0
    assert compute_clearance(simulation) >= MIN_CLEARANCE


@pytest.mark.parametrize("robot_name", ["depth", "tilted depth, TF", "scan"])
def test_base_follows_a_walking_target_whose_feet_leave_the_view(robot_name):
    simulation, angle = create_simulation(robot_name), 0.0
    simulation.target_xy = (1.6, 0.0)
    for speed, turn_rate, duration in [(0.9, 0.3, 4), (0, 0, 2), (0.7, -0.5, 4), (0, 0, 2)]:
        for _ in range(round(duration / STEP_DURATION)):
            x, y = simulation.target_xy
            angle += turn_rate * STEP_DURATION
            step = speed * STEP_DURATION
            simulation.target_xy = (x + step * math.cos(angle), y + step * math.sin(angle))
            simulation.run_step()
            assert simulation.stop_reason is None
    assert math.dist(simulation.target_xy, (simulation.base.x, simulation.base.y)) < 1.2


@pytest.mark.parametrize("has_tf", [False, True])
def test_crate_under_the_view_is_remembered_until_a_reset(has_tf):
    simulation = create_moving_simulation("depth", has_tf=has_tf)
    simulation.cuboids = make_crate(simulation.base.x + 1.45, height=0.2)
    simulation.run_for(8)
    assert_stopped(simulation, StopCause.OBSTACLE_OUT_OF_VIEW, "clear_obstacles")
    assert compute_clearance(simulation) >= MIN_CLEARANCE
    simulation.cuboids = []
    simulation.guard.reset()
    simulation.run_for(5)
    assert has_arrived(simulation.base)


@pytest.mark.parametrize(("shift", "yaw"), [(2.5, 0.0), (0.0, 0.25)])
def test_odometry_jump_does_not_move_a_remembered_crate(shift, yaw):
    simulation = create_moving_simulation("depth", has_tf=True)
    simulation.cuboids = make_crate(simulation.base.x + 1.45, height=0.2)
    simulation.run_for(2)
    expected_reason = simulation.stop_reason
    pivot = RigidTransform(np.eye(3), np.array([simulation.base.x, 0, 0]))
    jump = RigidTransform.from_quaternion((0, shift, 0), quaternion_from_yaw(yaw))
    simulation.odometry_error = pivot.compose(jump).compose(pivot.inverse())
    simulation.run_for(3)
    assert_stopped(simulation, StopCause.OBSTACLE_OUT_OF_VIEW, expected_reason.text)


def test_reversing_with_odometry_shows_that_a_remembered_crate_has_gone():
    simulation = create_moving_simulation("depth", has_tf=True)
    simulation.cuboids = make_crate(simulation.base.x + 1.45, height=0.2)
    simulation.run_for(2)
    simulation.cuboids = []
    for x in np.arange(simulation.base.x, 0.5, -0.03):  # an operator drives
        simulation.base.x, simulation.base.linear_speed = x, 0.0
        simulation.run_step()
    simulation.run_for(6)
    assert has_arrived(simulation.base)


@pytest.mark.parametrize("robot_name", ["low depth, short range", "narrow scan, NaN for no return"])
def test_pole_nearer_than_the_minimum_range_is_remembered(robot_name):
    simulation = create_moving_simulation(robot_name, latency_steps=0)
    simulation.cuboids = [Cuboid(simulation.base.x + 0.83, 0, 0.06, 0.06, 1.0)]
    simulation.run_for(1)
    stop_x = simulation.base.x
    simulation.run_for(4)
    assert simulation.base.x == stop_x
    assert compute_clearance(simulation) > 0


@pytest.mark.parametrize("side", [-1, 1])
def test_base_turns_to_see_that_a_person_beside_the_view_has_gone(side):
    simulation = create_moving_simulation("depth")
    simulation.cuboids = make_figure(simulation.base.x + 1.15, side * 0.58)
    simulation.run_for(3)
    stop_x = simulation.base.x
    assert_stopped(simulation, StopCause.OBSTACLE_IN_PATH)
    assert simulation.base.heading == pytest.approx(side * 0.35, abs=0.05)
    simulation.run_for(2)
    assert simulation.base.x == stop_x
    simulation.cuboids = []
    simulation.run_for(5)
    assert has_arrived(simulation.base)


def test_bar_nearer_than_the_minimum_range_is_remembered():
    simulation = create_moving_simulation("low depth, short range", latency_steps=0)
    simulation.cuboids = [Cuboid(simulation.base.x + 0.76, 0, 0.04, 3.0, 0.22, 0.18)]
    simulation.run_for(5)
    assert_stopped(simulation, StopCause.OBSTACLE_OUT_OF_VIEW)
    assert compute_clearance(simulation) > 0


def test_returns_from_the_robots_own_body_are_ignored():
    def add_posts(scan):
        scan.ranges[340:350] = scan.ranges[100:110] = 0.2
        return scan

    simulation = create_simulation("scan")
    simulation.filter_scan = add_posts
    simulation.run_course(COURSES["empty floor"]).assert_success(simulation.base)


def make_freezing_filter():
    samples = []

    def repeat_first_sample(data):
        samples.append(data)
        return samples[0]

    return repeat_first_sample


def make_constant_scan_filter(value):
    return lambda scan: scan._replace(ranges=np.full_like(scan.ranges, value))


SILENT, INVALID = StopCause.OBSTACLE_SENSOR_SILENT, StopCause.OBSTACLE_SENSOR_INVALID


@pytest.mark.parametrize(
    ("attribute", "make_filter", "cause", "text"),
    [
        ("filter_depth", lambda: lambda depth: None, SILENT, "depth is silent"),
        ("filter_scan", lambda: lambda scan: None, SILENT, "scan is silent"),
        ("filter_depth", make_freezing_filter, INVALID, "frozen"),
        ("filter_scan", make_freezing_filter, INVALID, "frozen"),
        ("filter_depth", lambda: np.zeros_like, INVALID, "covered"),
        ("filter_depth", lambda: lambda depth: depth - np.inf, INVALID, "minimum range"),
        ("filter_scan", lambda: make_constant_scan_filter(np.nan), INVALID, "covered"),
        ("filter_scan", lambda: make_constant_scan_filter(-np.inf), INVALID, "covered"),
    ],
)
def test_fault_of_either_sensor_stops_the_base_until_it_ends(attribute, make_filter, cause, text):
    simulation = create_moving_simulation("both", require_obstacle_sensor=False)
    setattr(simulation, attribute, make_filter())
    simulation.run_for(1.3)
    assert_stopped(simulation, cause, text)
    setattr(simulation, attribute, lambda data: data)
    simulation.run_for(4)
    assert has_arrived(simulation.base)


def test_scan_with_nothing_in_range_is_neither_frozen_nor_invalid():
    simulation = create_simulation("scan")
    simulation.filter_scan = make_constant_scan_filter(np.inf)
    simulation.run_course(COURSES["empty floor"]).assert_success(simulation.base)


def test_scan_with_a_long_delay_is_rejected():
    simulation = create_simulation("scan", latency_steps=25)
    simulation.run_for(2)
    assert_stopped(simulation, INVALID, "old on arrival")


def test_scanner_that_faces_backward_does_not_allow_an_advance():
    simulation = GuardSimulation(scanner=make_scanner(yaw=math.pi, field_of_view=3), has_tf=True)
    simulation.run_for(1)
    assert_stopped(simulation, INVALID, "direction of travel")


def test_base_only_turns_without_a_sensor():
    simulation = GuardSimulation()
    simulation.target_xy = (3.0, 2.0)
    simulation.run_for(3)
    assert_stopped(simulation, StopCause.OBSTACLE_SENSOR_MISSING, "require_obstacle_sensor")
    assert simulation.base.x == 0
    assert simulation.base.heading == pytest.approx(math.atan2(2, 3), abs=0.05)
