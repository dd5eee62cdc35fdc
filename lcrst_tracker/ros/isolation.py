"""A private DDS domain on this computer, for the demo, the tests and the benchmarks."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager

_CANDIDATE_DOMAIN_IDS = range(101, 30, -1)  # descending, because robots tend to use low ids


def get_loopback_environment() -> dict[str, str]:
    """Return the environment variables that restrict DDS to this computer."""
    if os.environ.get("ROS_DISTRO") == "humble":
        return {"ROS_LOCALHOST_ONLY": "1", "ROS_DISCOVERY_SERVER": ""}
    return {
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "ROS_STATIC_PEERS": "",
        "ROS_DISCOVERY_SERVER": "",
    }


@contextmanager
def reserve_private_domain() -> Iterator[int]:
    """Yield a domain id that no other caller holds, and that is not `ROS_DOMAIN_ID`.

    This also restricts the process and its children to loopback, permanently.
    """
    os.environ.update(get_loopback_environment())
    for domain_id in _CANDIDATE_DOMAIN_IDS:
        if str(domain_id) == os.environ.get("ROS_DOMAIN_ID"):
            continue
        # An abstract socket name is a lock that the kernel releases when the process exits.
        with socket.socket(socket.AF_UNIX) as lock_socket:
            try:
                lock_socket.bind(f"\0lcrst_tracker domain {domain_id}")
            except OSError:
                continue
            yield domain_id
            return
    raise RuntimeError(
        f"every private DDS domain id, {min(_CANDIDATE_DOMAIN_IDS)} to "
        f"{max(_CANDIDATE_DOMAIN_IDS)}, is in use"
    )
