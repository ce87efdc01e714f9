"""Settings of the process that must be in place before torch or ROS is imported."""

import ctypes
import os

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def prepare_process() -> None:
    os.environ.setdefault("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
    # Threads that spin while they wait make torch several times slower once the cores are shared.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # By default glibc hands every large tensor back to the kernel, which must then zero it again.
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
