"""H.264 pictures out of RTP packets (RFC 3550, RFC 6184).

FFmpeg's own receiver binds a second port for RTCP, sends reports from it, and holds each picture until the
next begins. With the packets unpacked here, the socket is ours: one port, and nothing is ever sent.
"""

import struct

PAYLOAD_TYPE = 96

_START_CODE = b"\x00\x00\x00\x01"
_STAP_A, _FU_A = 24, 28
_MAX_LOST = 1000  # in a row; a longer step is a restart, or a packet out of order
_MAX_PICTURE_BYTES = 32 << 20


class Depacketizer:
    """Gathers packets into access units: the Annex B bytes of one picture each."""

    def __init__(self) -> None:
        self.received = self.lost = 0  # packets
        self._unit = bytearray()
        self._sequence = self._sender = -1
        self._timestamp = -1
        self._next_fragment = -1  # the sequence number that would continue a fragmented NAL unit

    def push(self, packet: bytes) -> list[bytes]:
        """The access units that this packet completes. Anything but RTP of the video's type is ignored."""
        if len(packet) < 13 or packet[0] >> 6 != 2 or packet[1] & 0x7F != PAYLOAD_TYPE:
            return []
        sequence, timestamp, sender = struct.unpack_from(">HII", packet, 2)
        skipped = (sequence - self._sequence - 1) & 0xFFFF if sender == self._sender else 0
        self.received, self._sequence, self._sender = self.received + 1, sequence, sender
        self.lost += skipped if skipped < _MAX_LOST else 0
        # A new timestamp ends a picture whose last packet was lost.
        units = self._finish() if timestamp != self._timestamp else []
        self._timestamp = timestamp
        self._append(_payload(packet), sequence)
        is_last = packet[1] & 0x80 or len(self._unit) > _MAX_PICTURE_BYTES
        return units + self._finish() if is_last else units

    def _append(self, payload: bytes, sequence: int) -> None:
        kind = payload[0] & 0x1F if payload else 0
        if 0 < kind < _STAP_A:
            self._unit += _START_CODE + payload
        elif kind == _STAP_A:
            offset = 1
            while offset + 2 < len(payload):
                end = offset + 2 + int.from_bytes(payload[offset : offset + 2], "big")
                self._unit += _START_CODE + payload[offset + 2 : end]
                offset = end
        elif kind == _FU_A and len(payload) > 2:
            if payload[1] & 0x80:
                self._unit += _START_CODE + bytes([payload[0] & 0xE0 | payload[1] & 0x1F])
            elif sequence != self._next_fragment:
                return
            self._unit += payload[2:]
            self._next_fragment = (sequence + 1) & 0xFFFF

    def _finish(self) -> list[bytes]:
        unit, self._unit, self._next_fragment = self._unit, bytearray(), -1
        return [bytes(unit)] if unit else []


def _payload(packet: bytes) -> bytes:
    """What is left without the header, its CSRC list and extension, and the padding."""
    start = 12 + 4 * (packet[0] & 0x0F)
    if packet[0] & 0x10:
        start += 4 + 4 * int.from_bytes(packet[start + 2 : start + 4], "big")
    padding = packet[-1] if packet[0] & 0x20 else 0
    return packet[start : max(0, len(packet) - padding)]
