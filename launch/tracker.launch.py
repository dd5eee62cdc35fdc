"""The tracker node on a live camera.

ros2 launch lcrst_tracker tracker.launch.py image:=/camera/image_raw
"""

import posixpath
from pathlib import Path

import yaml
from ament_index_python import get_package_share_path
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchDescription
from lcrst_tracker.pipeline.config import Config

SHARE_DIRECTORY = get_package_share_path("lcrst_tracker")
ARGUMENTS = {  # name: (default, description)
    "image": ("image", "The camera's image topic, without /compressed."),
    "camera_info": ("", "The calibration topic. Empty: camera_info in the image's namespace."),
    "depth": ("depth", "The topic of depth images that are registered to the image."),
    "detections_in": ("detections_in", "A detector's output topic."),
    "tf": ("/tf", "The TF topic. A namespaced Nav2 needs tf."),
    "namespace": ("", "The node's namespace."),
    "params_file": (str(SHARE_DIRECTORY / "config" / "tracker.yaml"), "The node's parameter file."),
    "use_sim_time": ("", "Take the time from /clock."),
    "rviz": ("false", "Start RViz."),
}
# Each of these parameters is also an argument, which overrides params_file unless it is empty.
PARAMETER_SPECS = {
    name: parameter.spec for name, parameter in Config().get_parameters().items() if "." not in name
}


def get_parameter_overrides(arguments):
    overrides = {}
    for name in (*PARAMETER_SPECS, "use_sim_time"):
        text = arguments[name]
        if not text:
            continue
        if name in PARAMETER_SPECS and PARAMETER_SPECS[name].value_type is str:
            overrides[name] = ParameterValue(text, value_type=str)  # YAML would parse 007 as 7
        else:
            overrides[name] = yaml.safe_load(text)
    return overrides


def create_nodes(context):
    arguments = context.launch_configurations
    params_file = Path(arguments["params_file"]).expanduser()
    if not params_file.is_file():  # launch would only warn, and continue with the defaults
        raise FileNotFoundError(f"params_file: there is no file {params_file}")
    overrides = get_parameter_overrides(arguments)
    default_camera_info = posixpath.join(posixpath.dirname(arguments["image"]), "camera_info")
    tf_remappings = [("/tf", arguments["tf"]), ("/tf_static", arguments["tf"] + "_static")]
    nodes = [
        Node(
            package="lcrst_tracker",
            executable="tracker_node",
            namespace=arguments["namespace"],
            parameters=[params_file, overrides],
            remappings=[
                ("image", arguments["image"]),
                ("camera_info", arguments["camera_info"] or default_camera_info),
                ("depth", arguments["depth"]),
                ("detections_in", arguments["detections_in"]),
                *tf_remappings,
            ],
            output="screen",
        )
    ]
    if yaml.safe_load(arguments["rviz"]):
        nodes.append(
            Node(
                package="rviz2",
                executable="rviz2",
                namespace=arguments["namespace"],
                remappings=tf_remappings,
                arguments=["--display-config", str(SHARE_DIRECTORY / "resource" / "tracker.rviz")],
                parameters=[{"use_sim_time": bool(overrides.get("use_sim_time"))}],
            )
        )
    return nodes


def generate_launch_description():
    parameter_arguments = {name: ("", spec.description) for name, spec in PARAMETER_SPECS.items()}
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in (ARGUMENTS | parameter_arguments).items()
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=create_nodes)])
