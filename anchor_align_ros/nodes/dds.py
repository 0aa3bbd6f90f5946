"""The environment variables that decide how, and how far, a graph's messages travel."""

import fcntl
import socket
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from anchor_align_ros.config_files import CONFIG_FOLDER
from anchor_align_ros.errors import GraphError

# The top of the range whose ports stay clear of Linux's ephemeral ones. Labs count up from 0.
SIMULATION_DOMAINS = range(101, 69, -1)
_SEGMENT_BYTES = 2**24  # as in config/fastdds.xml


def image_transport_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """Our Fast DDS settings, unless the user has their own."""
    name = "FASTRTPS_DEFAULT_PROFILES_FILE"
    return {name: environment.get(name) or str(CONFIG_FOLDER / "fastdds.xml")}


def remove_dead_segments() -> None:
    """A killed node leaves its 16 MB segment behind. Its owner, while it lives, holds the lock file beside it."""
    for lock in Path("/dev/shm").glob(f"fastrtps_{'[0-9a-f]' * 16}_el"):
        segment = lock.with_name(lock.name.removesuffix("_el"))
        with suppress(OSError), lock.open() as file:
            if segment.stat().st_size >= _SEGMENT_BYTES:  # smaller ones are other programs'
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                segment.unlink()
                lock.unlink()


@contextmanager
def simulation_environment(environment: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """Variables that keep a simulated graph on this machine, in a domain that nothing else here uses."""
    users_domain = environment.get("ROS_DOMAIN_ID", "").strip()
    for domain in SIMULATION_DOMAINS:
        if str(domain) != users_domain and (claim := _claim(domain)):
            with claim:
                yield {
                    "ROS_DOMAIN_ID": str(domain),
                    "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
                    "ROS_STATIC_PEERS": "",
                    "ROS_DISCOVERY_SERVER": "",
                    # The user's own settings could name peers on the robot's network.
                    "RMW_IMPLEMENTATION": "rmw_fastrtps_cpp",
                    "FASTDDS_ENVIRONMENT_FILE": "",
                    "SKIP_DEFAULT_XML_FILE": "1",
                    **image_transport_environment({}),
                }
            return
    raise GraphError(f"All {len(SIMULATION_DOMAINS)} ROS domains for simulation are in use. End another run.")


def _claim(domain: int) -> socket.socket | None:
    """Holds a port of the domain that DDS leaves free, if no participant holds the discovery ports."""
    first_port = 7400 + 250 * domain
    with suppress(OSError), ExitStack() as probes:
        for offset in (0, *range(10, 30, 2), 5):
            probe = probes.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
            probe.bind(("127.0.0.1", first_port + offset))
        return probe.dup()
    return None
