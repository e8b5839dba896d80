import socket
import subprocess
import sys
from pathlib import Path

from ros_domains import DOMAIN_IDS, reserve_ros_domain

LIST_AVAILABLE_DOMAINS = """
from ros_domains import DOMAIN_IDS, reserve_ros_domain
for _ in DOMAIN_IDS:
    with reserve_ros_domain() as domain_id:
        print(domain_id)
"""


def list_domains_available_to_another_process():
    output = subprocess.check_output(
        [sys.executable, "-c", LIST_AVAILABLE_DOMAINS], cwd=Path(__file__).parent
    )
    return set(map(int, output.split()))


def test_reserved_domain_is_unavailable_to_other_processes():
    with reserve_ros_domain() as domain_id:
        assert list_domains_available_to_another_process() <= set(DOMAIN_IDS) - {domain_id}


def test_domain_with_a_participant_is_skipped():
    with socket.socket(type=socket.SOCK_DGRAM) as participant:
        with reserve_ros_domain() as domain_id:
            participant.bind(("127.0.0.1", 7410 + 250 * domain_id))
        assert domain_id not in list_domains_available_to_another_process()
