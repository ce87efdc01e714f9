"""Stamps as people read and type them."""

import re
from datetime import UTC, datetime

from o2exp_ros.config.errors import InputError

_EARLIEST_NS = 10**18  # 2001. A stamp before that counts from the start of a recording


def is_time_of_day(stamp_ns: int) -> bool:
    return stamp_ns >= _EARLIEST_NS


def utc(stamp_ns: int) -> str:
    """ISO 8601 to the millisecond; empty for a stamp that is no time of day."""
    if not is_time_of_day(stamp_ns):
        return ""
    return (
        f"{datetime.fromtimestamp(stamp_ns // 10**9, UTC):%Y-%m-%dT%H:%M:%S}.{stamp_ns // 10**6 % 1000:03}Z"
    )


def shown_time(stamp_ns: int) -> str:
    if is_time_of_day(stamp_ns):
        return f"{utc(stamp_ns)[:19].replace('T', ' ')} UTC"
    return f"{stamp_ns / 1e9:.1f} s"


def parse_time(text: str) -> int:
    """ISO 8601, in local time unless it has a zone; or seconds."""
    if re.fullmatch(r"\d{1,7}(\.\d+)?", text):
        return round(float(text) * 1e9)
    try:
        stamp_ns = round(datetime.fromisoformat(text).timestamp() * 1e6) * 1000
    except (ValueError, OverflowError):
        stamp_ns = -1
    if ":" not in text or not 0 <= stamp_ns < 2**31 * 10**9:
        raise InputError(f"{text!r}: expected a time such as 2026-05-04T17:15:41Z")
    return stamp_ns
