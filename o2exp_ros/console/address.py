"""Where the console listens, and the token that it needs off this computer."""

import os
import secrets
import socket
from contextlib import suppress
from ipaddress import IPv4Address
from typing import NamedTuple

from o2exp_ros.config.errors import InputError

TOKEN_VARIABLE = "O2EXP_TOKEN"
_HOST, _PORTS = "127.0.0.1", range(8642, 8662)
_SHORTEST_TOKEN = 16


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    def url(self, token: str) -> str:
        host = socket.gethostname() if self.host == "0.0.0.0" else self.host
        return f"http://{host}:{self.port}/" + f"?token={token}" * bool(token)


def parse_address(text: str) -> Address:
    host, _, port = text.rpartition(":")
    with suppress(ValueError):
        if 0 < int(port) < 65536:
            return Address(str(IPv4Address(host.replace("localhost", _HOST) or _HOST)), int(port))
    raise InputError(f"{text}: expected the console's IPv4 ADDRESS:PORT, such as {_HOST}:{_PORTS[0]}")


def free_address(text: str) -> Address:
    """The one given, or else the first free one on this computer alone."""
    for address in [parse_address(text)] if text else [Address(_HOST, port) for port in _PORTS]:
        try:
            socket.create_server(address).close()
            return address
        except OSError as error:
            cause = os.strerror(error.errno or 0)
    raise InputError(f"the console cannot listen on {address}: {cause}; choose another address")


def token_for(address: Address) -> str:
    """One is made if it is needed and not given. A restarted node finds it in the environment."""
    if not (IPv4Address(address.host).is_loopback or os.environ.get(TOKEN_VARIABLE)):
        os.environ[TOKEN_VARIABLE] = secrets.token_urlsafe(_SHORTEST_TOKEN)
    token = os.environ.get(TOKEN_VARIABLE, "")
    if token and not (
        len(token) >= _SHORTEST_TOKEN
        and token.isascii()
        and token.replace("-", "").replace("_", "").isalnum()
    ):
        raise InputError(f"{TOKEN_VARIABLE} needs {_SHORTEST_TOKEN} or more letters, digits, - or _")
    return token
