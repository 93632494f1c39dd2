"""Hangs up on readers that would keep the server from exiting.

A server flushes a connection before it closes it, and neither ASGI nor WSGI lets an application say not to.
So the sockets are looked for among the process's own files.
"""

import os
import select
import socket
import stat
from contextlib import closing, suppress


def hang_up_on_stalled_peers(addresses: set[object]) -> None:
    """Shut down each connection that was accepted on one of these addresses, and that takes no bytes."""
    for descriptor in _descriptors():
        with suppress(OSError), closing(_duplicate(descriptor)) as connection:
            poll = select.poll()
            poll.register(connection, select.POLLOUT)
            if (
                _address(connection) in addresses
                and connection.getpeername() is not None
                and not poll.poll(0)
            ):
                connection.shutdown(socket.SHUT_RDWR)


def listening_addresses() -> set[object]:
    """The ports and paths on which this process listens."""
    addresses = set()
    for descriptor in _descriptors():
        with suppress(OSError), closing(_duplicate(descriptor)) as listener:
            if listener.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                addresses.add(_address(listener))
    return addresses


def _descriptors() -> list[int]:
    return list(map(int, os.listdir("/dev/fd"))) if os.path.isdir("/dev/fd") else []


def _duplicate(descriptor: int) -> socket.SocketType:
    if not stat.S_ISSOCK(os.fstat(descriptor).st_mode):
        raise OSError(f"file {descriptor} is no socket")
    return socket.SocketType(fileno=os.dup(descriptor))


def _address(each: socket.SocketType) -> object:
    """A socket's port or path. The host is left out, since a listener's may be a wildcard."""
    name = each.getsockname()
    return name[1] if isinstance(name, tuple) else name
