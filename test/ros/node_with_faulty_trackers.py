"""The real `tracker_node`, with additional trackers that are slow, hang or raise an exception."""

import sys
import time
from pathlib import Path
from types import SimpleNamespace

from lcrst_tracker.core.threads import use_one_thread
from lcrst_tracker.ros.tracker_node.main import main
from lcrst_tracker.trackers.registry import PRESETS, Preset
from lcrst_tracker.trackers.settings import TrackerSettings

SLOW_UPDATE_SECONDS = 0.25
SLOW_INIT_SECONDS = 2.0
HANG_MARKER_NAME = "update_is_hanging"  # a file in the node's working directory


def register_faulty_trackers():
    # These imports load NumPy, so they must follow `use_one_thread`.
    from lcrst_tracker import Estimate, State, Tracker
    from lcrst_tracker.inference.batching import make_completed_task
    from lcrst_tracker.trackers.base import Proposal

    class SlowUpdateTracker(Tracker):
        def __init__(self, settings):
            super().__init__()
            self._box = None

        def _initialize(self, image, box):
            self._box = box

        def _propose(self, inputs):
            end_time = time.monotonic() + SLOW_UPDATE_SECONDS
            while time.monotonic() < end_time:  # competes for the GIL, as a real tracker does
                pass
            return make_completed_task(Proposal(Estimate(self._box, 1.0, State.TRACKING)))

        def _commit(self, proposal, accepted):
            pass

    class RaisingTracker(SlowUpdateTracker):
        def _propose(self, inputs):
            raise FloatingPointError("injected fault")

    class HangingTracker(SlowUpdateTracker):
        def _propose(self, inputs):
            Path(HANG_MARKER_NAME).touch()
            while True:
                pass

    class SlowInitTracker(SlowUpdateTracker):
        def _initialize(self, image, box):
            super()._initialize(image, box)
            time.sleep(SLOW_INIT_SECONDS)

    builders = {
        "slow_update": SlowUpdateTracker,
        "slow_init": SlowInitTracker,
        "hanging": HangingTracker,
        "raising": RaisingTracker,
    }
    sys.modules["lcrst_tracker.trackers.faulty"] = SimpleNamespace(**builders)
    for name in builders:
        PRESETS[name] = Preset(f"faulty:{name}", TrackerSettings(), "")


if __name__ == "__main__":
    use_one_thread()
    register_faulty_trackers()
    main()
