"""The messages of a rosbag2, or of one of its files, whole or cut off."""

from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path

from mcap.reader import NonSeekingReader
from rosbags.rosbag2 import Reader

_MCAP_END = b"\x89MCAP0\r\n"

Message = tuple[str, int, bytes]  # topic, the bag's time, CDR bytes


def _is_cut_off(path: Path) -> bool:
    """An MCAP file's index is written last. rosbags cannot do without it, and the mcap library can."""
    if path.suffix.lower() != ".mcap" or not path.is_file():
        return False
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - len(_MCAP_END)))
        return file.read() != _MCAP_END


def _scan(path: Path) -> Iterator[tuple[str, Message]]:
    with path.open("rb") as file:
        for schema, channel, message in NonSeekingReader(file).iter_messages(log_time_order=False):
            yield schema.name if schema else "", (channel.topic, message.log_time, message.data)


def topics(path: Path) -> dict[str, tuple[str, int]]:
    """Each topic's type, and its number of messages."""
    found: dict[str, tuple[str, int]] = {}

    def count(topic: str, kind: str, messages: int) -> None:
        found[topic] = kind, found.get(topic, (kind, 0))[1] + messages

    if _is_cut_off(path):
        with suppress(Exception):  # `messages` fails at the same place
            for kind, (topic, _, _) in _scan(path):
                count(topic, kind, 1)
    if not found:
        with Reader(path) as reader:
            for connection in reader.connections:
                count(connection.topic, connection.msgtype, connection.msgcount)
    return {topic: facts for topic, facts in found.items() if facts[1]}


def messages(path: Path, wanted: Collection[str]) -> Iterator[Message]:
    """Raises at the place of any damage."""
    if _is_cut_off(path):
        yield from (message for _, message in _scan(path) if message[0] in wanted)
        return
    with Reader(path) as reader:
        if connections := [c for c in reader.connections if c.topic in wanted]:  # none would mean all
            with closing(reader.messages(connections)) as stored:
                yield from ((connection.topic, time_ns, data) for connection, time_ns, data in stored)
