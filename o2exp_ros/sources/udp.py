"""Listening on one UDP port, which is never shared and from which nothing is sent."""

import errno
import socket
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from o2exp_ros.config.errors import InputError

POLL_S = 0.1
_RECEIVE_BUFFER_BYTES = 8 << 20  # a key frame arrives as one burst


def udp_address(url: str) -> tuple[str, int] | None:
    """None unless the URL is udp://ADDRESS:PORT."""
    with suppress(ValueError):
        parts = urlsplit(url)
        more = parts.path.strip("/") or parts.query or parts.fragment or parts.username
        if parts.scheme == "udp" and parts.hostname and parts.port and not more and url.split() == [url]:
            return parts.hostname, parts.port
    return None


def listen(url: str) -> socket.socket:
    """A bound socket. Without SO_REUSEADDR, a port in use is an error."""
    if (named := udp_address(url)) is None:
        raise InputError(f"{url}: expected udp://ADDRESS:PORT")
    host, port = named
    try:
        family, kind, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
    except (OSError, UnicodeError) as error:
        raise InputError(f"{url}: unknown address {host}") from error
    if ip_address(address[0]).is_multicast:
        raise InputError(f"{url}: multicast is not supported; stream to this computer's own address")
    receiver = socket.socket(family, kind)
    try:
        receiver.bind(address)
    except OSError as error:
        receiver.close()
        causes = {
            errno.EADDRINUSE: f"UDP port {port} is in use by another program; close it, or choose another",
            errno.EADDRNOTAVAIL: f"{host} is not this computer's address; try 0.0.0.0",
        }
        raise InputError(f"{url}: {causes.get(error.errno or 0, error.strerror)}") from error
    receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER_BYTES)
    receiver.settimeout(POLL_S)
    return receiver
