"""Plays a recording into the tracker node, on simulated time.

ros2 launch lcrst_tracker replay.launch.py source:=run.mcap initial_rois:=128,79,64,78

The recording's camera info, depth, TF and detections are played too. Every argument of
tracker.launch.py is also accepted.
"""

from pathlib import Path

import yaml
from launch.actions import (
    DeclareLaunchArgument,
    IncludeLaunchDescription,
    OpaqueFunction,
    RegisterEventHandler,
    Shutdown,
)
from launch.event_handlers import OnProcessExit
from launch_ros.actions import Node

from launch import LaunchDescription
from lcrst_tracker.io.parameter_file import NODE_NAME, load_config
from lcrst_tracker.io.recordings.base import COMPRESSED_IMAGE_TYPE, Role
from lcrst_tracker.io.recordings.source import open_source

ARGUMENTS = {  # name: (default, description)
    "source": (None, "A bag, a video, a directory of images or a TUM RGB-D directory."),
    "initial_rois": ("", "Targets in the first image: x,y,w,h; x,y,w,h"),
    "follow": ("", "The index of the initial ROI to follow, counting from 1."),
    "topic": ("", "The bag's image topic, if it has several."),
    "info_topic": ("", "The bag's camera info topic, if several match; or none."),
    "depth_topic": ("", "The bag's depth topic, if several match; or none."),
    "detections_topic": ("", "The bag's detections topic, if it has several; or none."),
    "start": ("", "Seconds into the recording at which to start."),
    "end": ("", "Seconds into the recording at which to stop."),
    "lock_step": ("true", "Send each image once the last is processed, so that none is skipped."),
    "speed": ("1", "Multiplies the recorded speed, unless lock_step is true."),
    "loop": ("false", "Restart at the end of the recording."),
}


def select_given_arguments(arguments, names):
    return {name: arguments[name] for name in names if arguments[name]}


def get_image_geometry(arguments):
    if arguments.get("image_geometry"):
        return arguments["image_geometry"]
    if arguments.get("params_file"):
        return load_config(Path(arguments["params_file"]).expanduser()).spatial.image_geometry
    return "auto"


def make_tracker_arguments(source):
    """Return the arguments that connect tracker.launch.py to the player's topics."""
    is_compressed = source.message_types[Role.IMAGE] == COMPRESSED_IMAGE_TYPE
    return {
        "use_sim_time": "true",
        "image": "image",
        "camera_info": "camera_info",
        "depth": "depth",
        "image_transport": "compressed" if is_compressed else "raw",
        "image_geometry": "rectified" if source.is_rectified else "raw",
        "depth_transport": source.depth_transport,
    }


def make_player_arguments(arguments, source_options):
    options = source_options | select_given_arguments(
        arguments, ("start", "end", "speed", "follow")
    )
    player_arguments = ["play", arguments["source"], "--clock"]
    player_arguments += [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    if yaml.safe_load(arguments["loop"]):
        player_arguments.append("--loop")
    if yaml.safe_load(arguments["lock_step"]):
        player_arguments.append(f"--lock-step={NODE_NAME}")
    return player_arguments


def create_actions(context):
    arguments = context.launch_configurations
    source_options = select_given_arguments(
        arguments, ("topic", "info_topic", "depth_topic", "detections_topic")
    )
    source_options["image_geometry"] = get_image_geometry(arguments)
    source = open_source(arguments["source"], **source_options)
    tf_topic = arguments.get("tf", "/tf")
    return [
        RegisterEventHandler(OnProcessExit(on_exit=[Shutdown()])),  # when either process exits
        IncludeLaunchDescription(
            str(Path(__file__).with_name("tracker.launch.py")),
            launch_arguments=make_tracker_arguments(source).items(),
        ),
        Node(
            package="lcrst_tracker",
            executable="lcrst",
            namespace=arguments.get("namespace", ""),
            arguments=make_player_arguments(arguments, source_options),
            remappings=[("/tf", tf_topic), ("/tf_static", tf_topic + "_static")],
            output="screen",
        ),
    ]


def generate_launch_description():
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=create_actions)])
