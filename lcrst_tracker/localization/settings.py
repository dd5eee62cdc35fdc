"""Settings for bearing, range and position. This module does not import NumPy or ROS."""

from dataclasses import dataclass

from ..core.errors import InputError
from ..core.settings import Settings, setting

_MIN_PLAUSIBLE_FOV = 3.2  # degrees; a smaller value is probably in radians


@dataclass(frozen=True)
class SpatialSettings(Settings):
    image_geometry: str = setting(
        "auto",
        "Whether the images are raw (K and D of `camera_info` apply) or rectified (P applies). "
        "`auto`: rectified if the topic's name contains the word `rect`.",
        choices=("auto", "raw", "rectified"),
    )
    horizontal_fov: float = setting(
        0.0,
        "The camera's horizontal field of view in degrees. If not 0, it is used instead of "
        "`camera_info`.",
        (0.0, 170.0),
    )
    optical_frame: str = setting(
        "",
        "The camera's optical frame (z forward, y down), if the images' `frame_id` is another. "
        "Empty: the images' `frame_id`.",
    )
    target_frame: str = setting(
        "",
        "The fixed frame of poses, markers and TF, such as `odom`. Setting it also enables "
        "`~/target_odometry` and ego-motion compensation in the trackers. Empty: the optical "
        "frame.",
    )
    floor_frame: str = setting(
        "",
        "A frame whose plane z = 0 is the floor, such as `base_footprint`. A single camera then "
        "gives a range without `real_height`. Set it only if every box extends to the floor.",
    )
    depth_transport: str = setting(
        "raw",
        "The image transport of the depth. Any other than `raw` subscribes to "
        "`<depth>/<transport>`.",
        choices=("raw", "compressedDepth", "compressed"),
    )
    depth_tolerance: float = setting(
        0.02, "Maximum seconds between the stamps of an image and its depth.", (0.0, 0.2)
    )
    visible_timeout: float = setting(
        0.2,
        "Seconds without an image, on a steady clock, after which `~/target_visible` becomes "
        "false. Increase it for a camera slower than 7 Hz.",
        (0.01, 600.0),
    )
    publish_tf: bool = setting(True, "Publish a TF frame for each target that has a range.")
    tf_prefix: str = setting(
        "",
        "A target's TF frame is this prefix followed by its id. Empty: the node's fully qualified "
        "name and a slash.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.horizontal_fov < _MIN_PLAUSIBLE_FOV:
            raise InputError(
                f"horizontal_fov is in degrees, but {self.horizontal_fov:g} looks like radians"
            )
