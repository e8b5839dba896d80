"""Reserves ROS domains, so that concurrent test and benchmark processes never share one."""

import contextlib
import errno
import itertools
import socket

# Domain 0 is the user's default. Above 101, DDS ports overlap Linux's ephemeral port range.
DOMAIN_IDS = range(20, 102)
# Consecutive reservations differ, so a participant that is still exiting meets no new one.
_candidate_ids = itertools.cycle(DOMAIN_IDS)


@contextlib.contextmanager
def reserve_ros_domain():
    """Yield a domain id that no other reservation holds and no DDS participant is using.

    The lock is an abstract Unix socket, which the kernel releases however the process exits.
    """
    for domain_id in itertools.islice(_candidate_ids, len(DOMAIN_IDS)):
        with socket.socket(socket.AF_UNIX) as lock:
            is_locked = _try_bind(lock, f"\0adaptive_robot/test_domain/{domain_id}")
            if is_locked and not _has_participant(domain_id):
                yield domain_id
                return
    raise RuntimeError(f"all ROS domains from {DOMAIN_IDS[0]} to {DOMAIN_IDS[-1]} are in use")


def _has_participant(domain_id):
    """Return whether the RTPS discovery port of the domain's first participant is bound."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        return not _try_bind(probe, ("127.0.0.1", 7410 + 250 * domain_id))


def _try_bind(unbound_socket, address):
    try:
        unbound_socket.bind(address)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        return False
    return True
