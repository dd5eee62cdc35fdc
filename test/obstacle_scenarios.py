"""Obstacle courses for a base that starts at the origin and follows a target on the x axis."""

import math
from collections.abc import Callable
from typing import NamedTuple

from testbed.obstacles import make_crate, make_doorway, make_figure

TARGET_X = 5.5  # meters
ROBOT_RADIUS = 0.25  # meters; the controller's default
MIN_CLEARANCE = 0.15  # meters
MAX_SPEED = 1.2  # m/s
WAIT_DURATION = 1.0  # seconds at rest, after which a blocking obstacle is removed


class ObstacleCourse(NamedTuple):
    make_cuboids: Callable[[float], list]  # takes the base's x when they appear
    is_blocking: bool = True
    appearance_x: float = -math.inf  # of the base


COURSES = {
    "crate": ObstacleCourse(lambda base_x: make_crate(3.0)),
    "child": ObstacleCourse(lambda base_x: make_figure(3.0, 0.2, height=1.0)),
    # The nearer leg is 0.1 m from the footprint's edge.
    "bystander": ObstacleCourse(lambda base_x: make_figure(3.0, -0.53)),
    "person steps in": ObstacleCourse(
        lambda base_x: make_figure(base_x + 1.5, 0.32), appearance_x=1.2
    ),
    "empty floor": ObstacleCourse(lambda base_x: [], is_blocking=False),
    "doorway": ObstacleCourse(lambda base_x: make_doorway(2.5), is_blocking=False),
}


class CourseRun:
    """Places and removes a course's obstacles, and records how the base drives."""

    def __init__(self, course, step_duration, robot_height=1.0):
        self.cuboids = []
        self.clearance = math.inf  # meters between the footprint and the obstacles, at least
        self.top_speed = 0.0  # m/s, before any removal
        self.wait_duration = 0.0  # seconds at rest after the start, before any removal
        self.is_removed = False
        self._course = course
        self._step_duration = step_duration
        self._robot_height = robot_height
        self._has_appeared = False

    def update_obstacles(self, base):
        """Call this before each step."""
        if not self._has_appeared and base.x >= self._course.appearance_x:
            self._has_appeared = True
            self.cuboids = self._course.make_cuboids(base.x)
        for cuboid in self.cuboids:
            if cuboid.bottom < self._robot_height:
                distance = cuboid.compute_distance(base.x, base.y)
                self.clearance = min(self.clearance, distance - ROBOT_RADIUS)
        if self.is_removed:
            return
        self.top_speed = max(self.top_speed, base.linear_speed)
        if self.top_speed and not base.linear_speed:
            self.wait_duration += self._step_duration
        if self._course.is_blocking and self.wait_duration >= WAIT_DURATION:
            self.cuboids, self.is_removed = [], True

    def assert_success(self, base):
        """The base has kept clear, has waited only for a blocking obstacle, and has arrived."""
        assert self.clearance >= MIN_CLEARANCE
        assert self.top_speed > 0.9 * MAX_SPEED
        assert self.is_removed if self._course.is_blocking else self.wait_duration == 0
        assert has_arrived(base)


def has_arrived(base):
    return base.x > TARGET_X - 1.15
