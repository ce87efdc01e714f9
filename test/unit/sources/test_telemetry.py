"""MAVLink, its logs, and the state that they give."""

import math
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymavlink import mavutil
from pymavlink.dialects.v20 import ardupilotmega as dialect

from o2exp_ros.config.errors import InputError
from o2exp_ros.geometry.vehicle import NO_TELEMETRY, History, VehicleState
from o2exp_ros.sim.autopilot import DEPTH_M, Autopilot
from o2exp_ros.sources.mavlink import Decoder, packets
from o2exp_ros.sources.playback import PlaybackOptions, open_playback
from o2exp_ros.sources.tlog import read_tlog
from support.scenes import START_NS, views, write_folder, write_tlog

MAKE = dialect.MAVLink(None)
SUBMARINE = MAKE.heartbeat_encode(dialect.MAV_TYPE_SUBMARINE, 3, 0, 0, 4)


def heard(*messages, sender=(1, 1), old=False):
    decoder = Decoder()
    decoder.push(SUBMARINE.pack(dialect.MAVLink(None, 1, 1)), 0)
    for message in messages:
        assert decoder.push(message.pack(dialect.MAVLink(None, *sender), force_mavlink1=old), 0)
    return {name: value for name, value in decoder.state(0)._asdict().items() if not math.isnan(value)}


def ranged(centimetres, orientation=25, quality=0):
    return MAKE.distance_sensor_encode(
        0, 20, 5000, centimetres, 1, 1, orientation, 255, signal_quality=quality
    )


@pytest.mark.parametrize("old", [False, True])
def test_north_east_down_becomes_east_north_up(old):
    nose_up_heading_north = MAKE.attitude_encode(0, 0.1, 0.2, 0, 0, 0, 0)
    position = MAKE.global_position_int_encode(0, 10**7, -(10**8), 99000, -4500, 0, 0, 0, 0)
    local = MAKE.local_position_ned_encode(0, 1, 2, 3, 0, 0, 0)
    assert heard(nose_up_heading_north, position, local, old=old) == pytest.approx(
        {
            "depth": 4.5,
            "roll": 0.1,
            "pitch": -0.2,
            "yaw": math.pi / 2,
            "east": 2,
            "north": 1,
            "latitude": 1,
            "longitude": -10,
        }
    )


def test_what_a_vehicle_does_not_know_is_not_zero():
    assert heard(MAKE.global_position_int_encode(0, 0, 0, 0, -1000, 0, 0, 0, 0)) == {"depth": 1}
    assert heard(MAKE.rangefinder_encode(0, 0), MAKE.vfr_hud_encode(0, 0, 0, 0, 372, 0)) == {}
    for junk in (
        ranged(0),
        ranged(6000),
        ranged(150, quality=1),
        ranged(150, quality=20),
        ranged(150, orientation=0),
    ):
        assert heard(junk) == {}


def test_only_the_submarine_and_its_own_parts_are_believed():
    attitude = MAKE.attitude_encode(0, 0, 0, 0, 0, 0, 0)
    assert heard(attitude, ranged(150), sender=(1, 194)) == {"altitude": 1.5}
    assert heard(SUBMARINE, attitude, ranged(150), sender=(2, 1)) == {}


def test_the_cameras_tilt():
    down = MAKE.gimbal_device_attitude_status_encode(
        0, 0, 0, 0, [math.cos(0.25), 0, -math.sin(0.25), 0], 0, 0, 0, 0
    )
    assert heard(down, MAKE.mount_status_encode(0, 0, 0, 0, 0)) == pytest.approx({"tilt": -0.5})
    for pointing in ((-4500, 0), (0, -4500)):
        assert heard(MAKE.mount_status_encode(0, 0, *pointing, 0)) == pytest.approx({"tilt": -math.pi / 4})


@given(
    st.lists(st.tuples(st.sampled_from([b"", b"\xfd", b"\xfe\x01", b"\xfd\x01\x00"]), st.binary(max_size=60)))
)
def test_garbage_changes_nothing_and_silence_forgets(garbage):
    decoder = Decoder()
    for datagram in (Autopilot().datagram(0), *map(b"".join, garbage)):
        for packet in packets(datagram):
            decoder.push(packet, 0)
    assert decoder.state(0).depth == pytest.approx(DEPTH_M, abs=0.1)
    assert np.isnan(decoder.state(4 * 10**9)).all()


