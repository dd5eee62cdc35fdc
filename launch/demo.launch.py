"""The tracker node on a generated scene. It prints the accuracy and writes an annotated video.

ros2 launch lcrst_tracker demo.launch.py [video:=demo.mp4] [rviz:=true] [tracker:=psc]
"""

from contextlib import ExitStack
from pathlib import Path

from launch.actions import (
    DeclareLaunchArgument,
    IncludeLaunchDescription,
    RegisterEventHandler,
    SetEnvironmentVariable,
    Shutdown,
)
from launch.event_handlers import OnProcessExit
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

from launch import LaunchDescription
from lcrst_tracker.ros.isolation import get_loopback_environment, reserve_private_domain

DOMAIN_RESERVATION = ExitStack()  # never closed, so the domain is reserved until launch exits


def generate_launch_description():
    tracker_launch_file = str(Path(__file__).with_name("tracker.launch.py"))
    # Generated images must not reach a robot, on the network or on this computer.
    domain_id = DOMAIN_RESERVATION.enter_context(reserve_private_domain())
    environment = get_loopback_environment() | {"ROS_DOMAIN_ID": str(domain_id)}
    return LaunchDescription(
        [
            DeclareLaunchArgument(
                "video", default_value="demo.mp4", description="The annotated video to write."
            ),
            *(SetEnvironmentVariable(name, value) for name, value in environment.items()),
            RegisterEventHandler(OnProcessExit(on_exit=[Shutdown()])),  # when either process exits
            IncludeLaunchDescription(
                tracker_launch_file, launch_arguments={"annotated_rate": "60"}.items()
            ),
            Node(
                package="lcrst_tracker",
                executable="demo",
                namespace=LaunchConfiguration("namespace"),
                arguments=["--video", LaunchConfiguration("video"), "--no-node"],
                output="screen",
            ),
        ]
    )
