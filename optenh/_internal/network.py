"""Binding the listening socket of a server."""

import socket
from contextlib import suppress

from optenh.errors import InputError

LOOPBACK = "127.0.0.1"
ANY_FREE_PORT = 0


def bind_server_socket(
    requested_port: int | None, default_port: int, host: str = LOOPBACK
) -> socket.socket:
    """Return a listening TCP socket.

    Args:
        requested_port: The port that the user specified, if any. It has no fallback.
        default_port: The port to try otherwise. If it is unavailable, any free port is used.
        host: The address to bind to.

    Raises:
        InputError: If no port can be bound.
    """
    ports = [requested_port] if requested_port else [default_port, ANY_FREE_PORT]
    for port in ports:
        with suppress(OSError):
            return socket.create_server((host, port))
    raise InputError(f"port {ports[0]} of {host} is in use or not allowed; choose another port")