@given(st.lists(st.integers(0, 50), min_size=1), st.integers(0, 50))
def test_history_gives_the_nearest_state_since_the_clock_last_went_back(tenths, asked):
    history = History((n * 10**8, VehicleState(depth=n)) for n in tenths)
    gap = min(abs(n - asked) for at, n in enumerate(tenths) if n <= min(tenths[at:]))
    state = history.at(asked * 10**8)
    assert abs(state.depth - asked) == gap if gap < 10 else state is NO_TELEMETRY


@given(st.data())
def test_a_damaged_log_is_read_around_the_damage(tmp_path_factory, data):
    path = write_tlog(tmp_path_factory.getbasetemp() / "damaged.tlog", 4)
    whole = path.read_bytes()
    at = data.draw(st.integers(0, len(whole) // 2))
    path.write_bytes(
        whole[:at] + data.draw(st.binary(max_size=40)) + whole[at + 30 : -data.draw(st.integers(1, 30))]
    )
    assert read_tlog(path).at(START_NS + 35 * 10**8).depth == pytest.approx(DEPTH_M, abs=0.1)


@pytest.mark.parametrize(
    ("name", "seconds", "absent"),
    [
        ("small.tlog", 263, {"altitude"}),
        ("2023-04-18 11-03-34.tlog", 316, {"east", "north", "latitude", "longitude"}),
    ],
)
def test_the_real_logs_agree_with_pymavlinks_own_reader(data, name, seconds, absent):
    history = read_tlog(data / "tlog" / name)
    states = np.array([history.at(stamp) for stamp in history.stamps])
    assert (history.stamps[-1] - history.stamps[0]) / 1e9 == pytest.approx(seconds, abs=4)
    for field, column in zip(VehicleState._fields, states.T, strict=True):
        assert np.isnan(column).all() if field in absent else np.isfinite(column).mean() > 0.5, field
    log, errors = mavutil.mavlink_connection(str(data / "tlog" / name)), defaultdict(list)
    while m := log.recv_match(type=["GLOBAL_POSITION_INT", "LOCAL_POSITION_NED", "DISTANCE_SENSOR"]):
        state = history.at(round(m._timestamp * 1e9) + 120_000_000)
        if m.get_type() == "GLOBAL_POSITION_INT":
            errors["depth"].append(state.depth + m.relative_alt / 1e3)
            errors["heading"].append(math.remainder(math.radians(90 - m.hdg / 100) - state.yaw, math.tau))
        elif m.get_type() == "LOCAL_POSITION_NED":
            errors["position"].append(math.hypot(state.north - m.x, state.east - m.y))
        else:
            errors["altitude, as a share"].append(100 * state.altitude / m.current_distance - 1)
    log.close()
    assert len(errors) == 3
    assert max(np.nanmedian(np.abs(column)) for column in errors.values()) < 0.005


def test_a_recording_is_lined_up_with_its_log_or_refused(tmp_path):
    folder = write_folder(tmp_path / "stills", [views((), 1, 0)[0].bgr] * 8)
    tlog = str(write_tlog(tmp_path / "dive.tlog", 5))
    frames = list(open_playback(folder, PlaybackOptions(tlog=tlog, start_time="2026-05-04T19:15:43+02:00")))
    assert frames[0].stamp_ns == START_NS + 2 * 10**9
    assert [math.isnan(frame.vehicle.depth) for frame in frames] == [False] * 4 + [True] * 4
    assert (
        next(iter(open_playback(folder, PlaybackOptions(tlog=tlog, start_time="log")))).stamp_ns == START_NS
    )
    for start, cause in (
        ("", "give --start-time"),
        ("2026-05-04T19:15:43Z", "time zone"),
        ("04/05/2026 17:15", "such as"),
    ):
        with pytest.raises(InputError, match=cause):
            open_playback(folder, PlaybackOptions(tlog=tlog, start_time=start))
    for bad in ("stills/frame0.jpg", "stills", "missing"):
        with pytest.raises(InputError, match=bad):
            open_playback(folder, PlaybackOptions(tlog=str(tmp_path / bad), start_time="log"))
