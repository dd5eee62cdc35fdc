"""Settings of the pipeline and of the node. This module does not import NumPy or ROS."""

from dataclasses import dataclass

from ..core.limits import MAX_TARGETS
from ..core.settings import Settings, setting
from ..trackers.registry import AUTO, PRESETS
from ..trackers.settings import TrackerSettings


@dataclass(frozen=True)
class PipelineSettings(TrackerSettings):
    """The inherited settings are passed to every tracker."""

    tracker: str = setting(
        AUTO,
        "Tracker for targets whose request names none. `auto` is lcrst-reid after `lcrst weights` "
        "has been run, and lcrst before; if `weights` is set, it is the tracker for that network.",
        choices=(AUTO, *PRESETS),
    )
    max_targets: int = setting(
        MAX_TARGETS, "Maximum number of targets at one time.", (1, MAX_TARGETS)
    )
    drop_after: float = setting(
        30.0,
        "A target ends after it has been LOST for this many seconds. 0: never.",
        (0.0, 86400.0),
    )
    history_seconds: float = setting(
        10.0, "Seconds of images that are buffered for requests that arrive late.", (0.0, 600.0)
    )
    history_megabytes: float = setting(
        256.0, "Maximum memory of the buffered images, in megabytes.", (0.0, 65536.0)
    )
    max_reorder: float = setting(
        0.5,
        "An image up to this many seconds older than the previous one is out of order. A larger "
        "backward step is a clock jump, or a recording that has restarted.",
        (0.0, 60.0),
    )


@dataclass(frozen=True)
class NodeSettings(Settings):
    autostart: bool = setting(True, "Configure and activate without a lifecycle manager.")
    image_transport: str = setting(
        "raw", "`compressed` subscribes to `<image>/compressed`.", choices=("raw", "compressed")
    )
    image_timeout: float = setting(
        1.0, "Seconds without a valid image after which targets are LOST.", (0.1, 600.0)
    )
    initial_rois: str = setting(
        "", "Targets for the first image: `x,y,w,h; x,y,w,h`, or a list of numbers."
    )
    initial_real_height: float = setting(
        0.0, "The `real_height` of `initial_rois`, in meters. 0: unknown.", (0.0, 1000.0)
    )
    follow_id: str = setting(
        "",
        "The target to follow: an existing one, or the next that `start_tracking` gives this id. "
        "`detector:7` is the detection whose id is 7. Cleared when that target ends.",
    )
    annotated_rate: float = setting(15.0, "Maximum rate of annotated images, in Hz.", (0.1, 240.0))
