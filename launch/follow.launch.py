"""Starts the tracker, a window in which one drag selects the target, and optionally a follower.

ros2 launch lcrst_tracker follow.launch.py image:=/camera/image_raw depth:=/camera/depth

It also accepts every argument of tracker.launch.py. Nothing moves unless `drive` is given.
"""

import difflib
from pathlib import Path
from typing import NamedTuple

import yaml
from ament_index_python import get_package_share_path
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, OpaqueFunction
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.utilities.type_utils import coerce_to_type
from launch_ros.actions import Node

from launch import LaunchDescription
from lcrst_tracker.control.settings import (
    MOTION_LIMIT_NAMES,
    ControllerSettings,
    Nav2Settings,
    PanTiltSettings,
    reject_motion_limits,
)
from lcrst_tracker.core.errors import make_unknown_name_error
from lcrst_tracker.io.parameter_file import read_parameter_sections


class FollowerDescription(NamedTuple):
    executable: str  # also the node's name
    specs: dict  # the `ParameterSpec` of each setting, by name


TRACKER_LAUNCH_FILE = get_package_share_path("lcrst_tracker") / "launch" / "tracker.launch.py"
FOLLOWERS_BY_DRIVE = {
    "cmd_vel": FollowerDescription("follow_controller", ControllerSettings.get_specs()),
    "nav2": FollowerDescription("nav2_follower", Nav2Settings.get_specs()),
    "pan_tilt": FollowerDescription("pan_tilt", PanTiltSettings.get_specs()),
}
SAFETY_ARGUMENT_NAMES = (*MOTION_LIMIT_NAMES, "max_deceleration", "robot_radius", "robot_height")
MISSPELLING_SIMILARITY = 0.85  # difflib's ratio from which an argument is a misspelled limit


def validate_arguments(context):
    """Reject a limit that would have no effect: `ros2 launch` ignores unused arguments."""
    arguments = context.launch_configurations
    for name in arguments:
        similar_limits = difflib.get_close_matches(
            name, SAFETY_ARGUMENT_NAMES, cutoff=MISSPELLING_SIMILARITY
        )
        if similar_limits and name not in SAFETY_ARGUMENT_NAMES:
            raise make_unknown_name_error("argument", name, SAFETY_ARGUMENT_NAMES)
    if arguments["drive"] != "cmd_vel":
        limit_names = [name for name in MOTION_LIMIT_NAMES if arguments[name]]
        reject_motion_limits(limit_names, f"drive:={arguments['drive']}")
    elif arguments["on_loss"]:
        ControllerSettings(on_loss=arguments["on_loss"])  # raises for an unsupported value


def collect_follower_parameters(arguments, follower):
    """Merge, by rising priority: `params_file`'s wildcards, its node section, the arguments."""
    sections = read_parameter_sections(Path(arguments["params_file"]).expanduser())
    # Limits are passed to every follower, so that one that cannot apply them reports an error.
    accepted_names = {*follower.specs, *MOTION_LIMIT_NAMES}
    parameters = {}
    for section_name, values in sections.items():
        if section_name.endswith("*"):
            parameters |= {name: value for name, value in values.items() if name in accepted_names}
    for section_name, values in sections.items():
        if section_name.split("/")[-1] == follower.executable:
            parameters |= values
    for name in (*follower.specs, "use_sim_time"):
        if arguments[name]:
            parameters[name] = yaml.safe_load(arguments[name])
    return parameters


def create_nodes(context):
    """Return the selection window and the follower, as far as the arguments ask for them."""
    arguments = context.launch_configurations
    options = {"package": "lcrst_tracker", "namespace": arguments["namespace"], "output": "screen"}
    nodes = []
    if coerce_to_type(arguments["select"], bool):
        select_arguments = ["select", "--follow", "--real-height", arguments["real_height"]]
        nodes.append(Node(executable="lcrst", arguments=select_arguments, **options))
    follower = FOLLOWERS_BY_DRIVE.get(arguments["drive"])
    if follower:
        remappings = [
            ("cmd_vel", arguments["cmd_vel"]),
            ("scan", arguments["scan"]),
            ("joint_trajectory", arguments["joint_trajectory"]),
            ("/tf", arguments["tf"]),
            ("/tf_static", arguments["tf"] + "_static"),
        ]
        nodes.append(
            Node(
                executable=follower.executable,
                parameters=[collect_follower_parameters(arguments, follower)],
                remappings=remappings,
                **options,
            )
        )
    return nodes


def declare_arguments():
    declarations = [
        DeclareLaunchArgument(
            "drive",
            default_value="none",
            choices=["none", *FOLLOWERS_BY_DRIVE],
            description="The follower: none, the example controller, Nav2 or a pan-tilt head.",
        ),
        DeclareLaunchArgument(
            "select", default_value="true", description="Open the window that selects the target."
        ),
        DeclareLaunchArgument(
            "real_height",
            default_value="0",
            description="Height of the selected target in meters, for range without depth.",
        ),
        DeclareLaunchArgument(
            "cmd_vel", default_value="cmd_vel", description="The example controller's output topic."
        ),
        DeclareLaunchArgument(
            "scan",
            default_value="scan",
            description="The LaserScan in which the example controller detects obstacles.",
        ),
        DeclareLaunchArgument(
            "joint_trajectory",
            default_value="joint_trajectory",
            description="The pan-tilt controller's output topic.",
        ),
    ]
    specs = {}
    for follower in FOLLOWERS_BY_DRIVE.values():
        specs |= follower.specs
    for name, spec in specs.items():
        declarations.append(
            DeclareLaunchArgument(name, default_value="", description=spec.description)
        )
    return declarations


def generate_launch_description():
    return LaunchDescription(
        [
            *declare_arguments(),
            OpaqueFunction(function=validate_arguments),  # before any process starts
            IncludeLaunchDescription(PythonLaunchDescriptionSource(str(TRACKER_LAUNCH_FILE))),
            OpaqueFunction(function=create_nodes),
        ]
    )
