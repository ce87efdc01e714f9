"""The process's memory, and its settings that must be in place before torch, OpenVINO or ROS is imported."""

import ctypes
import gc
import os

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def forbid_telemetry() -> None:
    """OpenVINO, NNCF and Ultralytics report their use over the network unless told not to."""
    os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", YOLO_OFFLINE="true")


def prepare_process() -> None:
    os.environ.setdefault("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
    # Threads that spin while they wait make torch several times slower once the cores are shared.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # By default glibc hands every large tensor back to the kernel, which must then zero it again.
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)


def thread_count() -> int:
    """How many threads a network may use: OMP_NUM_THREADS, as for torch, or else one for each core."""
    return int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or len(os.sched_getaffinity(0)))


def share_cores() -> None:
    """Take half the cores, unless the user has chosen: the detector and the trainer run side by side."""
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, thread_count() // 2)))


def release_memory() -> None:
    """Hand back what a finished piece of work has left behind."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
